"""The ablations and sweeps of both papers, on any dataset. docs/papers.md is the manual."""
