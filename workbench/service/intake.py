"""Accepting requests for the graphs that are served, and answers and retries for them."""

import time
import zlib
from collections.abc import Mapping
from typing import Any

from workbench.bench import Bench
from workbench.engine import creation
from workbench.engine.edits.validation import as_input, conform, input_fields, required_fields
from workbench.engine.setups import RunSetup
from workbench.errors import RunBusyError, StoreError, WorkbenchError, did_you_mean
from workbench.history.history import History
from workbench.history.structure import Graph
from workbench.service.lifecycle import OPEN, Conflict, Invalid, find, requeue
from workbench.settings import settings
from workbench.store.records import RequestKind, RequestRecord
from workbench.variant.record import Variant

_THREAD_IS_RUNNING = "That thread is running. Wait for its answer."


class Intake:
    def __init__(
        self,
        bench: Bench,
        graphs: Mapping[str, Graph],
        arms: Mapping[str, Variant] | None = None,
        canary_share: float = 0,
        queues: list[str] | None = None,
    ) -> None:
        self.bench, self.graphs = bench, graphs
        self.registry = bench._registry
        self.store = self.registry.store
        self.arms, self.canary_share = arms or {"main": Variant()}, canary_share
        self.queues = queues or ["default", "experiments"]

    def accept_message(self, topic: str, thread: str | None, pipeline: str | None) -> RequestRecord:
        """The next request of a thread, which starts from the state that its last one left."""
        name, thread = self._pipeline(pipeline), thread or creation.new_id()
        earlier = self.store.requests.of_thread(thread)
        if any(request.state in OPEN for request in earlier):
            raise Conflict(_THREAD_IS_RUNNING)
        if earlier and earlier[-1].state == "waiting":
            raise Conflict(f"That thread waits for an answer at /tasks/{earlier[-1].run}/answer.")
        done = [each.run for each in earlier if each.state == "done" and each.pipeline == name]
        after = History(self.store, done[-1]) if done else None
        # Two callers that saw the same last request make the same key, and only one gets in.
        key = f"thread {earlier[-1].run if earlier else 'new'} {thread}"
        given = as_input(self.graphs[name], topic)
        return self._accept("thread", name, given, key=key, thread=thread, after=after)

    def accept_task(
        self,
        given: dict[str, Any],
        pipeline: str | None,
        priority: str,
        queue: str | None,
        key: str | None,
    ) -> RequestRecord:
        name, key = self._pipeline(pipeline), f"task {key}" if key else None
        if queue is not None and queue not in self.queues:
            raise Invalid(f"That line is not served. {did_you_mean(queue, self.queues)}")
        given = _checked(self.graphs[name], given)
        queue = queue or self.queues[0]
        try:
            return self._accept("task", name, given, key=key, priority=priority, queue=queue)
        except Conflict:
            if key and (first := self.store.requests.with_key(key)):
                return first
            raise

    def answer(self, run: str, value: Any, question: str | None) -> RequestRecord:
        request = find(self.store, run)
        if request.state != "waiting":
            raise Conflict("The task is not waiting for an answer.")
        opened = self.bench.open(run)
        try:
            opened.answer(value, question)
        except RunBusyError:
            raise Conflict("The task is busy. Try again.") from None
        except StoreError:  # No fault of the caller's, and its words name the store.
            raise
        except WorkbenchError as error:
            raise Invalid(str(error)) from None
        if opened.status != "waiting":
            requeue(self.store, request)
        return find(self.store, run)

    def retry(self, run: str) -> RequestRecord:
        request = find(self.store, run)
        is_dead_task = request.state == "dead" and not request.thread
        if is_dead_task and (queued := requeue(self.store, request)):
            return queued
        raise Conflict("Only a dead task can be retried.")

    def unfinished(self, idle: float) -> list[RequestRecord]:
        """Requests that were answered from a notebook, or have not moved for `idle` seconds."""
        answered = [requeue(self.store, request) for request in self.store.requests.answered()]
        return [*filter(None, answered), *self.store.requests.idle(OPEN, time.time() - idle)]

    def _pipeline(self, name: str | None) -> str:
        if name is not None and name not in self.graphs:
            raise Invalid(f"That pipeline is not served. {did_you_mean(name, self.graphs)}")
        return name or next(iter(self.graphs))

    def _arm(self, thread: str | None) -> str:
        """A thread stays on one arm."""
        draw = zlib.crc32((thread or creation.new_id()).encode()) / 2**32
        return "canary" if draw < self.canary_share else "main"

    def _accept(
        self,
        kind: RequestKind,
        pipeline: str,
        given: Any,
        *,
        key: str | None,
        thread: str | None = None,
        after: History | None = None,
        priority: str = "normal",
        queue: str = "default",
    ) -> RequestRecord:
        """Raises Conflict if the key is taken, and leaves no run behind."""
        graph, arm = self.graphs[pipeline], self._arm(thread)
        with self.store.transaction():
            setup = RunSetup(self.arms[arm], name=pipeline, after=after)
            run = creation.create(self.store, graph, given, setup)
            request = RequestRecord(
                run=run.id,
                kind=kind,
                pipeline=pipeline,
                environment=settings().environment,
                arm=arm,
                queue=queue,
                priority=priority,
                key=key,
                thread=thread,
            )
            if not self.store.requests.add(request):
                raise Conflict(_THREAD_IS_RUNNING)
        return request


def _checked(graph: Graph, given: dict[str, Any]) -> dict[str, Any]:
    if (fields := input_fields(graph)) is None:
        return given
    if not given or given.keys() - fields.keys():
        raise Invalid(f"The input takes these fields: {', '.join(fields)}.")
    if missing := required_fields(graph) - given.keys():
        raise Invalid(f"The input needs the field {min(missing)!r}.")
    try:
        return {
            name: value if name == "messages" else conform(name, value, fields[name])
            for name, value in given.items()
        }
    except WorkbenchError as error:
        raise Invalid(str(error)) from None
