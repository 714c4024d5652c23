"""One execution of one node, and its record in the journal."""

import asyncio
import os
import time
import traceback
from collections.abc import Iterable
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from langgraph.constants import END
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.types import Command, PregelExecutableTask

from workbench.engine.tasks import internals
from workbench.engine.tasks.address import Address
from workbench.history.history import History
from workbench.history.position import InnerTask
from workbench.models.scope import NodeScope, Stopped
from workbench.rehearsal.hold import Watch
from workbench.store.records import Place

_OURS = ("workbench.common", "workbench.engine", "workbench.rehearsal")
# The folders of the code that leads to a node.
_MACHINERY = tuple(
    f"{folder}{os.sep}"
    for name in ("langgraph", "langchain_core", "asyncio", "concurrent", *_OURS)
    for folder in import_module(name).__path__
)
RESULT_FIELD = "__result__"  # what a `@task` returned, among its writes


def as_fields(value: Any) -> dict[str, Any]:
    """A node's input, whatever its schema, as a dict."""
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return value
    return dict(vars(value)) if hasattr(value, "__dict__") else {"__root__": value}


@dataclass(eq=False)
class Execution:
    task: PregelExecutableTask
    scope: NodeScope
    history: History
    parent: "Execution | None"
    address: Address
    watch: Watch | None = None  # over its own code, in a rehearsal
    pause: Future[None] | None = None  # what it waits for, when paused inside a subgraph
    unpausable: str = ""  # why nothing inside it can be paused
    reached: float = field(default_factory=time.perf_counter)
    result: Any = None
    command: Command[Any] | None = None  # sent up to it from inside its subgraph
    started: float | None = None
    input: dict[str, str] | None = None

    @property
    def is_paused(self) -> bool:
        return self.pause is not None and self.started is None

    @property
    def around(self) -> list["Execution"]:
        """Those that hold it, the outermost first."""
        return [*self.parent.around, self.parent] if self.parent else []

    def as_inner_task(self) -> InnerTask:
        return InnerTask(
            self.scope.node,
            self.task.id,
            around=[each.task.id for each in self.around],
            checkpoints=[internals.checkpoint_of(each.task) for each in (*self.around[1:], self)],
            send_index=internals.send_index(self.task),
        )

    def begin(self) -> None:
        if self.scope.stopped.is_set():
            raise Stopped
        self.started = time.perf_counter()
        if self.parent:  # A pause is not the outer node's time.
            self.parent.scope.queued += self.started - self.reached
        if self.parent or not internals.reads_blackboard(self.task):
            with self.history.values.writing():
                self.input = self._refs(as_fields(self.task.input), "input")

    def end(self, error: BaseException | None) -> None:
        if self.started is None:
            return
        scope = self.scope
        if self.parent:
            self.parent.scope.queued += scope.queued
            if isinstance(error, ParentCommand):
                self.parent.command = error.args[0]
        status = "stopped" if error and scope.stopped.is_set() else _status(error)
        failure = error if status == "failed" else None
        result = self.command if self.result is None else self.result
        writes = list(self.task.writes) if error is None else []
        updates, routes = updates_in(writes), internals.routes_of(writes)
        with self.history.values.writing():
            self.history.store.steps.add(
                Place(self.history.id, scope.step, scope.node, scope.task),
                status=status,
                seconds=max(0, time.perf_counter() - self.started - scope.queued),
                error=f"{type(failure).__name__}: {failure}" if failure else None,
                traceback=_own_traceback(failure) if failure else None,
                input=self.input,
                writes=self._refs(updates, "write"),
                routes=routes,
                gotos=internals.count_gotos(result) if routes else 0,
                dropped=self._refs({} if error else _dropped(result, updates), "dropped"),
                address=str(self.address),
            )

    def _refs(self, fields: dict[str, Any], use: str) -> dict[str, str]:
        """Call it inside `Values.writing`."""
        put = self.history.values.put_field
        return {
            name: put(name, each, (use, self.scope.node, name)) for name, each in fields.items()
        }


def updates_in(writes: Iterable[internals.Write]) -> dict[str, Any]:
    """By field. A node that returns several Commands may add to one list several times."""
    updates: dict[str, Any] = {}
    for channel, value in writes:
        if channel == internals.RESULT:
            updates[RESULT_FIELD] = value
        elif isinstance(updates.get(channel), list) and isinstance(value, list):
            updates[channel] = updates[channel] + value
        elif internals.is_field(channel):
            updates[channel] = value
    return updates


def _dropped(result: Any, updates: dict[str, Any]) -> dict[str, Any]:
    """The keys that a node returned and LangGraph ignored."""
    if updates.keys() & {"__root__", END, RESULT_FIELD}:  # Its whole result is one value.
        return {}
    parts = result if isinstance(result, list) else [result]
    returned = [part.update if isinstance(part, Command) else part for part in parts]
    return {
        str(key): value
        for part in returned
        if isinstance(part, dict)
        for key, value in part.items()
        if key not in updates
    }


def _status(error: BaseException | None) -> str:
    if isinstance(error, GraphInterrupt):
        return "waiting"
    if isinstance(error, asyncio.CancelledError | CancelledError | Stopped):
        return "stopped"
    return "finished" if error is None or isinstance(error, GraphBubbleUp) else "failed"


def _own_traceback(error: BaseException) -> str:
    """Without the frames of LangGraph and the workbench that lead to the user's code."""
    summary = traceback.TracebackException.from_exception(error)
    while len(summary.stack) > 1 and summary.stack[0].filename.startswith(_MACHINERY):
        del summary.stack[0]
    return "".join(summary.format())
