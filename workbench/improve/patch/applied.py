"""The overrides that a graph has already, and that would act a second time if they were kept."""

from collections.abc import Container, Sequence
from typing import Any

from workbench.common.node_path import NodePath
from workbench.history.structure import Graph
from workbench.improve.examples import conversation
from workbench.models.request import messages_of, text_of
from workbench.store.records import CallRecord, Json
from workbench.variant.application import variants_of
from workbench.variant.examples import as_sent, messages_in
from workbench.variant.record import OverrideKey, Variant


def lacking(
    variant: Variant, graph: Graph, calls: Sequence[CallRecord], once_used: Container[OverrideKey]
) -> Variant:
    """The rest. `calls` are the graph's own, and stored runs have used the `once_used`."""

    def requests(node: str) -> list[Json]:
        return [call.request for call in calls if node in NodePath(call.node).aliases]

    had: list[OverrideKey] = []
    for node, swaps in variant.replace.items():
        sent = "\0".join(text_of(each) for r in requests(node) for each in messages_of(r))
        for old, new in swaps.items():
            is_new_there = new in sent if new else ("replace", node, old) in once_used
            is_old_gone = old not in (sent.replace(new, "\0") if old in new else sent)
            had += [("replace", node, old)] if sent and is_new_there and is_old_gone else []
    carried = variants_of(graph)
    for node, examples in variant.examples.items():
        shown = conversation({"messages": [as_sent(each, False) for each in messages_in(examples)]})
        if count := variant.nearest.get(node):
            if (examples, count) in [(v.examples.get(node), v.nearest.get(node)) for v in carried]:
                had += [("examples", node), ("nearest", node)]
        elif requests(node) and all(_holds(conversation(each), shown) for each in requests(node)):
            had.append(("examples", node))
    for field in ("config", "context"):
        given = {name: value for each in carried for name, value in getattr(each, field).items()}
        had += [(field, k) for k, v in getattr(variant, field).items() if (k, v) in given.items()]
    left = variant.overrides()
    for key in had:
        left = without(left, key)
    return Variant(**left)


def _holds(whole: list[Json], part: list[Json]) -> bool:
    return any(whole[start : start + len(part)] == part for start in range(len(whole)))


def without(overrides: dict[str, Any], key: OverrideKey) -> dict[str, Any]:
    name, *rest = key
    inner = without(overrides[name], tuple(rest)) if rest else {}
    if key == ("options",) and isinstance(overrides[name], dict):  # Those by node stay.
        inner = {node: each for node, each in overrides[name].items() if isinstance(each, dict)}
    return {k: inner if k == name else v for k, v in overrides.items() if k != name or inner}
