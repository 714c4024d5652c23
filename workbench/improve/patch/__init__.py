"""Writes a Variant into the user's source, and checks the result by running it."""
