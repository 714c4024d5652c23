"""A run as a notebook or a page that teaches its graph."""
