"""Writing a Variant as a diff of the user's source."""
