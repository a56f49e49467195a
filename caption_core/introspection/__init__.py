"""What a family's `explain` is given, and what it returns."""
