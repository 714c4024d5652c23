"""Running one node in the caller's own thread, where a Python debugger can reach it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.types import PregelExecutableTask

from workbench.common import loop
from workbench.engine.tasks.execution import updates_in
from workbench.errors import HeldError
from workbench.models.scope import Stopped
from workbench.rehearsal import hold


class DirectCall:
    """A probe runs up to the node as ever, and hands its work over. It then goes no further."""

    def __init__(self) -> None:
        self._work: Future[Callable[[], dict[str, Any]]] = Future()
        self._ended: Future[None] = Future()

    def in_place_of(self, task: PregelExecutableTask) -> PregelExecutableTask:
        def hand_over(given: Any, config: RunnableConfig) -> None:
            self._work.set_result(partial(copy_context().run, _call, task, given, config))
            self._ended.result()
            raise Stopped

        return replace(task, proc=RunnableLambda(hand_over))

    def run(self, probe: Future[Any]) -> dict[str, Any] | None:
        """The node's writes. None if the probe came to rest before it."""
        try:
            wait([self._work, probe], return_when=FIRST_COMPLETED)
            return self._work.result()() if self._work.done() else probe.result()
        except hold.Held as held:
            raise HeldError(f"{held} That was held.", held.args[0].advice()) from None
        finally:
            self._ended.set_result(None)


def _call(task: PregelExecutableTask, given: Any, config: RunnableConfig) -> dict[str, Any]:
    node = getattr(task.proc, "steps", [task.proc])[0]
    with hold.watching():
        if getattr(node, "func", node) is None:
            result = _awaited(node.ainvoke(given, config))
        else:
            result = node.invoke(given, config)
    for writer in task.writers[:1]:  # The others are its edges.
        writer.invoke(result, config)
    return updates_in(task.writes)


def _awaited(work: Any) -> Any:
    """On a loop of its own. A notebook's is running in this thread, and waits meanwhile."""
    outer = loop.running_loop()
    asyncio._set_running_loop(None)
    try:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(work)
    finally:
        asyncio._set_running_loop(outer)
