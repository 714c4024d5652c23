"""LangGraph's tasks, and all that is known of its private names."""
