"""`compare`: runs side by side, with their seeds pooled."""
