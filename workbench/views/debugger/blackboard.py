"""The state of a run as HTML: its fields, what a step did to them, and where they came from."""

from typing import NamedTuple

from markupsafe import Markup

from workbench.common.node_path import NodePath
from workbench.engine.task_table import Task
from workbench.experiments.results import phrases
from workbench.views import markup
from workbench.views.debugger import activity, middleware
from workbench.views.debugger.panels import Panels, Stored
from workbench.views.markup import button, fold, join, muted, pill, spaced, tag
from workbench.views.values import as_json, spelt

MOST_WRITES = 30  # in a field's history
MOST_INSIDE = 5  # cards of subgraphs
_EMPTY = ("", '""', "[]", "{}", "null", "false")  # Fields with these refs come last.


class Change(NamedTuple):
    words: str = ""
    added_from: int | None = None  # where a list's new items start
    lost: Markup = Markup()


def fields(panels: Panels, at: int) -> Markup:
    now = panels.history.refs(at)
    before = panels.history.refs(at - 1) if at else now
    names = in_order(panels, now)
    drawn = {name: field(panels, at, name, now.get(name), before.get(name)) for name in names}
    private = middleware.fields(panels.driver.graph)
    folded = [drawn.pop(name) for name in names if name in private]
    summary = muted(f"{phrases.count(len(folded), 'field')} of the middleware")
    return join([*drawn.values(), fold(summary, join(folded)) if folded else ""])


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
        who = ", ".join(panels.writer(at, node) for node in dict.fromkeys(writers))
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


def inside(panels: Panels, at: int, chosen: str) -> Markup:
    """The subgraph's step that is `chosen`, or else the state of each that the run stands in."""
    rows = (row for step in (at, panels.reach(at)) for row in panels.executions[step])
    is_inside = panels.position.inside or any(NodePath(row.node).is_nested for row in rows)
    if panels.status == "running" or not is_inside:  # The tasks take long to read.
        return Markup()
    tasks = [task for step in {at, panels.reach(at)} for task in panels.driver.tasks(step)]
    around = {node for task in tasks for node in task.node.ancestors}
    innermost = [task for task in tasks if task.node.is_nested and task.node not in around]
    unfinished = [task for task in innermost if task.step > at and task.status != "finished"]
    shown = [task for task in tasks if task.id == chosen] or unfinished
    return join(_inner_state(panels, task) for task in shown[:MOST_INSIDE])


def _inner_state(panels: Panels, task: Task) -> Markup:
    is_done = task.status == "finished"
    how = {"finished": "after", "failed": "failed at", "waiting": "waiting in"}
    title = [f"Inside, {how.get(task.status, 'before')} ", tag("b", task.node)]
    rows = []
    for name, value in task.input.items():
        edit = "" if is_done else panels.action("Edit", "edit_inside", f"{task.id} {name}")
        rows.append([name, panels.renderer().value(value, depth=1), edit])
    body = [markup.table(["field", "its input", ""], rows)]
    if is_done:
        title.append(activity.again(task))
        body.insert(0, muted("It wrote") + panels.renderer().value(task.writes))
    return tag("div", markup.card(title, body), data_reveal=f"inside {task.id}")


def origin(panels: Panels, name: str) -> Markup:
    writes = panels.run.origin(name)
    shown = writes.tail(MOST_WRITES * panels.room // markup.ROOM)
    rows = [
        [
            button(f"step {write['step']}", "go", write["step"]),
            panels.writer(write["step"], write["node"]),
            write["how"],
            panels.renderer().value(write["value"], depth=1),
        ]
        for write in reversed(shown.to_dict("records"))
    ]
    body = [markup.table(["", "node", "how", "value"], rows)]
    if earlier := len(writes) - len(shown):
        body.append(muted(f"{earlier:,} earlier") + panels.action("Show more", "more"))
    return markup.card(["Where ", tag("b", name), " came from ", button("Close", "origin")], body)
