"""The search of improve while it runs, and its result."""
