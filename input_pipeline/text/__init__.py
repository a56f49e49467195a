"""Tokenizers, and the vocabulary."""
