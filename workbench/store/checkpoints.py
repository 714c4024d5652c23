"""A run's checkpoints, and the writes that its tasks saved with them."""

from collections.abc import Collection

import sqlalchemy as sa

from workbench.store.connection import Database
from workbench.store.records import CheckpointRecord, WriteRecord
from workbench.store.tables import checkpoints, writes

_BEYOND = checkpoints.delete().where(
    checkpoints.c.run == sa.bindparam("run"),
    checkpoints.c.ns == "",
    checkpoints.c.step > sa.bindparam("kept"),
)


class Checkpoints:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, checkpoint: CheckpointRecord) -> None:
        """Add it, or replace the one with its run, namespace and id."""
        self._db.add(checkpoints, vars(checkpoint), replace=True)

    def of(
        self, run: str, *, step: int | None = None, ns: str | None = None
    ) -> list[CheckpointRecord]:
        """Oldest first."""
        where = {k: v for k, v in {"run": run, "step": step, "ns": ns}.items() if v is not None}
        rows = self._db.rows(sa.select(checkpoints).filter_by(**where).order_by("id"))
        return [CheckpointRecord(**row._asdict()) for row in rows]

    def lasting(self, run: str) -> list[CheckpointRecord]:
        """The latest of the graph, and of each subgraph that remembers its last call."""
        return list({each.ns: each for each in self.of(run) if ":" not in each.ns}.values())

    def drop_after(self, run: str, step: int) -> None:
        """Drop the outermost graph's checkpoints beyond `step`."""
        self._db.write(_BEYOND, {"run": run, "kept": step})

    def drop_subgraphs(self, run: str, step: int, namespaces: Collection[str]) -> None:
        """Drop the checkpoints and writes that these subgraphs saved in the step under way."""
        with self._db.transaction():
            for table in (checkpoints, writes):
                rows = table.delete().filter_by(run=run, step=step)
                self._db.write(rows.where(table.c.ns.in_(namespaces)))


class Writes:
    def __init__(self, db: Database) -> None:
        self._db = db

    def of(self, run: str, *, step: int) -> list[WriteRecord]:
        rows = self._db.rows(sa.select(writes).filter_by(run=run, step=step))
        return [WriteRecord(**row._asdict()) for row in rows]

    def drop(self, run: str, step: int, tasks: Collection[str] | None = None) -> None:
        """Drop what these tasks, or all, wrote in the latest step or the one under way."""
        rows = writes.delete().filter_by(run=run, step=step)
        self._db.write(rows if tasks is None else rows.where(writes.c.task.in_(tasks)))
