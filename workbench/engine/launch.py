"""One live `astream()` of a run's graph, held still between steps.

Invoking a graph afresh for each step would change what it computes. A run is launched again only
after an edit, an answer, a failure, a stop or a restart.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import aclosing, contextmanager
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._config import patch_configurable
from langgraph._internal._constants import (
    CONFIG_KEY_RESUME_MAP,
    CONFIG_KEY_RESUMING,
    ERROR,
)
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.base import CheckpointMetadata, CheckpointTuple
from langgraph.constants import START
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel._loop import PregelLoop
from langgraph.types import Command, Interrupt, PregelExecutableTask

from workbench.engine import hooks, internals
from workbench.engine.execution import Execution, as_fields
from workbench.errors import WorkbenchError
from workbench.history.history import History, Position
from workbench.history.structure import Graph
from workbench.loop import get_loop, on_loop
from workbench.models import seam
from workbench.models.callbacks import WATCHER, Watcher
from workbench.models.scope import ACTIVE, CURRENT, NodeScope, RunScope, Stopped
from workbench.store.codec import Lost
from workbench.store.saver import Saver

hooks.install()
seam.install()
_live: set["Launch"] = set()
_HOLDS_LOOP = "an async node calls its graph with invoke(). Use `await ainvoke()`, or a sync node."


def _stop_all() -> None:
    for launch in list(_live):
        launch.stop()


# Threads that wait inside a paused subgraph are joined before `atexit` would free them.
threading._register_atexit(_stop_all)  # type: ignore[attr-defined]


class _RunSaver(Saver):
    """Files every checkpoint under the run, so that nodes still see the user's own thread id."""

    def __init__(self, launch: "Launch", remembers: bool) -> None:
        super().__init__(launch.history.values)
        self.launch = launch
        self.remembers = remembers

    def run_of(self, config: RunnableConfig) -> str:
        return self.launch.history.id

    def step_of(self, ns: str, metadata: CheckpointMetadata | None) -> int:
        if metadata and not ns:
            return metadata["step"] - self.launch.position.first
        return self.launch.step

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved = super().get_tuple(config)
        # A subgraph with `checkpointer=True` recalls its last call only if its parent saves too.
        parents = config["configurable"].get("checkpoint_map") or {}
        if saved and not self.remembers and saved.metadata.get("parents", {}) != parents:
            return None
        return saved

    def put(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> RunnableConfig:
        if self.launch.stopped.is_set() and config["configurable"].get("checkpoint_ns"):
            raise Stopped
        return super().put(config, *args, **kwargs)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[Any], task_id: str, task_path: str = ""
    ) -> None:
        if any(channel == ERROR for channel, _ in writes):
            if self.launch.stopped.is_set():  # That is no failure, and none for an error handler.
                return
            # If a node's router raised, keeping the node's writes would skip the router for good.
            writes = [write for write in writes if write[0] in internals.FAILURE_CHANNELS]
        super().put_writes(config, writes, task_id, task_path)


class Launch:
    loop: PregelLoop

    def __init__(
        self, graph: Graph, history: History, scope: RunScope, position: Position, setup: Any
    ) -> None:
        self.history, self.scope, self.position = history, scope, position
        self.step = position.step + 1 if position.started else 0  # the one under way
        self.stopped = threading.Event()
        self.pauses_before: Callable[[str, dict[str, Any]], bool] = lambda node, state: False
        self.executions: dict[str, Execution] = {}
        self.failed_nodes: list[str] = []  # in the step under way
        self.executed = False
        self.output: Any = None
        self.error: Exception | None = None
        self.saver = _RunSaver(self, remembers=bool(graph.checkpointer))
        self._resumes_inside = position.started and bool(history.inner_checkpoints(self.step))
        self._has_start = isinstance(graph, CompiledStateGraph)
        self._go = asyncio.Event()
        self._still = asyncio.Event()
        # Compiled-in breakpoints would end the stream, so the driver keeps them itself.
        unbroken = {"interrupt_before_nodes": (), "interrupt_after_nodes": ()}
        graph = graph.copy({"checkpointer": self.saver, **unbroken})
        self._task = asyncio.create_task(self._stream(graph, setup))
        self._task.add_done_callback(lambda _: self._still.set())
        self._task.add_done_callback(lambda _: _live.discard(self))
        _live.add(self)

    @property
    def ended(self) -> bool:
        return self._task.done()

    @property
    def gated(self) -> list[Execution]:
        """The nodes inside subgraphs that are paused at their start."""
        return [each for each in list(self.executions.values()) if each.gate and not each.started]

    @property
    def pending(self) -> list[PregelExecutableTask]:
        done = internals.finished_tasks(self.loop.checkpoint_pending_writes)
        tasks = [task for task in self.loop.tasks.values() if task.path[-1] is not True]
        left = [task for task in tasks if task.id not in done]
        return left or tasks

    @property
    def questions(self) -> list[Interrupt]:
        statuses = internals.open_questions(self.loop.checkpoint_pending_writes)
        asked = [statuses[task] for task in self.loop.tasks if task in statuses]
        return list({each.id: each for group in asked for each in group}.values())

    async def proceed(self) -> None:
        """Run to the next place where the graph holds still."""
        self._still.clear()
        if gated := self.gated:
            for execution in gated:
                gate, execution.gate = cast(Future[None], execution.gate), None
                gate.set_result(None)
        else:
            self._go.set()
        await self.settle()

    async def settle(self) -> None:
        await self._still.wait()

    def stop(self) -> None:
        """From any thread, even while a node blocks the loop."""
        if not self.stopped.is_set():
            self.stopped.set()
            for execution in self.gated:
                cast(Future[None], execution.gate).cancel()
            get_loop().call_soon_threadsafe(self._task.cancel)

    async def close(self) -> None:
        if not self.ended:
            self.stop()
            await asyncio.wait([self._task])

    async def _stream(self, graph: Graph, setup: Any) -> None:
        hooks.LAUNCH.set(self)
        CURRENT.set(None)
        WATCHER.set(Watcher())
        var_child_runnable_config.set(None)
        position = self.position
        self._answering = bool(position.answers)
        given = None if position.started else setup["input"]
        config = dict(setup["config"])
        config["configurable"] = {
            "thread_id": self.history.id,
            **(graph.config or {}).get("configurable", {}),
            **config.get("configurable", {}),
            **self.scope.variant.overrides().get("config", {}),
            "checkpoint_id": None,
        }
        stream: Any = graph.astream(
            Command(resume=dict(position.answers)) if position.answers else given,
            cast(RunnableConfig, config),
            context=setup["context"],
            stream_mode=["checkpoints", "values"],
            output_keys=graph.output_channels,
        )
        try:
            async with aclosing(stream):
                async for mode, event in stream:
                    if mode == "values":
                        self.output = event
                    elif self.loop.status == "pending" and event["next"] != [START]:
                        await self._hold()
        except Exception as error:
            self.error = None if self.stopped.is_set() else error
        except (SystemExit, KeyboardInterrupt) as error:
            self.error = WorkbenchError(f"A node raised {error!r}.")
        except Stopped:
            pass
        if self.error:  # Or its sync siblings would go on calling the model, for nothing.
            self.stopped.set()

    async def _hold(self) -> None:
        # A join's value changes in place, so it must be saved before the next step starts.
        if saving := getattr(self.loop, "_put_checkpoint_fut", None):
            await saving
        self.step = self.loop.step - self.position.first
        self.failed_nodes, self.executed = [], False
        self._go.clear()
        self._still.set()
        await self._go.wait()

    def entered(self, loop: PregelLoop) -> None:
        """Undo what a second launch would change: steps left, answers and untracked values."""
        if not hasattr(self, "loop"):
            self.loop, limit = loop, int(loop.config["recursion_limit"])
            if not self.position.started:
                has_input = hasattr(loop, "_put_checkpoint_fut")
                self.position.first = loop.step - 1 + (self._has_start and has_input)
                self.position.last, self.position.limit = loop.stop, limit
            loop.stop = self.position.last + limit - (self.position.limit or limit)
        if answers := loop.config["configurable"].get(CONFIG_KEY_RESUME_MAP):
            # Or LangGraph would give an answer that a node has had to its next question too.
            awaited = {id: answers[id] for id in loop._pending_interrupts() & answers.keys()}
            loop.config = patch_configurable(loop.config, {CONFIG_KEY_RESUME_MAP: awaited})
        if loop.input is None and not self._answering:  # LangGraph itself drops them at an answer.
            for name, value in loop.checkpoint["channel_values"].items():
                channel = loop.channels.get(name)
                if isinstance(channel, UntrackedValue) and not isinstance(value, Lost):
                    channel.update([value])

    @contextmanager
    def executing(self, task: PregelExecutableTask, *, blocking: bool) -> Iterator[Execution]:
        around = CURRENT.get()
        parent = self.executions.get(around.task) if around else None
        node = f"{around.node}/{task.name}" if around else task.name
        metadata = task.config.get("metadata", {})
        priority, sent = bool(metadata.get("priority")), isinstance(task.path[1], int)
        scope = NodeScope(self.scope, self.step, node, task.id, self.stopped, priority)
        scope.lane = f"{around.lane if around else self.step}{task.path[:2] if sent else task.name}"
        execution = Execution(task, scope, self.history.values, parent)
        if parent is None and not self._resumes_inside:
            # Or a subgraph that remembers its last call would resume that, and ignore its input.
            task.config["configurable"][CONFIG_KEY_RESUMING] = False
        if parent:
            if blocking and on_loop():
                parent.unpausable = _HOLDS_LOOP
            elif getattr(parent.task, "timeout", None):
                parent.unpausable = f"the timeout of {parent.scope.node!r} would count the pause."
            execution.unpausable = parent.unpausable
            if task.name != START and self.pauses_before(node, as_fields(task.input)):
                self._gate(execution)
        self.executions[task.id] = execution
        self.executed = True
        token = CURRENT.set(scope)
        ACTIVE.add(scope)
        self._check_gates()
        try:
            yield execution
        except BaseException as error:
            execution.end(error)
            if isinstance(error, Exception) and parent is None:
                self.failed_nodes.append(node)
            raise
        else:
            execution.end(None)
        finally:
            CURRENT.reset(token)
            ACTIVE.discard(scope)
            self.executions.pop(task.id, None)
            self._check_gates()

    def _gate(self, execution: Execution) -> None:
        if execution.unpausable:
            self.scope.warn(f"Cannot pause before {execution.scope.node!r}: {execution.unpausable}")
        else:
            execution.gate = Future()

    def _check_gates(self) -> None:
        """Hold still once all that is left is paused nodes and the nodes around them."""

        def check() -> None:
            gated, active = self.gated, list(self.executions.values())
            around = {each.parent for each in active}
            if gated and all(each in gated or each in around for each in active):
                self._still.set()

        if self.gated:  # The delay lets parallel tasks reach their gates.
            get_loop().call_soon_threadsafe(get_loop().call_later, 0.03, check)
        self.scope.changed()
