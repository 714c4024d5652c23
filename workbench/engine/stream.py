"""One live `astream()` of a run's graph, held still between steps.

Invoking a graph afresh for each step would change what it computes. A new stream is opened only
after an edit, an answer, a failure, a stop or a restart.
"""

import asyncio
import threading
from collections.abc import Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import CheckpointMetadata, CheckpointTuple
from langgraph.constants import START
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Interrupt, PregelExecutableTask

from workbench.common.loop import get_loop
from workbench.engine.invocation import Invocation
from workbench.engine.tasks import hooks, internals, subgraphs
from workbench.engine.tasks.execution import Execution
from workbench.engine.tasks.live_tasks import Executions, PausesBefore
from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.history.position import InnerTask, Position
from workbench.history.structure import Graph
from workbench.models.calls.callbacks import WATCHER, Watcher
from workbench.models.failures import explained
from workbench.models.scope import CURRENT, RunScope, Stopped
from workbench.store.saver import Saver

_live: set["Stream"] = set()


def _stop_all() -> None:
    for stream in list(_live):
        stream.stop()


# Threads that wait inside a paused subgraph are joined before `atexit` would free them.
threading._register_atexit(_stop_all)  # type: ignore[attr-defined]


@dataclass
class Progress:
    """How LangGraph's steps map onto the run's. The fields are those of `Position`."""

    first: int
    last: int
    limit: int
    step_under_way: int


@dataclass(frozen=True)
class Report:
    """Where a stream has come to rest."""

    progress: Progress
    step: int | None  # None if the graph has not taken its input
    error: Exception | None
    stopped: bool
    ended: bool
    finished: bool
    output: Any
    next: dict[str, str] = field(default_factory=dict)  # each top-level task's node, by its id
    paused: list[InnerTask] = field(default_factory=list)
    # The inner tasks that were under way at a stop. None if the step has not been entered.
    cut_short: list[InnerTask] | None = None
    questions: list[Interrupt] = field(default_factory=list)
    writes_refused: bool = False  # the step's nodes finished, and a reducer raised


class _RunSaver(Saver):
    """Files every checkpoint under the run, so that nodes still see the user's own thread id."""

    def __init__(
        self, history: History, progress: Progress, stopped: threading.Event, remembers: bool
    ) -> None:
        super().__init__(history.values)
        self._run, self._progress, self._stopped = history.id, progress, stopped
        self._remembers = remembers

    def run_of(self, config: RunnableConfig) -> str:
        return self._run

    def step_of(self, ns: str, metadata: CheckpointMetadata | None) -> int:
        if metadata and not ns:
            return metadata["step"] - self._progress.first
        return self._progress.step_under_way

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved = super().get_tuple(config)
        # A subgraph with `checkpointer=True` recalls its last call only if its parent saves too.
        parents = config["configurable"].get("checkpoint_map") or {}
        if saved and not self._remembers and saved.metadata.get("parents", {}) != parents:
            return None
        return saved

    def put(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> RunnableConfig:
        if self._stopped.is_set() and config["configurable"].get("checkpoint_ns"):
            raise Stopped
        return super().put(config, *args, **kwargs)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[Any], task_id: str, task_path: str = ""
    ) -> None:
        if any(channel == internals.ERROR for channel, _ in writes):
            if self._stopped.is_set():  # That is no failure, and none for an error handler.
                return
            # If a node's router raised, keeping the node's writes would skip the router for good.
            writes = [write for write in writes if write[0] in internals.FAILURE_CHANNELS]
        super().put_writes(config, writes, task_id, task_path)


class Stream:
    """It starts from a position and reports where it gets to. It never moves the run."""

    def __init__(
        self, invocation: Invocation, history: History, scope: RunScope, start: Position
    ) -> None:
        hooks.install()
        self.loop: internals.Loop | None = None
        self._invocation, self._history, self._start = invocation, history, start
        step = start.step + 1 if start.started else 0
        self._progress = Progress(start.first, start.last, start.limit, step)
        self._stopped = threading.Event()
        self._go, self._still = asyncio.Event(), asyncio.Event()
        # The tasks whose subgraphs are under way, as "node:id", or "node" if it remembers.
        inner = history.inner_checkpoints(step) if start.started else []
        self._resumed = {saved.ns.partition("|")[0] for saved in inner}
        self._has_executed = self._has_failed_node = False  # in the step under way
        self._cut_short: list[InnerTask] = []
        self._output: Any = None
        self._error: Exception | None = None
        remembers = bool(invocation.graph.checkpointer)
        self.saver = _RunSaver(history, self._progress, self._stopped, remembers)
        self.executions = Executions(
            history,
            scope,
            self._stopped,
            replaced=invocation.replaced,
            passed={id for task in start.inside for id in (*task.around, task.id)},
            all_paused=self._still.set,
        )
        self._task = asyncio.create_task(self._stream())
        self._task.add_done_callback(lambda _: self._still.set())
        self._task.add_done_callback(lambda _: _live.discard(self))
        _live.add(self)

    @property
    def step_under_way(self) -> int:
        return self._progress.step_under_way

    @property
    def can_proceed(self) -> bool:
        return not self._task.done() and not self._stopped.is_set()

    @property
    def was_stopped(self) -> bool:
        return self._stopped.is_set() and not self._error

    @property
    def pending(self) -> list[PregelExecutableTask]:
        """The top-level tasks of the next step that have yet to finish."""
        if self.loop is None or self._failed_between_steps:
            return []
        finished = internals.finished_tasks(self.loop.writes)
        tasks = [task for task in self.loop.tasks if not internals.is_call(task)]
        return [task for task in tasks if task.id not in finished] or tasks

    @property
    def _failed_between_steps(self) -> bool:
        """The last step is saved, and the next could not be prepared: its input is invalid."""
        if self.loop is None or self._error is None:
            return False
        checkpoint = self.loop.checkpoint["id"]
        return all(internals.checkpoint_of(task) != checkpoint for task in self.loop.tasks)

    def report(self) -> Report:
        loop, ended = self.loop, self._task.done()
        step = loop.step - 1 - self._progress.first if loop else -1
        pending: Sequence[internals.AnyTask] = self.pending
        if loop and self._failed_between_steps:
            pending = loop.plan(loop.checkpoint, loop.step)
        asked = internals.open_questions(loop.writes) if loop else {}
        questions = {each.id: each for task in pending for each in asked.get(task.id, ())}
        return Report(
            self._progress,
            step=step if step >= 0 else None,
            error=self._error,
            stopped=self.was_stopped,
            ended=ended,
            finished=ended and loop is not None and loop.status == "done",
            output=self._output,
            next={task.id: task.name for task in pending},
            paused=[each.as_inner_task() for each in self.executions.paused],
            cut_short=self._cut_short if self._has_executed else None,
            questions=list(questions.values()),
            writes_refused=bool(self._error) and self._has_executed and not self._has_failed_node,
        )

    async def proceed(self, pauses_before: PausesBefore) -> None:
        """Run to the next place where the graph holds still."""
        self._still.clear()
        if not self.executions.release(pauses_before):
            self._go.set()
        await self.settle()

    async def settle(self) -> None:
        await self._still.wait()

    def stop(self) -> None:
        """From any thread, even while a node blocks the loop."""
        if not self._stopped.is_set():
            inner = [each for each in self.executions.innermost if each.parent]
            self._cut_short = [each.as_inner_task() for each in inner if each.task.name != START]
            self._stopped.set()
            self.executions.cancel_pauses()
            get_loop().call_soon_threadsafe(self._task.cancel)

    async def close(self) -> None:
        if not self._task.done():
            self.stop()
            await asyncio.wait([self._task])

    async def _stream(self) -> None:
        hooks.OBSERVER.set(self)
        CURRENT.set(None)
        WATCHER.set(Watcher())
        var_child_runnable_config.set(None)
        try:
            async with aclosing(self._invocation.astream(self.saver)) as events:
                async for mode, event in events:
                    if self.loop is None:
                        raise internals.unsupported("the start of a graph's loop cannot be seen")
                    if mode == "values":
                        self._output = event
                    elif self.loop.status == "pending" and event["next"] != [START]:
                        await self._hold(self.loop)
        except Exception as error:
            self._error = None if self._stopped.is_set() else explained(error)
        except (SystemExit, KeyboardInterrupt) as error:
            self._error = WorkbenchError(f"A node raised {error!r}.")
        except Stopped:
            pass
        if self._error:  # Or its sync siblings would go on calling the model, for nothing.
            self._stopped.set()

    async def _hold(self, loop: internals.Loop) -> None:
        # A join's value changes in place, so it must be saved before the next step starts.
        await loop.wait_until_saved()
        if self._ran_start_node(loop) and self.step_under_way == 0 and not self._has_executed:
            raise internals.unsupported("the execution of a node cannot be seen")
        self._progress.step_under_way = loop.step - self._progress.first
        self._has_executed = self._has_failed_node = False
        self._go.clear()
        self._still.set()
        await self._go.wait()

    def _ran_start_node(self, loop: internals.Loop) -> bool:
        """A StateGraph spends a hidden step on its input."""
        return isinstance(self._invocation.graph, CompiledStateGraph) and loop.took_input

    # What follows is called by `hooks`.

    def called(self, graph: Graph) -> None:
        if node := CURRENT.get():
            subgraphs.note(self._invocation.graph, node.node, graph)

    def kept_apart(self, keeper: Any) -> Any:
        return keeper if keeper is self.saver else self._invocation.memories.in_place_of(keeper)

    def entered(self, loop: internals.Loop) -> None:
        """Undo what a second stream would change: steps left, answers and untracked values."""
        if self.loop is None:
            self.loop, progress = loop, self._progress
            if not self._start.started:
                progress.first = loop.step if self._ran_start_node(loop) else loop.step - 1
                progress.last, progress.limit = loop.last_step, loop.recursion_limit
            raised_by = loop.recursion_limit - progress.limit if progress.limit else 0
            loop.last_step = progress.last + raised_by
        loop.keep_finished_tasks()
        loop.limit_answers(self._is_answered)
        if not self._start.answers:  # LangGraph itself drops them at an answer.
            loop.restore_untracked()

    def _is_answered(self, question: Interrupt) -> bool:
        """Older LangGraphs give all questions of a node the same id, so the id is not enough."""
        if not self._start.answers:  # The answer is the run's input.
            return True
        dumps = self._history.values.codec.dumps
        return any(
            each.id == question.id and dumps(each.value) == dumps(question.value)
            for each in self._start.questions
        )

    @contextmanager
    def executing(self, task: PregelExecutableTask, *, blocking: bool) -> Iterator[Execution]:
        self._has_executed = True
        with self.executions.executing(task, self.step_under_way, blocking=blocking) as execution:
            is_resumed = self._resumed & {task.name, f"{task.name}:{task.id}"}
            if execution.parent is None and not is_resumed:
                # Or a subgraph that remembers its last call would resume it, and ignore its input.
                internals.start_subgraphs_afresh(task)
            try:
                yield execution
            except Exception:
                self._has_failed_node |= execution.parent is None
                raise
