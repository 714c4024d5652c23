"""The requests that the service has accepted."""

from alembic import op
from sqlalchemy import JSON, Column, Float, Integer, String, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    labels = ("kind", "pipeline", "arm", "line", "priority", "environment", "state")
    op.create_table(
        "requests",
        Column("run", String, primary_key=True),
        *(Column(name, String, nullable=False) for name in labels),
        *(Column(name, Integer, nullable=False) for name in ("round", "failures")),
        *(Column(name, Float, nullable=False) for name in ("seconds", "created", "updated")),
        Column("key", Text),
        Column("thread", Text),
        Column("error", String),
        Column("figures", JSON),
    )
    op.create_index("requests_by_key", "requests", ["key"], unique=True)
    op.create_index("requests_by_thread", "requests", ["thread"])
    op.create_index("requests_by_state", "requests", ["state", "updated"])
