"""What an experiment shows: its tables, its verdict and its gate."""
