"""What happened in a run: its steps, model calls and events. Each is read oldest first."""

import time
from collections.abc import Collection
from functools import cache
from typing import Any

import sqlalchemy as sa

from workbench.store.connection import Database
from workbench.store.records import CallRecord, EventRecord, Json, Place, StepRecord
from workbench.store.tables import calls, events, steps
from workbench.store.values import Values

NO_VALUE: Any = object()


@cache
def _journal(table: sa.Table, where: tuple[str, ...]) -> sa.Executable:
    conditions = (table.c[name] == sa.bindparam(name) for name in where)
    return sa.select(table).where(*conditions).order_by(table.c.step, table.c.id)


def _read(db: Database, table: sa.Table, **where: object) -> list[dict[str, Any]]:
    where = {name: value for name, value in where.items() if value is not None}
    return [row._asdict() for row in db.rows(_journal(table, tuple(where)), where)]


def _add(db: Database, table: sa.Table, place: Place, **columns: object) -> None:
    db.add(table, {**place._asdict(), "time": time.time(), "inherited": False, **columns})


class Steps:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(
        self,
        place: Place,
        *,
        status: str,
        writes: dict[str, str],
        routes: list[str],
        seconds: float | None = None,
        error: str | None = None,
        traceback: str | None = None,
        input: dict[str, str] | None = None,
        gotos: int = 0,
        dropped: dict[str, str] | None = None,
        address: str | None = None,
    ) -> None:
        """Call it inside the `Values.writing` that made the refs."""
        _add(
            self._db,
            steps,
            place,
            status=status,
            writes=writes,
            routes=routes,
            seconds=seconds,
            error=error,
            traceback=traceback,
            input=input,
            gotos=gotos,
            dropped=dropped or {},
            address=address,
        )

    def of(
        self,
        run: str,
        *,
        step: int | None = None,
        node: str | None = None,
        task: str | None = None,
        status: str | None = None,
    ) -> list[StepRecord]:
        rows = _read(self._db, steps, run=run, step=step, node=node, task=task, status=status)
        return [StepRecord(**row) for row in rows]

    def undo(self, run: str, step: int, tasks: Collection[str]) -> None:
        """Mark these finished tasks of the step under way as stopped, with nothing written."""
        theirs = steps.update().filter_by(run=run, step=step, status="finished")
        theirs = theirs.where(steps.c.task.in_(tasks))
        self._db.write(theirs.values(status="stopped", writes={}, routes=[]))

    def reroute(self, run: str, task: str, routes: list[str]) -> None:
        """Change where a task of the latest step led."""
        self._db.write(steps.update().filter_by(run=run, task=task).values(routes=routes))


class Calls:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(
        self,
        place: Place,
        *,
        model: str,
        request: Json,
        response: Json | None,
        reply: str,
        seconds: float,
        source: str,
        finish: str,
        key: str | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        model_seconds: float | None = None,
        error: str | None = None,
        details: Json | None = None,
    ) -> None:
        _add(
            self._db,
            calls,
            place,
            model=model,
            request=request,
            response=response,
            reply=reply,
            seconds=seconds,
            source=source,
            finish=finish,
            key=key,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            model_seconds=model_seconds,
            error=error,
            details=details,
        )

    def of(
        self,
        run: str,
        *,
        step: int | None = None,
        node: str | None = None,
        task: str | None = None,
    ) -> list[CallRecord]:
        rows = _read(self._db, calls, run=run, step=step, node=node, task=task)
        return [self._record(row) for row in rows]

    def all(self) -> list[CallRecord]:
        """Those of every run, in the order in which they ended."""
        rows = self._db.rows(sa.select(calls).order_by(calls.c.id))
        return [self._record(row._asdict()) for row in rows]

    def _record(self, row: dict[str, Any]) -> CallRecord:
        texts = {name: row.pop(name) for name in ("request", "response", "reply", "reply_ref")}
        return CallRecord(**row | {"details": row["details"] or {}}, read=texts.__getitem__)


class Events:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, place: Place, kind: str, data: Json, value: Any = NO_VALUE) -> None:
        """`data` is kept as JSON, and `value` with its types, as a field's is."""
        values = Values(self._db, self._db.codecs.get(place.run))
        with values.writing():
            ref = None if value is NO_VALUE else values.put(value)
            _add(self._db, events, place, kind=kind, data=data, value=ref)

    def of(
        self,
        run: str,
        *,
        kind: str | None = None,
        step: int | None = None,
        node: str | None = None,
        task: str | None = None,
    ) -> list[EventRecord]:
        rows = _read(self._db, events, run=run, kind=kind, step=step, node=node, task=task)
        return [EventRecord(**row) for row in rows]

    def value(self, event: EventRecord, lost: list[str] | None = None) -> Any:
        """A new copy of its value, or None. Types that did not survive are added to `lost`."""
        if event.value is None:
            return None
        return Values(self._db, self._db.codecs.get(event.run)).get(event.value, lost)
