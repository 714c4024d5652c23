"""Turning a file into text: one module for each format, imported when it is first needed."""
