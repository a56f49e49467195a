"""What is computed from photos and features: regions, scenes, concepts and relations."""
