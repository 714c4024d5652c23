"""Where one call of `step()` or `resume()` pauses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from workbench.common.node_path import NodePath
from workbench.engine.setups import Condition
from workbench.history.history import History
from workbench.history.position import Position

STEPS_WITHOUT_LIMIT = 500


@dataclass(frozen=True)
class Pausing:
    history: History
    warn: Callable[[str], None]
    breakpoints: Mapping[str, Condition | None]
    after: tuple[str, ...]  # the graph's own `interrupt_after`
    until: str | None
    into: bool
    first_step: int

    def before_inner_node(self, node: str, state: dict[str, Any]) -> bool:
        return self.into or node == self.until or self._breaks(node, lambda: state)

    def reason(self, before: Position, now: Position, *, unlimited: bool) -> str | None:
        """Why to pause after going from `before` to `now`, if there is a reason."""
        upcoming = dict.fromkeys(now.next)
        if now.inside or self.until in upcoming:
            return f"Before {', '.join(upcoming)}."
        for node in upcoming:
            if self._breaks(node, lambda: self.history.state(now.step)):
                return f"At the breakpoint on {node}."
        for node in before.next:
            if NodePath(node).top in self.after:
                return f"At the graph's own breakpoint after {node}."
        if unlimited and now.step >= self.first_step + STEPS_WITHOUT_LIMIT:
            reason = (
                f"Paused after {STEPS_WITHOUT_LIMIT} steps, because the graph sets no "
                "recursion_limit and may never stop. Resume to go on."
            )
            self.warn(reason)
            return reason
        return None

    def _breaks(self, node: str, state: Callable[[], dict[str, Any]]) -> bool:
        if node not in self.breakpoints:
            return False
        when = self.breakpoints[node]
        try:
            return when is None or bool(when(state()))
        except Exception as error:
            self.warn(f"The condition of the breakpoint on {node!r} raised {error!r}.")
            return True
