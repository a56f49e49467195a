"""Scene graphs for data that has none: read off the boxes, or from a trained classifier."""
