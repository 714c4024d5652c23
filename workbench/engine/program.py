"""What a run needs that no store can hold: its graph, its breakpoints and live objects."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from workbench.history.structure import Graph

Condition = Callable[[dict[str, Any]], object]


@dataclass
class Program:
    graph: Graph | None = None
    breakpoints: dict[str, Condition | None] = field(default_factory=dict)
    given: dict[str, Any] = field(default_factory=dict)  # in place of their stored copies

    def copy(self) -> "Program":
        return Program(self.graph, dict(self.breakpoints), dict(self.given))
