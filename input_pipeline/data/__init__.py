"""A stored dataset, and the batches that training reads from it."""
