"""From the readers' records to a stored dataset."""
