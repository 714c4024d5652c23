"""Shared pasts and parts of values, owners, ratings, and typed values with events."""

import sqlalchemy as sa
from alembic import context, op
from sqlalchemy import JSON, Column, Integer, LargeBinary, String, Text

from workbench.store.blobs import Blobs, is_stored
from workbench.store.journals import pack_reply

revision = "0003"
down_revision = "0002"

ROWS_AT_ONCE = 50


def upgrade() -> None:
    op.add_column("runs", Column("owner", String))
    op.add_column("experiments", Column("owner", String))
    op.add_column("blobs", Column("parts", LargeBinary))
    op.add_column("calls", Column("reply_ref", Text))
    op.add_column("events", Column("value", Text))
    op.add_column("steps", Column("address", String))
    op.add_column("trials", Column("output", Text))
    op.execute("ALTER TABLE requests RENAME COLUMN line TO queue")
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
    _pack_calls(context.config.attributes["blobs"])


def _pack_calls(blobs: Blobs) -> None:
    """Each call held its whole request, so that a chat grew with the square of its length."""
    db = op.get_bind()
    calls = sa.table(
        "calls",
        *(sa.column(name) for name in ("id", "run", "node", "reply", "reply_ref")),
        *(sa.column(name, JSON) for name in ("request", "response")),
    )
    last_request: dict[tuple[str, str], str] = {}
    following = sa.select(calls).where(calls.c.id > sa.bindparam("done")).order_by(calls.c.id)
    update = calls.update().where(calls.c.id == sa.bindparam("call"))
    done = -1
    while rows := db.execute(following.limit(ROWS_AT_ONCE), {"done": done}).all():
        for row in rows:
            request = blobs.pack(row.request, like=last_request.get((row.run, row.node)))
            if is_stored(request):
                last_request[row.run, row.node] = request
            packed = {"request": request, "response": blobs.pack(row.response)}
            db.execute(update, {"call": row.id, **packed, **pack_reply(blobs, row.reply)})
        done = rows[-1].id
