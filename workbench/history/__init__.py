"""Reads a stored run. Nothing here needs the graph or the engine."""
