"""What case files, documents and replies share in how they are read."""
