"""The Python behind a run: the Source tab of a node, and the Traceback tab of a failure."""

import inspect
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from langgraph.pregel import Pregel
from markupsafe import Markup

from workbench.common.node_path import NodePath
from workbench.history.structure import Graph, function_of
from workbench.views import snippets
from workbench.views.debugger.panels import Panels
from workbench.views.markup import fold, join, muted, notice, spaced, tag


def of_node(panels: Panels, node: str, is_outdated: bool = False) -> Markup:
    graph = panels.driver.graph
    if NodePath(node) not in panels.described:  # An edge from the start was clicked.
        return Markup()
    if graph is None:
        return muted("This branch was opened without its graph, so its source is not known.")
    listings = [
        _listing(code, is_shared=not panels.buttons) for code in code_of(graph, NodePath(node))
    ]
    if is_outdated:
        listings.insert(0, notice("The code has changed since this run loaded it.", "info"))
    return join(listings) or muted("It is a subgraph. Click one of its nodes.")


def code_of(graph: Graph, node: NodePath) -> Iterator[Any]:
    """A node's function, or the functions of its tools."""
    for name in node.parts[:-1]:
        graph = next(each for each in graph.nodes[name].subgraphs if isinstance(each, Pregel))
    tools = getattr(graph.nodes[node.name].bound, "tools_by_name", {}).values()
    functions = [getattr(it, "func", None) or getattr(it, "coroutine", None) or it for it in tools]
    for code in functions or [function_of(graph, node.name)]:
        while callable(getattr(code, "func", None)):  # as of a partial, or of a guarded node
            code = code.func
        code = inspect.unwrap(code)
        if not isinstance(code, Pregel):
            yield code if inspect.isroutine(code) else type(code)


def _listing(code: Any, is_shared: bool) -> Markup:
    """What `is_shared` does not tell where the user keeps their files."""
    name = tag("b", code.__name__)
    try:
        lines, first = inspect.getsourcelines(code)
        path = Path(inspect.getfile(code))
    except (OSError, TypeError):
        return tag("div", spaced(name, muted("has no source that Python can find.")))
    with suppress(ValueError):
        path = path.relative_to(Path.cwd())
    if is_shared and path.is_absolute():
        path = Path(path.name)
    rows = (
        tag("span", f"{line}\n", data_line=number)
        for number, line in enumerate(textwrap.dedent("".join(lines)).splitlines(), start=first)
    )
    return tag("div", spaced(name, muted(f"{path}:{first}"))) + tag("pre", rows, "source")


def tracebacks(panels: Panels) -> Markup:
    parts = []
    for task in panels.failures:
        call = f"{snippets.bench_of(panels.run)}.open({panels.run.id!r}).call({str(task.node)!r})"
        parts += [
            tag("div", spaced(tag("b", task.node), muted(f"failed in step {task.step}"))),
            tag("pre", task.traceback, "traceback"),
            tag("div", muted("To look inside, run this in a cell, and %debug in the next:")),
            snippets.code(call),
            fold(muted("input"), panels.renderer().value(task.input)),
        ]
    return join(parts)
