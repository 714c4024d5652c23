"""Running the trials of an experiment."""
