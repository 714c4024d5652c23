"""What a run is made from: its setup, which is stored, and its program, which cannot be."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.store.base import BaseStore
from langgraph.types import PregelExecutableTask

from workbench.engine.memory.stores import Snapshot
from workbench.engine.policies import Orders
from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.history.structure import Graph
from workbench.models.policy import CallEdit, Policy, Stub
from workbench.rehearsal.copies import copied
from workbench.variant.record import Variant

# By the address of an execution, what makes another task of its own.
Replacements = Mapping[str, Callable[[PregelExecutableTask], PregelExecutableTask]]


@dataclass(frozen=True)
class RunSetup:
    variant: Variant | None = None
    config: RunnableConfig | None = None
    context: Any = None
    memory: BaseStore | Snapshot | None = None  # a LangGraph store, of which it gets a copy
    name: str | None = None
    repeat: int = 0
    after: History | None = None  # It starts where that run ended,
    like: History | None = None  # or where that one started.
    owner: str | None = None  # the run or experiment that it is hidden under and deleted with
    policy: Policy = field(default_factory=Policy)
    orders: Orders | None = None

    def __post_init__(self) -> None:
        _check(self.variant)


@dataclass(frozen=True)
class ForkSetup:
    at: int | None = None  # By default it starts now, with the part of the next step that is done.
    variant: Variant | None = None
    graph: Graph | None = None
    again: Collection[str] = ()  # the ids of the next step's tasks to run again. Others are kept.
    edits: tuple[CallEdit, ...] = ()
    takes_over: bool = False  # It goes on in its original's place, and is real if that is.
    # With an owner it is a probe: it is hidden, passes breakpoints and warns nobody. It gets its
    # original's answers to equal questions.
    owner: str | None = None
    sample: int = 0  # Above 0, every model call is sampled anew, and cached under this number.
    replay_only: bool = False  # It gets its original's replies and tool results, and no others.
    runs_tools: bool = False  # But a new or changed tool call is decided as in any fork.
    replaced: Replacements = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check(self.variant)


def _check(variant: object) -> None:
    if variant is not None and not isinstance(variant, Variant):
        raise WorkbenchError(f"Expected a wb.Variant, not a {type(variant).__name__}.")


Condition = Callable[[dict[str, Any]], object]


@dataclass
class Program:
    """Its graph, its breakpoints and live objects."""

    graph: Graph | None = None
    breakpoints: dict[str, Condition | None] = field(default_factory=dict)
    # The live "config", "context" and "store", in place of their stored copies.
    given: dict[str, Any] = field(default_factory=dict)

    # Its forks do not take over what follows.
    policy: Policy | None = None  # Without one, the driver goes by the stored run.
    decisions: dict[str, Stub | None] = field(default_factory=dict)  # see RunScope
    copies: dict[int, Any] = field(default_factory=dict)  # see Memories
    is_probe: bool = False  # it passes breakpoints and warns nobody
    replaced: Replacements = field(default_factory=dict)
    successor: str | None = None  # the run that has taken its place


def own_copy(given: Mapping[str, Any]) -> dict[str, Any]:
    """For a rehearsal, which must not change the objects in another run's context or config."""
    own = dict(given)
    if own.get("context") is not None:
        own["context"] = copied(own["context"], "The context")
    if configurable := (own.get("config") or {}).get("configurable"):
        own["config"] = {**own["config"], "configurable": copied(configurable, "The config")}
    return own
