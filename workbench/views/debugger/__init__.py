"""A run in the notebook, and on a page of its own."""
