"""Every file of captions, results or splits becomes one table, whose columns are chosen once."""
