"""The experiments in a store: finding, listing and deleting them."""

import pandas as pd
import sqlalchemy as sa

from workbench.errors import WorkbenchError
from workbench.experiments.trial import judging
from workbench.history import archive
from workbench.history.frames import frame
from workbench.history.history import History
from workbench.history.overview import dated
from workbench.store.database import Store
from workbench.store.tables import calls, events, experiments, trials

COLUMNS = {"id": "str", "name": "str", "created": "float64", "status": "str", "runs": "int64"}


def find(store: Store, id_or_name: str) -> str:
    """The id of that experiment, or of the latest with that name."""
    matches = (experiments.c.id == id_or_name) | (experiments.c.name == id_or_name)
    if rows := store.rows(sa.select(experiments.c.id).where(matches).order_by("created")):
        return str(rows[-1].id)
    raise WorkbenchError(
        f"There is no experiment {id_or_name!r} in {store}. See bench.experiments."
    )


def listing(store: Store) -> pd.DataFrame:
    ended = sa.select(sa.func.count(trials.c.result)).where(trials.c.experiment == experiments.c.id)
    query = sa.select(experiments, ended.scalar_subquery().label("runs")).order_by("created")
    return dated(frame((row._asdict() for row in store.rows(query)), COLUMNS))


def delete(store: Store, ids: list[str], cache: bool) -> None:
    theirs = [row.id for row in store.rows(sa.select(experiments).where(experiments.c.id.in_(ids)))]
    runs = [each for each in ids if each not in theirs]
    for run in runs:
        History(store, run).row()
    for row in store.rows(sa.select(trials).where(trials.c.run.in_(runs))):
        if row.experiment not in theirs:
            raise WorkbenchError(
                f"Run {row.run} is part of experiment {row.experiment}. Delete that instead."
            )
    members = trials.c.experiment.in_(theirs)
    runs += [row.run for row in store.rows(sa.select(trials.c.run).where(members))]
    with store.transaction():
        store.write(trials.delete().where(members))
        store.write(experiments.delete().where(experiments.c.id.in_(theirs)))
        for table in (calls, events):
            for run in runs:
                store.write(table.delete().where(table.c.run == judging(run)))
        archive.delete(store, list(dict.fromkeys(runs)), replies=cache)
    store.shrink()
