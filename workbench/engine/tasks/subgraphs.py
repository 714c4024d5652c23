"""Finding the subgraph that holds a node. One that a function calls is known once it has run."""

from typing import Any
from weakref import WeakKeyDictionary

from langgraph.graph.state import CompiledStateGraph

from workbench.common.node_path import NodePath
from workbench.errors import WorkbenchError, did_you_mean
from workbench.history.structure import Graph

BuiltGraph = CompiledStateGraph[Any, Any, Any, Any]

# By the outermost graph's builder, which its copies share, and then by the path of each node.
_holders = WeakKeyDictionary[object, dict[str, BuiltGraph]]()


def note(outermost: Graph, caller: str, subgraph: Graph) -> None:
    """The node `caller` is seen to call `subgraph`."""
    if isinstance(subgraph, CompiledStateGraph):
        seen = _holders.setdefault(_key(outermost), {})
        for name in subgraph.builder.nodes:
            seen[NodePath(caller).child(name)] = subgraph


def holder_of(outermost: Graph, path: NodePath) -> BuiltGraph:
    """The graph that has the node `path.name`."""
    seen = _holders.get(_key(outermost), {})
    if path in seen:
        return seen[path]
    candidates: list[object] = [outermost]
    if path.is_nested:
        around = holder_of(outermost, path.parent).nodes[path.parent.name]
        candidates = [around.bound, *around.subgraphs]
    graphs = [each for each in candidates if isinstance(each, CompiledStateGraph)]
    for graph in graphs:
        if path.name in graph.builder.nodes:
            return graph
    if not graphs and not path.is_nested:
        raise WorkbenchError("Only the nodes of a compiled StateGraph can be run alone.")
    known = [str(path.parent.child(name)) for graph in graphs for name in graph.builder.nodes]
    known += [each for each in seen if NodePath(each).parent == path.parent]
    hint = f" {did_you_mean(path, dict.fromkeys(known))}" if known else ""
    if path.is_nested:
        hint += (
            f" A subgraph that the code of {str(path.parent)!r} calls may be known only once it "
            "has run. Run the graph with bench.debug() first, or pass that subgraph as the graph."
        )
    raise WorkbenchError(f"The graph has no node {str(path)!r}.{hint}")


def _key(graph: Graph) -> object:
    return getattr(graph, "builder", graph)
