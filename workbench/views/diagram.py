"""A graph as a picture. It is laid out once, and then painted for each step."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import graphviz
import pygraphviz
from langgraph.constants import END, START
from markupsafe import Markup

from workbench.common.files import write_atomically
from workbench.common.node_path import NodePath
from workbench.errors import WorkbenchError
from workbench.history.structure import Edge, Graph, GraphStructure
from workbench.views.markup import image, tag

Theme = Literal["light", "dark"]
Pair = tuple[str, str]  # an edge's ends
# Background, node, text and line. With no theme, the colours can be read on any background.
_COLOURS = {
    None: ("transparent", "#e8eefb", "#1c2430", "#7d8795"),
    "light": ("white", "#e8eefb", "#1c2430", "#5b6573"),
    "dark": ("#16191e", "#2a3446", "#e8ecf2", "#a3adbb"),
}
_STYLES = {"conditional": "dashed", "goto": "dashed", "error": "dotted", "join": "bold"}
_CAPTION = "×88 · 8,888 tokens"  # keeps room under a node's name
_TALL, _MAP = 360, 64  # pixels: a taller graph may need a map beside it, of this width
_SIZE = re.compile(r'width="(\d+)pt" height="(\d+)pt"')
_graphviz = threading.Lock()


@cache
def _load_fonts() -> None:
    """The wheel's Fontconfig complains of a newer system's settings, in red under the cell."""
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            pygraphviz.AGraph(string="graph { a }").draw(format="svg", prog="dot")
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def render(source: str, format: str = "svg", options: str = "") -> bytes:
    with _graphviz:
        _load_fonts()
        return bytes(pygraphviz.AGraph(string=source).draw(format=format, prog="dot", args=options))


@lru_cache(maxsize=64)
def as_svg(source: str) -> str:
    """Without Graphviz's comments and tooltips, which only hold our ids."""
    svg = render(source).decode()
    return re.sub(r"<!--.*?-->\n|<title>.*?</title>\n", "", svg[svg.index("<svg") :], flags=re.S)


def label(text: str, longest: int = 40) -> str:
    """Text that DOT will not read as markup, a port or an escape."""
    text = "".join(char if char.isprintable() else " " for char in text)
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    return str(graphviz.escape(text.replace("&", "&amp;")))


def canvas(theme: Theme | None = None) -> graphviz.Digraph:
    background, fill, text, line = _COLOURS[theme]
    font = {"fontname": "Helvetica,Arial,sans-serif", "color": line}
    return graphviz.Digraph(
        graph_attr={"bgcolor": background, "ranksep": "0.3", "nodesep": "0.3", "pad": "0.12"}
        | {**font, "fontcolor": line, "fontsize": "11", "labeljust": "l", "style": "rounded"},
        node_attr={**font, "shape": "box", "style": "rounded,filled", "fillcolor": fill}
        | {"fontcolor": text, "fontsize": "11", "height": "0.36", "margin": "0.14,0.05"},
        edge_attr={**font, "fontcolor": line, "fontsize": "10", "arrowsize": "0.6"},
    )


class Look(NamedTuple):
    """How a node or an edge is painted."""

    classes: str = ""
    caption: str = ""


class Layout:
    """The DOT of a structure. `seen` are transitions that ran, declared or not.

    A folded node is drawn small, and its name is left to a tooltip.
    """

    def __init__(
        self,
        structure: GraphStructure,
        seen: Iterable[Pair] = (),
        theme: Theme | None = None,
        live: bool = False,
        is_folded: Callable[[str], bool] = lambda name: False,
    ) -> None:
        self.ids: dict[str | Pair, str] = {}
        self._seen, self._live, self._line = sorted(seen), live, _COLOURS[theme][3]
        self._is_folded = is_folded
        dot = canvas(theme)
        self._add(dot, structure, NodePath())
        self.source: str = dot.source

    def _id(self, key: str | Pair) -> str:
        return self.ids.setdefault(key, f"n{len(self.ids)}")

    def _add(self, dot: graphviz.Digraph, structure: GraphStructure, around: NodePath) -> None:
        edges = self._edges(structure, around)
        has_end = bool(around) or any(edge.target == END for edge in edges)
        for name in (START, END) if has_end else (START,):
            id = self._id(around.child(name))
            point = {"shape": "point", "height": "0.1", "fillcolor": self._line}
            word = {"shape": "plain", "style": "", "fontcolor": self._line, "height": "0.2"}
            dot.node(id, name.strip("_"), id=id, **(point if around else word))
        for name, node in structure.nodes.items():
            id = self._id(around.child(name))
            shown = "on error" if "_error_handler__" in name else name
            shown = label(f"{shown} (deferred)" if node.deferred else shown)
            if node.subgraph:
                with dot.subgraph(name=f"cluster_{id}") as cluster:
                    cluster.attr(label=shown, id=id)
                    self._add(cluster, node.subgraph, around.child(name))
            elif self._is_folded(name):
                dot.node(id, "···", id=id, height="0.18", width="0.45", margin="0")
            else:
                words = f"{shown}\\n{_CAPTION}" if self._live else shown
                dot.node(id, graphviz.nohtml(words), id=id)

        def port(name: str, inner: str) -> str:
            is_subgraph = name in structure.nodes and structure.nodes[name].subgraph
            return self._id(around.child(name).child(inner) if is_subgraph else around.child(name))

        merged: dict[tuple[str, str | None], list[Edge]] = {}
        for edge in edges:
            merged.setdefault((edge.source, edge.target), []).append(edge)
        backward = _back_edges(merged)
        for (source, goal), same in merged.items():
            if goal is None:  # Where this router leads is only known once it has run.
                head = self._id(around.child(source).child("?"))
                dot.node(head, "?", id=head, shape="plain", style="", fontcolor=self._line)
            else:
                head = port(goal, START)
            labels = (edge.label or ("all" if edge.kind == "join" else "") for edge in same)
            words = " / ".join(filter(None, labels))
            # Graphviz would turn any edge of a loop, and so might put its last node first.
            is_back = (source, goal) in backward
            ends = (head, port(source, END)) if is_back else (port(source, END), head)
            dot.edge(
                *ends,
                label(f"  {words} ") if words else None,
                id=self._id((around.child(source), around.child(goal or "?"))),
                style=_STYLES.get(same[0].kind, "solid"),
                dir="back" if is_back else None,
            )

    def _edges(self, structure: GraphStructure, around: NodePath) -> list[Edge]:
        edges = list(structure.edges)
        declared = {(edge.source, edge.target) for edge in edges}
        names = {around.child(name): name for name in (*structure.nodes, START, END)}
        for source, target in self._seen:
            pair = names.get(NodePath(source)), names.get(NodePath(target))
            if pair[0] and pair[1] and pair not in declared:
                edges.append(Edge(source=pair[0], target=pair[1], kind="goto"))
        if around:  # A subgraph is left from a node that leads nowhere.
            last = sorted(structure.nodes.keys() - {edge.source for edge in edges})
            edges += [Edge(source=name, target=END) for name in last]
        return edges

    def painted(self, looks: Mapping[str | Pair, Look]) -> Markup:
        """The SVG, with CSS classes on nodes and edges, and which can be clicked."""
        keys = {id: key for key, id in self.ids.items()}

        def paint(group: re.Match[str]) -> str:
            id, kind, body = group.groups()
            key, action = keys[id], {}
            look = looks.get(key, Look())
            if isinstance(key, str) and NodePath(key).name in (START, END, "?"):
                kind = "terminal"
            elif isinstance(key, str):
                action = {"data_act": "select", "data_arg": key, "tabindex": "0", "role": "button"}
                body = body.replace(f">{_CAPTION}<", f' class="caption">{look.caption}<')
                body = Markup(body.replace("<text ", '<text class="name" ', 1)) + _badges(body)
                body = tag("title", key) + body if self._is_folded(key) else body
            else:
                action = {"data_act": "route", "data_arg": json.dumps(key)}
            return tag("g", Markup(body), f"{kind} {look.classes}", data_id=id, **action)

        # A large graph shrinks to fit, but only until its text is 11 px high. Then it scrolls.
        least = r"min-width:calc(\1px*var(--least,1));min-height:calc(\2px*var(--least,1))"
        svg = _SIZE.sub(rf'\g<0> style="{least}"', as_svg(self.source), count=1)
        return Markup(re.sub(r'<g id="(n\d+)" class="(\w+)">(.*?)</g>', paint, svg, flags=re.S))


def _back_edges(edges: Iterable[tuple[str, str | None]]) -> set[Pair]:
    """Those that close a loop, on a walk from the start."""
    onward: dict[str, list[str]] = {}
    for source, goal in edges:
        if goal and goal != source:
            onward.setdefault(source, []).insert(0, goal)
    found, seen, path = set(), {START}, [START]
    while path:
        if not onward.get(path[-1]):
            path.pop()
        elif (goal := onward[path[-1]].pop()) not in seen:
            seen.add(goal)
            path.append(goal)
        elif goal in path:
            found.add((path[-1], goal))
    return found


def column_width(svg: str) -> str:
    """In CSS, the room that a painted graph should have beside the blackboard."""
    size = _SIZE.search(svg)
    width, height = map(int, size.groups()) if size else (0, 0)
    return f"clamp(260px, {width + 36 + (_MAP if height > _TALL else 0)}px, 52%)"


def _badges(node: str) -> Markup:
    """Signs at an outline's corners, which CSS shows: of a breakpoint, a finding and a guard."""
    points = re.findall(r"(-?[\d.]+),(-?[\d.]+)", node.partition("<text")[0])
    xs, ys = ([float(each) for each in axis] for axis in zip(*points, strict=True))
    left, right, top, bottom = min(xs), max(xs), min(ys), max(ys)
    return (
        tag("circle", "", "dot", cx=f"{left + 3:g}", cy=f"{top + 3:g}", r=5, display="none")
        + tag("text", "⚠", "flag", x=f"{right - 10:g}", y=f"{top + 7:g}", display="none")
        + tag("text", "◆", "guard", x=f"{right - 8:g}", y=f"{bottom + 3:g}", display="none")
    )


@dataclass(frozen=True)
class Diagram:
    """A picture of a graph, which displays itself in a notebook. `source` is its DOT."""

    source: str

    @property
    def svg(self) -> str:
        """The picture as SVG text."""
        return as_svg(self.source)

    def save(self, path: str | Path) -> Path:
        """Write the picture as a .svg or .png file."""
        path = Path(path).expanduser()
        if path.suffix.lower() not in (".svg", ".png"):
            raise WorkbenchError(f"A diagram is saved as .svg or .png, not as {path.name!r}.")
        vector = path.suffix.lower() == ".svg"
        picture = self.svg.encode() if vector else render(self.source, "png", "-Gdpi=144")
        with write_atomically(path) as draft:
            draft.write_bytes(picture)
        return path

    def _repr_html_(self) -> str:
        return str(image(self.svg.encode(), "image/svg+xml", "The graph"))

    def __repr__(self) -> str:
        return "<Diagram>"


def draw(graph: Graph, *, theme: Theme | None = None) -> Diagram:
    """Draw a compiled graph. Dashed edges are conditional; "?" is a route that is not declared.

    With no `theme` the background is transparent, and suits both light and dark pages.
    """
    if theme not in _COLOURS:
        raise WorkbenchError(f"The theme is 'light' or 'dark', not {theme!r}.")
    return Diagram(Layout(GraphStructure.of(graph), theme=theme).source)
