"""Finding the step that made a run go wrong."""
