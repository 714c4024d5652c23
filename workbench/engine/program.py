"""What a run needs that no store can hold: its graph, its breakpoints and live objects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench.engine.setups import Replacements
from workbench.history.structure import Graph
from workbench.models.policy import Policy, Stub
from workbench.rehearsal.copies import copied

Condition = Callable[[dict[str, Any]], object]


@dataclass
class Program:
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
