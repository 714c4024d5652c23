"""What to tell the user of a failure, where the error alone would leave them stuck."""

import inspect
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from workbench.common.node_path import NodePath
from workbench.engine.tasks import subgraphs
from workbench.errors import HeldError, WorkbenchError
from workbench.history.history import History
from workbench.history.structure import Graph, function_of
from workbench.models.failures import outage_behind
from workbench.models.policy import Hold, Permissions
from workbench.rehearsal import marks

# Errors that `invoke()` in the user's own thread would not raise, by a part of their text.
_OTHER_THREAD = {
    "SQLite objects created in a thread": (
        "Open the connection with sqlite3.connect(..., check_same_thread=False), or in the node."
    ),
    "signal only works in main thread": "Set signal handlers outside the node.",
    "bound to a different event loop": "Make that async client or lock in the node.",
    "attached to a different loop": "Make that async client or task in the node.",
}


def failure_message(error: BaseException) -> str:
    error = outage_behind(error) or error
    return " ".join([f"{type(error).__name__}: {error}", *thread_advice(error)])


def thread_advice(error: BaseException) -> list[str]:
    texts = " ".join(str(each) for each in _chain(error))
    return [
        f"The workbench runs nodes in its own threads, so that they can be stopped. {cure}"
        for symptom, cure in _OTHER_THREAD.items()
        if symptom in texts
    ]


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


class Redefinitions:
    """Keeps the user from paying again for an error that they think they have mended."""

    def __init__(self) -> None:
        self._reported: list[object] = []

    def refuse_once(self, graph: Graph, history: History, step: int) -> None:
        failed = {each.node for each in history.executions(step=step, status="failed")}
        for node, function in _redefined(graph, failed):
            if function not in self._reported:
                self._reported.append(function)
                raise WorkbenchError(
                    f"The function of node {node!r} has been redefined, but this run's graph "
                    "still holds the old one. Go on with run = run.reload(). "
                    "To run the old code anyway, step again."
                )


def _redefined(graph: Graph, nodes: Iterable[str]) -> Iterator[tuple[str, object]]:
    """Those of `nodes` whose function has since been defined anew, each with the new function."""
    for path in map(NodePath, nodes):
        try:
            old = inspect.unwrap(function_of(subgraphs.holder_of(graph, path), path.name))
        except WorkbenchError:  # It is no node of a StateGraph.
            continue
        if inspect.isfunction(old):
            new = old.__globals__.get(old.__qualname__)
            new = inspect.unwrap(new) if callable(new) else None
            if inspect.isfunction(new) and new is not old and new.__qualname__ == old.__qualname__:
                yield str(path), new


def held_error(
    held: Hold, graphs: Iterable[Any], run: History, permissions: Permissions
) -> HeldError:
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
