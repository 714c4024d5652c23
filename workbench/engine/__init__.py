"""Drives LangGraph: step, edit and fork. The only importer of its private names."""
