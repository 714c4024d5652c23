"""Python values as stored text, and back."""
