"""From photos to the arrays of a feature file."""
