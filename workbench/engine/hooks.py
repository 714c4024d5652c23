"""The two places where the workbench reaches into LangGraph. Outside a run they do nothing.

One is the start of each graph's loop, the other the execution of each task. Both see every
subgraph, however it is called. They are private to LangGraph, so its version is bounded.
"""

import asyncio
import inspect
from collections.abc import Iterator
from contextvars import ContextVar
from copy import copy
from functools import cache
from typing import TYPE_CHECKING, Any

from langgraph.channels import UntrackedValue
from langgraph.pregel import _retry, _runner
from langgraph.pregel._loop import PregelLoop
from langgraph.types import PregelExecutableTask

from workbench.history.channels import DELTA, TRANSCRIPT
from workbench.store.codec import Untracked

if TYPE_CHECKING:
    from workbench.engine.launch import Launch

LAUNCH: ContextVar["Launch | None"] = ContextVar("workbench_launch", default=None)
_first = PregelLoop._first
run_with_retry: Any = _retry.run_with_retry
arun_with_retry: Any = _retry.arun_with_retry


def _enter_loop(loop: PregelLoop, **kwargs: Any) -> set[str] | None:
    launch = LAUNCH.get()
    if launch is None or loop.checkpointer is not launch.saver:
        return _first(loop, **kwargs)
    for name, channel in loop.channels.items():
        if isinstance(channel, UntrackedValue):
            launch.history.values.untracked.add(name)
        if isinstance(channel, (*DELTA, *TRANSCRIPT, UntrackedValue)):
            channel.__class__ = _saved_whole(type(channel))
    updated = _first(loop, **kwargs)
    launch.entered(loop)
    return updated


@cache
def _saved_whole(kind: type) -> Any:
    """These channels leave their value out of a checkpoint, which could then not stand alone."""

    def checkpoint(self: Any) -> Any:
        if not self.is_available():
            return kind.checkpoint(self)  # type: ignore[attr-defined]
        return Untracked(self.get()) if isinstance(self, UntrackedValue) else copy(self.get())

    return type(kind.__name__, (kind,), {"__slots__": (), "checkpoint": checkpoint})


def _run(task: PregelExecutableTask, *args: Any, **kwargs: Any) -> Any:
    if (launch := LAUNCH.get()) is None:
        return run_with_retry(task, *args, **kwargs)
    with launch.executing(task, blocking=True) as execution:
        if execution.gate:
            execution.gate.result()
        execution.begin()
        execution.result = run_with_retry(task, *args, **kwargs)
        return execution.result


async def _arun(
    task: PregelExecutableTask, policy: Any, stream: bool = False, **kwargs: Any
) -> Any:
    if (launch := LAUNCH.get()) is None:
        return await arun_with_retry(task, policy, stream, **kwargs)
    with launch.executing(task, blocking=False) as execution:
        if execution.gate:
            await asyncio.wrap_future(execution.gate)
        execution.begin()
        if _sync_only(task):
            execution.result = await asyncio.to_thread(run_with_retry, task, policy, **kwargs)
        else:
            execution.result = await arun_with_retry(task, policy, stream, **kwargs)
        return execution.result


def _sync_only(task: PregelExecutableTask) -> bool:
    """Whether this is a LangChain agent's node whose middleware has no async half.

    Such a node works under `invoke()` and raises under `ainvoke()`.
    """
    node = getattr(task.proc, "steps", [None])[0]
    code = getattr(node, "afunc", None)
    if not getattr(code, "__module__", "").startswith(("langchain.agents", "langgraph.prebuilt")):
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


def install() -> None:
    PregelLoop._first = _enter_loop  # type: ignore[method-assign,assignment]
    vars(_runner).update(run_with_retry=_run, arun_with_retry=_arun)
