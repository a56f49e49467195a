"""The pure steps, and the loop around them."""
