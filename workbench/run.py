"""One execution of a graph, which can be paused, edited and forked."""

import asyncio
import threading
import warnings
from collections.abc import Callable, Collection, Coroutine, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast
from weakref import WeakValueDictionary

import pandas as pd
from langgraph.types import Interrupt

from workbench.common import loop
from workbench.common.files import write_atomically
from workbench.engine import notices, task_table
from workbench.engine.driver import Driver
from workbench.engine.forks import observation, replacement
from workbench.engine.forks.fork import find_execution
from workbench.engine.forks.observation import Observed
from workbench.engine.registry import Registry
from workbench.engine.setups import ForkSetup
from workbench.engine.testcase import as_test
from workbench.errors import WorkbenchError, WorkbenchWarning
from workbench.history import archive, frames
from workbench.history.destinations import destination
from workbench.history.diff import diff
from workbench.history.findings import findings
from workbench.history.history import History, Status
from workbench.history.structure import Graph
from workbench.models.policy import CallEdit
from workbench.project import loader
from workbench.store.events import UNUSED_OVERRIDE, GuardEvent, NoteEvent
from workbench.store.records import Place
from workbench.variant.record import Variant

if TYPE_CHECKING:
    from workbench.blame.search import Blame


class Run:
    """One execution of a graph. Get one from `Bench.debug` or `Bench.open`.

    As the last line of a notebook cell it shows the debugger.
    """

    def __init__(self, registry: Registry, driver: Driver) -> None:
        self._registry, self._driver, self._history = registry, driver, driver.history
        self._observations: dict[int, tuple[object, list[Observed]]] = {}  # by step

    @property
    def id(self) -> str:
        """What `Bench.open` takes."""
        return self._history.id

    @property
    def variant(self) -> Variant:
        """The overrides that it runs under."""
        return self._history.variant

    @property
    def status(self) -> Status:
        """One of "paused", "running", "waiting" (for an answer), "finished" and "failed"."""
        return self._history.status()

    @property
    def message(self) -> str | None:
        """Why the run paused or failed."""
        return self._history.standing().message

    @property
    def state(self) -> dict[str, Any]:
        """A copy of the blackboard."""
        return self._history.state()

    @property
    def next(self) -> tuple[str, ...]:
        """The nodes that run next. Inside a subgraph they are named "outer/inner"."""
        return tuple(self._history.standing().next)

    @property
    def output(self) -> Any:
        """What `invoke()` would have returned. None until the run has finished."""
        return self._history.position().output

    @property
    def turns(self) -> "tuple[Run, ...]":
        """The runs of its conversation, oldest first. The last is this one."""
        return tuple(run_of(self._registry, turn) for turn in self._history.turns())

    @property
    def interrupts(self) -> tuple[Interrupt, ...]:
        """The questions, from `interrupt()`, that have no answer yet."""
        return self._history.standing().unanswered

    def step(self, *, fresh: bool = False, into: bool = False) -> Self:
        """Run one superstep.

        `fresh` asks the model again even if the reply is cached. `into` pauses before each node
        of a subgraph. If a node raises, so does this; the run can be edited and stepped again.
        """
        return self._do(self._advance(once=True, fresh=fresh, into=into))

    def resume(self, until: str | None = None) -> Self:
        """Run to the end, a breakpoint or an interrupt, or until the node `until` is next."""
        return self._do(self._advance(until=until))

    def stop(self) -> Self:
        """Cancel the work under way. The run stays paused at its last finished step."""
        self._driver.interrupt()
        loop.wait(self._driver.stop())
        return self

    def break_at(self, node: str, when: Callable[[dict[str, Any]], object] | None = None) -> Self:
        """Pause before `node`: always, or if `when(state)` holds."""
        self._history.structure.check_node(node)
        if when is not None and not callable(when):
            raise WorkbenchError("`when` is a function of the blackboard, such as lambda s: ...")
        self._driver.breakpoints[node] = when
        self._driver.listeners.notify()
        return self

    def clear_break(self, node: str) -> Self:
        """Remove the breakpoint on `node`, even one that the graph was compiled with."""
        self._history.structure.check_node(node)
        self._driver.breakpoints.pop(node, None)
        self._driver.listeners.notify()
        return self

    def answer(self, value: Any, id: str | None = None) -> Self:
        """Answer one of `interrupts`. The next `step()` or `resume()` delivers the answer."""
        return self._do(self._driver.answer(value, id))

    def edit(self, values: Mapping[str, Any], *, reroute: bool = True) -> Self:
        """Check `values`, then replace those fields, whatever their reducers.

        With `reroute`, the last step's conditional edges are evaluated again.
        """
        return self._do(self._driver.edit(values, reroute=reroute))

    def edit_task(self, id: str, payload: Any) -> Self:
        """Replace the payload of a pending `Send`. `tasks()` has the ids."""
        return self._do(self._driver.edit_task(id, payload))

    def fork(
        self, at: int | None = None, *, variant: Variant | None = None, graph: Graph | None = None
    ) -> "Run":
        """A new Run, paused where this one stood after `at` steps (by default, now).

        `variant` replaces this run's. `graph` continues on changed code. This run never changes.
        A fork is a rehearsal: it pauses before it would act on the world.
        """
        return _forked(self, ForkSetup(at, variant, graph))

    def reload(self) -> "Run":
        """A fork on the code as it is now, paused where this run stands.

        It takes this run's place. If this run is real, so are the fork and its later turns.
        """
        return _forked(self, ForkSetup(graph=loader.reloaded(self._driver.code), takes_over=True))

    def send(self, input: Any) -> "Run":
        """The next turn of a finished run, paused before its first node.

        For a chat, text is a message from the user. Breakpoints carry over.
        """
        return prepared(run_of(self._registry, self._registry.send(self._driver, input).history))

    def call(self, node: str, step: int | None = None) -> dict[str, Any]:
        """Run a node once in this thread, where `%debug` and `breakpoint()` work. Gives its writes.

        It is a rehearsal, on the input, replies and tool results that the node had. A tool
        that has changed since runs if it is allowed. `node` may be a task's id.
        """
        return self._registry.call(self._driver, node, step)

    def rerun(self, task: str, step: int | None = None, *, variant: Variant | None = None) -> "Run":
        """Fork, and run just one task again. Its parallel siblings keep their results.

        `task` is an id from `tasks()` or a node's name, as "outer/inner" inside a subgraph. With no
        `variant` the model is asked anew.
        """
        return fork_before(self, task, step, variant=variant).step(fresh=variant is None)

    def blame(
        self,
        scorer: Callable[..., Any],
        *,
        against: "Variant | Graph | Run | None" = None,
        case: Mapping[str, Any] | None = None,
        budget: int | None = None,
        answers: Callable[[Interrupt, Any], Any] | None = None,
    ) -> "Blame":
        """Find the step that made this run fail `scorer`, and prove it with a fork that passes.

        Args:
            against: A Variant or a graph that passes, or a good Run of the same input. With none,
                it reads the record for suspects, and tries changes on those.
            case: What the scorer gets as its case. By default the run's input.
            budget: The most tokens to spend.
            answers: `f(interrupt, case)`, for a question that this run was never asked.
        """
        search = import_module("workbench.blame.search")  # It is built on this class.
        return cast("Blame", search.blame(self, scorer, against, case, budget, answers))

    def diff(self, other: "Run") -> pd.DataFrame:
        """Both runs, aligned by node and visit: where they diverge, in which fields, at what cost.

        `token_difference` is `other` minus this run.
        """
        if not isinstance(other, Run):
            raise WorkbenchError(f"Expected another Run, not a {type(other).__name__}.")
        return diff(self._history, other._history)

    @property
    def steps(self) -> pd.DataFrame:
        """A row per node execution or edit."""
        return frames.frame(frames.step_records(self._history), frames.STEPS)

    @property
    def snapshots(self) -> pd.DataFrame:
        """A row per step, from step 0, with a column per field of the blackboard."""
        return frames.snapshots(self._history)

    @property
    def calls(self) -> pd.DataFrame:
        """A row per model call. A count that the server did not give is `pd.NA`."""
        calls, gateway = self._history.calls(), self._driver.gateway
        return frames.frame((frames.call_record(call, gateway) for call in calls), frames.CALLS)

    @property
    def tools(self) -> pd.DataFrame:
        """A row per tool call. `source` is "real", "replayed", "stubbed" or "skipped"."""
        return frames.tools(self._history)

    @property
    def guards(self) -> pd.DataFrame:
        """A row for each time that an Agent's guard acted, and why."""
        return frames.frame(map(vars, self._history.events(GuardEvent)), frames.GUARDS)

    @property
    def findings(self) -> pd.DataFrame:
        """What looks wrong, with the evidence, the tokens wasted and the usual cure."""
        return findings(self._history)

    @property
    def reads(self) -> pd.DataFrame:
        """A row per node execution, with the `fields` that its code is seen to read in a replay.

        `whole` says that it takes in the whole state. Unless it is `complete`, it may read more.
        """
        return observation.reads(self._observed())

    @property
    def routes(self) -> pd.DataFrame:
        """A row per conditional edge taken, with the values that its router `read` in a replay.

        `read` is None if the router did not decide the same again.
        """
        return observation.routes(self._observed())

    def _observed(self, step: int | None = None) -> list[Observed]:
        """Of one step, or of all."""
        last = self._history.step + (self.status == "failed")
        steps = range(last + 1) if step is None else [step]
        key = self._history.row().revision, self._driver.code
        for each in steps:
            if self._observations.get(each, [None])[0] != key:
                self._observations[each] = key, self._registry.observe(self._driver, each)
        return [seen for each in steps for seen in self._observations[each][1]]

    def note(self, step: int, text: str) -> Self:
        """Add a note on a step. It shows in the run's lesson, and is kept in exports."""
        if not isinstance(text, str) or not text.strip():
            raise WorkbenchError('A note is some text: run.note(2, "This is where it goes wrong.")')
        place = Place(self.id, self._history.check_step(step, extra=self.status == "failed"))
        self._history.store.events.add(place, NoteEvent(text=text))
        self._driver.listeners.notify()
        return self

    def to_notebook(self, path: str | Path, *, graph: str) -> Path:
        """Write a lesson that walks through this run, and the run's file beside it.

        `graph` says where the notebook finds the graph, as `wb.load_graph` takes it.
        """
        lessons = import_module("workbench.lessons.notebook")
        return cast(Path, lessons.write(self, destination(path, "to_notebook"), graph))

    def tasks(self, step: int | None = None) -> pd.DataFrame:
        """Each task of a step, with its own input, writes and traceback.

        By default, of the step that is pending or has failed, or else of the last one.
        """
        history = self._history
        step = history.step + (self.status != "finished") if step is None else step
        return task_table.as_frame(self._driver.tasks(history.check_step(step, extra=1)))

    def origin(self, field: str) -> pd.DataFrame:
        """Where a field's value came from: every step and edit that wrote it, oldest first."""
        return frames.origin(self._history, field)

    def to_test(self, path: str | Path, node: str, *, graph: str, step: int | None = None) -> Path:
        """Write a pytest file that runs `node` alone, on its input and replies from this run.

        `graph` says where the test finds the graph, as "module:name". `node` may be a task's id.
        """
        execution = find_execution(self._history, node, step)
        target = destination(path, "to_test")
        with write_atomically(target) as draft:
            draft.write_text(as_test(self._history, execution, graph), encoding="utf-8")
        return target

    def to_html(self, path: str | Path) -> Path:
        """Write one self-contained page that steps through the run with no kernel."""
        target = destination(path, "to_html")
        with write_atomically(target) as draft:
            page = import_module("workbench.lessons.page").run_page(self)
            draft.write_text(page, encoding="utf-8", errors="replace")
        return target

    def export(self, path: str | Path) -> Path:
        """Write the run, with its replies, as a file that a colleague opens with `Bench.load`."""
        return archive.export(self._history, destination(path, "export"))

    async def _advance(self, **how: Any) -> None:
        await self._driver.advance(**how)
        if self.variant.overrides() and self.status == "finished":
            for message in notices.unused_overrides(self._history):
                self._driver.warn(message, UNUSED_OVERRIDE)

    def _do(self, work: Coroutine[Any, Any, Any]) -> Self:
        _wait_for(self, work)
        return self

    def __repr__(self) -> str:
        position = self._history.standing()
        before = f" before {', '.join(position.next)}" if position.next else ""
        held = f". Held: {position.held}" if position.held else ""
        return f"<Run {self.id}: {self.status}{before}, step {position.step}{held}>"

    def _ipython_display_(self) -> None:
        import_module("workbench.views.debugger.debugger").show(self)


# What follows is for the package's own views, experiments and searches. It is not public.

_runs = WeakValueDictionary[Driver, Run]()
_opening = threading.Lock()


def run_of(registry: Registry, run: str | History, graph: Graph | None = None) -> Run:
    """The one Run with that id. `graph` is for a run that has none yet."""
    driver = registry.driver(run, graph)
    with _opening:
        return _runs.setdefault(driver, Run(registry, driver))


def prepared(run: Run) -> Run:
    """Bring a new run to its first node, and raise what its input makes the graph raise."""
    _wait_for(run, run._driver.prepare())
    return run


def _wait_for(run: Run, work: Coroutine[Any, Any, Any]) -> None:
    """Do it on the background loop, and give its warnings in the caller's thread."""
    driver = run._driver
    driver.gateway.servers.forget()  # The user may have just replaced a model.
    try:
        loop.wait(work)
    except KeyboardInterrupt:
        run.stop()
        raise
    finally:
        while driver.pending_warnings:
            warnings.warn(driver.pending_warnings.pop(0), WorkbenchWarning, stacklevel=4)


def _forked(run: Run, setup: ForkSetup) -> Run:
    driver = run._registry.fork(run._driver, setup)
    fork = run_of(run._registry, driver.history)
    is_idle = driver.graph is None or fork.status == "finished"
    _wait_for(fork, asyncio.sleep(0) if is_idle else driver.prepare(quietly=True))
    return fork


def fork_before(
    run: Run,
    task: str | Collection[str],
    step: int | None = None,
    *,
    variant: Variant | None = None,
    edits: tuple[CallEdit, ...] = (),
) -> Run:
    """A fork that is paused before some tasks of one step. Their siblings keep their results."""
    ids = []
    for name in [task] if isinstance(task, str) else task:
        execution = find_execution(run._history, name, step)
        step = execution.step
        ids.append(execution.task)
    if step is None or not ids:
        raise WorkbenchError("Name at least one task to run again. See run.tasks().")
    return _forked(run, ForkSetup(step - 1, variant, again=ids, edits=edits))


def probe(run: Run, at: int, **changes: Any) -> Run:
    """A hidden fork after step `at`, to try something out. `resume()` runs it to its end.

    `changes` are those of a ForkSetup, or `writes`: by `StepRecord.address`, what a node writes in
    place of running.
    """
    fork = run._registry.fork(run._driver, _probing(run, at=at, **changes))
    return run_of(run._registry, fork.history)


def replay(run: Run, *, after: Run | None = None, **changes: Any) -> Run:
    """As `probe`, but a new run on `run`'s input, so even its first edge is taken again.

    It starts where `after` ended, or else where `run` started.
    """
    before = after._history if after else None
    driver = run._registry.replay(run._driver, _probing(run, **changes), before)
    return run_of(run._registry, driver.history)


def _probing(run: Run, owner: str | None = None, writes: Any = None, **changes: Any) -> ForkSetup:
    return ForkSetup(owner=owner or run.id, replaced=replacement.writing(writes or {}), **changes)
