"""What blame found, for one run and for an experiment."""
