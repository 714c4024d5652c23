"""The runs in a store."""

from collections.abc import Callable

import sqlalchemy as sa

from workbench.errors import WorkbenchError, did_you_mean
from workbench.store import tables
from workbench.store.checkpoints import Checkpoints, Writes
from workbench.store.connection import Database
from workbench.store.journals import Calls, Events, Steps
from workbench.store.records import CheckpointRecord, Entry, RunRecord, RunStatus, WriteRecord
from workbench.store.tables import runs

Part = CheckpointRecord | WriteRecord | Entry

_ONE = sa.select(runs).where(runs.c.id == sa.bindparam("run"))
_MOVE = runs.update().where(runs.c.id == sa.bindparam("run"))


class Runs:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, run: RunRecord) -> None:
        self._db.add(runs, vars(run))

    def find(self, id: str) -> RunRecord | None:
        return next(iter(self._select(_ONE, {"run": id})), None)

    def get(self, id: str) -> RunRecord:
        if run := self.find(id):
            return run
        ids = [row.id for row in self._db.rows(sa.select(runs.c.id).limit(6))]
        hint = did_you_mean(id, ids) if len(ids) < 6 else "See bench.runs."
        raise WorkbenchError(f"There is no run {id!r} in {self._db}. {hint}")

    def move(self, id: str, *, status: RunStatus, step: int, revision: int, position: str) -> None:
        moved = {"status": status, "step": step, "revision": revision, "position": position}
        self._db.write(_MOVE, {"run": id, **moved})

    def set_owner(self, id: str, owner: str | None) -> None:
        self._db.write(_MOVE, {"run": id, "owner": owner})

    def set_name(self, id: str, name: str | None) -> None:
        self._db.write(_MOVE, {"run": id, "name": name})

    def owned_by(self, owner: str) -> list[RunRecord]:
        return self._select(sa.select(runs).filter_by(owner=owner).order_by(runs.c.created))

    def listed(self) -> list[RunRecord]:
        """Oldest first, without those that have an owner, or whose experiment has."""
        owned = sa.select(tables.experiments.c.id).where(tables.experiments.c.owner.is_not(None))
        hidden = sa.select(tables.trials.c.run).where(tables.trials.c.experiment.in_(owned))
        shown = sa.select(runs).where(runs.c.owner.is_(None), runs.c.id.not_in(hidden))
        return self._select(shown.order_by(runs.c.created))

    def family(self, id: str) -> list[RunRecord]:
        """The run that this one was first forked from, and every fork from it, owned or not."""
        root = self.get(id)
        while root.forked_at is not None and root.parent and (parent := self.find(root.parent)):
            root = parent
        members = [root]
        for member in members:
            forks = sa.select(runs).where(runs.c.parent == member.id, runs.c.forked_at >= 0)
            members += self._select(forks.order_by(runs.c.created))
        return members

    def inherit(
        self, fork: str, source: str, at: int, keep: Callable[[Part], bool] | None = None
    ) -> None:
        """Give `fork` all that `source` did up to step `at`, and what `keep` picks of the next."""
        db = self._db
        readers = {
            tables.checkpoints: Checkpoints(db),
            tables.writes: Writes(db),
            tables.steps: Steps(db),
            tables.calls: Calls(db),
            tables.events: Events(db),
        }
        with db.transaction():
            for table, reader in readers.items():
                key = [column.name for column in table.primary_key if column.name != "run"]
                ahead = reader.of(source, step=at + 1) if keep else []  # type: ignore[attr-defined]
                kept = {
                    tuple(getattr(each, name) for name in key)
                    for each in ahead
                    if keep and keep(each)
                }
                query = sa.select(table).where(table.c.run == source, table.c.step <= at + 1)
                rows = [
                    row._asdict() | {"run": fork}
                    for row in db.rows(query.order_by(*table.primary_key))
                    if row.step <= at or tuple(getattr(row, name) for name in key) in kept
                ]
                if table in tables.JOURNALS:
                    for row in rows:
                        del row["id"]
                        row["inherited"] = True
                db.add(table, rows)

    def _select(self, query: sa.Executable, values: object = None) -> list[RunRecord]:
        return [RunRecord(**row._asdict()) for row in self._db.rows(query, values)]
