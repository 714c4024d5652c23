"""Copying a run from one store to another."""

from collections.abc import Iterator
from dataclasses import replace

import sqlalchemy as sa

from workbench.store import lineage, tables
from workbench.store.blobs import is_stored
from workbench.store.database import Store


def copy_run(source: Store, target: Store, run: str, id: str) -> None:
    """The copy stands alone: it has its whole past, no owner, and nothing of any other run."""
    with source.writing(), target.writing():  # The run must not move while it is read.
        record = replace(source.runs.get(run), id=id, owner=None)
        target.runs.add(record)
        refs = dict(_refs(tables.runs, vars(record)))
        for table in tables.PARTS:
            rows = lineage.rows_of(source, table, run)
            target.add(table, *(lineage.copy_of(table, row, id) for row in rows))
            for row in rows:
                for ref, series in _refs(table, row):
                    refs.setdefault(ref, series)
        # Packed anew, or a value would bring along the other run's that it was built on.
        latest: dict[tuple[str, ...], str] = {}
        for ref, series in refs.items():
            latest[series] = target.blobs.put(source.blobs.get(ref), latest.get(series))


def _refs(table: sa.Table, row: lineage.Row) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The blobs that a row refers to, each with a name that it shares with those like it."""
    about = (table.name, row.get("node") or row.get("channel") or "")
    for column in tables.REFS.get(table, ()):
        if is_stored(row[column]):
            yield row[column], (*about, column)
    for column in tables.REFS_BY_NAME.get(table, ()):
        for name, ref in (row[column] or {}).items():
            if is_stored(ref):
                yield ref, (*about, column, name)
