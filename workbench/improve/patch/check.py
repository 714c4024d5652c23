"""Plays stored runs again on a changed copy of the project, and compares what each node sends."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import SystemMessage

from workbench.engine.registry import OPEN
from workbench.errors import ModelUnavailableError, StoreError, WorkbenchError
from workbench.history.failures import in_words
from workbench.history.history import History
from workbench.history.plain import as_text
from workbench.history.structure import Graph, GraphStructure
from workbench.improve.patch.project import Project
from workbench.improve.patch.reach import Reach, reaches
from workbench.improve.patch.requests import RepliesInOrder, Slot, differences
from workbench.improve.patch.sources import CannotPatch, Texts
from workbench.run import Run, probe, run_of
from workbench.store.events import PromptEvent, ToolEvent
from workbench.store.records import CallRecord
from workbench.variant.record import OverrideKey, Variant

RUNS_LOOKED_AT = 300
FEWEST_INPUTS = 3


@dataclass
class Replay:
    """How a copy of the project did."""

    difference: str | None = None
    outputs: list[str] = field(default_factory=list)
    calls: list[CallRecord] = field(default_factory=list)
    prompts: list[PromptEvent] = field(default_factory=list)
    reach: dict[Any, Reach] = field(default_factory=dict)  # by node
    graph: Graph | None = None


def stored_runs(graph: Graph, variant: Variant) -> list[Run]:
    """A few, which together take every way that this graph has been seen to go."""
    found: list[tuple[tuple[bool, bool], Run]] = []
    for registry in list(OPEN):
        graphs = reversed(registry.graphs().items())
        alike = [(id, g) for id, g in graphs if GraphStructure.of(g) == GraphStructure.of(graph)]
        is_varied: dict[str, bool] = {}
        for id, other in alike[:RUNS_LOOKED_AT]:
            record = registry.store.runs.find(id)
            if record and (record.forked_at is None or not record.owner):  # It is no probe.
                run = run_of(registry, id)
                if record.variant not in is_varied:
                    is_varied[record.variant] = run._history.variant == variant
                found.append(((not is_varied[record.variant], other is not graph), run))
    chosen: list[Run] = []
    ways, inputs = set[object](), set[str]()
    for _, run in sorted(found, key=lambda each: each[0]):
        if run._driver.graph is not graph and run._history.variant != variant and chosen:
            continue
        given, own = run._history.origin.setup["input"], _ways(run._history)
        if not chosen or own - ways or (given not in inputs and len(inputs) < FEWEST_INPUTS):
            chosen.append(run)
            ways, inputs = ways | own, inputs | {given}
    if not chosen:
        raise CannotPatch(
            "A diff is checked on stored runs, and no open bench has run this graph. Run it "
            "first, as in bench.debug(graph, input).resume()."
        )
    return chosen


def is_made_again(call: CallRecord) -> bool:
    """A replay starts after the first edge, and runs no tool."""
    return call.step > 0 and not call.details.get("inside_tools")


def _output_of(run: Run) -> str:
    """Without its system messages, which are prompts that the state keeps."""
    return as_text(
        run.output, lambda part: "" if isinstance(part, SystemMessage) else NotImplemented
    )


def _ways(history: History) -> set[object]:
    """The nodes that it ran, each with how many calls it made at a time."""
    calls = Counter(call.task for call in history.calls())
    return {(each.node, calls[each.task]) for each in history.executions()}


class Check:
    """`runs` are what a copy is compared with."""

    def __init__(self, project: Project, runs: list[Run]) -> None:
        self._project, self.runs = project, runs
        self._made: list[Run] = []
        self._volatile: set[tuple[str, Slot]] = set()  # by run

    def own_calls(self, graph: Graph) -> list[CallRecord]:
        """What the graph sends with no variant."""
        played = (self._played(run, graph, Variant(), replay_only=True) for run in self.runs)
        return [call for run in played for call in run._history.calls()]

    def take_as_reference(self, graph: Graph, variant: Variant) -> None:
        """Rehearses those that are not this graph's own trials of the variant."""

        def is_reference(run: Run) -> bool:
            history = run._history
            return history.is_trial and history.variant == variant and run._driver.graph is graph

        self.runs = [
            run if is_reference(run) else self._played(run, graph, variant, replay_only=False)
            for run in self.runs
        ]
        for driver in (run._driver for run in self.runs):
            driver.refuse_if_held([graph])
            for outage in driver.scope.outages:
                raise outage.error
        for run in self.runs:  # Some timestamps and ids are new even with no change to the code.
            again = self._played(run, graph, variant, replay_only=True)
            slots = differences(run._history.calls(), again._history.calls())
            self._volatile |= {(run.id, slot) for slot in slots if slot[-1] >= 0}

    @property
    def used(self) -> dict[OverrideKey, list[CallRecord]]:
        """The calls that each override reached."""
        used: dict[OverrideKey, list[CallRecord]] = {}
        for history in (run._history for run in self.runs):
            for call in history.calls():
                named = [
                    ("prompts", each.name) for each in history.events(PromptEvent, step=call.step)
                ]
                for key in [*call.details.get("used", ()), *named]:
                    used.setdefault(tuple(key), []).append(call)
        return used

    @property
    def outputs(self) -> list[str]:
        return list(map(_output_of, self.runs))

    @property
    def nodes_seen_whole(self) -> set[str]:
        """Those that ran, but for those with a tool, whose code does not run in a replay."""
        ran = {each.node for run in self.runs for each in run._history.executions()}
        return ran - {each.node for run in self.runs for each in run._history.events(ToolEvent)}

    def replay(self, texts: Texts, variant: Variant) -> Replay:
        """Of the project with these texts, under the overrides that are not yet in them."""
        replay = Replay()
        try:
            with self._project.loaded(texts) as graph:
                replay.graph, replay.reach = graph, dict(reaches(graph))
                for run in self.runs:
                    again = self._played(run, graph, variant, replay_only=True)
                    replay.calls += again._history.calls()
                    replay.prompts += again._history.events(PromptEvent)
                    replay.outputs.append(_output_of(again))
                    replay.difference = replay.difference or self._difference(run, again)
        except StoreError:
            raise
        except Exception as error:  # It is the user's code that loads, which may raise anything.
            replay.difference = f"it cannot be loaded ({error})"
        return replay

    def _difference(self, reference: Run, again: Run) -> str | None:
        for slot in differences(reference._history.calls(), again._history.calls()):
            if (reference.id, slot) not in self._volatile:
                return f"node {slot[0][1]!r} does not send the same requests"
        if reference.status != again.status:
            why = in_words(again.message or "")
            return f"a run is {again.status}, and not {reference.status} ({why})"
        return None

    def _played(self, run: Run, graph: Graph, variant: Variant, replay_only: bool) -> Run:
        again = probe(run, 0, graph=graph, variant=variant, replay_only=replay_only)
        self._made.append(again)
        if replay_only:
            again._driver.scope.earlier_answers = RepliesInOrder(run._history.calls())
        try:
            again.resume()
        except (ModelUnavailableError, StoreError):
            raise
        except Exception:
            if again.status != "failed" and not again._history.position().held:
                raise
        return again

    def close(self) -> None:
        for store in {run._history.store for run in self._made}:
            with suppress(WorkbenchError):  # They are hidden, and go with their originals.
                ids = [run.id for run in self._made if run._history.store is store]
                store.delete(ids, shrink=False)
