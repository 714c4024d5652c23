"""A run's checkpoints, and the writes that its tasks saved with them."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from workbench.store.records import CheckpointRecord, WriteRecord
from workbench.store.sql import lineage
from workbench.store.sql.connection import Database
from workbench.store.sql.tables import checkpoints, writes

_IN_GRAPH = (checkpoints.c.run == sa.bindparam("run"), checkpoints.c.ns == sa.bindparam("ns"))
_LATEST = sa.select(checkpoints).where(*_IN_GRAPH).order_by(checkpoints.c.id.desc()).limit(1)
_BEYOND = checkpoints.delete().where(*_IN_GRAPH, checkpoints.c.step > sa.bindparam("kept"))


class Checkpoints:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, checkpoint: CheckpointRecord) -> None:
        """Add it, or replace the one with its run, namespace and id."""
        self._db.add(checkpoints, vars(checkpoint), replace=True)

    def of(
        self, run: str, *, step: int | None = None, ns: str | None = None, id: str | None = None
    ) -> list[CheckpointRecord]:
        """Oldest first."""
        rows = lineage.rows_of(self._db, checkpoints, run, step=step, ns=ns, id=id)
        return [CheckpointRecord(**row) for row in sorted(rows, key=lambda row: row["id"])]

    def all(self) -> list[CheckpointRecord]:
        """Those of every run, oldest first."""
        rows = self._db.rows(sa.select(checkpoints).order_by(checkpoints.c.id))
        return [CheckpointRecord(**row._asdict()) for row in rows]

    def latest(self, run: str, ns: str) -> CheckpointRecord | None:
        if own := self._db.rows(_LATEST, {"run": run, "ns": ns}):
            return CheckpointRecord(**own[0]._asdict())
        return next(reversed(self.of(run, ns=ns)), None)

    def lasting(self, run: str) -> list[CheckpointRecord]:
        """The latest of the graph, and of each subgraph that remembers its last call."""
        return list({each.ns: each for each in self.of(run) if ":" not in each.ns}.values())

    def drop_after(self, run: str, step: int) -> None:
        """Drop the outermost graph's checkpoints beyond `step`."""
        self._db.write(_BEYOND, [{"run": run, "ns": "", "kept": step}])

    def drop_subgraphs(self, run: str, step: int, namespaces: Collection[str]) -> None:
        """Drop the checkpoints and writes that these subgraphs saved in the step under way."""
        with self._db.transaction():
            for table in (checkpoints, writes):
                rows = table.delete().filter_by(run=run, step=step)
                self._db.write(rows.where(table.c.ns.in_(namespaces)))

    def drop_all(self, run: str) -> None:
        """With their writes."""
        with self._db.transaction():
            for table in (checkpoints, writes):
                self._db.write(table.delete().filter_by(run=run))


class Writes:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, new: Sequence[WriteRecord]) -> None:
        """The first write to a position stands, but for errors and questions, which are below 0."""
        with self._db.transaction():
            self._db.add(writes, *(vars(each) for each in new if each.position >= 0))
            self._db.add(writes, *(vars(each) for each in new if each.position < 0), replace=True)

    def of(self, run: str, *, step: int) -> list[WriteRecord]:
        return [WriteRecord(**row) for row in lineage.rows_of(self._db, writes, run, step=step)]

    def after(self, checkpoint: CheckpointRecord) -> list[WriteRecord]:
        """Those of the tasks that started from it, in the order in which they apply."""
        where = {"ns": checkpoint.ns, "checkpoint": checkpoint.id}
        rows = lineage.rows_of(self._db, writes, checkpoint.run, **where)
        rows.sort(key=lambda row: (row["path"], row["task"], row["position"]))
        return [WriteRecord(**row) for row in rows]

    def drop(self, run: str, step: int, tasks: Collection[str] | None = None) -> None:
        """Drop what these tasks, or all, wrote in the latest step or the one under way."""
        rows = writes.delete().filter_by(run=run, step=step)
        self._db.write(rows if tasks is None else rows.where(writes.c.task.in_(tasks)))
