"""Tests that any family of models must pass, for its author to run."""

from caption_core.testing.contract import check_family

__all__ = ["check_family"]
