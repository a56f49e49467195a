"""The ablations and sweeps of both papers, on any dataset. docs/ablations.md is the manual."""
