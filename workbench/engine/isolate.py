"""One node on its own: as a graph, and as a test."""

import json
import pprint
from collections import Counter
from copy import copy
from dataclasses import replace
from typing import Any, cast

from langgraph.constants import END, START
from langgraph.graph.state import CompiledStateGraph, StateGraph
from langgraph.types import Command

from workbench.engine import unfinished
from workbench.engine.tasks import input_refs
from workbench.errors import WorkbenchError, did_you_mean
from workbench.history.diff import comparable
from workbench.history.history import History, Row
from workbench.history.structure import Graph
from workbench.models import recordings
from workbench.models.request import key_of
from workbench.store import tables
from workbench.store.codec import Codec


def isolate(graph: Graph, node: str) -> Graph:
    """A graph of that one node, whose input and output are the whole blackboard.

    Debug it on a blackboard that you write or take from a run, or compare prompts on it with
    everything upstream held fixed. A node of a subgraph is named "outer/inner".

    >>> bench.debug(wb.isolate(graph, "write"), run.state).resume().output
    """
    outer, _, inner = node.partition("/")
    if not isinstance(graph, CompiledStateGraph):
        raise WorkbenchError("Only the nodes of a compiled StateGraph can be run alone.")
    if outer not in graph.builder.nodes:
        hint = did_you_mean(outer, graph.builder.nodes)
        raise WorkbenchError(f"The graph has no node {outer!r}. {hint}")
    if inner:
        if not (subgraphs := graph.nodes[outer].subgraphs):
            raise WorkbenchError(f"Node {outer!r} holds no subgraph that can be seen from outside.")
        return isolate(subgraphs[0], inner)  # type: ignore[arg-type]
    whole = graph.builder
    alone: Any = StateGraph(whole.state_schema, whole.context_schema)
    for schema in whole.schemas:
        alone._add_schema(schema)
    everything = type("Blackboard", (), {})  # stands for all the schemas at once
    alone.schemas[everything] = copy(alone.channels)
    alone.input_schema = alone.output_schema = everything
    spec = whole.nodes[node]
    code = cast(Any, spec.runnable) | _without_goto
    alone.nodes[node] = replace(spec, runnable=code, ends=(), error_handler_node=None, defer=False)
    alone.add_edge(START, node).add_edge(node, END)
    compiled: Graph = alone.compile(store=graph.store, name=node).with_config(graph.config)
    return compiled


def _without_goto(result: Any) -> Any:
    if isinstance(result, list):
        return [_without_goto(each) for each in result]
    return Command(update=result.update) if isinstance(result, Command) else result


_TEST = '''"""Node {node!r}, on the input and model replies of step {step} of run {run}."""

import workbench as wb
from workbench.testing import check_node
{source}

INPUT = {input}

WRITES = {writes}

REPLIES = {replies}


def test_{name}(tmp_path):
    with wb.Bench(tmp_path / "bench.db", recordings=REPLIES) as bench:
        check_node(bench, {graph}, {node!r}, INPUT, WRITES, {setup})
'''


def as_test(history: History, row: Row, graph: str) -> str:
    """The source of a pytest file. `graph` is "module:name", of a graph or a function for one."""
    module, _, name = graph.partition(":")
    if not all(part.isidentifier() for part in [*module.split("."), name]):
        raise WorkbenchError(f"Name the graph as 'module:name', not as {graph!r}.")
    own = unfinished.rows_of(tables.calls, history, row.step, row.task, row.node)
    calls = history.store.rows(tables.calls.select().filter_by(run=history.id).where(own))
    replies, turns = recordings.entries(calls), Counter[str]()
    for reply in replies:  # Alone, the node starts with no earlier requests.
        key = key_of(reply["request"])
        reply |= {"repeat": 0, "turn": turns[key]}
        turns[key] += 1
    setup = {
        "variant": history.variant.overrides(),
        **{p: history.setup(p) for p in ("config", "context")},
    }
    return _TEST.format(
        node=row.node,
        step=row.step,
        run=history.id,
        source=f"from {module} import {name}",
        graph=name,
        name="".join(char if char.isalnum() else "_" for char in row.node),
        input=_literal(history.read(input_refs(history, row))),
        writes=_literal(comparable(history.read(row.writes))),
        replies=pprint.pformat(replies, width=100, sort_dicts=False),
        setup=_literal(setup),
    )


def _literal(value: Any) -> str:
    unstored: list[str] = []
    tree = json.loads(
        Codec().dumps(value, unstored), parse_constant=lambda c: {"$": "float", "v": c}
    )
    if unstored:
        raise WorkbenchError(f"This step holds a {unstored[0]}, which cannot be written in a test.")
    return pprint.pformat(tree, width=100, sort_dicts=False)
