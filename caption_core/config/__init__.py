"""Settings, their rules, and recipes."""
