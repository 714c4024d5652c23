"""Figures over many runs, from the store alone."""

import pandas as pd

from workbench.history.frames import frame
from workbench.history.history import History
from workbench.store.database import Store

COLUMNS = {"id": "str", "name": "str", "created": "float64", "status": "str", "step": "int64"}
COLUMNS |= {"tokens": "Int64", "parent": "str", "forked_at": "Int64"}


def runs(store: Store) -> pd.DataFrame:
    tokens = store.calls.tokens()
    records = [
        {**vars(run), "status": History(store, run.id).status(run), "tokens": tokens.get(run.id, 0)}
        for run in store.runs.listed()
    ]
    return dated(frame(records, COLUMNS))


def dated(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(created=pd.to_datetime(table.created, unit="s", utc=True).dt.floor("s"))
