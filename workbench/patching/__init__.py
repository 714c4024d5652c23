"""Turns a Variant into a diff of the user's own files. It reads them, and writes nothing."""
