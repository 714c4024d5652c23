"""The timeline: a chip for each turn of a conversation, and for each step of the turn on screen."""

from collections import Counter
from collections.abc import Iterator

from langgraph.constants import START
from markupsafe import Markup

from workbench.common.node_path import NodePath
from workbench.history.history import EDIT, History
from workbench.history.plain import short
from workbench.store.events import GuardEvent, NoteEvent
from workbench.views.debugger import middleware
from workbench.views.debugger.panels import Panels
from workbench.views.markup import button, muted, tag

REACH = 8  # steps or turns on either side of the one shown
MOST_INNER = 12  # the latest steps of a subgraph


def html(panels: Panels, at: int, turns: list[History] | None = None, task: str = "") -> Markup:
    """`task` is the step inside a subgraph that is being looked at."""
    if not turns or len(turns) == 1:
        return tag("div", _steps(panels, at, task), "timeline")
    chips = []
    shown = next((n for n, turn in enumerate(turns) if turn.id == panels.run.id), 0)
    for n in _around(shown, len(turns) - 1):
        if n is None:
            chips.append(muted("…"))
        else:
            chips.append(button(f"turn {n + 1}", "turn", turns[n].id, "chip turn"))
            chips += _steps(panels, at, task) if turns[n].id == panels.run.id else []
    return tag("div", chips, "timeline")


def _around(at: int, last: int, marked: int = 0) -> Iterator[int | None]:
    """The numbers to give a chip, with None for each gap."""
    far = (n for jump in (25, 250) for n in (at - jump, at + jump))
    wanted = {0, *range(at - REACH, at + REACH + 1), *far, last, marked}
    for n in sorted(n for n in wanted if 0 <= n <= last):
        if n and n - 1 not in wanted:
            yield None
        yield n


def _steps(panels: Panels, at: int, task: str) -> list[Markup]:
    chips = []
    for step in _around(at, panels.last, panels.mark.step if panels.mark else 0):
        chips.append(muted("…") if step is None else _chip(panels, step, current=step == at))
        if step == at:
            chips += _inner(panels, step, task)
    if at == panels.last:
        chips += _inner(panels, at + 1, task) + _unfinished(panels, at + 1)
    return chips


def _chip(panels: Panels, step: int, current: bool) -> Markup:
    counts = Counter(panels.nodes(step))
    nodes = ", ".join(node if n == 1 else f"{node} ×{n}" for node, n in counts.items())
    words, label = short(f"{step} {nodes}", 40) if step else "start", None
    if counts and all(map(middleware.is_node, counts)):
        words, label = "·", f"{step} {nodes}"
    if any(row.node == EDIT for row in panels.results(step)):
        words += " ✎"
    if guards := _guards(panels, step):
        label = f"{label or words}. A guard acted: {guards}"
    states = {"current": current, "guarded": guards}
    if panels.mark:
        states[panels.mark.kind] = panels.mark.step == step
    states["noted"] = any(isinstance(event, NoteEvent) for event in panels.events[step])
    kind = " ".join(["chip", *(name for name, holds in states.items() if holds)])
    return button(words, "go", step, kind, label)


def _inner(panels: Panels, step: int, task: str) -> list[Markup]:
    """The nodes of subgraphs that finished in `step`."""
    nodes = {
        row.task: node
        for row in panels.executions[step]
        if (node := NodePath(row.node)).is_nested and row.status == "finished"
        if node.name != START and not middleware.is_node(node)
    }
    latest = list(nodes.items())[-MOST_INNER:]
    return [
        button(f"› {node}", "go_inside", id, "chip current" if id == task else "chip")
        for id, node in latest
    ]


def _unfinished(panels: Panels, step: int) -> list[Markup]:
    """It has no chip, but it may be the marked one, and guards may have acted in it."""
    notes = []
    if panels.mark and panels.mark.step == step:
        notes.append(tag("span", f"{step} {panels.mark.node}", f"chip {panels.mark.kind}"))
    if guards := _guards(panels, step):
        notes.append(tag("span", short(guards, 60), "chip guarded"))
    return notes


def _guards(panels: Panels, step: int) -> str:
    reasons = (event.reason for event in panels.events[step] if isinstance(event, GuardEvent))
    return short(" ".join(reasons), 300)
