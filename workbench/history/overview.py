"""Figures over many runs, from the store alone."""

import pandas as pd
import sqlalchemy as sa

from workbench.history.frames import frame
from workbench.history.history import History
from workbench.store import tables
from workbench.store.database import Store

COLUMNS = {"id": "str", "name": "str", "created": "float64", "status": "str", "step": "int64"}
COLUMNS |= {"tokens": "Int64", "parent": "str", "forked_at": "Int64"}


def runs(store: Store) -> pd.DataFrame:
    table, calls = tables.runs, tables.calls
    used = calls.c.input_tokens + calls.c.output_tokens
    unknown = (sa.func.count() - sa.func.count(used)).label("unknown")
    sums = sa.select(calls.c.run, sa.func.sum(used).label("tokens"), unknown)
    tokens = {r.run: None if r.unknown else r.tokens for r in store.rows(sums.group_by("run"))}
    stored = [table.c[name] for name in COLUMNS if name in table.c]
    records = [
        {**row._asdict(), "status": History(store, row.id).status(row)}
        | {"tokens": tokens.get(row.id, 0)}
        for row in store.rows(sa.select(*stored).order_by("created"))
    ]
    return dated(frame(records, COLUMNS))


def dated(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(created=pd.to_datetime(table.created, unit="s", utc=True).dt.floor("s"))
