"""Experiments, their trials, and people's judgements of outputs."""

import sqlalchemy as sa

from workbench.errors import WorkbenchError
from workbench.store.encoding import secrets
from workbench.store.records import ExperimentRecord, TrialRecord
from workbench.store.sql.connection import Database
from workbench.store.sql.tables import as_text, experiments, judgements, trials


class Experiments:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, experiment: ExperimentRecord) -> None:
        """Call it inside the `Values.writing` that made the plan's ref."""
        self._db.add(experiments, vars(experiment))

    def get(self, id_or_name: str) -> ExperimentRecord:
        """That experiment, or the latest with that name."""
        named = (experiments.c.name == id_or_name) & experiments.c.owner.is_(None)
        if found := self._select((experiments.c.id == as_text(str(id_or_name))) | named):
            return found[-1]
        raise WorkbenchError(
            f"There is no experiment {id_or_name!r} in {self._db}. See bench.experiments."
        )

    def with_fingerprint(self, fingerprint: str) -> list[ExperimentRecord]:
        """Oldest first."""
        return self._select(experiments.c.fingerprint == fingerprint)

    def owned_by(self, owner: str) -> list[ExperimentRecord]:
        return self._select(experiments.c.owner == owner)

    def listed(self) -> list[ExperimentRecord]:
        """Oldest first, without those that have an owner."""
        return self._select(experiments.c.owner.is_(None))

    def set_status(self, id: str, status: str) -> None:
        self._db.write(experiments.update().filter_by(id=id).values(status=status))

    def set_owner(self, id: str, owner: str | None) -> None:
        self._db.write(experiments.update().filter_by(id=id).values(owner=owner))

    def set_plan(self, id: str, plan: str) -> None:
        self._db.write(experiments.update().filter_by(id=id).values(plan=plan))

    def _select(self, condition: sa.ColumnElement[bool]) -> list[ExperimentRecord]:
        query = sa.select(experiments).where(condition).order_by(experiments.c.created)
        return [ExperimentRecord(**row._asdict()) for row in self._db.rows(query)]


class Trials:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, trial: TrialRecord) -> None:
        """Add it, or replace the one with its experiment, variant, case and repeat."""
        secrets.learn(list((trial.result or {}).get("errors", {}).values()))  # of scorers
        self._db.add(trials, vars(trial), replace=True)

    def of(self, experiment: str) -> list[TrialRecord]:
        return self._select(trials.c.experiment == experiment)

    def of_run(self, run: str) -> TrialRecord | None:
        return next(iter(self._select(trials.c.run == run)), None)

    def ended(self) -> dict[str, int]:
        """How many have a result, by experiment."""
        counts = sa.select(trials.c.experiment, sa.func.count(trials.c.result))
        return {row[0]: row[1] for row in self._db.rows(counts.group_by(trials.c.experiment))}

    def _select(self, condition: sa.ColumnElement[bool]) -> list[TrialRecord]:
        query = sa.select(trials).where(condition).order_by(*trials.primary_key)
        return [TrialRecord(**row._asdict()) for row in self._db.rows(query)]


class Judgements:
    """A case and its outputs are hashes, so a judgement holds in every experiment of the store."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, kind: str, case: str, *outputs: str, value: int | None) -> None:
        """None takes it back."""
        key = {"kind": kind, "case": case, "output": " ".join(outputs)}
        if value is None:
            self._db.write(judgements.delete().filter_by(**key))
        else:
            self._db.add(judgements, {**key, "value": value}, replace=True)

    def of(self, kind: str) -> dict[tuple[str, ...], int]:
        """By case and outputs."""
        rows = self._db.rows(sa.select(judgements).filter_by(kind=kind))
        return {(row.case, *row.output.split()): row.value for row in rows}
