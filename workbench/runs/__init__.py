"""Stepping, editing, diffs and findings."""
