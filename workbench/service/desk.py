"""The record of requests. It lives in the store, so whatever is accepted survives any restart."""

import time
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from workbench.bench import Bench
from workbench.engine import creation
from workbench.engine.validation import as_input, conform, input_fields, required_fields
from workbench.errors import RunBusyError, WorkbenchError, did_you_mean
from workbench.history import plain
from workbench.history.history import History, Row
from workbench.history.structure import Graph
from workbench.settings import settings
from workbench.store.database import Store
from workbench.store.tables import requests, runs
from workbench.variant import Variant

OPEN = ("queued", "running")
ERRORS = {
    "unavailable": "The model is not available. Try again later.",
    "timeout": "The task ran out of time.",
    "failed": "The run failed.",
}
_ONE = sa.select(requests).where(requests.c.run == sa.bindparam("id"))


class Unknown(WorkbenchError):
    pass


class Invalid(WorkbenchError):
    pass


class Conflict(WorkbenchError):
    pass


def find(store: Store, run: str) -> Row:
    if run.isalnum() and (rows := store.rows(_ONE, {"id": run})):
        return rows[0]
    raise Unknown("There is no such task.")


def enter(store: Store, run: str, kind: str, pipeline: str, **columns: Any) -> None:
    """Raises Conflict if its key is taken."""
    now = time.time()
    row = {"run": run, "kind": kind, "pipeline": pipeline, "state": "queued", "arm": "main"}
    row |= {"line": "default", "priority": "normal", "environment": settings().environment}
    counters = {"round": 0, "failures": 0, "seconds": 0, "created": now, "updated": now}
    added = requests.insert().values({**row, **counters, **columns})
    try:
        store.write(added)
    except sa.exc.IntegrityError:
        raise Conflict("That thread is running. Wait for its answer.") from None


def move(store: Store, row: Row, state: str, **columns: Any) -> bool:
    """Only from the state and round that were read, so that a request ends just once."""
    same = requests.update().filter_by(run=row.run, state=row.state, round=row.round)
    return bool(store.write(same.values(state=state, updated=time.time(), **columns)))


class Desk:
    def __init__(
        self,
        bench: Bench,
        graphs: Mapping[str, Graph],
        arms: Mapping[str, Variant] | None = None,
        canary_share: float = 0,
        lines: list[str] | None = None,
    ) -> None:
        self.bench, self.store, self.graphs = bench, bench._store, graphs
        self.arms, self.canary_share = arms or {"main": Variant()}, canary_share
        self.lines = lines or ["default", "experiments"]

    def _pipeline(self, name: str | None) -> str:
        if name is not None and name not in self.graphs:
            raise Invalid(f"That pipeline is not served. {did_you_mean(name, self.graphs)}")
        return name or next(iter(self.graphs))

    def _accept(
        self, kind: str, pipeline: str, given: Any, after: History | None = None, **columns: Any
    ) -> Row:
        draw = zlib.crc32((columns.get("thread") or creation.new_id()).encode())  # one a thread
        arm = "canary" if draw / 2**32 < self.canary_share else "main"
        with self.store.transaction():
            graph, variant = self.graphs[pipeline], self.arms[arm]
            run = creation.create(
                self.store, graph, given, variant=variant, name=pipeline, after=after
            )
            enter(self.store, run.id, kind, pipeline, arm=arm, **columns)
            return find(self.store, run.id)

    def turns(self, thread: str) -> list[Row]:
        return self.store.rows(sa.select(requests).filter_by(thread=thread).order_by("created"))

    def accept_turn(self, topic: str, thread: str | None, pipeline: str | None) -> Row:
        name, thread = self._pipeline(pipeline), thread or creation.new_id()
        turns = self.turns(thread)
        if any(turn.state in OPEN for turn in turns):
            raise Conflict("That thread is running. Wait for its answer.")
        if turns and turns[-1].state == "waiting":
            raise Conflict(f"That thread waits for an answer at /tasks/{turns[-1].run}/answer.")
        done = [turn.run for turn in turns if (turn.state, turn.pipeline) == ("done", name)]
        after = History(self.store, done[-1]) if done else None
        # Two callers that saw the same last turn make the same key, and only one gets in.
        key = f"thread {turns[-1].run if turns else 'new'} {thread}"
        given = as_input(self.graphs[name], topic)
        return self._accept("thread", name, given, after, thread=thread, key=key)

    def accept_task(
        self,
        given: dict[str, Any],
        pipeline: str | None,
        priority: str,
        line: str | None,
        key: str | None,
    ) -> Row:
        name, key = self._pipeline(pipeline), key and f"task {key}"
        if line is not None and line not in self.lines:
            raise Invalid(f"That line is not served. {did_you_mean(line, self.lines)}")
        given = _checked(self.graphs[name], given)
        try:
            return self._accept(
                "task", name, given, priority=priority, line=line or self.lines[0], key=key
            )
        except Conflict:
            return self.store.rows(sa.select(requests).filter_by(key=key))[0]

    def answer(self, run: str, value: Any, question: str | None) -> Row:
        if (row := find(self.store, run)).state != "waiting":
            raise Conflict("The task is not waiting for an answer.")
        opened = self.bench.open(run)
        try:
            opened.answer(value, question)
        except RunBusyError:
            raise Conflict("The task is busy. Try again.") from None
        except WorkbenchError as error:
            raise Invalid(str(error)) from None
        if opened.status != "waiting":
            move(self.store, row, "queued", round=row.round + 1)
        return find(self.store, run)

    def retry(self, run: str) -> Row:
        row = find(self.store, run)
        fresh = {"round": row.round + 1, "failures": 0, "seconds": 0, "error": None}
        if row.state != "dead" or row.thread or not move(self.store, row, "queued", **fresh):
            raise Conflict("Only a dead task can be retried.")
        return find(self.store, run)

    def listed(self, state: str) -> list[Row]:
        latest = sa.select(requests).filter_by(state=state).order_by(requests.c.updated.desc())
        return self.store.rows(latest.limit(200))

    def unfinished(self, idle: float) -> Iterator[Row]:
        """Requests that may have lost their message, and those answered from a notebook."""
        waiting = (
            sa.select(requests).filter_by(state="waiting").join(runs, runs.c.id == requests.c.run)
        )
        for row in self.store.rows(waiting.where(runs.c.status != "waiting")):
            if move(self.store, row, "queued", round=row.round + 1):
                yield find(self.store, row.run)
        stale = requests.c.state.in_(OPEN) & (requests.c.updated < time.time() - idle)
        yield from self.store.rows(sa.select(requests).where(stale).order_by("created"))

    def report(self, row: Row) -> dict[str, Any]:
        """What a caller may know of a request."""
        told = {
            "id": row.run,
            "status": row.state,
            "pipeline": row.pipeline,
            "thread_id": row.thread,
        }
        if row.state in ("done", "waiting"):
            position = History(self.store, row.run).position()
            asked = [{"id": q.id, "value": q.value} for q in position.unanswered]
            outcome = plain.outcome_of(position.output) if row.state == "done" else "waiting"
            told |= {"report": plain.as_text(position.output) or "", "outcome": outcome}
            told |= {"output": plain.as_json(position.output), "questions": plain.as_json(asked)}
        elif row.error:
            told |= {"error": ERRORS[row.error], "trace_id": row.run}
        return told


def _checked(graph: Graph, given: dict[str, Any]) -> dict[str, Any]:
    if (fields := input_fields(graph)) is None:
        return given
    if not given or given.keys() - fields.keys():
        raise Invalid(f"The input takes these fields: {', '.join(fields)}.")
    for name in required_fields(graph) - given.keys():
        raise Invalid(f"The input needs the field {name!r}.")
    try:
        return {k: v if k == "messages" else conform(k, v, fields[k]) for k, v in given.items()}
    except WorkbenchError as error:
        raise Invalid(str(error)) from None
