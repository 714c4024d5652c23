"""All that the record holds on each execution of a node: what it got, sent, called and wrote."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from workbench.blame.conversation import Execution
from workbench.blame.expectation import holds
from workbench.blame.forks import Forks
from workbench.common.node_path import NodePath
from workbench.common.properties import cached_property
from workbench.engine.tasks.address import Address
from workbench.experiments.contents import texts_in
from workbench.experiments.tool_calls import Call
from workbench.history.history import History
from workbench.models.protocols import protocol_of
from workbench.models.request import messages_of, reply_of, text_of
from workbench.store.events import ToolEvent
from workbench.store.records import CallRecord, StepRecord


@dataclass(frozen=True, eq=False)
class Trace:
    execution: Execution
    history: History
    record: StepRecord

    @cached_property
    def calls(self) -> list[CallRecord]:
        """Those that ask for a reply. A node that only embeds a query is plain code."""
        calls = self.history.calls(task=self.record.task)
        return [call for call in calls if protocol_of(call.request).generates]

    @cached_property
    def tools(self) -> list[ToolEvent]:
        return self.history.events(ToolEvent, task=self.record.task)

    @cached_property
    def requested(self) -> list[Call]:
        """The tool calls in its model's replies."""
        return [
            Call(each.name, each.arguments, batch=call.id)
            for call in self.calls
            for each in reply_of(call.request, call.response).tool_calls
        ]

    @cached_property
    def sent(self) -> list[str]:
        """The texts in its requests to a model."""
        return [text_of(each) for call in self.calls for each in messages_of(call.request)]

    @cached_property
    def given(self) -> dict[str, Any]:
        return self.history.read(self.history.input_refs(self.record))

    @cached_property
    def _given_texts(self) -> dict[str, list[str]]:
        return {name: texts_in(value) for name, value in self.given.items()}

    @cached_property
    def new(self) -> dict[str, list[str]]:
        """By field, the texts that it wrote, without those that it only left there."""
        found = {}
        for name, value in self.execution.writes.items():
            before = set(self._given_texts.get(name, ()))
            found[name] = [text for text in texts_in(value) if text not in before]
        return found

    @property
    def wrote(self) -> list[str]:
        return [text for texts in self.new.values() for text in texts]

    def fields_with(self, value: str) -> set[str]:
        return {name for name, texts in self.new.items() if holds(texts, value)}

    def given_with(self, value: str) -> set[str]:
        """The fields of its input that hold the value."""
        return {name for name, texts in self._given_texts.items() if holds(texts, value)}

    def precedes(self, other: "Trace") -> bool:
        ours, theirs = self.execution, other.execution
        if ours.at != theirs.at:
            return ours.at < theirs.at
        return Address.parse(ours.address).precedes(Address.parse(theirs.address))


def traces_of(forks: Forks) -> list[Trace]:
    """In order. A node that only holds a subgraph is left to the nodes inside it."""
    traces = []
    for turn, run in enumerate(forks.turns):
        records = {each.task: each for each in run._history.executions()}
        own = (each for each in forks.executions.values() if each.at.turn == turn)
        traces += [Trace(each, run._history, records[each.task]) for each in own]
    around = {
        (each.at, outer)
        for each in forks.executions.values()
        for outer in NodePath(each.node).ancestors
    }
    return [t for t in traces if (t.execution.at, t.execution.node) not in around or t.calls]


def after(trace: Trace, traces: Sequence[Trace]) -> list[Trace]:
    return [each for each in traces if trace.precedes(each)]


def before(trace: Trace, traces: Sequence[Trace]) -> list[Trace]:
    return [each for each in traces if each.precedes(trace)]
