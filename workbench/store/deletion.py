"""Deleting runs and experiments, with all that they own, and nothing that a fork still reads."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from typing import TYPE_CHECKING

import sqlalchemy as sa

from workbench.errors import WorkbenchError
from workbench.store.blobs import is_stored
from workbench.store.records import judging
from workbench.store.sql import tables
from workbench.store.sql.tables import experiments, pasts, runs, trials

if TYPE_CHECKING:
    from workbench.store.database import Store


def delete(store: "Store", ids: Collection[str]) -> None:
    """Call it in a transaction that keeps other writers out."""
    known = {row.id for row in store.rows(sa.select(experiments.c.id))}
    for id in set(ids) - known:
        store.runs.get(id)
    doomed = _with_owned(store, ids)
    for id in doomed:
        with store.locks.hold(f"Experiment {id}" if id in known else f"Run {id}"):
            pass  # Nothing is working on it, and whatever starts now will find it gone.
    _delete(store, experiments.c.id, doomed & known)
    _delete(store, trials.c.experiment, doomed & known)
    doomed -= known
    for column in (runs.c.id, tables.requests.c.run, pasts.c.run):
        _delete(store, column, doomed)
    _keep_shared_pasts(store, doomed)
    for table in tables.PARTS:
        _delete(store, table.c.run, [*doomed, *map(judging, doomed)])


def sweep(store: "Store") -> None:
    """Delete the blobs that nothing refers to any more."""
    store.blobs.sweep(_refs(store))


def _with_owned(store: "Store", ids: Collection[str]) -> set[str]:
    owned = defaultdict(list)
    for table in (runs, experiments):
        for row in store.rows(sa.select(table.c.id, table.c.owner)):
            owned[row.owner].append(row.id)
    members = store.rows(sa.select(trials.c.experiment, trials.c.run))
    for trial in members:
        owned[trial.experiment].append(trial.run)
    found = list(ids)
    for id in found:
        found += owned.pop(id, [])
    doomed = set(found)
    for trial in members:
        if trial.run in doomed and trial.experiment not in doomed:
            if trial.run in ids:
                raise WorkbenchError(
                    f"Run {trial.run} is part of experiment {trial.experiment}. "
                    "Delete that instead. Nothing was deleted."
                )
            doomed.remove(trial.run)
    return doomed


def _keep_shared_pasts(store: "Store", doomed: set[str]) -> None:
    """File what forks read of a deleted run under a new id, and drop what none reads any more.

    The old id must be free, since an export of the run may be loaded again.
    """
    furthest = sa.select(pasts.c.source, sa.func.max(pasts.c.until)).group_by(pasts.c.source)
    needed = {row[0]: row[1] for row in store.rows(furthest)}
    for source in doomed & needed.keys():
        heir = f"~{secrets.token_hex(6)}"
        needed[heir] = needed.pop(source)
        store.write(pasts.update().filter_by(source=source).values(source=heir))
        for table in tables.PARTS:
            store.write(table.update().filter_by(run=source).values(run=heir))
    left = sa.select(tables.checkpoints.c.run).distinct()
    for row in store.rows(left.where(tables.checkpoints.c.run.startswith("~"))):
        for table in tables.PARTS:
            unread = table.c.step >= needed[row.run] if row.run in needed else sa.true()
            store.write(table.delete().where(table.c.run == row.run, unread))


def _delete(store: "Store", column: sa.Column[str], ids: Collection[str]) -> None:
    store.write(_by(column), [{"doomed": id} for id in ids])


@cache
def _by(column: sa.Column[str]) -> sa.Delete:
    return column.table.delete().where(column == sa.bindparam("doomed"))


def _refs(store: "Store") -> Iterator[str]:
    for table in {*tables.REFS, *tables.REFS_BY_NAME}:
        single, by_name = tables.REFS.get(table, ()), tables.REFS_BY_NAME.get(table, ())
        for row in store.rows(sa.select(*(table.c[name] for name in (*single, *by_name)))):
            yield from filter(is_stored, row[: len(single)])
            for refs in row[len(single) :]:
                yield from filter(is_stored, (refs or {}).values())
