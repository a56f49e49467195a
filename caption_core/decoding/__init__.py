"""Greedy decoding, sampling and beam search, written once over a step function."""
