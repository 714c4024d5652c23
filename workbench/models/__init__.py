"""The one seam to Ollama, and setting up its server and models."""
