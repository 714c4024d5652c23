"""Checking an edit, and making it."""
