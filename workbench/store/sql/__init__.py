"""The database: its connection, tables and locks."""
