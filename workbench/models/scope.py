"""What code inside a node can know about the run around it. Outside a run there is nothing."""

import threading
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from workbench.common.properties import cached_property
from workbench.models.failures import NotStored
from workbench.models.gateway import Gateway
from workbench.models.policy import Hold, Policy, Stub
from workbench.models.request import key_of
from workbench.models.turns import Turns, is_answered
from workbench.store.events import Event
from workbench.store.records import CallRecord, Json, Place
from workbench.variant.record import OverrideKey, Variant, spelled


class Stopped(BaseException):
    """Ends a node whose run was stopped. `except Exception` and retry policies let it pass."""


@dataclass(eq=False)
class LiveCall:
    """A model call under way. `reply` grows as the model writes."""

    step: int
    node: str
    model: str
    messages: list[dict[str, Any]]
    reply: str = ""
    thinking: str = ""
    sent: bool = False  # until then it waits for its turn


@dataclass(frozen=True)
class Outage:
    """A call that failed because its server was down, hung or broke."""

    error: Exception
    key: str  # of the request
    probe: Callable[[], bool]  # Does the same model answer a tiny request now? It blocks.


@dataclass(eq=False)
class RunScope:
    """One per run."""

    gateway: Gateway
    run: str
    variant: Variant
    policy: Policy = field(default_factory=Policy)
    repeat: int = 0
    changed: Callable[[], None] = lambda: None  # tells views to look again; cheap, any thread
    warn: Callable[..., None] = lambda message, topic="": None  # see Notice
    hold: Callable[[Hold], None] = lambda hold: None  # pauses the run; any thread
    parents_calls: Callable[[], Iterable[CallRecord]] = list  # whose replies a fork should get too
    # What the user chose for single holds, by `Hold.place`: a stand-in, or None to run for real.
    decisions: Mapping[str, Stub | None] = field(default_factory=dict)

    fresh: bool = field(default=False, init=False)  # for one step: ask even if the reply is cached
    streaming: list[LiveCall] = field(default_factory=list, init=False)
    temporary: set[Path] = field(default_factory=set, init=False)  # files that its nodes made
    # What went wrong in calls, even if the node caught the error.
    outages: list[Outage] = field(default_factory=list, init=False)
    not_stored: list[NotStored] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        # A function that held `self` would keep a finished run's memory until a collection.
        self._ancestors = cache(partial(_ancestors, self.gateway, self.run))

    def earlier_runs(self) -> list[str]:
        """Those whose results it may get, the first preferred."""
        return [run for run in (self.policy.earlier or self._ancestors)() if run != self.run]

    @property
    def group(self) -> str:
        """The experiment or the family of runs that this one belongs to."""
        return self.policy.sharing or [self.run, *self._ancestors()][-1]

    @cached_property
    def variant_key(self) -> str:
        return key_of(spelled(self.variant.overrides()))

    @cached_property
    def recordings(self) -> Mapping[str, Json]:
        """The bench's, and the replies that came with this run or its original in an export."""
        loaded = self.gateway.loaded
        family = [self.run, *self._ancestors()] if loaded else []
        return ChainMap(*(loaded[run] for run in family if run in loaded), self.gateway.recordings)

    @cached_property
    def turns(self) -> Turns:
        return Turns(self.gateway.store.calls.of(self.run), self.parents_calls())

    @cached_property
    def earlier_calls(self) -> list[CallRecord]:
        """As they were when first asked for, so only for a run whose earlier runs have ended."""
        return [call for run in self.earlier_runs() for call in self.gateway.store.calls.of(run)]

    @cached_property
    def earlier_answers(self) -> dict[tuple[str | None, int], CallRecord]:
        """By request key and turn."""
        answered = filter(is_answered, reversed(self.earlier_calls))
        return {(call.key, call.details["turn"]): call for call in answered}

    def missing(self, message: str, key: str | None = None) -> NotStored:
        """The error for a call that may only be replayed, and cannot be."""
        error = NotStored(message, key)
        self.not_stored.append(error)
        return error


def _ancestors(gateway: Gateway, run: str) -> list[str]:
    """The nearest first. One that has been deleted ends the list."""
    found, record = [], gateway.store.runs.find(run)
    while record and record.parent and record.forked_at is not None:
        found.append(record.parent)
        record = gateway.store.runs.find(record.parent)
    return found


class Questions:
    """The calls of `interrupt()` that a node has made. This is for code that cannot ask any."""

    @property
    def asked(self) -> int:
        return 0

    def answers(self, since: int) -> list[Any]:
        """Those that it has had, from the question of that number on."""
        return []

    def rewind(self, to: int) -> None:
        """Have its next question count as the one of that number."""


@dataclass(eq=False)
class NodeScope:
    """One per execution of a node."""

    run: RunScope
    step: int
    node: str  # "outer/inner" inside a subgraph
    task: str  # LangGraph's task id, which is the same after a resume
    stopped: threading.Event  # set by Stop, for code that a cancelled task cannot reach
    priority: bool = False  # its model calls may use the slots that are kept free
    lane: str = ""  # its place in the run, which unlike `task` is the same in a fork
    questions: Questions = field(default_factory=Questions)
    again: bool = False  # it repeats work that is done, and wants the same replies
    queued: float = 0  # seconds spent waiting for a turn at the model
    used: list[OverrideKey] = field(default_factory=list)  # while its prompts were written
    tool_calls: Counter[str] = field(default_factory=Counter)  # how often it has made each

    @property
    def place(self) -> Place:
        return Place(self.run.run, self.step, self.node, self.task)

    @property
    def address(self) -> str:
        """The same in each attempt at this execution."""
        return f"{self.step} {self.lane} {self.node}"

    def record(self, event: Event, *value: Any) -> None:
        self.run.gateway.store.events.add(self.place, event, *value)
        self.run.changed()


CURRENT: ContextVar[NodeScope | None] = ContextVar("workbench_node", default=None)
# The ids of the tool calls that are under way around this code, the outermost first.
INSIDE_TOOLS: ContextVar[tuple[str, ...]] = ContextVar("workbench_tools", default=())
UNWATCHED: ContextVar[bool] = ContextVar("workbench_unwatched", default=False)


@contextmanager
def unwatched() -> Iterator[None]:
    """For the workbench's own work inside a node, such as a model call, which is never held."""
    token = UNWATCHED.set(True)
    try:
        yield
    finally:
        UNWATCHED.reset(token)


def record(event: Event) -> None:
    """Keep an event with the current node. Outside a run this does nothing."""
    if scope := CURRENT.get():
        scope.record(event)
