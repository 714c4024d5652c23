"""Alembic's entry point. `Store` supplies the connection."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table="workbench_version"
)
with context.begin_transaction():
    context.run_migrations()
