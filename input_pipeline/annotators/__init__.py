"""What is computed from the features: concepts and relations."""
