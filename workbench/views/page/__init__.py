"""Pages that open with nothing installed."""
