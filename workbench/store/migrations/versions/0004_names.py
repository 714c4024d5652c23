"""Names that LangGraph's own savers do not use. From here on, a text may hold a secret's seal."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for name in ("checkpoints", "writes"):
        op.rename_table(name, f"workbench_{name}")
        if op.get_bind().dialect.name == "postgresql":  # There an index takes up a name too.
            op.execute(f"ALTER INDEX {name}_pkey RENAME TO workbench_{name}_pkey")
