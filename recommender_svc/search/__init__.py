"""Search: a stored index, and the methods that rank its documents."""
