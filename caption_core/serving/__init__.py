"""A model that answers over HTTP, and what keeps any of our servers to its own users."""
