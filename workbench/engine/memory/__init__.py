"""The graph's stores and checkpointers."""
