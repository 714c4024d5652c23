"""One execution of a node, as the source of a pytest file."""

import json
import pprint
from collections import Counter
from typing import Any

from workbench.engine import memory, unfinished
from workbench.errors import WorkbenchError
from workbench.history.diff import comparable
from workbench.history.history import History
from workbench.models import recordings
from workbench.models.request import key_of
from workbench.store.codec import Codec
from workbench.store.records import StepRecord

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


def as_test(history: History, execution: StepRecord, graph: str) -> str:
    """The source of a pytest file. `graph` is "module:name", of a graph or a function for one."""
    module, _, name = graph.partition(":")
    if not all(part.isidentifier() for part in [*module.split("."), name]):
        raise WorkbenchError(f"Name the graph as 'module:name', not as {graph!r}.")
    is_own = unfinished.belongs_to(history, execution.step, {execution.task: execution.node})
    calls = [call for call in history.calls(step=execution.step) if is_own(call)]
    replies, turns = recordings.entries(calls), Counter[str]()
    for reply in replies:  # Alone, the node starts with no earlier requests.
        key = key_of(reply["request"])
        reply |= {"repeat": 0, "turn": turns[key]}
        turns[key] += 1
    setup = {
        "variant": history.variant.overrides(),
        "config": history.setup("config"),
        "context": history.setup("context"),
    }
    if "store" in history.origin.setup:
        setup["store"] = memory.contents_before(history, execution.step)
    return _TEST.format(
        node=execution.node,
        step=execution.step,
        run=history.id,
        source=f"from {module} import {name}",
        graph=name,
        name="".join(char if char.isalnum() else "_" for char in execution.node),
        input=_literal(history.read(history.input_refs(execution))),
        writes=_literal(comparable(history.read(execution.writes))),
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
