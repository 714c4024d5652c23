"""An experiment in the notebook, and in a file."""
