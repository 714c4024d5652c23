"""Searching for a better Variant, and proving it."""
