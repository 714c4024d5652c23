"""A graph's nodes, edges and fields. It is stored with each run, to be read with no graph."""

import inspect
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Annotated, Any, Literal, NotRequired, Required, TypeAlias, get_args, get_origin
from weakref import WeakKeyDictionary

from langchain_core.messages import AnyMessage
from langgraph.constants import END, START
from langgraph.graph.state import CompiledStateGraph, StateGraph
from langgraph.pregel import Pregel
from pydantic import BaseModel

from workbench.common.node_path import NodePath
from workbench.common.properties import cached_property
from workbench.errors import WorkbenchError, did_you_mean
from workbench.history.channels import MERGING
from workbench.store.encoding.codec import Codec

Graph: TypeAlias = Pregel[Any, Any, Any, Any]


class Edge(BaseModel, frozen=True):
    source: str
    target: str | None  # missing where a router does not declare its destinations
    kind: Literal["plain", "conditional", "goto", "join", "error"] = "plain"
    label: str = ""


class Node(BaseModel, frozen=True):
    doc: str = ""
    reads: tuple[str, ...] | None = None  # missing unless the node declares them
    writes: tuple[str, ...] | None = None
    deferred: bool = False
    cached: bool = False  # by LangGraph's own CachePolicy
    subgraph: "GraphStructure | None" = None


class GraphStructure(BaseModel, frozen=True, ignored_types=(cached_property,)):
    name: str
    nodes: dict[str, Node]
    edges: tuple[Edge, ...]
    fields: dict[str, str]  # each field's type, as text
    merged: tuple[str, ...]  # the fields that have a reducer

    @staticmethod
    def of(graph: Graph) -> "GraphStructure":
        if not isinstance(graph, Pregel):
            advice = " Call .compile() on it first." if isinstance(graph, StateGraph) else ""
            raise WorkbenchError(
                f"Expected a compiled LangGraph, not a {type(graph).__name__}.{advice}"
            )
        if graph not in _structures:
            _structures[graph] = _describe(graph)
        return _structures[graph]

    @cached_property
    def as_data(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def walk(self, around: str = "") -> Iterator[tuple[str, Node]]:
        """Every node, with those of subgraphs named "outer/inner"."""
        for name, node in self.nodes.items():
            path = str(NodePath(around).child(name))
            yield path, node
            if node.subgraph:
                yield from node.subgraph.walk(path)

    def named(self, nodes: Iterable[str]) -> tuple[str, ...]:
        """The nodes that LangGraph means by a list of names, or by "*"."""
        return tuple(self.nodes if nodes == "*" else nodes)

    def check_node(self, node: str) -> None:
        nodes = dict(self.walk())
        # A subgraph that a function calls cannot always be known before it runs.
        known = [each for each in NodePath(node).ancestors if each in nodes]
        may_be_hidden = bool(known) and nodes[known[0]].subgraph is None
        if node not in nodes and not may_be_hidden:
            raise WorkbenchError(f"The graph has no node {node!r}. {did_you_mean(node, nodes)}")

    def check_field(self, name: str, consequence: str = "") -> None:
        if name not in self.fields:
            hint = did_you_mean(name, self.fields)
            raise WorkbenchError(f"The blackboard has no field {name!r}. {hint}{consequence}")

    def differences(self, new: "GraphStructure") -> list[str]:
        """What `new` has gained and lost, in words. Changes inside a function do not show."""
        before, after = self.parts(), new.parts()
        return [f"{part} is gone" for part in before if part not in after] + [
            f"{part} is new" for part in after if part not in before
        ]

    def parts(self) -> list[str]:
        return [
            *(f"node {name!r}" for name, _ in self.walk()),
            *(f"field {name!r} ({kind})" for name, kind in self.fields.items()),
            *(f"the reducer of {name!r}" for name in self.merged),
            *(f"edge {edge.source} → {edge.target or '?'}" for edge in self.edges),
        ]


_structures: WeakKeyDictionary[Graph, GraphStructure] = WeakKeyDictionary()


_classes: WeakKeyDictionary[Graph, dict[str, type]] = WeakKeyDictionary()


def classes_of(graph: Graph) -> dict[str, type]:
    """The classes that its fields are declared with, for reading stored values."""
    GraphStructure.of(graph)  # refuses what is not a graph
    if graph not in _classes:
        codec, seen = Codec(), set[type]()
        for channel in graph.channels.values():
            codec.learn(getattr(channel, "typ", None), seen)
        _classes[graph] = codec.classes
    return _classes[graph]


def function_of(graph: Graph, name: str) -> Any:
    """What was added to the graph as that node: a function, or else a Runnable."""
    return code_of(graph.nodes[name].bound)


def code_of(runnable: Any) -> Any:
    code = getattr(runnable, "func", None) or getattr(runnable, "afunc", None) or runnable
    while isinstance(code, partial):
        code = code.func
    return code


def _describe(graph: Graph, within: tuple[Graph, ...] = ()) -> GraphStructure:
    names = [name for name in graph.nodes if name != START]
    if isinstance(graph, CompiledStateGraph):
        fields, edges = graph.stream_channels_list, tuple(_edges(graph.builder))
    else:  # The functional API: one node, from its argument to its result.
        fields = [name for name in graph.channels if name in (START, END) or name[:2] != "__"]
        pairs = [pair for name in names for pair in ((START, name), (name, END))]
        edges = tuple(Edge(source=source, target=target) for source, target in pairs)
    channels: dict[str, Any] = {name: graph.channels[name] for name in fields}
    return GraphStructure(
        name=graph.get_name(),
        nodes={name: _node(graph, name, (*within, graph)) for name in names},
        edges=edges,
        fields={name: type_name(channel.ValueType) for name, channel in channels.items()},
        merged=tuple(name for name, channel in channels.items() if isinstance(channel, MERGING)),
    )


def _node(graph: Graph, name: str, within: tuple[Graph, ...]) -> Node:
    node, code = graph.nodes[name], function_of(graph, name)
    declared = {
        key: (node.metadata or {}).get(key, getattr(code, key, None)) for key in ("reads", "writes")
    }
    declared = {key: names for key, names in declared.items() if isinstance(names, list | tuple)}
    inner = [each for each in node.subgraphs if isinstance(each, Pregel) and each not in within]
    spec = graph.builder.nodes[name] if isinstance(graph, CompiledStateGraph) else None
    return Node(
        doc="" if isinstance(code, Pregel) else inspect.cleandoc(code.__doc__ or ""),
        deferred=bool(spec and spec.defer),
        cached=graph.cache is not None and bool(node.cache_policy or graph.cache_policy),
        subgraph=_describe(inner[0], within) if inner else None,
        **declared,
    )


def _edges(builder: StateGraph[Any, Any, Any, Any]) -> Iterator[Edge]:
    """From the builder, since `get_graph()` invents some edges and omits others."""
    for source, target in sorted(builder.edges):
        yield Edge(source=source, target=target)
    for sources, target in sorted(builder.waiting_edges):
        yield from (Edge(source=source, target=target, kind="join") for source in sources)
    for source, branches in builder.branches.items():
        for name, branch in branches.items():
            if not branch.ends:
                yield Edge(source=source, target=None, kind="conditional", label=name)
            for answer, target in (branch.ends or {}).items():
                label = "" if answer == target else str(getattr(answer, "value", answer))
                yield Edge(source=source, target=target, kind="conditional", label=label)
    for source, spec in builder.nodes.items():
        ends = spec.ends if isinstance(spec.ends, dict) else dict.fromkeys(spec.ends or (), "")
        for target, label in ends.items():
            yield Edge(source=source, target=target, kind="goto", label=label or "")
        if handler := getattr(spec, "error_handler_node", None):  # Older LangGraphs have none.
            yield Edge(source=source, target=handler, kind="error")


def type_name(kind: Any) -> str:
    """Without modules or addresses, so that it reads well and is the same in every process."""
    while get_origin(kind) in (Annotated, Required, NotRequired):
        kind = get_args(kind)[0]
    text = kind.__name__ if isinstance(kind, type) else str(kind)
    text = text.replace(str(AnyMessage), "AnyMessage")
    return re.sub(r"(\w+\.|<locals>\.)+(?=[^\W\d])| at 0x\w+", "", text)
