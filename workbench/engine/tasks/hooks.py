"""The three places where the workbench patches LangGraph. Outside a run they do nothing.

They are the call of a graph, the start of its loop, and the execution of each task. All three
see every subgraph, however it is called.
"""

import asyncio
import inspect
from collections.abc import Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from copy import copy
from functools import cache, wraps
from importlib import import_module
from typing import Any, Protocol

from langgraph.cache.base import BaseCache
from langgraph.channels import UntrackedValue
from langgraph.pregel import Pregel
from langgraph.types import PregelExecutableTask

from workbench.engine.tasks import internals
from workbench.engine.tasks.execution import Execution
from workbench.history.channels import DELTA, TRANSCRIPT
from workbench.history.structure import Graph
from workbench.rehearsal import hold, threads
from workbench.rehearsal import hooks as rehearsals
from workbench.store.encoding.codec import Untracked
from workbench.store.saver import Saver


class Observer(Protocol):
    @property
    def saver(self) -> Saver: ...

    def called(self, graph: Graph) -> None: ...

    def kept_apart(self, keeper: Any) -> Any:
        """What the run uses in place of a graph's checkpointer or store."""

    def entered(self, loop: internals.Loop) -> None: ...

    def executing(
        self, task: PregelExecutableTask, *, blocking: bool
    ) -> AbstractContextManager[Execution]: ...


OBSERVER: ContextVar[Observer | None] = ContextVar("workbench_observer", default=None)


@cache
def install() -> None:
    """Patch LangGraph on first use, or refuse a version in which the patches would not hold."""
    internals.check_names()
    try:
        runner: Any = import_module("langgraph.pregel._runner")
        loop: Any = import_module("langgraph.pregel._loop").PregelLoop
        run, arun = runner.run_with_retry, runner.arun_with_retry
        first, defaults = loop._first, Pregel._defaults
    except (ImportError, AttributeError) as error:
        raise internals.unsupported(str(error)) from None
    for function in (run, arun):
        if list(inspect.signature(function).parameters)[:2] != ["task", "retry_policy"]:
            raise internals.unsupported(f"{function.__name__} takes other arguments")
    rehearsals.install()
    Pregel._defaults = _observing_calls(defaults)  # type: ignore[method-assign]
    loop._first = _observing_loops(first)
    runner.run_with_retry = _observing_tasks(run)
    runner.arun_with_retry = _observing_async_tasks(run, arun)


def _observing_calls(defaults: Any) -> Any:
    @wraps(defaults)
    def call(graph: Graph, *args: Any, **kwargs: Any) -> Any:
        if (observer := OBSERVER.get()) is None:
            return defaults(graph, *args, **kwargs)
        observer.called(graph)
        # A node cache does not see a Variant, and would serve the user's app a Variant's result.
        return tuple(
            None if isinstance(part, BaseCache) else observer.kept_apart(part)
            for part in defaults(graph, *args, **kwargs)
        )

    return call


def _observing_loops(first: Any) -> Any:
    @wraps(first)
    def enter(loop: Any, **kwargs: Any) -> Any:
        observer = OBSERVER.get()
        if observer is None or loop.checkpointer is not observer.saver:
            return first(loop, **kwargs)
        for name, channel in loop.channels.items():
            if isinstance(channel, UntrackedValue):
                observer.saver.values.untracked.add(name)
            if isinstance(channel, (*DELTA, *TRANSCRIPT, UntrackedValue)):
                kind: type = type(channel)
                channel.__class__ = _saved_whole(kind)
        updated = first(loop, **kwargs)
        observer.entered(internals.Loop(loop))
        return updated

    return enter


@cache
def _saved_whole(kind: type) -> Any:
    """These channels leave their value out of a checkpoint, which could then not stand alone."""

    def checkpoint(self: Any) -> Any:
        if not self.is_available():
            return kind.checkpoint(self)  # type: ignore[attr-defined]
        return Untracked(self.get()) if isinstance(self, UntrackedValue) else copy(self.get())

    return type(kind.__name__, (kind,), {"__slots__": (), "checkpoint": checkpoint})


def _observing_tasks(run: Any) -> Any:
    @wraps(run)
    def execute(task: PregelExecutableTask, *args: Any, **kwargs: Any) -> Any:
        if (observer := OBSERVER.get()) is None:
            return run(task, *args, **kwargs)
        with observer.executing(task, blocking=True) as execution:
            if pause := execution.pause:
                pause.result()
            execution.begin()
            with hold.under(execution.watch), hold.watching():
                execution.result = run(execution.task, *args, **kwargs)
            return execution.result

    return execute


def _observing_async_tasks(run: Any, arun: Any) -> Any:
    @wraps(arun)
    async def execute(
        task: PregelExecutableTask, retry_policy: Any, stream: bool = False, **kwargs: Any
    ) -> Any:
        if (observer := OBSERVER.get()) is None:
            return await arun(task, retry_policy, stream, **kwargs)
        with observer.executing(task, blocking=False) as execution:
            if pause := execution.pause:
                await asyncio.wrap_future(pause)
            execution.begin()
            task = execution.task
            if _is_sync_only(task):
                kwargs.pop("match_cached_writes", None)
                work = asyncio.to_thread(run, task, retry_policy, **kwargs)
            else:
                work = arun(task, retry_policy, stream, **kwargs)
            with hold.under(execution.watch):
                execution.result = await threads.watched(work)
            return execution.result

    return execute


def _is_sync_only(task: PregelExecutableTask) -> bool:
    """Whether this is a LangChain agent's node whose middleware has no async half.

    Such a node works under `invoke()` and raises under `ainvoke()`.
    """
    node = getattr(task.proc, "steps", [None])[0]
    code = getattr(node, "afunc", None)
    module = getattr(code, "__module__", None) or ""
    if not module.startswith(("langchain.agents", "langgraph.prebuilt")):
        return False
    reached = _enclosed(getattr(node, "_awrap_tool_call", code), set())
    return any(each.__qualname__.startswith("AgentMiddleware.awrap_") for each in reached)


def _enclosed(function: Any, seen: set[int]) -> Iterator[Any]:
    if inspect.isroutine(function) and id(function) not in seen:
        seen.add(id(function))
        yield function
        for cell in getattr(function, "__closure__", None) or ():
            try:
                yield from _enclosed(cell.cell_contents, seen)
            except ValueError:  # an empty cell
                continue
