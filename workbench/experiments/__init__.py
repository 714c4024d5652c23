"""Variants, cases and repeats: running them, and judging them honestly."""
