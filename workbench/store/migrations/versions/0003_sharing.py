"""Shared pasts and parts of values, owners, ratings, and typed values with events."""

from alembic import op
from sqlalchemy import Column, Integer, LargeBinary, String, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("runs", Column("owner", String))
    op.add_column("experiments", Column("owner", String))
    op.add_column("blobs", Column("parts", LargeBinary))
    op.add_column("calls", Column("reply_ref", Text))
    op.add_column("events", Column("value", Text))
    op.add_column("steps", Column("address", String))
    op.add_column("trials", Column("output", Text))
    op.create_table(
        "pasts",
        Column("run", String, primary_key=True),
        Column("source", String, primary_key=True),
        Column("until", Integer, nullable=False),
    )
    op.create_table(
        "ratings",
        Column("case", String, primary_key=True),
        Column("output", String, primary_key=True),
        Column("rating", Integer, nullable=False),
    )
