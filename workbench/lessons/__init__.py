"""A run as a notebook that teaches its graph."""
