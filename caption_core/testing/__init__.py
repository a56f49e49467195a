"""Tests that any family of models must pass, for its author to run."""
