"""What happened in a run: its steps, model calls and events. Each is read oldest first."""

import json
import time
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, TypeVar, cast

import sqlalchemy as sa

from workbench.store.blobs import SMALL, Blobs, is_stored
from workbench.store.encoding import secrets
from workbench.store.encoding.codec import Codec
from workbench.store.events import Event, restored
from workbench.store.records import CallRecord, Json, Place, StepRecord
from workbench.store.sql import lineage
from workbench.store.sql.connection import Database
from workbench.store.sql.tables import as_text, calls, events, steps

E = TypeVar("E", bound=Event)
NO_VALUE: Any = object()
REMEMBERED_NODES = 1_000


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
            error=secrets.without_secrets(error),
            traceback=secrets.without_secrets(traceback),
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
        where = {"step": step, "node": node, "task": task, "status": status}
        return [StepRecord(**row) for row in lineage.rows_of(self._db, steps, run, **where)]

    def undo(self, run: str, step: int, tasks: Collection[str]) -> None:
        """Mark these finished tasks of the step under way as stopped, with nothing written."""
        theirs = steps.update().filter_by(run=run, step=step, status="finished")
        theirs = theirs.where(steps.c.task.in_(tasks))
        self._db.write(theirs.values(status="stopped", writes={}, routes=[]))

    def reroute(self, run: str, task: str, routes: list[str]) -> None:
        """Change where a task of the latest step led."""
        self._db.write(steps.update().filter_by(run=run, task=task).values(routes=routes))


class Calls:
    def __init__(self, db: Database, blobs: Blobs) -> None:
        self._db, self._blobs = db, blobs
        self._last_request: dict[tuple[str, str], str] = {}  # by run and node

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
        error = secrets.without_secrets(error)
        with self._db.transaction():
            _add(
                self._db,
                calls,
                place,
                model=model,
                request=self._pack_request(place, request),
                response=self._blobs.pack(response),
                **pack_reply(self._blobs, reply),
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
        rows = lineage.rows_of(self._db, calls, run, step=step, node=node, task=task)
        return [self.record(row) for row in rows]

    def all(self) -> list[CallRecord]:
        """Those of every run, in the order in which they ended."""
        rows = self._db.rows(sa.select(calls).order_by(calls.c.id))
        return [self.record(row._asdict()) for row in rows]

    def tokens(self) -> dict[str, int | None]:
        """The total of each run that has calls, or None where one of them was not counted."""
        used = calls.c.input_tokens + calls.c.output_tokens
        both = lineage.by_run(calls, used.label("used"))
        sums = sa.select(both.c.run, sa.func.sum(both.c.used), sa.func.count(both.c.used))
        rows = self._db.rows(sums.add_columns(sa.func.count()).group_by(both.c.run))
        return {run: total if counted == count else None for run, total, counted, count in rows}

    def record(self, row: lineage.Row) -> CallRecord:
        fields = {**row, "details": row["details"] or {}}
        texts = {name: fields.pop(name) for name in ("request", "response", "reply", "reply_ref")}
        return CallRecord(**fields, read=partial(self._read, texts))

    def _read(self, texts: lineage.Row, name: str) -> Any:
        if name == "request_ref":
            return texts["request"]
        if name != "reply":
            return self._blobs.unpack(texts[name])
        return self._blobs.unpack(texts["reply_ref"]) if texts["reply_ref"] else texts["reply"]

    def _pack_request(self, place: Place, request: Json) -> Any:
        """A node's request mostly repeats its last, so it is stored as a difference from that."""
        node = place.run, place.node
        packed = self._blobs.pack(request, like=self._last_request.pop(node, None))
        if is_stored(packed):
            self._last_request[node] = packed
        if len(self._last_request) > REMEMBERED_NODES:
            del self._last_request[next(iter(self._last_request))]
        return packed


def pack_reply(blobs: Blobs, reply: str) -> dict[str, str | None]:
    """The columns that hold a call's reply."""
    if len(reply) <= SMALL and as_text(reply) == reply:
        return {"reply": reply, "reply_ref": None}
    return {"reply": "", "reply_ref": blobs.put(json.dumps(reply).encode())}


class Events:
    def __init__(self, db: Database, blobs: Blobs, codecs: Mapping[str, Codec]) -> None:
        self._db, self._blobs, self._codecs = db, blobs, codecs

    def add(self, place: Place, event: Event, value: Any = NO_VALUE) -> None:
        """`value` is kept with its types, as a field's is."""
        ref = None if value is NO_VALUE else self._codec(place.run).dumps(value)
        with self._db.transaction():
            if ref and len(ref) > SMALL:
                ref = self._blobs.put(ref.encode())
            data = self._blobs.pack(event.as_data())
            _add(self._db, events, place, kind=event.kind, data=data, value=ref)

    def of(self, run: str, kind: type[E], **where: Any) -> list[E]:
        """Those of that class, or of all with `Event`. `where` is a `step`, `node` or `task`."""
        rows = lineage.rows_of(self._db, events, run, kind=kind.kind or None, **where)
        return cast(list[E], [self.record(row) for row in rows])

    def value(self, event: Event, lost: list[str] | None = None, fork: str = "") -> Any:
        """A new copy of its value, or None. Types that did not survive are added to `lost`.

        If the event's run has left memory, its `fork` still has the objects that it held.
        """
        if event.value is None:
            return None
        text = self._blobs.get(event.value) if is_stored(event.value) else event.value
        return (self._codecs.get(event.run) or self._codec(fork)).loads(text, lost)

    def record(self, row: lineage.Row) -> Event:
        data = self._blobs.unpack(row["data"]) if is_stored(row["data"]) else row["data"]
        return restored(**{**row, "data": data})

    def _codec(self, run: str) -> Codec:
        return self._codecs.get(run) or Codec()
