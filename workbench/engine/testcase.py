"""One execution of a node, as the source of a pytest file."""

import json
import pprint
import re
from collections import Counter
from typing import Any

from workbench.engine.memory import stores
from workbench.engine.tasks import open_step
from workbench.errors import WorkbenchError
from workbench.history import foreign
from workbench.history.history import History
from workbench.history.settings import lost_in
from workbench.models import recordings
from workbench.models.request import key_of
from workbench.store.encoding import secrets
from workbench.store.encoding.codec import SECRET, Codec, Lost
from workbench.store.encoding.fingerprint import comparable
from workbench.store.encoding.nested import map_leaves
from workbench.store.records import StepRecord

_TEST = '''"""Node '{title}', on the input and model replies of step {step} of run {run}."""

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
    is_own = open_step.belongs_to(history, execution.step, [execution.task])
    calls = [call for call in history.calls(step=execution.step) if is_own(call)]
    replies, turns = recordings.entries(calls), Counter[str]()
    for reply in replies:  # Alone, the node starts with no earlier requests.
        key = key_of(reply["request"])
        reply |= {"repeat": 0, "turn": turns[key]}
        turns[key] += 1
    setup = {
        "variant": secrets.with_settings(history.variant.overrides(), _hidden),
        "config": _hidden(history.setup("config")),
        "context": _hidden(history.setup("context")),
    }
    if "store" in history.origin.setup:
        setup["store"] = stores.contents_before(history, execution.step)
    # The run may be from someone else's file, so its texts are written as literals or as words.
    source = _TEST.format(
        node=execution.node,
        title=_word(execution.node),
        step=_word(execution.step),
        run=_word(history.id),
        source=f"from {module} import {name}",
        graph=name,
        name="".join(char if f"_{char}".isidentifier() else "_" for char in execution.node),
        input=_literal(history.read(history.input_refs(execution))),
        writes=_literal(comparable(history.read(execution.writes))),
        replies=pprint.pformat(replies, width=100, sort_dicts=False),
        setup=_literal(setup),
    )
    return secrets.without_known(source)


def _word(value: object) -> str:
    return re.sub(r"[^\w/.-]", "_", str(value))


def _hidden(settings: Any) -> Any:
    """A test has its replies and needs no key. It may not be pointed at a stranger's server."""
    if foreign.ADDRESS in lost_in(settings):
        raise WorkbenchError(
            f"This run's settings hold what may be a {foreign.ADDRESS}, and a test could send your "
            "keys there. Run its input with your own settings, and write the test from that run."
        )

    def hide(leaf: Any, names: object) -> Any:
        return secrets.HIDDEN if isinstance(leaf, Lost) and leaf.kind == SECRET else leaf

    return map_leaves(secrets.without_secrets(settings), hide)


def _literal(value: Any) -> str:
    unstored: list[str] = []
    tree = json.loads(
        Codec().dumps(value, unstored), parse_constant=lambda c: {"$": "float", "v": c}
    )
    if unstored:
        raise WorkbenchError(f"This step holds a {unstored[0]}, which cannot be written in a test.")
    return pprint.pformat(tree, width=100, sort_dicts=False)
