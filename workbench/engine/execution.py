"""One execution of one node, and its row in the journal."""

import asyncio
import time
import traceback
from collections.abc import Iterable
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field
from typing import Any

from langgraph._internal._constants import RESERVED, TASKS
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.graph.state import _control_branch
from langgraph.types import Command, PregelExecutableTask

from workbench.models.scope import NodeScope, Stopped
from workbench.store import tables
from workbench.store.values import Values

BRANCH = "branch:to:"


def is_route(channel: str) -> bool:
    return channel == TASKS or channel.startswith(BRANCH)


def is_control(channel: str) -> bool:
    """Whether a channel says what runs next, and so is no part of the blackboard."""
    return is_route(channel) or channel.startswith("join:")


def routes_of(writes: Iterable[tuple[str, Any]]) -> list[str]:
    return [
        value.node if channel == TASKS else channel.rpartition(":")[2]
        for channel, value in writes
        if is_control(channel)
    ]


def as_fields(value: Any) -> dict[str, Any]:
    """A node's input, whatever its schema, as a dict."""
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return value
    return dict(vars(value)) if hasattr(value, "__dict__") else {"__root__": value}


@dataclass(eq=False)
class Execution:
    task: PregelExecutableTask
    scope: NodeScope
    values: Values
    parent: "Execution | None"
    gate: Future[None] | None = None  # what it waits for, when paused inside a subgraph
    unpausable: str = ""  # why nothing inside it can wait at a gate
    reached: float = field(default_factory=time.perf_counter)
    result: Any = None
    command: Command[Any] | None = None  # sent up to it from inside its subgraph
    started: float | None = None
    input: dict[str, str] | None = None

    def begin(self) -> None:
        if self.scope.stopped.is_set():
            raise Stopped
        self.started = time.perf_counter()
        if self.parent:  # A pause at the gate is not the outer node's time.
            self.parent.scope.queued += self.started - self.reached
        if self.parent or self.task.path[0] != "__pregel_pull":
            self.input = self._refs(as_fields(self.task.input), "input")

    def end(self, error: BaseException | None) -> None:
        if self.started is None:
            return
        if isinstance(error, ParentCommand) and self.parent:
            self.parent.command = error.args[0]
        if self.parent:
            self.parent.scope.queued += self.scope.queued
        status = "stopped" if error and self.scope.stopped.is_set() else _status(error)
        result = self.command if self.result is None else self.result
        writes = list(self.task.writes) if error is None else []
        updates = {
            "__result__" if name == "__return__" else name: value
            for name, value in writes
            if not is_control(name) and (name not in RESERVED or name == "__return__")
        }
        failure = error if status == "failed" else None
        with self.values.writing():
            self.scope.log(
                tables.steps,
                status=status,
                seconds=max(0, time.perf_counter() - self.started - self.scope.queued),
                error=failure and f"{type(failure).__name__}: {failure}",
                traceback=failure and _own_traceback(failure),
                input=self.input,
                writes=self._refs(updates, "write"),
                routes=routes_of(writes),
                gotos=len(_control_branch(result)) if routes_of(writes) else 0,
                dropped=self._refs(self._dropped(result, updates) if writes else {}, "dropped"),
            )

    def _dropped(self, result: Any, updates: dict[str, Any]) -> dict[str, Any]:
        returned = result.update if isinstance(result, Command) else result
        if not isinstance(returned, dict) or {"__root__", "__end__", "__result__"} & set(updates):
            return {}
        return {str(key): value for key, value in returned.items() if key not in updates}

    def _refs(self, fields: dict[str, Any], use: str) -> dict[str, str]:
        with self.values.writing():
            return {
                name: self.values.put_field(name, value, (use, self.scope.node, name))
                for name, value in fields.items()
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
    machinery = ("/langgraph/", "/langchain_core/", "/asyncio/", "/workbench/engine/", "/loop.py")
    while len(summary.stack) > 1 and any(
        part in summary.stack[0].filename.replace("\\", "/") for part in machinery
    ):
        del summary.stack[0]
    return "".join(summary.format())
