"""Where a run stands. It is stored whole each time that the run moves."""

from dataclasses import dataclass, field
from typing import Any, Self

from langgraph.types import Interrupt

from workbench.common.node_path import NodePath
from workbench.models.policy import Hold
from workbench.store.records import RunStatus

Status = RunStatus


@dataclass(frozen=True)
class InnerTask:
    """A node inside a subgraph, before which the run stands."""

    node: str  # "outer/inner"
    id: str
    around: list[str]  # the ids of the tasks that hold it, the outermost first
    checkpoints: list[str]  # of each subgraph around it; the last is its own, and has its input
    send_index: int | None = None


@dataclass(frozen=True)
class Answer:
    """An answer that is given if, and only if, that node asks an equal question."""

    node: str
    address: str | None  # with the question's id, it tells equal questions apart
    question: Interrupt
    value: Any
    provisional: bool = False  # it holds for the step under way alone


@dataclass(frozen=True)
class Position:
    status: Status = "paused"
    step: int = 0
    revision: int = 0
    started: bool = False  # it has taken its input
    first: int = 0  # LangGraph's number for our step 0
    last: int = 0  # LangGraph's number for the last step within the recursion limit
    limit: int = 0  # the recursion limit that `last` is for
    next: list[str] = field(default_factory=list)
    inside: list[InnerTask] = field(default_factory=list)
    questions: list[Interrupt] = field(default_factory=list)
    answers: dict[str, Any] = field(default_factory=dict)  # by id, until they are delivered
    withdrawn: list[Answer] = field(default_factory=list)  # questions to be asked again
    prepared: list[Answer] = field(default_factory=list)
    edited_input: dict[str, Any] = field(default_factory=dict)  # of a run that could not start
    held: Hold | None = None  # what a paused rehearsal was about to do
    message: str | None = None
    output: Any = None

    @property
    def unanswered(self) -> tuple[Interrupt, ...]:
        return tuple(each for each in self.questions if each.id not in self.answers)

    @property
    def next_at_top(self) -> list[str]:
        """The top-level nodes that are, or hold, those that run next."""
        return [str(NodePath(node).top) for node in self.next]

    def as_data(self) -> dict[str, Any]:
        """Without the three fields that the run's record has."""
        data = {k: v for k, v in vars(self).items() if k not in ("status", "step", "revision")}
        for name in _RECORDS:
            data[name] = [vars(each) for each in data[name]]
        data["held"] = self.held and vars(self.held)
        # A short position needs no blob, so what is empty is left out.
        return {name: value for name, value in data.items() if name == "output" or value}

    @classmethod
    def from_data(cls, status: Status, step: int, revision: int, data: dict[str, Any]) -> Self:
        for name, kind in _RECORDS.items():
            data[name] = [kind(**each) for each in data.get(name, ())]
        if "held" in data:
            data["held"] = Hold(**data["held"])
        return cls(status, step, revision, **data)


_RECORDS: dict[str, type] = {"inside": InnerTask, "withdrawn": Answer, "prepared": Answer}
