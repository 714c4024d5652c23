"""What each node and router of a run read, seen by running it again on its stored input.

Each step has a probe of its own, in which every node then writes what it wrote before. So a node
that cannot be run again, or that now does something else, has no effect on the others.
"""

import asyncio
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn

import pandas as pd
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, RunnableSequence
from langgraph.constants import END, START
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command, PregelExecutableTask, Send

from workbench.common.node_path import NodePath
from workbench.engine.forks import replacement
from workbench.engine.setups import Replacements
from workbench.engine.tasks import internals
from workbench.engine.tasks.address import Address
from workbench.engine.tasks.watched_state import Reading, watched
from workbench.history import frames
from workbench.history.history import EDIT, History
from workbench.history.structure import code_of
from workbench.models.scope import CURRENT
from workbench.rehearsal import hold, threads
from workbench.store.encoding.fingerprint import value_key
from workbench.store.records import StepRecord

ROUTER_REPEATS = 10  # to tell one that draws lots from one that goes by the state


@dataclass
class Route:
    router: str
    to: tuple[str, ...]
    read: dict[str, Any] | None  # None if the router did not decide as it had
    doc: str = ""
    code: Any = None  # its function
    answer: str | None = None  # a key of what it returned. None if that varies.


@dataclass
class Observed:
    """One execution."""

    execution: StepRecord
    reading: Reading = field(default_factory=Reading)
    is_complete: bool = False  # It ran to its end. If not, it may read more.
    is_same: bool = False  # It wrote what it had.
    routes: list[Route] = field(default_factory=list)


def reads(observed: Iterable[Observed]) -> pd.DataFrame:
    rows = (
        vars(each.execution)
        | {"fields": tuple(each.reading.values), "whole": each.reading.is_whole}
        | {"complete": each.is_complete}
        for each in observed
        if NodePath(each.execution.node).name != START
    )
    return frames.frame(rows, frames.READS)


def routes(observed: Iterable[Observed]) -> pd.DataFrame:
    rows = (
        vars(each.execution) | vars(route) | {"to": to}
        for each in observed
        for route in each.routes
        for to in route.to
    )
    return frames.frame(rows, frames.ROUTES)


class _Silent(hold.Watch):
    """Whatever the bench allows, looking at a run must not act."""

    def reached(self, action: str) -> NoReturn:
        raise hold.Held(action)


class Observer:
    """Of one step."""

    def __init__(self, history: History, step: int) -> None:
        self._history = history
        executions = history.executions(with_start=True, step=step)
        latest = {
            str(each.address): each for each in executions if each.node != EDIT and each.address
        }
        self.seen = {place: Observed(latest[place]) for place in sorted(latest, key=_order)}

    @property
    def replacements(self) -> Replacements:
        return {address: partial(self._watching, seen) for address, seen in self.seen.items()}

    def _watching(self, seen: Observed, task: PregelExecutableTask) -> PregelExecutableTask:
        node = getattr(task.proc, "steps", [task.proc])[0]
        task = internals.with_routers(task, partial(self._router, seen))
        if task.name == START:
            return replace(task, proc=internals.in_sequence(*task.writers))
        command = replacement.writes_of(self._history, seen.execution)
        as_before = replacement.writing({"": command})[""]

        async def look(given: Any, config: RunnableConfig) -> Any:
            seen.is_complete = seen.is_same = True  # unless it is known better below
            result = await _quietly(node, watched(given, seen.reading), config)
            seen.is_complete = not isinstance(result, BaseException)
            seen.is_same = seen.is_complete and self._wrote_as_before(result, command)
            if seen.execution.status == "failed" and isinstance(result, Exception):
                seen.is_complete = True
                raise result  # Its error handler comes next.
            return given

        return replace(task, proc=RunnableSequence(_runnable(look), as_before(task).proc))

    def _wrote_as_before(self, result: Any, before: Command[Any]) -> bool:
        update = result.update if isinstance(result, Command) else result
        if not isinstance(update, dict):  # Other forms are not compared.
            return True
        written, codec = dict(before.update or {}), self._history.values.codec
        fields = {
            k: v for k, v in update.items() if k in written or k in self._history.structure.fields
        }
        return value_key(fields, codec) == value_key(written, codec)

    def _router(self, seen: Observed, router: Any, ends: Any) -> Runnable[Any, Any]:
        async def look(given: Any, config: RunnableConfig) -> Any:
            answer = await _quietly(router, watched(given, reading := Reading()), config)
            taken = seen.execution.routes[seen.execution.gotos :]
            answers = [] if isinstance(answer, BaseException) else _listed(answer)
            to = [a.node if isinstance(a, Send) else (ends or {}).get(a, a) for a in answers]
            is_same = bool(to) and all(each in taken or (each == END and not taken) for each in to)
            again = [await _quietly(router, given, config) for _ in range(ROUTER_REPEATS)]
            keys = {
                value_key(each) for each in (answer, *again) if not isinstance(each, BaseException)
            }
            is_same = is_same and len(keys) == 1
            code = code_of(router)
            name = getattr(code, "__name__", type(code).__name__).strip("<>")
            ways = tuple(dict.fromkeys(to if is_same else taken or [END]))
            route = Route(name, ways, None, code=code)
            route.doc = inspect.getdoc(code) or "" if inspect.isroutine(code) else ""
            if is_same:
                route.read, route.answer = reading.values, keys.pop()
            seen.routes.append(route)
            return [] if isinstance(answer, BaseException) else answer

        seen.routes.clear()
        return _runnable(look)


def _order(address: str) -> list[tuple[Any, ...]]:
    return [(*part[:3], part.number or 0) for part in Address.parse(address)]


def _listed(answer: Any) -> list[Any]:
    return list(answer) if isinstance(answer, list | tuple) else [answer]


def _runnable(look: Callable[..., Any]) -> Runnable[Any, Any]:
    """A subgraph may be called with `invoke`."""

    def blocking(given: Any, config: RunnableConfig) -> Any:
        return asyncio.run(look(given, config))

    return RunnableLambda(blocking, afunc=look)


async def _quietly(code: Runnable[Any, Any], given: Any, config: RunnableConfig) -> Any:
    """Its result, or what stopped it."""
    scope = CURRENT.get()
    assert scope is not None
    try:
        with hold.under(_Silent(scope, on_loop=True)):
            if getattr(code, "func", code) is None:
                return await threads.watched(code.ainvoke(given, config))
            return await asyncio.to_thread(code.invoke, given, config)
    except GraphBubbleUp:
        raise
    except (Exception, hold.Held) as error:
        return error
