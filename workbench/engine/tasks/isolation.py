"""One node on its own, as a graph."""

from typing import Any, cast

from langgraph.types import Command

from workbench.common.node_path import NodePath
from workbench.engine.tasks import internals, subgraphs
from workbench.history.structure import Graph


def isolate(graph: Graph, node: str) -> Graph:
    """A graph of that one node, whose input and output are the whole blackboard.

    Debug it on a blackboard that you write or take from a run, or compare prompts on it with
    everything upstream held fixed. A node of a subgraph is named "outer/inner".

    >>> bench.debug(wb.isolate(graph, "write"), run.state).resume().output
    """
    internals.check_names()
    path = NodePath(node)
    holder = subgraphs.holder_of(graph, path)
    code = cast(Any, holder.builder.nodes[path.name].runnable) | _without_goto
    alone = internals.builder_of_one_node(holder.builder, path.name, code)
    compiled = alone.compile(store=graph.store or holder.store, name=path.name)
    compiled.__class__ = type(holder)  # That of `variant.apply(graph)` carries the variant.
    return compiled.with_config(holder.config)


def _without_goto(result: Any) -> Any:
    if isinstance(result, list):
        return [_without_goto(each) for each in result]
    return Command(update=result.update) if isinstance(result, Command) else result
