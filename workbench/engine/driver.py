"""Moves one run: steps, breakpoints, edits and answers. Its coroutines run on `workbench.loop`."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from langgraph._internal._config import DEFAULT_RECURSION_LIMIT

from workbench import loop
from workbench.engine import unstored
from workbench.engine.creation import EARLIER, resumes
from workbench.engine.editing import Edit
from workbench.engine.launch import Launch
from workbench.engine.listeners import Listeners
from workbench.engine.program import Condition, Program
from workbench.engine.tasks import Task, tasks_of
from workbench.errors import RunBusyError, StoreError, WorkbenchError, did_you_mean
from workbench.history import frames
from workbench.history.history import History, Position
from workbench.history.structure import Graph, GraphStructure, classes_of, is_directly_nested
from workbench.models.gateway import Gateway
from workbench.models.scope import LiveCall, RunScope
from workbench.store import tables

STEPS_WITHOUT_LIMIT = 500


class Driver:
    def __init__(
        self,
        gateway: Gateway,
        history: History,
        graph: Graph | None = None,
        program: Program | None = None,
    ) -> None:
        self.gateway, self.history, self.program = gateway, history, program or Program()
        self.listeners = Listeners()
        self.scope = RunScope(gateway, history.id, history.variant, history.origin.repeat)
        self.scope.changed, self.scope.warn = self.listeners.notify, self.warn
        self.scope.parents_calls = partial(frames.parents_calls, history)
        self.pending_warnings: list[str] = []  # notices that the user has yet to be warned of
        self.launch: Launch | None = None
        self._warned: set[str] = set()
        self._stopping = False
        self._outdated = False  # the launch has an earlier graph, config or context
        self._idle = asyncio.Event()
        self._idle.set()
        if self.graph is not None:
            history.values.codec.classes |= classes_of(self.graph)
        self.use(graph)

    @property
    def graph(self) -> Graph | None:
        return self.program.graph

    @property
    def breakpoints(self) -> dict[str, Condition | None]:
        return self.program.breakpoints

    @property
    def streaming(self) -> list[LiveCall]:
        """The model calls under way."""
        return list(self.scope.streaming)

    @property
    def running_tasks(self) -> list[str]:
        """The ids of the tasks that are under way, or paused inside a subgraph."""
        return list(self.launch.executions) if self.launch else []

    @property
    def step_under_way(self) -> int | None:
        return self.launch.step if self.launch else None

    def use(self, graph: Graph | None = None, **given: Any) -> None:
        """Go on with this graph, and with a live `config` or `context` in place of the stored."""
        if graph is not None and graph is not self.graph:
            self.history.values.codec.classes |= classes_of(graph)
            structure, before = GraphStructure.of(graph), graph.interrupt_before_nodes
            for name, node in structure.walk():
                if node.cached:
                    self.pending_warnings.append(
                        f"Node {name!r} uses LangGraph's node cache, which ignores prompts and "
                        "models and can serve a stale result. Remove its cache_policy."
                    )
            compiled_in = dict.fromkeys(structure.nodes if before == "*" else before)
            self.program.breakpoints = compiled_in | self.breakpoints
            self.program.graph = graph
        elif not given:
            return
        self.program.given |= given
        self._outdated = True
        self.listeners.notify()

    def tasks(self, step: int) -> list[Task]:
        """Each task of a step. Those of the next step are known once the run is prepared."""
        return tasks_of(self.history, self.launch, step)

    def preview_edit(self, values: Mapping[str, Any], *, reroute: bool = True) -> tuple[str, ...]:
        """Check an edit without making it, and return the nodes that would run next. It blocks."""
        return loop.wait(self.edit(values, reroute=reroute, apply=False))

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self.pending_warnings.append(message)
            step = self.launch.step if self.launch else self.history.step
            place = {"run": self.history.id, "step": step, "node": "", "task": ""}
            note = {"time": time.time(), "kind": "notice", "data": {"message": message}}
            self.history.store.add(tables.events, {**place, **note})

    def check_node(self, node: str) -> None:
        nodes = dict(self.history.structure.walk())
        # A subgraph that is built inside a function cannot be known before it runs.
        outer = nodes.get(str(node).rpartition("/")[0])
        if node not in nodes and not (outer and outer.subgraph is None):
            raise WorkbenchError(f"The graph has no node {node!r}. {did_you_mean(node, nodes)}")

    async def prepare(self, *, quietly: bool = False) -> None:
        """Bring the run to the start of its next step, without running a node."""
        async with self._driving() as position:
            launch = await self._launched(position)
            if launch.error and not quietly:
                raise launch.error

    async def advance(
        self,
        *,
        once: bool = False,
        until: str | None = None,
        into: bool = False,
        fresh: bool = False,
    ) -> None:
        if until is not None:
            self.check_node(until)
        async with self._driving() as position:
            if position.status == "finished":
                return
            if position.status == "waiting" and not position.answers:
                raise WorkbenchError(
                    "The run is waiting for an answer. See run.interrupts, then run.answer(...)."
                )
            if position.started and until in position.next:
                return
            position.status, position.message = "running", None
            if position.started:  # If not, its launch saves it.
                self._move(position)
            self.scope.fresh = fresh
            launch = await self._launched(position, running=True)
            launch.pauses_before = lambda node, state: (
                into or node == until or self._breaks(node, lambda: state)
            )
            limit = position.step + self._patience(launch)
            while position.status == "running":
                ran = position.next
                if not self._stopping:
                    await launch.proceed()
                self._observe(launch, position, running=not once)
                if position.status == "running":
                    position.message = self._reason_to_pause(launch, position, ran, until, limit)
                    position.status = "paused" if position.message else "running"
                self._move(position)
            if launch.error:
                raise launch.error

    def interrupt(self) -> None:
        """The part of `stop` that cannot wait for the loop."""
        launch = self.launch
        if not self._idle.is_set() or (launch and launch.gated):
            self._stopping = True
            if launch:
                launch.stop()

    async def stop(self) -> None:
        if self._idle.is_set() and self.history.status() == "running":
            raise RunBusyError(f"Run {self.history.id} is being driven elsewhere. Stop it there.")
        self.interrupt()
        await self._idle.wait()
        if self.launch and self.launch.stopped.is_set() and not self.launch.error:
            await self.prepare(quietly=True)

    async def close(self) -> None:
        """Let go of the live graph. The run can still go on."""
        self.interrupt()
        await self._idle.wait()
        await self._drop()
        self.gateway.drivers.discard(self)

    async def edit(
        self, values: Mapping[str, Any], *, reroute: bool = True, apply: bool = True
    ) -> tuple[str, ...]:
        """Returns the nodes that run next. Without `apply`, only checks."""
        async with self._driving() as position:
            edit = await self._edit(position)
            edit.replace(values)
            if reroute:
                await edit.reroute()
            nodes = edit.next_nodes()
            if apply and values:
                inside = {each.scope.node for each in edit.launch.gated}
                await self._drop()
                for name in edit.save():
                    self.warn(
                        f"A subgraph is under way with its own value of {name!r}, and will not "
                        f"see this edit. To start it again, edit run.fork(at={position.step})."
                    )
                launch = await self._launched(position)
                outer = {node.partition("/")[0] for node in inside}
                direct = all(is_directly_nested(edit.graph, node) for node in inside)
                if inside and direct and outer == set(position.next):  # No node runs on the way.
                    launch.pauses_before = lambda node, state: node in inside
                    await launch.proceed()  # back to where it was paused
                    self._observe(launch, position, running=False)
                    self._move(position)
            return nodes

    async def edit_task(self, task: str, payload: Any) -> None:
        async with self._driving() as position:
            edit = await self._edit(position)
            edit.resend(task, payload)
            await self._drop()
            edit.save(task, payload)
            await self._launched(position)

    async def answer(self, value: Any, id: str | None) -> None:
        async with self._driving(needs_graph=False) as position:
            ids = [question.id for question in position.questions]
            unanswered = [each.id for each in position.unanswered] or ids
            if not ids:
                raise WorkbenchError("The run is not waiting for an answer.")
            if id is None and len(unanswered) > 1:
                raise WorkbenchError(f"Several questions are open. Pass one id= of {unanswered}.")
            if id is not None and id not in ids:
                raise WorkbenchError(f"No open question has the id {id!r}. The ids are {ids}.")
            await self._drop()
            position.answers[id or unanswered[0]] = value
            if position.status == "waiting" and len(position.answers) == len(ids):
                position.status = "paused"
            self._move(position)

    @asynccontextmanager
    async def _driving(self, needs_graph: bool = True) -> AsyncIterator[Position]:
        if needs_graph:
            self._check_graph()
        with self.history.store.locks.hold(f"Run {self.history.id}"):
            position = self.history.position()
            if position.status == "running":  # Its driver died.
                position.status = "paused"
            self._idle.clear()
            self._stopping = False
            self.gateway.drivers.add(self)
            try:
                launch = self.launch
                if not launch or self._outdated or launch.position.revision != position.revision:
                    self._outdated = False
                    await self._drop()
                else:
                    position = launch.position
                yield position
            except BaseException as error:
                if position.status == "running" or isinstance(error, StoreError):
                    await self._drop()
                    position.status, position.message = "paused", "Stopped."
                    with suppress(StoreError):
                        self._move(position)
                raise
            finally:
                self.scope.fresh = False
                self._idle.set()
                if not self.launch or self.launch.ended:
                    self.gateway.drivers.discard(self)
                self.listeners.notify()

    def _check_graph(self) -> None:
        if self.graph is None:
            raise WorkbenchError(
                f"This run was opened without its graph, so it can only be read. To go on, use "
                f"bench.open({self.history.id!r}, graph)."
            )
        if (self._outdated or not self.launch) and (
            changes := self.history.structure.differences(GraphStructure.of(self.graph))
        ):
            raise WorkbenchError(
                f"The graph has changed since this run began: {'; '.join(changes)}. "
                "To go on with the new one, use run.fork(graph=graph)."
            )

    async def _launched(self, position: Position, running: bool = False) -> Launch:
        if self.launch and not self.launch.ended and not self.launch.stopped.is_set():
            return self.launch
        await self._drop()
        assert self.graph is not None
        if position.started:
            for loss in unstored.of_fields(self.history, position.step):
                self.warn(loss)
        setup, started = unstored.setup(self.history, self.program.given), position.started
        self.history.roll_back(position.step if started or resumes(setup["input"]) else EARLIER)
        self.history.values.forget()  # What an edit or a failure replaced may since be deleted.
        self.launch = launch = Launch(self.graph, self.history, self.scope, position, setup)
        await launch.settle()
        self._observe(launch, position, running)
        if not started or position.status != "running":
            self._move(position)
        return launch

    async def _edit(self, position: Position) -> Edit:
        launch = self.launch
        if not launch or launch.stopped.is_set() or position.status != "finished":
            launch = await self._launched(position)
        assert self.graph is not None
        if not hasattr(launch, "loop") or not self.history.checkpoint(position.step):
            raise WorkbenchError(f"The run could not start, so it cannot be edited: {launch.error}")
        return Edit(self.graph, self.history, launch, position.step)

    async def _drop(self) -> None:
        if self.launch:
            await self.launch.close()
            self.launch = None

    def _observe(self, launch: Launch, position: Position, running: bool) -> None:
        """Set `position` to where the launch has come to rest."""
        if isinstance(launch.error, StoreError):
            raise launch.error
        was = position.status
        position.output = None
        if hasattr(launch, "loop") and hasattr(launch.loop, "tasks"):
            step = launch.loop.step - 1 - position.first
            position.started = True
            position.next = [each.scope.node for each in launch.gated] or [
                task.name for task in launch.pending
            ]
            position.questions = launch.questions
            open_ids = {each.id for each in position.questions if step == position.step}
            position.answers = {k: v for k, v in position.answers.items() if k in open_ids}
            position.step = max(step, 0)
        if launch.error:
            position.status = "failed"
            position.message = f"{type(launch.error).__name__}: {launch.error}"
            if launch.executed and not launch.failed_nodes:  # A reducer refused the step's writes.
                stale = {"run": self.history.id, "step": position.step + 1}
                self.history.store.write(tables.writes.delete().filter_by(**stale))
        elif launch.stopped.is_set() or self._stopping:
            position.status, position.message = "paused", "Stopped."
        elif launch.ended and launch.loop.status == "done":
            position.status, position.output = "finished", launch.output
        elif position.questions and (launch.ended or was == "waiting"):
            position.status = "waiting"
        elif launch.ended:
            position.status, position.message = "paused", "At a breakpoint inside a subgraph."
        elif running:
            position.status = "running"
        else:
            position.status, position.message = "paused", None
        for name, kind in self.history.values.unstored.items():
            if not name.startswith("__"):
                self.warn(
                    f"Field {name!r} holds a {kind}, which cannot be stored. The run goes on, but "
                    "that value will not survive a restart."
                )

    def _reason_to_pause(
        self, launch: Launch, position: Position, ran: list[str], until: str | None, limit: float
    ) -> str | None:
        if launch.gated or until in position.next:
            return f"Before {', '.join(dict.fromkeys(position.next))}."
        for node in dict.fromkeys(position.next):
            if self._breaks(node, lambda: self.history.state(position.step)):
                return f"At the breakpoint on {node}."
        after = self.graph.interrupt_after_nodes if self.graph else ()
        if hit := [node for node in ran if after == "*" or node.partition("/")[0] in after]:
            return f"At the graph's own breakpoint after {hit[0]}."
        if position.step >= limit:
            self.warn(
                reason := f"Paused after {STEPS_WITHOUT_LIMIT} steps, because the graph sets no "
                "recursion_limit and may never stop. Resume to go on."
            )
            return reason
        return None

    def _breaks(self, node: str, state: Callable[[], dict[str, Any]]) -> bool:
        if node not in self.breakpoints:
            return False
        when = self.breakpoints[node]
        try:
            return when is None or bool(when(state()))
        except Exception as error:
            self.warn(f"The condition of the breakpoint on {node!r} raised {error!r}.")
            return True

    def _patience(self, launch: Launch) -> float:
        # LangChain's agents set 9,999, by which they mean no limit.
        limit = launch.loop.config["recursion_limit"] if hasattr(launch, "loop") else 0
        unset = limit == DEFAULT_RECURSION_LIMIT or limit == 9_999
        return STEPS_WITHOUT_LIMIT if unset else float("inf")

    def _move(self, position: Position) -> None:
        self.history.move(position)
        self.listeners.notify()
