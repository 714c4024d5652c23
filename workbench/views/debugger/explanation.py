"""A run explains itself: what a node is for, what it read and wrote, and why the run went on."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langgraph.constants import END, START
from markupsafe import Markup

from workbench.common.node_path import NodePath
from workbench.engine.forks.observation import Observed, Route
from workbench.history import failures
from workbench.history.plain import short
from workbench.store.events import NoteEvent
from workbench.store.records import StepRecord
from workbench.views import markup
from workbench.views.debugger.panels import Panels
from workbench.views.debugger.replays import Replay
from workbench.views.markup import button, join, muted, spaced, tag, text_box
from workbench.views.values import as_json

MOST_VISITS = 12  # shown of one step
LONGEST = 80  # characters of a value in a router's sentence


def visits(panels: Panels, step: int) -> list[StepRecord]:
    """The last attempt at each task of a step."""
    rows = {row.address: row for row in panels.executions[step] if row.address}
    return [row for row in rows.values() if row.status != "edited"]


def last_visit(panels: Panels, node: str, at: int) -> int | None:
    """The latest step in which `node` had run by step `at`."""
    steps = range(panels.reach(at), -1, -1)
    return next((n for n in steps if any(row.node == node for row in visits(panels, n))), None)


def purpose(panels: Panels, node: str) -> Markup:
    described = panels.described.get(NodePath(node))
    return tag("div", described.doc, "text") if described and described.doc else Markup()


def of_node(panels: Panels, node: str, step: int | None, replay: Replay) -> Markup:
    """For the debugger: what `node` did in `step`."""
    if step is None:
        return purpose(panels, node) + tag("p", muted("It has not run by this step."))
    rows = [row for row in visits(panels, step) if row.node == node]
    cards = [card(panels, row, replay) for row in rows[:MOST_VISITS]]
    return join([purpose(panels, node), *cards, left_out(rows)])


def left_out(rows: list[StepRecord]) -> Markup:
    rest = len(rows) - MOST_VISITS
    return muted(f"… and {rest:,} more") if rest > 0 else Markup()


def card(panels: Panels, row: StepRecord, replay: Replay) -> Markup:
    """One execution."""
    seen = next((each for each in replay.seen if each.execution.address == row.address), None)
    path, lines = NodePath(row.node), list[tuple[str, Markup]]()
    if path.name != START:
        lines.append(("read", _reading(seen) if seen else muted(replay.excuse)))
        lines.append(("wrote", _writing(panels, row)))
    lines += (("went to", way) for way in _ways(row, seen))
    name = path.parent.child("start") if path.name == START else path
    table = tag("table", (tag("tr", [tag("th", a), tag("td", b)]) for a, b in lines), "visit")
    return markup.card(spaced(tag("b", name), muted(f"step {row.step}")), table)


def _reading(seen: Observed) -> Markup:
    if seen.reading.is_whole:
        return join(["the whole state"])
    more = "" if seen.is_complete else "Its replay did not reach the end, so it may read more."
    return _fields(seen.reading.values) + tag("div", muted(more))


def _writing(panels: Panels, row: StepRecord) -> Markup:
    if row.status != "finished":
        return muted(f"nothing: {failures.in_words(row.error or row.status)}")
    return _fields({name: panels.read(ref).value for name, ref in row.writes.items()})


def _fields(values: Mapping[str, Any]) -> Markup:
    return markup.Renderer(room=0).pairs(list(values.items())) if values else muted("no field")


def _ways(row: StepRecord, seen: Observed | None) -> Iterator[Markup]:
    if row.status != "finished":
        return
    if row.gotos:
        yield spaced(_places(row.routes[: row.gotos]), "by its own", tag("code", "Command"))
    routes = seen.routes if seen else []
    yield from map(_reason, routes)
    routed = {to for route in routes for to in route.to}
    others = [to for to in row.routes[row.gotos :] if to not in routed]
    if others or not (routes or row.gotos):
        yield _places(others or [END])


def _reason(route: Route) -> Markup:
    if route.read is None:
        why = "did not decide the same in a replay, so its reason is not known"
    else:
        read = (f"{name} = {short(as_json(item), LONGEST)}" for name, item in route.read.items())
        why = f"read {', '.join(read) or 'no field'}"
    doc = tag("div", muted(route.doc.partition("\n\n")[0]))
    return join([_places(route.to), ": ", tag("code", route.router), f" {why}", doc])


def _places(nodes: Iterable[str]) -> Markup:
    names = ("the end" if each == END else each for each in dict.fromkeys(nodes))
    return join((tag("b", name) for name in names), " and ")


def notes(panels: Panels, at: int) -> Markup:
    events = (event for step in range(at, panels.reach(at) + 1) for event in panels.events[step])
    return join(
        tag("div", spaced(tag("b", f"Note on step {event.step}"), event.text), "notice info note")
        for event in events
        if isinstance(event, NoteEvent)
    )


def note_form(box: str, at: int) -> Markup:
    words = text_box(box, "", "Note", f"A note on step {at}")
    actions = [button("Save", "save_note", box, "primary"), button("Cancel", "note", "", "cancel")]
    return tag("div", [words, tag("div", actions, "wb-actions")], "wb-form", data_reveal=box)
