"""The tasks that are under way in one stream. Those inside subgraphs can be paused."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from langgraph.constants import START
from langgraph.types import PregelExecutableTask

from workbench.common.loop import get_loop, on_loop
from workbench.common.node_path import NodePath
from workbench.engine.tasks import internals
from workbench.engine.tasks.address import Address
from workbench.engine.tasks.execution import Execution, as_fields
from workbench.history.history import History
from workbench.models.scope import CURRENT, NodeScope, RunScope
from workbench.rehearsal import nodes

PausesBefore = Callable[[str, dict[str, Any]], bool]  # given a node's path and its input
_HOLDS_LOOP = "an async node calls its graph with invoke(). Use `await ainvoke()`, or a sync node."
_SECONDS_FOR_SIBLINGS = 0.03  # for parallel tasks to reach their own pauses


class Executions:
    """Tasks come and go on any thread."""

    def __init__(
        self,
        history: History,
        scope: RunScope,
        stopped: threading.Event,
        *,
        replaced: Mapping[str, Callable[[PregelExecutableTask], PregelExecutableTask]],
        passed: set[str],
        all_paused: Callable[[], None],
    ) -> None:
        self._history, self._scope, self._stopped = history, scope, stopped
        self._replaced = replaced  # by address
        self._passed = passed  # the ids of tasks before which the run has paused already
        self._all_paused = all_paused
        self._active: dict[str, Execution] = {}
        self._pauses_before: PausesBefore = lambda node, state: False

    @property
    def ids(self) -> list[str]:
        return list(self._active)

    @property
    def paused(self) -> list[Execution]:
        return [each for each in list(self._active.values()) if each.is_paused]

    @property
    def innermost(self) -> list[Execution]:
        """The tasks that hold no other task."""
        active = list(self._active.values())
        around = {each.parent for each in active}
        return [each for each in active if each not in around]

    def release(self, pauses_before: PausesBefore) -> bool:
        """Let the paused tasks go on to the next pause. False if there are none."""
        self._pauses_before = pauses_before
        paused = self.paused
        for execution in paused:
            pause, execution.pause = execution.pause, None
            if pause:
                pause.set_result(None)
        return bool(paused)

    def cancel_pauses(self) -> None:
        for execution in self.paused:
            if pause := execution.pause:
                pause.cancel()

    @contextmanager
    def executing(
        self, task: PregelExecutableTask, step: int, *, blocking: bool
    ) -> Iterator[Execution]:
        execution = self._execution(task, step)
        if execution.parent:
            self._pause_if_asked(execution, execution.parent, blocking)
        self._active[task.id] = execution
        token = CURRENT.set(execution.scope)
        self._changed()
        try:
            yield execution
        except BaseException as error:
            execution.end(error)
            raise
        else:
            execution.end(None)
        finally:
            CURRENT.reset(token)
            self._active.pop(task.id, None)
            self._changed()

    def _execution(self, task: PregelExecutableTask, step: int) -> Execution:
        around = CURRENT.get()
        parent = self._active.get(around.task) if around else None
        scope = NodeScope(
            self._scope,
            step,
            str(NodePath(around.node if around else "").child(task.name)),
            task.id,
            self._stopped,
            priority=bool(task.config.get("metadata", {}).get("priority")),
            lane=f"{around.lane if around else step}{internals.lane_within_parent(task)}",
            questions=internals.TaskQuestions(task),
        )
        part = internals.address_part(task)
        address = Address((*parent.address, part) if parent else [part._replace(step=step)])
        if replace := self._replaced.get(str(address)):
            task = replace(task)
        elif stub := nodes.stub_for(scope):
            task = internals.with_code(task, stub)
        watch = nodes.watch_over(scope, on_loop=internals.has_async_code(task))
        return Execution(task, scope, self._history, parent, address, watch)

    def _pause_if_asked(self, execution: Execution, parent: Execution, blocking: bool) -> None:
        if blocking and on_loop():
            parent.unpausable = _HOLDS_LOOP
        elif internals.has_timeout(parent.task):
            parent.unpausable = f"the timeout of {parent.scope.node!r} would count the pause."
        execution.unpausable = parent.unpausable
        task, node = execution.task, execution.scope.node
        if task.name == START or task.id in self._passed:
            return
        if self._pauses_before(node, as_fields(task.input)):
            if execution.unpausable:
                self._scope.warn(f"Cannot pause before {node!r}: {execution.unpausable}")
            else:
                execution.pause = Future()

    def _changed(self) -> None:
        if self.paused:
            loop = get_loop()
            loop.call_soon_threadsafe(loop.call_later, _SECONDS_FOR_SIBLINGS, self._check_pauses)
        self._scope.changed()

    def _check_pauses(self) -> None:
        innermost = self.innermost
        if innermost and all(each.is_paused for each in innermost):
            self._all_paused()
