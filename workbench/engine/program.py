"""What a run needs that no store can hold: its graph, its breakpoints and live objects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from langgraph.types import Command

from workbench.history.structure import Graph

Condition = Callable[[dict[str, Any]], object]


@dataclass
class Program:
    graph: Graph | None = None
    breakpoints: dict[str, Condition | None] = field(default_factory=dict)
    # The live "config", "context" and "store", in place of their stored copies.
    given: dict[str, Any] = field(default_factory=dict)

    # These are for a probe, and its forks do not take them over.
    is_probe: bool = False  # it replays tools, never pauses and warns nobody
    sample: int = 0  # above 0, the model is sampled anew under that number
    replaced: Mapping[str, Command[Any]] = field(default_factory=dict)  # writes, by address

    def for_fork(self) -> "Program":
        return Program(self.graph, dict(self.breakpoints), dict(self.given))
