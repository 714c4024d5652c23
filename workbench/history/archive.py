"""Taking runs out of a store: to a file of their own, or for good."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.models.request import key_of
from workbench.store import tables
from workbench.store.database import Store
from workbench.store.tables import blobs, runs
from workbench.store.values import Values

_PARTS = (tables.checkpoints, tables.writes, *tables.JOURNALS)
_REF = re.compile(r"#[0-9a-f]{32}")


def export(history: History, path: Path) -> Path:
    """An export is a store that holds one run, so migrations keep it readable too."""
    if path.resolve() == history.store.path:
        raise WorkbenchError(f"{path} is the store itself. Export to another file.")
    with tempfile.TemporaryDirectory() as folder:
        with closing(Store(Path(folder, "run.db"))) as target:
            _copy(history.store, target, history.id, history.id)
        path.write_bytes(Path(folder, "run.db").read_bytes())
    return path


def load(store: Store, path: Path) -> str:
    """Add an exported run to `store`, unless it is there just so. Returns its id."""
    if not path.is_file():
        raise WorkbenchError(f"There is no file {path}.")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, path.name).write_bytes(path.read_bytes())  # Opening it may migrate it.
        with closing(Store(Path(folder, path.name))) as source:
            ids: list[str] = [row.id for row in source.rows(sa.select(runs.c.id))]
            if len(ids) != 1:
                raise WorkbenchError(
                    f"{path} is not one exported run. Try wb.Bench({str(path)!r})."
                )
            theirs = History(source, ids[0]).row()
            state = sa.select(runs.c.revision, runs.c.position)
            # The run may be here already, and have gone on since, here or there.
            for n in count():
                id = key_of(theirs.id, theirs.revision, n)[:12] if n else str(theirs.id)
                if not (ours := store.rows(state.filter_by(id=id))):
                    _copy(source, store, theirs.id, id)
                if not ours or tuple(ours[0]) == (theirs.revision, theirs.position):
                    break
    return id


def _copy(source: Store, target: Store, run: str, id: str) -> None:
    reader, writer = Values(source), Values(target)
    with source.transaction(), writer.writing():
        copied: set[str] = set()
        for table in (runs, *_PARTS):
            columns = [each for each in table.c if each is not table.autoincrement_column]
            owner = runs.c.id if table is runs else table.c.run
            rows = source.rows(sa.select(*columns).where(owner == run).order_by(*table.primary_key))
            target.add(table, [row._asdict() | {owner.name: id} for row in rows])
            # Packed anew, or a value would bring along the other run's that it was built on.
            for series, ref in _refs(table, rows):
                if ref not in copied:
                    writer.put_raw(reader.raw(ref), series)
                    copied.add(ref)


def _refs(table: sa.Table, rows: Iterable[Any]) -> Iterator[tuple[str, str]]:
    """The blobs that rows refer to, each with the name of its field."""
    for row in rows:
        for column in tables.REFS.get(table, ()):
            held = getattr(row, column)
            for name, ref in held.items() if isinstance(held, dict) else [(column, held)]:
                if ref and _REF.fullmatch(ref):
                    yield name, ref


def delete(store: Store, ids: list[str], *, replies: bool = False) -> None:
    with ExitStack() as held:
        for run in ids:
            History(store, run).row()
            held.enter_context(store.locks.hold(f"Run {run}"))
        with store.transaction():
            if not store.path:  # Others must not add a ref to a blob that is about to go.
                store.write(sa.text("LOCK TABLE blobs IN EXCLUSIVE MODE"))
            for run in ids:
                store.write(runs.delete().where(runs.c.id == run))
                for table in (*_PARTS, tables.requests):
                    store.write(table.delete().where(table.c.run == run))
            if replies:
                store.write(tables.replies.delete())
            _sweep(store)


def _sweep(store: Store) -> None:
    bases = {row.hash: row.base for row in store.rows(sa.select(blobs.c.hash, blobs.c.base))}
    for table, columns in tables.REFS.items():
        for _, ref in _refs(table, store.rows(sa.select(*(table.c[name] for name in columns)))):
            while ref in bases:
                ref = bases.pop(ref)
    if bases:
        unused = blobs.delete().where(blobs.c.hash == sa.bindparam("unused"))
        store.write(unused, [{"unused": ref} for ref in bases])
