"""Case and punctuation for the plain tokens that a model writes."""
