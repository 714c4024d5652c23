"""What a new run starts from, and how a fork differs from its original."""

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
from workbench.models.policy import CallEdit, Policy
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
