"""The state of a run as HTML: its fields, what a step did to them, and where they came from."""

from typing import NamedTuple

from markupsafe import Markup

from workbench.experiments.results import phrases
from workbench.history.history import EDIT
from workbench.views import markup
from workbench.views.debugger.panels import Panels, Stored
from workbench.views.markup import button, fold, muted, pill, spaced, tag
from workbench.views.values import as_json, spelt

MOST_WRITES = 30  # in a field's history
_EMPTY = ("", '""', "[]", "{}", "null", "false")  # Fields with these refs come last.


class Change(NamedTuple):
    words: str = ""
    added_from: int | None = None  # where a list's new items start
    lost: Markup = Markup()


def fields(panels: Panels, at: int) -> Markup:
    now = panels.history.refs(at)
    before = panels.history.refs(at - 1) if at else now
    names = in_order(panels, now)
    return Markup().join(field(panels, at, name, now.get(name), before.get(name)) for name in names)


def in_order(panels: Panels, refs: dict[str, str]) -> list[str]:
    return sorted(panels.history.structure.fields, key=lambda name: refs.get(name, "") in _EMPTY)


def field(panels: Panels, at: int, name: str, ref: str | None, ref_before: str | None) -> Markup:
    stored, change = panels.read(ref), Change()
    value = stored.value
    head = [tag("b", name)]
    if isinstance(value, list) and value:
        head.append(muted(phrases.count(len(value), "item")))
    if ref != ref_before:
        change = _change(panels, stored, ref, ref_before)
        writers = [row.node for row in panels.results(at) if name in row.writes]
        who = ", ".join("an edit" if node == EDIT else node for node in dict.fromkeys(writers))
        head.append(pill(f"{change.words} by {who}" if who else change.words, "new"))
    actions = panels.action("Edit", "edit", name) + panels.action("History", "origin", name)
    head.append(tag("span", actions, "actions"))
    if ref is None:
        body = muted("not written yet")
    else:
        body = panels.renderer().value(value, added_from=change.added_from)
    fits_on_a_line = len(body) <= 160 and "<ul" not in body
    parts = [tag("div", spaced(*head), "head"), tag("div", body + change.lost, "body")]
    return tag("div", parts, "field short" if fits_on_a_line else "field")


def _change(panels: Panels, new: Stored, ref: str | None, ref_before: str | None) -> Change:
    old = panels.read(ref_before)
    if isinstance(new.value, list) and isinstance(old.value, list | None):
        had = len(old.items)
        if len(new.items) > had and new.items[:had] == old.items:
            return Change(f"+{len(new.items) - had:,}", added_from=had)
        kept = set(new.items)
        before = zip(old.items, old.value or [], strict=True)
        if gone := [value for item, value in before if item not in kept]:
            summary = muted(f"{len(gone):,} removed or replaced")
            return Change("changed", lost=fold(summary, panels.renderer().value(gone)))
    if ref_before is None:
        return Change("written")
    if isinstance(old.value, int | float | str) and len(spelt(old.value)) < 32:
        was = muted(f" (was {as_json(old.value)})")
    else:
        was = fold(muted("before"), panels.renderer().value(old.value))
    return Change("changed" if ref else "removed", lost=was)


def inside(panels: Panels) -> Markup:
    """The state of each subgraph that is paused before one of its nodes."""
    if panels.status == "running":
        return Markup()
    return Markup().join(
        markup.card(["Inside, before ", tag("b", task.node)], panels.renderer().value(task.input))
        for task in panels.driver.tasks(panels.last + 1)
        if task.node.is_nested and task.node in panels.position.next and task.status != "finished"
    )


def origin(panels: Panels, name: str) -> Markup:
    writes = panels.run.origin(name)
    shown = writes.tail(MOST_WRITES * panels.room // markup.ROOM)
    rows = [
        [
            button(f"step {write['step']}", "go", write["step"]),
            write["node"],
            write["how"],
            panels.renderer().value(write["value"], depth=1),
        ]
        for write in shown.to_dict("records")
    ]
    body = [markup.table(["", "node", "how", "value"], rows)]
    if earlier := len(writes) - len(shown):
        body.insert(0, muted(f"{earlier:,} earlier") + panels.action("Show more", "more"))
    return markup.card(["Where ", tag("b", name), " came from ", button("Close", "origin")], body)
