"""What a model is built from: its contract, losses, dropout and matrix products."""
