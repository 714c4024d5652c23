"""Runs, their checkpoints and journals, the reply cache, and experiments."""

from typing import Any

from alembic import op
from sqlalchemy import JSON, Boolean, Column, Float, Integer, LargeBinary, String, Text

revision = "0001"
down_revision = None


def _key(**columns: Any) -> list[Column[Any]]:
    return [Column(name, kind, primary_key=True) for name, kind in columns.items()]


def _required(**columns: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name, kind in columns.items()]


def _optional(**columns: Any) -> list[Column[Any]]:
    return [Column(name, kind) for name, kind in columns.items()]


def _journal(name: str, *columns: Column[Any]) -> None:
    place = _required(run=String, step=Integer, node=String, task=String)
    op.create_table(
        name, *_key(id=Integer), *place, *_required(time=Float, inherited=Boolean), *columns
    )
    op.create_index(f"{name}_by_step", name, ["run", "step"])


def upgrade() -> None:
    op.create_table(
        "runs",
        *_key(id=String),
        *_required(created=Float, shape=Text, setup=JSON, variant=Text, repeat=Integer),
        *_required(status=String, step=Integer, position=Text, revision=Integer),
        *_optional(name=Text, parent=String, forked_at=Integer),
    )
    op.create_index("runs_by_parent", "runs", ["parent"])
    op.create_table(
        "blobs", *_key(hash=String), *_optional(base=String), *_required(data=LargeBinary)
    )
    op.create_table(
        "checkpoints",
        *_key(run=String, ns=String, id=String),
        *_optional(parent=String),
        *_required(step=Integer, body=Text, channels=JSON),
    )
    op.create_index("checkpoints_by_step", "checkpoints", ["run", "step"])
    op.create_table(
        "writes",
        *_key(run=String, ns=String, checkpoint=String, task=String, position=Integer),
        *_required(step=Integer, path=String, channel=String, value=Text),
    )
    _journal(
        "steps",
        *_required(status=String, writes=JSON, routes=JSON, gotos=Integer, dropped=JSON),
        *_optional(seconds=Float, error=Text, traceback=Text, input=JSON),
    )
    _journal(
        "calls",
        *_required(model=String, request=JSON, reply=Text, seconds=Float),
        *_required(source=String, finish=String),
        *_optional(key=String, response=JSON, input_tokens=Integer, output_tokens=Integer),
        *_optional(model_seconds=Float, error=Text, details=JSON),
    )
    _journal("events", *_required(kind=String, data=JSON))
    op.create_table("replies", *_key(key=String), *_required(response=JSON))
    op.create_table(
        "experiments",
        *_key(id=String),
        *_optional(name=Text),
        *_required(created=Float, fingerprint=String, plan=Text, status=String),
    )
    op.create_table(
        "trials",
        *_key(experiment=String, variant=Text, case=Integer, repeat=Integer),
        *_required(run=String),
        *_optional(result=JSON, rating=Integer),
    )
