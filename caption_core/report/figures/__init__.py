"""The page's pictures as matplotlib figures."""
