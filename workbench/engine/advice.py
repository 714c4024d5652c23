"""What to tell the user of a failure, where the error alone would leave them stuck."""

import inspect
from collections.abc import Iterable, Iterator

from workbench.common.node_path import NodePath
from workbench.engine.tasks import subgraphs
from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.history.structure import Graph, function_of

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
