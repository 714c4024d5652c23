"""Which node's writes each node read, as a picture. A subgraph counts as one node."""

from collections import defaultdict

from langgraph.constants import START
from markupsafe import Markup

from workbench.common.node_path import NodePath
from workbench.history.history import EDIT
from workbench.views import diagram
from workbench.views.debugger.panels import Panels
from workbench.views.debugger.replays import Replay
from workbench.views.markup import image, muted, tag

_NAMES = {START: "the input", EDIT: "an edit"}
_UNREAD = {"fillcolor": "#ffe2ad", "color": "#d98a00", "shape": "note", "style": "filled"}


def html(panels: Panels, replay: Replay) -> Markup:
    if not replay.seen:
        return muted(f"The flow of data: {replay.excuse}")
    flows, unread = _flows(panels, replay)
    ids: dict[str, str] = {}
    dot = diagram.canvas()

    def id_of(node: str) -> str:
        if node not in ids:
            ids[node] = f"n{len(ids)}"
            dot.node(ids[node], diagram.label(_NAMES.get(node, node)))
        return ids[node]

    for (writer, reader), fields in flows.items():
        dot.edge(id_of(writer), id_of(reader), diagram.label(f"  {', '.join(fields)} ", 60))
    key = "An arrow names the fields that a node or a router read in this run."
    if not _is_all_seen(panels, replay):
        key += " Some steps were not replayed in full, so there may be more."
        unread = {}
    for field, writers in unread.items():
        ids[f"field {field}"] = id = f"n{len(ids)}"
        dot.node(id, f"{diagram.label(field)}\\nread by no node", **_UNREAD)
        for writer in writers:
            dot.edge(id_of(writer), id, style="dotted")
    picture = image(diagram.as_svg(dot.source).encode(), "image/svg+xml", "The flow of data")
    return tag("div", picture) + muted(key)


def _flows(
    panels: Panels, replay: Replay
) -> tuple[dict[tuple[str, str], dict[str, None]], dict[str, list[str]]]:
    """The fields that went from a writer to a reader, and the writers of those that none read."""
    history, seen_in = panels.history, defaultdict(list)
    for seen in replay.seen:
        if not NodePath(seen.execution.node).is_nested:
            seen_in[seen.execution.step].append(seen)
    given = history.setup("input")
    writers = {field: [START] for field in given} if isinstance(given, dict) else {}
    flows: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    read: set[str] = set()

    def note(reader: str, fields: dict[str, object]) -> None:
        read.update(fields)
        for field in fields:
            for writer in writers.get(field, ()):
                if writer != reader:
                    flows[writer, reader][field] = None

    def write(edits: bool, step: int) -> None:
        for row in panels.results(step):
            for field in row.writes if (row.node == EDIT) == edits else ():
                adds = field in history.structure.merged and not edits
                earlier = writers.get(field, []) if adds else []
                writers[field] = list(dict.fromkeys([*earlier, row.node]))

    for step in range(panels.last + 2):
        for seen in seen_in[step]:
            note(seen.execution.node, seen.reading.values)
        write(edits=False, step=step)
        for seen in seen_in[step]:
            for route in seen.routes:
                note(f"router {route.router}", route.read or {})
        write(edits=True, step=step)
    return flows, {field: nodes for field, nodes in writers.items() if field not in read}


def _is_all_seen(panels: Panels, replay: Replay) -> bool:
    whole = {
        seen.execution.address
        for seen in replay.seen
        if seen.is_complete and all(route.read is not None for route in seen.routes)
    }
    rows = (row for step in range(panels.last + 1) for row in panels.results(step))
    return all(row.address in whole for row in rows if row.node != EDIT)
