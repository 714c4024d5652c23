"""Where two runs take other paths with the same values: a router, or other nodes."""

from collections.abc import Sequence
from itertools import groupby, takewhile

from langgraph.constants import START

from workbench.blame.conversation import Execution, Moment, executions_of
from workbench.blame.forks import Forks
from workbench.common.node_path import NodePath
from workbench.run import Run


def parting(forks: Forks, good: Sequence[Execution]) -> Execution | None:
    """The good run's node after which the original goes elsewhere, even with all its values."""
    top = _top_level(good)
    own = _top_level(list(forks.executions.values()))
    turned = [e for e in top if (ours := forks.counterpart(e)) and ours.routes != e.routes]
    for turn in sorted({each.at.turn for each in top if each.step == 1}):
        ours, theirs = (_entry(side, turn) for side in (own, top))
        is_first = not turned or turned[0].at > theirs.at
        if is_first and ours.routes and set(theirs.routes) - set(ours.routes):
            return theirs
    if not turned:
        return None
    fed, nodes = executions_of(forks.carried(good).turns), nodes_of(forks.original)
    for each in top:
        same = fed.get(each.key)
        if same and same.finished and (same.routes != each.routes or set(each.routes) - nodes):
            return each
    return None


def own_routes(forks: Forks, edge: Execution) -> tuple[str, ...]:
    own = forks.counterpart(edge) or _entry(list(forks.executions.values()), edge.at.turn)
    return own.routes


def strangers(executions: Sequence[Execution], edge: Execution, other: Run) -> list[Execution]:
    """Those that follow the edge at once, and whose nodes the other run's graph does not have."""
    known = nodes_of(other)
    later = [e for e in _top_level(executions) if e.at > edge.at and e.at.turn == edge.at.turn]
    steps = ([e for e in step if e.node not in known] for _, step in groupby(later, lambda e: e.at))
    return [each for step in takewhile(bool, steps) for each in step]


def routers_after(node: str, run: Run) -> list[str]:
    """The names of the functions of its conditional edges."""
    builder = getattr(run._driver.graph, "builder", None)
    return list(getattr(builder, "branches", {}).get(node, ()))


def nodes_of(run: Run) -> set[str]:
    return set(run._history.structure.nodes)


def on_shared_paths(forks: Forks, good: Sequence[Execution]) -> list[Execution]:
    """Without a subgraph's nodes from where its path differs. The node around them stays."""
    kept, parted = [], set()
    for each in good:
        own, is_nested = forks.counterpart(each), NodePath(each.node).is_nested
        place = (each.at, NodePath(each.node).top)
        if not is_nested or place not in parted:
            kept.append(each)
        if is_nested and (own.routes != each.routes if own else each.key not in forks.executions):
            parted.add(place)
    return kept


def _top_level(executions: Sequence[Execution]) -> list[Execution]:
    return [each for each in executions if not NodePath(each.node).is_nested]


def _entry(executions: Sequence[Execution], turn: int) -> Execution:
    """The edge into a turn, as if a node had taken it."""
    first = tuple(each.node for each in _top_level(executions) if each.at == (turn, 1))
    return Execution(Moment(turn, 0), START, "", START, True, {}, first, ())
