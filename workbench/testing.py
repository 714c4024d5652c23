"""What the tests that `run.to_test()` writes rely on, and the lessons of `run.to_notebook()`."""

import io
import json
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

from langgraph.pregel import Pregel
from langgraph.store.memory import InMemoryStore

from workbench.bench import Bench
from workbench.common.node_path import NodePath
from workbench.engine.tasks.isolation import isolate
from workbench.errors import WorkbenchError
from workbench.history.structure import Graph, GraphStructure, classes_of
from workbench.lessons import claims
from workbench.run import Run
from workbench.store.encoding.codec import Codec
from workbench.store.encoding.fingerprint import comparable
from workbench.variant.record import Variant

__all__ = ["check_lesson", "check_node"]


def check_node(
    bench: Bench,
    graph: Graph | Callable[[], Graph],
    node: str,
    input: dict[str, Any],
    writes: dict[str, Any],
    setup: dict[str, Any],
) -> None:
    """Run `node` alone on `input`, and fail unless it writes `writes`.

    The values are in the store's JSON form. `setup` has the run's variant, config, context
    and store.
    """
    path = NodePath(node)
    alone = _isolated(graph if isinstance(graph, Pregel) else graph(), path)
    codec = Codec()
    codec.classes |= classes_of(alone)
    input, writes, setup = (codec.loads(json.dumps(each)) for each in (input, writes, setup))
    variant = Variant(**setup.pop("variant"))
    if "store" in setup:
        items, setup["store"] = setup["store"], InMemoryStore()
        for item in items:
            setup["store"].put(*item)
    run = bench.debug(alone, input, variant=variant, **setup).resume()
    tasks = run.tasks(1)
    written = comparable(tasks[tasks.node == path.name].writes.iloc[0])
    if codec.dumps(written) != codec.dumps(writes):
        raise AssertionError(
            f"Node {node!r} wrote\n{written!r}\nand was expected to write\n{writes!r}"
        )


def check_lesson(run: Run, claimed: claims.Claims) -> None:
    """Fail at the first step of `run` that its graph no longer takes as the lesson says."""
    if changes := run._history.structure.differences(GraphStructure.of(run._driver.code)):
        raise AssertionError(f"The graph has changed since this lesson: {'; '.join(changes)}.")
    with redirect_stdout(io.StringIO()):  # what the nodes and routers print as they run again
        observed = run._observed()
    if change := claims.first_change(claimed, observed):
        raise AssertionError(f"This lesson is no longer true. {change}")


def _isolated(graph: Graph, path: NodePath) -> Graph:
    """`graph` may be the very subgraph that has the node."""
    try:
        return isolate(graph, path)
    except WorkbenchError:
        if path.is_nested and path.top not in graph.nodes and path.name in graph.nodes:
            return isolate(graph, path.name)
        raise
