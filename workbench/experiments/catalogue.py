"""The experiments in a store: finding, listing and deleting them."""

import pandas as pd

from workbench.history.frames import frame
from workbench.history.overview import dated
from workbench.store.database import Store

COLUMNS = {"id": "str", "name": "str", "created": "float64", "status": "str", "runs": "int64"}


def find(store: Store, id_or_name: str) -> str:
    """The id of that experiment, or of the latest with that name."""
    return store.experiments.get(id_or_name).id


def listing(store: Store) -> pd.DataFrame:
    ended = store.trials.ended()
    records = [{**vars(each), "runs": ended.get(each.id, 0)} for each in store.experiments.listed()]
    return dated(frame(records, COLUMNS))


def delete(store: Store, ids: list[str], cache: bool) -> None:
    store.delete(ids, replies=cache)
