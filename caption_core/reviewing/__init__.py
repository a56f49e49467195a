"""A page on which a person checks captions, and the table that it fills."""
