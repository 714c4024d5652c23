"""Copying a run from one store to another."""

from collections.abc import Hashable
from typing import Any

import sqlalchemy as sa

from workbench.store.blobs import SMALL, is_stored
from workbench.store.database import Store
from workbench.store.encoding import secrets
from workbench.store.encoding.nested import map_leaves
from workbench.store.records import RunRecord
from workbench.store.sql import lineage, tables


def copy_run(source: Store, target: Store, run: str, record: RunRecord) -> None:
    """Store `run` as `record`, in which a value's text, however long, may stand for its ref.

    The copy stands alone: it has its whole past, nothing of any other run, and no known secret.
    """
    copier = _Copier(source, target)
    with source.writing(), target.writing():
        target.add(tables.runs, copier.copy(tables.runs, vars(record)))
        for table in tables.PARTS:
            rows = [copier.copy(table, row) for row in lineage.rows_of(source, table, run)]
            target.add(table, *(lineage.copy_of(table, row, record.id) for row in rows))


class _Copier:
    """Packs each value anew, or it would bring along the other run's that it was built on."""

    def __init__(self, source: Store, target: Store) -> None:
        self._source, self._target = source, target
        self._copies: dict[str, str] = {}  # by the ref in the source
        self._latest: dict[Hashable, str] = {}  # of each series of values that are alike

    def copy(self, table: sa.Table, row: lineage.Row) -> lineage.Row:
        """The row as the target is to have it. The blobs that it refers to are added there."""
        about = (table.name, row.get("node") or row.get("channel"))
        copy = dict(map_leaves(row, lambda leaf, names: _without_known(leaf)))
        for column in tables.REFS.get(table, ()):
            copy[column] = self._ref(copy[column], (*about, column))
        for column in tables.REFS_BY_NAME.get(table, ()):
            if refs := copy[column]:
                copy[column] = {n: self._ref(ref, (*about, column, n)) for n, ref in refs.items()}
        return copy

    def _ref(self, ref: Any, series: Hashable) -> Any:
        if not is_stored(ref) and not (isinstance(ref, str) and len(ref) > SMALL):
            return ref
        if ref not in self._copies:
            text = _without_known(self._source.blobs.get(ref).decode()) if is_stored(ref) else ref
            self._copies[ref] = self._target.blobs.put(text.encode(), self._latest.get(series))
            self._latest[series] = self._copies[ref]
        return self._copies[ref]


def _without_known(value: Any) -> Any:
    return secrets.without_known(value) if isinstance(value, str) else value
