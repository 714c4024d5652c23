"""Asking the conditional edges of a finished step again, on an edited blackboard."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from langgraph.constants import END
from langgraph.types import PregelExecutableTask

from workbench.engine.tasks import internals
from workbench.engine.tasks.subgraphs import BuiltGraph
from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.models.calls.callbacks import WATCHER, Watcher
from workbench.models.scope import CURRENT, NodeScope, RunScope, Stopped
from workbench.rehearsal import hold, nodes, threads


class Routers:
    def __init__(
        self,
        graph: BuiltGraph,
        history: History,
        step: int,
        scope: RunScope,
        stopped: threading.Event,
    ) -> None:
        self._builder, self._history = graph.builder, history
        self._step, self._scope, self._stopped = step, scope, stopped
        # With the hidden first node, whose routers are the graph's conditional entry.
        self._executions = {e.task: e for e in history.store.steps.of(history.id, step=step)}

    async def ask_again(
        self, task: PregelExecutableTask, written: list[internals.Write], edited: Mapping[str, Any]
    ) -> list[internals.Write] | None:
        """All that the task writes now, or None if it leads where it did."""
        count = len(self._builder.branches.get(task.name, ()))
        execution = self._executions.get(task.id)
        if not count or execution is None or execution.status != "finished":
            return None
        # A task's routes are its own gotos, then its plain edges, then its routers' answers.
        edges = sum(source == task.name and to != END for source, to in self._builder.edges)
        routes = [n for n, (channel, _) in enumerate(written) if internals.is_route(channel)]
        answers = routes[execution.gotos + edges :]
        task.writes.extend(write for n, write in enumerate(written) if n not in answers)
        internals.read_with(task, edited)
        for router in task.writers[-count:]:
            try:
                with self._as_part_of(task):
                    dropped = self._history.read(execution.dropped)
                    await threads.watched(router.ainvoke(dropped, task.config))
            except Exception as error:
                raise WorkbenchError(
                    f"With this edit, the router after {task.name!r} raises {error!r}. "
                    "Nothing was changed."
                ) from error
        if self._stopped.is_set():
            raise WorkbenchError("The edit was stopped. Nothing was changed.")
        dumps = self._history.values.codec.dumps
        same = dumps(internals.control_writes(task.writes)) == dumps(
            internals.control_writes(written)
        )
        return None if same else list(task.writes)

    @contextmanager
    def _as_part_of(self, task: PregelExecutableTask) -> Iterator[None]:
        """A router's model calls are part of the run. An unchanged one gets the reply it had."""
        node = NodeScope(self._scope, self._step, task.name, task.id, self._stopped, again=True)
        current, watcher = CURRENT.set(node), WATCHER.set(Watcher())
        try:
            with suppress(Stopped), hold.under(nodes.watch_over(node, on_loop=True)):
                yield
        finally:
            CURRENT.reset(current)
            WATCHER.reset(watcher)
