"""One table for a person's ratings, marks and choices."""

from alembic import op
from sqlalchemy import Column, Integer, String

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    keys = (Column(name, String, primary_key=True) for name in ("kind", "case", "output"))
    op.create_table("workbench_judgements", *keys, Column("value", Integer, nullable=False))
    op.execute(
        """INSERT INTO workbench_judgements SELECT 'rating', "case", output, rating FROM ratings"""
    )
    op.drop_table("ratings")
