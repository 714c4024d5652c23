"""Making a fork."""
