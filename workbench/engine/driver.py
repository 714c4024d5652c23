"""Moves one run: steps, edits and answers. Its coroutines run on `workbench.common.loop`."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from workbench.common import loop
from workbench.common.listeners import Listeners
from workbench.engine import advice, notices, outcome, policies, questions, status
from workbench.engine.breakpoints import Pausing
from workbench.engine.edits.edit import Edit, edited_input
from workbench.engine.edits.inner_edit import InnerEdit
from workbench.engine.invocation import Invocation
from workbench.engine.memory import threads
from workbench.engine.setups import Condition, Program
from workbench.engine.stream import Stream
from workbench.engine.task_table import Task, tasks_of
from workbench.errors import HeldError, RunBusyError, StoreError, WorkbenchError
from workbench.history import frames
from workbench.history.history import History
from workbench.history.position import Position
from workbench.history.structure import Graph, GraphStructure, classes_of
from workbench.models.gateway import Gateway
from workbench.models.policy import Hold, Stub
from workbench.models.scope import LiveCall, RunScope
from workbench.project.loader import classes_of_project
from workbench.store.events import Notice


class Driver:
    """It alone changes the run's position. A `Stream` runs the graph, and an `Edit` rewrites it."""

    def __init__(
        self,
        gateway: Gateway,
        history: History,
        graph: Graph | None = None,
        program: Program | None = None,
    ) -> None:
        self.gateway, self.history, self.program = gateway, history, program or Program()
        self.listeners = Listeners()
        self.scope = RunScope(
            gateway,
            history.id,
            history.variant,
            self.program.policy or policies.of_stored(gateway, history),
            history.origin.repeat,
            changed=self.listeners.notify,
            warn=self.warn,
            hold=self._hold,
            parents_calls=partial(frames.parents_calls, history),
            decisions=self.program.decisions,
        )
        self._held: Hold | None = None  # the first hold since it was last asked to move
        self._notices = notices.Notices(history, silent=self.program.is_probe)
        self._position = Position()  # as this driver last read or stored it
        self._stream: Stream | None = None
        self._outdated = False  # the stream has an earlier graph, config or context
        self._redefinitions = advice.Redefinitions()
        self._stopping = threading.Event()
        self._idle = asyncio.Event()
        self._idle.set()
        if self.graph is not None:
            history.values.codec.classes |= classes_of(self.graph) | classes_of_project(self.graph)
        self.use(graph)

    @property
    def graph(self) -> Graph | None:
        return self.program.graph

    @property
    def breakpoints(self) -> dict[str, Condition | None]:
        return self.program.breakpoints

    @property
    def pending_warnings(self) -> list[str]:
        """Whoever takes one from here warns the user of it."""
        return self._notices.pending

    @property
    def streaming(self) -> list[LiveCall]:
        """The model calls under way."""
        return list(self.scope.streaming)

    @property
    def running_tasks(self) -> list[str]:
        """The ids of the tasks that are under way, or paused inside a subgraph."""
        stream = self._stream
        return stream.executions.ids if stream else []

    @property
    def step_under_way(self) -> int | None:
        stream = self._stream
        return stream.step_under_way if stream else None

    def use(self, graph: Graph | None = None, **given: Any) -> None:
        """Go on with this graph, and with a live `config`, `context` or `store`."""
        if graph is not None and graph is not self.graph:
            self.history.values.codec.classes |= classes_of(graph) | classes_of_project(graph)
            structure = GraphStructure.of(graph)
            compiled_in = dict.fromkeys(structure.named(graph.interrupt_before_nodes))
            self.program.breakpoints = compiled_in | self.breakpoints
            self.program.graph = graph
        elif not given:
            return
        self.program.given |= given
        self._outdated = True
        self.listeners.notify()

    def warn(self, message: str, topic: str = "") -> None:
        step = self.step_under_way
        notice = Notice(message=message, topic=topic)
        self._notices.add(notice, self.history.step if step is None else step)

    def _hold(self, hold: Hold) -> None:
        if self._idle.is_set():  # It is a thread that has outlived its node.
            self.warn(f"{hold} That was not done, since this run is a rehearsal.")
        else:
            self._held = self._held or hold
            self.interrupt()

    def refuse_if_held(self, graphs: Iterable[Graph | None]) -> None:
        """For a rehearsal that nobody can step. The error lists these graphs' undecided tools."""
        if held := self.history.position().held:
            raise advice.held_error(held, graphs, self.history, self.gateway.permissions)

    def decide(self, place: str, stand_in: Stub | None) -> None:
        """For that one hold: have a function run in its place, or with None, let it through."""
        self.program.decisions[place] = stand_in

    def tasks(self, step: int) -> list[Task]:
        """Each task of a step. Those of the next step are known once the run is prepared."""
        return tasks_of(self.history, self._stream, step)

    def preview_edit(self, values: Mapping[str, Any], *, reroute: bool = True) -> tuple[str, ...]:
        """Check an edit without making it, and return the nodes that would run next. It blocks."""
        return loop.wait(self.edit(values, reroute=reroute, apply=False))

    def interrupt(self) -> None:
        """The part of `stop` that cannot wait for the loop."""
        stream = self._stream
        if not self._idle.is_set() or (stream and stream.executions.paused):
            self._stopping.set()
            if stream:
                stream.stop()

    async def stop(self) -> None:
        if self._idle.is_set() and self.history.status() == "running":
            raise RunBusyError(f"Run {self.history.id} is being driven elsewhere. Stop it there.")
        self.interrupt()
        await self._idle.wait()
        if self._stream and self._stream.was_stopped:
            await self.prepare(quietly=True)

    async def close(self) -> None:
        """Let go of the live graph. The run can still go on."""
        self.interrupt()
        await self._idle.wait()
        await self._close_stream()
        self.gateway.drivers.discard(self)

    async def prepare(self, *, quietly: bool = False) -> None:
        """Bring the run to the start of its next step, without running a node."""
        async with self._driving():
            error = (await self._ready_stream()).report().error
            if error and not quietly:
                raise error

    async def advance(
        self,
        *,
        once: bool = False,
        until: str | None = None,
        into: bool = False,
        fresh: bool = False,
    ) -> None:
        if until is not None:
            self.history.structure.check_node(until)
        async with self._driving():
            position = self._position
            if position.status == "finished":
                return
            running = status.running(position)
            if position.started and until in position.next:
                return
            if successor := self.program.successor:
                raise WorkbenchError(
                    f"Run {successor} has taken this run's place. Go on with that one, which "
                    f"reload() returned: bench.open({successor!r})."
                )
            if position.started and not (self._stream and self._stream.can_proceed):
                notices.refuse_lost_fields(self.history, position.step)
            if position.status == "failed":
                self._redefinitions.refuse_once(self.code, self.history, position.step + 1)
            self._position = running
            if position.started:  # If not, opening its stream stores it.
                self._move(self._position)
            self.scope.fresh = fresh
            await self._run(self._pausing(until, into), once)

    async def edit(
        self, values: Mapping[str, Any], *, reroute: bool = True, apply: bool = True
    ) -> tuple[str, ...]:
        """Returns the nodes that run next. Without `apply`, only checks."""
        async with self._driving():
            if not self._position.started:
                await self._ready_stream()
            if not self._position.started:
                position = edited_input(self.code, self.history, self._position, values)
                if apply:
                    self._move(position)
                    await self._ready_stream()
                return tuple(self._position.next)
            inner = InnerEdit(self.code, self.history, self._position, values)
            edit = await self._begin_edit()
            edit.replace(values, inner)
            if reroute:
                await self._reroute(edit)
            nodes = edit.next_nodes()
            if apply and values:
                await self._save(edit)
            return nodes

    async def _reroute(self, edit: Edit) -> None:
        try:
            await edit.reroute(self.scope, self._stopping)
        except WorkbenchError:
            if self._held:
                raise HeldError(f"{self._held} Nothing was changed.", self._held.advice()) from None
            raise

    async def edit_task(self, task: str, payload: Any) -> None:
        async with self._driving():
            if not self._position.started:
                await self._ready_stream()
            edit = await self._begin_edit()
            edit.resend(task, payload)
            await self._save(edit)

    async def answer(self, value: Any, id: str | None) -> None:
        async with self._driving(needs_graph=False):
            with self.history.values.writing():
                self._move(questions.answered(self.history, self._position, value, id))
            await self._close_stream()

    @asynccontextmanager
    async def _driving(self, needs_graph: bool = True) -> AsyncIterator[None]:
        if needs_graph:
            self._check_graph()
        with self.history.store.locks.hold(f"Run {self.history.id}"):
            stored = self.history.position()
            self._stopping, self._held = threading.Event(), None
            self._idle.clear()
            self.gateway.drivers.add(self)
            try:
                if self._outdated or stored.revision != self._position.revision:
                    self._outdated = False
                    await self._close_stream()
                self._position = status.recovered(stored)
                yield
            except BaseException as error:
                if self._position.status == "running" or isinstance(error, StoreError):
                    await self._close_stream()
                    with suppress(StoreError):
                        self._move(status.paused(self.history.position(), status.STOPPED))
                raise
            finally:
                self.scope.fresh = False
                self._idle.set()
                if not self._stream or not self._stream.can_proceed:
                    self.gateway.drivers.discard(self)
                self.listeners.notify()

    @property
    def code(self) -> Graph:
        """Its graph, for work that needs one."""
        if self.graph is None:
            raise WorkbenchError(
                f"This run was opened without its graph, so it can only be read. To go on, use "
                f"bench.open({self.history.id!r}, graph)."
            )
        return self.graph

    def _check_graph(self) -> None:
        structure = GraphStructure.of(self.code)
        is_checked = structure is self.history.structure or (self._stream and not self._outdated)
        if not is_checked and (changes := self.history.structure.differences(structure)):
            raise WorkbenchError(
                f"The graph has changed since this run began: {'; '.join(changes)}. "
                "To go on with the new one, use run.fork(graph=graph)."
            )

    def _pausing(self, until: str | None, into: bool) -> Pausing:
        after = self.history.structure.named(self.code.interrupt_after_nodes)
        breakpoints = self.breakpoints
        if self.program.is_probe:
            breakpoints, after = {}, ()
        return Pausing(
            self.history, self.warn, breakpoints, after, until, into, self._position.step
        )

    async def _run(self, pausing: Pausing, once: bool) -> None:
        stream = await self._ready_stream()
        while self._position.status == "running":
            before = self._position
            if not self._stopping.is_set():
                await stream.proceed(pausing.before_inner_node)
            position = self._observe(stream, goes_on=not once)
            if position.status == "waiting":
                position = questions.with_prepared_answers(self.history, position)
                if position.answers:
                    self._move(status.running(position))
                    stream = await self._ready_stream()
                    continue
            if position.status == "waiting" or position.step > before.step:
                position = self._settle_questions(position)
            if position.status == "running":
                unlimited = stream.loop is not None and stream.loop.is_unlimited
                if reason := pausing.reason(before, position, unlimited=unlimited):
                    position = status.paused(position, reason)
            self._move(position)
        if error := stream.report().error:
            for note in advice.thread_advice(error):
                error.add_note(note)
            raise error

    def _settle_questions(self, position: Position) -> Position:
        if any(answer.provisional for answer in position.prepared):
            self.warn(
                f"An answer was not delivered in step {self._position.step + 1}, because the "
                "node no longer asks the question that it was given for. See run.interrupts."
            )
        position = questions.settled(position)
        return status.paused(position) if position.status == "paused" else position

    async def _ready_stream(self) -> Stream:
        """A stream that stands at the run's position, unless that is where it ends or fails."""
        if self._stream and self._stream.can_proceed:
            return self._stream
        stream, was = await self._open_stream(), self._position
        self._position = self._observe(stream, goes_on=was.status == "running")
        if not was.started or self._position.status != "running":
            self._move(self._position)
        return stream

    async def _open_stream(self) -> Stream:
        await self._close_stream()
        history, position = self.history, self._position
        invocation = Invocation.of(self.code, self.program, self.scope.policy, history, position)
        # The position is the commit point: no node starts until the position before it is stored.
        # A checkpoint beyond it is from a process that died, and is made again from its writes.
        goes_on = position.started or threads.resumes(invocation.input)
        history.store.checkpoints.drop_after(
            history.id, position.step if goes_on else threads.EARLIER
        )
        history.values.forget()  # What an edit or a failure replaced may since be deleted.
        self._stream = stream = Stream(invocation, history, self.scope, position)
        await stream.settle()
        return stream

    async def _close_stream(self) -> None:
        if self._stream:
            await self._stream.close()
            self._stream = None

    def _observe(self, stream: Stream, goes_on: bool) -> Position:
        history, report = self.history, stream.report()
        if isinstance(report.error, StoreError):
            raise report.error
        stopped = self._stopping.is_set()
        position = outcome.position_after(
            history, self._position, report, self._held, stopped=stopped, goes_on=goes_on
        )
        if report.writes_refused:  # So that the step's nodes run again.
            history.store.writes.drop(history.id, position.step + 1)
        for message in notices.unstorable_fields(history):
            self.warn(message)
        return position

    async def _begin_edit(self) -> Edit:
        """Even a stream that has ended will do, so an edit that is refused changes nothing."""
        stream = self._stream if self._stream and self._stream.loop else await self._open_stream()
        if stream.loop is None or not self._position.started:
            raise WorkbenchError(f"The run cannot be edited: {stream.report().error}")
        return Edit(self.code, self.history, stream.loop, self._position)

    async def _save(self, edit: Edit) -> None:
        await self._close_stream()
        with self.history.values.writing():
            self._move(edit.save())
        await self._ready_stream()

    def _move(self, position: Position) -> None:
        self._position = self.history.move(position)
        self.listeners.notify()
