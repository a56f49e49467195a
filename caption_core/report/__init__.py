"""What a model attends to: as data, as an HTML page and as matplotlib figures."""
