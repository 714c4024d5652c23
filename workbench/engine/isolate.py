"""One node on its own: as a graph, and as a test."""

import json
import pprint
from collections import Counter
from typing import Any, cast

from langgraph.types import Command

from workbench.engine import internals, subgraphs, unfinished
from workbench.errors import WorkbenchError
from workbench.history.diff import comparable
from workbench.history.history import History
from workbench.history.structure import Graph
from workbench.models import recordings
from workbench.models.request import key_of
from workbench.node_path import NodePath
from workbench.store.codec import Codec
from workbench.store.records import StepRecord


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


def as_test(history: History, row: StepRecord, graph: str) -> str:
    """The source of a pytest file. `graph` is "module:name", of a graph or a function for one."""
    module, _, name = graph.partition(":")
    if not all(part.isidentifier() for part in [*module.split("."), name]):
        raise WorkbenchError(f"Name the graph as 'module:name', not as {graph!r}.")
    is_own = unfinished.belongs_to(history, row.step, {row.task: row.node})
    calls = [call for call in history.calls(step=row.step) if is_own(call)]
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
        input=_literal(history.read(history.input_refs(row))),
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
