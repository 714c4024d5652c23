"""What code inside a node can know about the run around it. Outside a run there is nothing."""

import threading
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sqlalchemy import Table

from workbench.models.protocols.base import Json
from workbench.models.turns import Turns
from workbench.store import tables
from workbench.variant import Variant

if TYPE_CHECKING:
    from workbench.models.gateway import Gateway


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
class CallEdit:
    """Other messages for one call of a fork, and for no other call."""

    step: int
    lane: str
    key: str  # of the request that the node makes, under the run's Variant
    messages: list[Json]

    @classmethod
    def of(cls, call: Any, messages: list[Json]) -> "CallEdit":
        """For the call that stands where the stored `call` stood."""
        key = call.details.get("edited_from") or call.key
        return cls(call.step, call.details.get("lane", ""), key, messages)


@dataclass(eq=False)
class RunScope:
    """One per run."""

    gateway: "Gateway"
    run: str
    variant: Variant
    repeat: int = 0
    fresh: bool = False  # ask the model again even if the reply is cached
    back_off: tuple[float, ...] = ()  # the pauses after which to ask a busy server again
    streaming: list[LiveCall] = field(default_factory=list)
    changed: Callable[[], None] = lambda: None  # tells views to look again; cheap, any thread
    warn: Callable[[str], None] = lambda message: None  # warns the user, once
    parents_calls: Callable[[], Iterable[Any]] = list  # whose replies a fork should get too
    edits: list[CallEdit] = field(default_factory=list)

    # The ids of the runs whose tool and retriever results this one may get, the first preferred.
    earlier_runs: Callable[[], Iterable[str]] = list
    replay_tools: bool = False  # a call that an earlier run made gets its result, and is not run
    # Replies and tool results come from the earlier runs alone. Any other call raises NotStored.
    replay_only: bool = False
    # Above 0, every call has a temperature above 0, and the seed and cached reply of this number.
    sample: int = 0
    # Where `variant` and `sample` apply. Every other node runs under `elsewhere`.
    only: Callable[["NodeScope"], bool] = lambda node: True
    elsewhere: Variant = field(default_factory=Variant)
    # Runs with the same value share the replies of a server that cannot name its weights.
    sharing: str = ""

    # What went wrong in calls, even if the node caught the error.
    outages: list[Exception] = field(default_factory=list)
    not_stored: list[Exception] = field(default_factory=list)

    @cached_property
    def earlier_replies(self) -> dict[tuple[str, int], Json]:
        """By request key and turn."""
        replies: dict[tuple[str, int], Json] = {}
        for run in self.earlier_runs():
            for call in self.gateway.store.rows(tables.calls.select().filter_by(run=run)):
                if call.key and call.finish in ("stop", "length"):
                    replies.setdefault((call.key, call.details["turn"]), call.response)
        return replies

    @cached_property
    def turns(self) -> Turns:
        return Turns(self.gateway.store, self.run, self.parents_calls())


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
    again: bool = False  # it repeats work that is done, and wants the same replies
    calls: int = 0
    queued: float = 0  # seconds spent waiting for a turn at the model

    @property
    def variant(self) -> Variant:
        return self.run.variant if self.run.only(self) else self.run.elsewhere

    @property
    def sample(self) -> int:
        return self.run.sample if self.run.only(self) else 0

    def log(self, table: Table, **columns: Any) -> None:
        """Add a row to one of the run's journals."""
        place = {"run": self.run.run, "step": self.step, "node": self.node, "task": self.task}
        self.run.gateway.store.add(table, {**place, "time": time.time(), **columns})
        self.run.changed()


CURRENT: ContextVar[NodeScope | None] = ContextVar("workbench_node", default=None)
# Not empty once the seam has seen a call made on behalf of the chat model that is being asked.
SEEN: ContextVar[list[bool]] = ContextVar("workbench_seen")
ACTIVE: set[NodeScope] = set()


def record(kind: str, **data: Any) -> None:
    """Keep a note with the current node, as JSON. Outside a run this does nothing."""
    if scope := CURRENT.get():
        scope.log(tables.events, kind=kind, data=data)
