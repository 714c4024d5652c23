"""Cases, from the files in which people keep them to the input of a graph."""
