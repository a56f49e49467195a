"""`fit`: from photos and captions to a trained model, and again when they change."""
