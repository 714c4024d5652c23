"""What the tests that `run.to_test()` writes rely on."""

import json
from collections.abc import Callable
from typing import Any

from langgraph.pregel import Pregel

from workbench.bench import Bench
from workbench.engine.isolate import isolate
from workbench.history.diff import comparable
from workbench.history.structure import Graph, classes_of
from workbench.store.codec import Codec
from workbench.variant import Variant

__all__ = ["check_node"]


def check_node(
    bench: Bench,
    graph: Graph | Callable[[], Graph],
    node: str,
    input: dict[str, Any],
    writes: dict[str, Any],
    setup: dict[str, Any],
) -> None:
    """Run `node` alone on `input`, and fail unless it writes `writes`.

    The values are in the store's JSON form. `setup` has the run's variant, config and context.
    """
    alone = isolate(graph if isinstance(graph, Pregel) else graph(), node)
    codec = Codec()
    codec.classes |= classes_of(alone)
    input, writes, setup = (codec.loads(json.dumps(each)) for each in (input, writes, setup))
    variant = Variant(**setup.pop("variant"))
    run = bench.debug(alone, input, variant=variant, **setup).resume()
    tasks = run.tasks(1)
    written = comparable(tasks[tasks.node == node.rpartition("/")[2]].writes.iloc[0])
    if codec.dumps(written) != codec.dumps(writes):
        raise AssertionError(
            f"Node {node!r} wrote\n{written!r}\nand was expected to write\n{writes!r}"
        )
