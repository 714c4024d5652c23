"""The runs in a store."""

from collections.abc import Callable

import sqlalchemy as sa

from workbench.errors import StoreError, WorkbenchError, did_you_mean
from workbench.store.journals import Calls, Events
from workbench.store.records import (
    CheckpointRecord,
    Entry,
    RunRecord,
    RunStatus,
    StepRecord,
    WriteRecord,
)
from workbench.store.sql import lineage, tables
from workbench.store.sql.connection import Database
from workbench.store.sql.statements import Parameters
from workbench.store.sql.tables import runs

Part = CheckpointRecord | WriteRecord | Entry

_ONE = sa.select(runs).where(runs.c.id == sa.bindparam("run"))
_up = _ONE.with_only_columns(runs.c.id, runs.c.parent).cte(recursive=True)
_up = _up.union(sa.select(runs.c.id, runs.c.parent).where(runs.c.id == _up.c.parent))
_LINE = sa.select(runs).join(_up, runs.c.id == _up.c.id)
_down = _ONE.with_only_columns(runs.c.id).cte(recursive=True)
_down = _down.union(sa.select(runs.c.id).where(runs.c.parent == _down.c.id))
_FAMILY = sa.select(runs).join(_down, runs.c.id == _down.c.id).order_by(runs.c.created)
_MOVE = runs.update().where(runs.c.id == sa.bindparam("run"))


class Runs:
    def __init__(self, db: Database, calls: Calls, events: Events) -> None:
        self._db, self._calls, self._events = db, calls, events

    def add(self, run: RunRecord) -> None:
        self._db.add(runs, vars(run))

    def find(self, id: str) -> RunRecord | None:
        return next(iter(self._select(_ONE, {"run": tables.as_text(str(id))})), None)

    def get(self, id: str) -> RunRecord:
        if run := self.find(id):
            return run
        ids = [row.id for row in self._db.rows(sa.select(runs.c.id).limit(6))]
        hint = did_you_mean(id, ids) if len(ids) < 6 else "See bench.runs."
        raise WorkbenchError(f"There is no run {id!r} in {self._db}. {hint}")

    def move(self, id: str, *, status: RunStatus, step: int, revision: int, position: str) -> None:
        moved = {"status": status, "step": step, "revision": revision, "position": position}
        if not self._db.write(_MOVE, [{"run": id, **moved}]):
            raise StoreError(f"Run {id} has been deleted from {self._db}.")

    def set_owner(self, id: str, owner: str | None) -> None:
        self._db.write(_MOVE, [{"run": id, "owner": owner}])

    def owned_by(self, owner: str) -> list[RunRecord]:
        return self._select(sa.select(runs).filter_by(owner=owner).order_by(runs.c.created))

    def ids(self) -> list[str]:
        return [row.id for row in self._db.rows(sa.select(runs.c.id))]

    def listed(self) -> list[RunRecord]:
        """Oldest first, without those that have an owner, or whose experiment has."""
        owned = sa.select(tables.experiments.c.id).where(tables.experiments.c.owner.is_not(None))
        hidden = sa.select(tables.trials.c.run).where(tables.trials.c.experiment.in_(owned))
        shown = sa.select(runs).where(runs.c.owner.is_(None), runs.c.id.not_in(hidden))
        return self._select(shown.order_by(runs.c.created))

    def line(self, id: str) -> list[RunRecord]:
        """The runs that it follows or was forked from, oldest first, and then itself."""
        found = {run.id: run for run in self._select(_LINE, {"run": id})}
        line = [self.get(id)]
        while line[-1].parent in found:
            line.append(found.pop(line[-1].parent))
        return line[::-1]

    def family(self, id: str) -> list[RunRecord]:
        """The first run of its conversation, and every fork and later turn, owned or not."""
        return self._select(_FAMILY, {"run": self.line(id)[0].id})

    def inherit(
        self, fork: str, source: str, at: int, keep: Callable[[Part], bool] | None = None
    ) -> None:
        """Give `fork` all that `source` did up to step `at`, and what `keep` picks of the next."""
        db = self._db
        records: dict[sa.Table, Callable[[lineage.Row], Part]] = {
            tables.checkpoints: lambda row: CheckpointRecord(**row),
            tables.writes: lambda row: WriteRecord(**row),
            tables.steps: lambda row: StepRecord(**row),
            tables.calls: self._calls.record,
            tables.events: self._events.record,
        }
        with db.writing():
            self.get(source)
            lineage.share(db, fork, source, until=at)
            for table, record in records.items():
                if at > 0:
                    rows = lineage.rows_of(db, table, source, step=at)
                else:
                    rows = lineage.rows_of(db, table, source, last=at)
                if keep:
                    ahead = lineage.rows_of(db, table, source, step=at + 1)
                    rows += [row for row in ahead if keep(record(row))]
                if "inherited" in table.c:
                    rows = [{**row, "inherited": True} for row in rows]
                db.add(table, *(lineage.copy_of(table, row, fork) for row in rows))

    def _select(self, query: sa.Executable, values: Parameters | None = None) -> list[RunRecord]:
        return [RunRecord(**row._asdict()) for row in self._db.rows(query, values)]
