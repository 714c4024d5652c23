"""A Variant: the record, applying it to a graph, and writing it into the source."""
