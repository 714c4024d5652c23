"""A Variant: the record, its examples, and applying it to a graph."""
