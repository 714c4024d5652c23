"""Blame and improve: searches that are made of ordinary forks and experiments."""
