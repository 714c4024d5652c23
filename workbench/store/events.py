"""What a node, a tool or a guard noted while a run went on. There is a class for each kind.

A class's own fields are stored as JSON, so their names are fixed, and a new one needs a default.
"""

from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from typing import Any, ClassVar, cast

from workbench.store.records import Entry, Json

UNUSED_OVERRIDE = "unused override"  # a topic of notices
_KINDS: dict[str, type["Event"]] = {}


@dataclass(frozen=True, kw_only=True)
class Event(Entry):
    """The fields here are filled in by the store."""

    kind: ClassVar[str] = ""
    id: int = 0
    run: str = ""
    step: int = 0
    node: str = ""
    task: str = ""
    time: float = 0
    inherited: bool = False
    value: str | None = None  # ref: a typed value, such as a tool's whole result

    def __init_subclass__(cls, kind: str) -> None:
        cls.kind, _KINDS[kind] = kind, cls

    def as_data(self) -> Json:
        kind: Any = type(self)
        own = ((key, getattr(self, name), usual) for key, name, usual in _layout(kind))
        return {key: value for key, value, usual in own if usual is MISSING or value != usual}


def restored(kind: str, data: Json, **entry: Any) -> Event:
    made: Any = _KINDS.get(kind, Event)
    own = {name: data[key] for key, name, _ in _layout(made) if key in data}
    return cast(Event, made(**entry, **own))


@cache
def _layout(kind: Any) -> list[tuple[str, str, Any]]:
    """For each of a class's own fields: its key in the JSON, its name, and its default."""
    own = fields(kind)[len(fields(Event)) :]
    return [(each.metadata.get("key", each.name), each.name, each.default) for each in own]


@dataclass(frozen=True, kw_only=True)
class ToolEvent(Event, kind="tool"):
    """A call of a tool or retriever. Its value is the result, the error or the question."""

    tool: str
    arguments: Any
    result: str  # as text, and cut
    status: str  # ok, error, skipped, waiting, stopped; from an Agent also refused, cached
    seconds: float
    source: str | None = None  # real, replayed, stubbed or skipped. None if it was refused.
    raised: bool = False
    only_reads: bool = False
    inside_tools: list[str] = field(default_factory=list)  # the calls that it was made in
    # What follows is for replaying it.
    call: str | None = None  # the key of its name and arguments
    slot: str = ""  # tells equal calls of one step apart
    use: str = field(default="", metadata={"key": "id"})  # as `inside_tools` names it
    variant: str = ""  # the key of its run's Variant
    code: str | None = None  # the key of the function that ran
    instance: str = ""  # the key of that very function object
    answers: list[str] = field(default_factory=list)  # the keys of those that its questions got


@dataclass(frozen=True, kw_only=True)
class StubEvent(Event, kind="stub"):
    """A stub ran in place of the node."""


@dataclass(frozen=True, kw_only=True)
class ActEvent(Event, kind="act"):
    """A node's own code reached outside the process, in a run that looks out for that."""


@dataclass(frozen=True, kw_only=True)
class GuardEvent(Event, kind="guard"):
    guard: str
    action: str
    reason: str
    field: str | None = None  # of the input, if that broke a contract
    recovered: bool = False


@dataclass(frozen=True, kw_only=True)
class OutcomeEvent(Event, kind="outcome"):
    """A node said how well the run has done its job."""

    outcome: str  # complete, degraded or failed


@dataclass(frozen=True, kw_only=True)
class SpentEvent(Event, kind="spent"):
    """What one execution of a guarded node spent."""

    lane: str
    execution: str = field(metadata={"key": "task"})
    tokens: int = 0
    calls: int = 0
    stalled: float = 0
    fingerprint: str = ""


@dataclass(frozen=True, kw_only=True)
class PromptEvent(Event, kind="prompt"):
    """`wb.prompt` filled in a template."""

    name: str
    template: str
    values: list[str]  # the names that it may use


@dataclass(frozen=True, kw_only=True)
class SettingEvent(Event, kind="setting"):
    """A node asked for a key of `configurable`."""

    name: str


@dataclass(frozen=True, kw_only=True)
class UnseenCallEvent(Event, kind="unseen_call"):
    """A model was called in a way that cannot be counted."""

    reason: str
    remote: bool = False


@dataclass(frozen=True, kw_only=True)
class AnswerEvent(Event, kind="answer"):
    """A person answered a question. Its value is the two of them."""

    address: str | None  # of the execution that asked


@dataclass(frozen=True, kw_only=True)
class MemoryChange(Event, kind="memory"):
    """An item of the run's LangGraph store was put or deleted. Its value is the item."""

    namespace: list[str]
    key: str
    inside_tools: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class MemoryRead(Event, kind="memory_read"):
    """If the store was the user's own, its value is the items as they were."""

    items: list[Any]  # each is a namespace and a key


@dataclass(frozen=True, kw_only=True)
class Notice(Event, kind="notice"):
    """What the user is warned of. The findings and a verdict read it too."""

    message: str
    topic: str = ""  # Notices on one topic differ only in their details.


@dataclass(frozen=True, kw_only=True)
class NoteEvent(Event, kind="note"):
    """What a person wrote on a step."""

    text: str
