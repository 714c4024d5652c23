"""The error of a rehearsal that nobody can step: what was held, and what else may be."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from workbench.errors import HeldError
from workbench.history.history import History
from workbench.models.policy import Hold, Permissions
from workbench.rehearsal import marks


def error(held: Hold, graphs: Iterable[Any], run: History, permissions: Permissions) -> HeldError:
    tools = {name: tool for graph in graphs for name, tool in _tools_of(graph)}
    names = [name for name, tool in tools.items() if marks.effect_of(tool) is None]
    if held.kind == "tool" and held.name not in tools:  # A node of the user's own calls them.
        names += [name for name in _offered(run) if name not in tools]
    allowed = [] if permissions.allow is True else permissions.allow
    decided = {held.name, *permissions.stubs, *allowed}
    others = [each for each in dict.fromkeys(names) if each not in decided]
    also = f" Also undecided: {', '.join(others)}." if others else ""
    meant = get_close_matches(held.name, {*permissions.stubs, *allowed} - {held.name, *tools}, n=1)
    also += f" Is {meant[0]!r} meant to be {held.name!r}?" if meant else ""
    return HeldError(
        f"{held} That was held, since this run is a rehearsal.{also} Paste one of these "
        "lines, and the same call goes on:",
        held.advice(others),
        f"In a command, give --allow {held.name} or --stub {held.name}=module:function.",
    )


def _tools_of(graph: Any) -> Iterator[tuple[str, Any]]:
    """Those of its ToolNodes and Agents, in subgraphs too."""
    for node in graph.nodes.values():
        code = getattr(node.bound, "func", None) or node.bound
        yield from getattr(node.bound, "tools_by_name", {}).items()
        yield from getattr(getattr(code, "toolbox", None), "tools", {}).items()
        for subgraph in node.subgraphs:
            yield from _tools_of(subgraph) if hasattr(subgraph, "nodes") else ()


def _offered(run: History) -> Iterator[str]:
    """The tools that its requests offered to a model."""
    for call in run.calls():
        for tool in call.request.get("tools") or ():
            if name := tool.get("function", tool).get("name"):
                yield name
