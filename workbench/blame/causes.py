"""Finds the cause of a failure in two moves.

First find a run that passes and leaves the original as late as can be. Then carry its values over
to the original, and keep only those that are needed.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal

from workbench.blame import edges
from workbench.blame.conversation import BEGINNING, FIRST_STEP, Execution, Moment, turns_of
from workbench.blame.forks import Fork, Forks, Setup
from workbench.blame.probes import Collapse, needed, shortest_prefix
from workbench.blame.suspects import Suspect
from workbench.common.node_path import NodePath
from workbench.history.structure import GraphStructure
from workbench.run import Run
from workbench.variant.record import Variant

SURE_ENOUGH = 0.9
MOST_SAMPLES = 40
ALLOWANCE = 5  # times the run's own tokens, for a search in which nothing has passed
MOST_STEPS_NAMED = 3
MOST_DONORS = 3  # passing forks whose values are tried, before two steps are said to be needed
Outcome = Literal[
    "found",  # one node's values turn the result
    "routing",  # the values are right, and the edge after a node is not
    "added",  # the run that passes has no such node
    "removed",  # only the run that passes has that node
    "renamed",  # the run that passes has another node in its place
    "several",  # it takes the values of more than one node
    "spread",  # the other run passes, and no values of it make the original pass
    "never",  # no fork passed
    "unclear",  # forks pass and fail with no step at which that changes
    "no calls",  # there is no model to ask again
    "flaky",  # a fork with no change passes
    "budget",
]


@dataclass(frozen=True)
class Cause:
    outcome: Outcome
    executions: Sequence[Execution] = ()  # as they were in the run that passes
    fields: Sequence[str] = ()
    proof: Fork | None = None
    hidden: Sequence[Execution] = ()  # earlier differences that were not needed
    former: str = ""  # the name of a renamed node in the run that passes
    advice: str = ""  # the change that the proof made, if it was not just another run's values
    repair: Variant | None = None
    suspects: Sequence[Suspect] = ()


def is_affordable(forks: Forks, at: Moment, share: float = 1) -> bool:
    """Whether a fork from there fits in that share of the allowance."""
    allowed = share * ALLOWANCE * forks.cost_from(BEGINNING)
    return forks.spent.tokens + forks.cost_from(at) <= allowed


def by_asking_again(forks: Forks) -> Cause:
    steps = sorted({at for at, _ in forks.calls})
    if not steps:
        return Cause("no calls")
    collapse = Collapse([forks.cost_from(step) for step in steps])
    samples = Counter[int]()
    passing: list[list[Execution]] = []
    while collapse.likeliest()[1] < SURE_ENOUGH and samples.total() < MOST_SAMPLES:
        # Only a fork from the first step can mend any step, so one of those must pass first.
        start = collapse.next_start() if passing else 0
        if not passing and not is_affordable(forks, steps[start]):
            break
        samples[start] += 1
        fork = forks.sampled(steps[start], samples[start])
        if fork.passed and (good := forks.from_first_difference(fork.turns)):
            passing.append(good)
            # Up to its first difference it is the original, so it speaks for that step too.
            start = max(start, sum(step <= good[0].at for step in steps) - 1)
        collapse.observe(start, fork.passed)
    position, chance = collapse.likeliest()
    if not passing:
        return Cause("never")
    if position is None or chance < SURE_ENOUGH:
        return Cause("unclear")
    donors = [good for good in passing if good[0].at == steps[position]]
    if not donors:
        return Cause("unclear")
    cause = _from_donors(forks, donors)
    # That its first pass is at fault too is only likely, so name the one that is shown to be.
    return _carry(forks, donors[0]) if cause.proof and len(cause.executions) > 1 else cause


def by_reference(forks: Forks, setup: Setup) -> Cause:
    moments = _moments_open_to(forks, setup)
    starts = [FIRST_STEP] if FIRST_STEP in moments else []
    if setup.graph or (setup.variant and (setup.variant.config or setup.variant.context)):
        starts.append(BEGINNING)  # The edge to the first node may differ too.
    start = next((at for at in starts if forks.under(setup, at).passed), None)
    if start is None:
        return Cause("never")
    good = forks.from_first_difference(forks.under(setup, start).turns)
    if not good:
        return Cause("spread")
    # Up to its first difference it is the original, so `start` stands for all of that.
    same_until = good[0].at if good[0].key in forks.executions else Moment(good[0].at.turn, 0)
    latest_first = [*(at for at in reversed(moments) if at > same_until), start]
    found = shortest_prefix(latest_first, lambda some: forks.under(setup, some[-1]).passed)
    fork = forks.under(setup, found[-1])
    good = forks.from_first_difference(fork.turns)
    if not good:
        return Cause("spread")
    edge = edges.parting(forks, good)
    if edge and edge.at <= good[0].at and not _passes_until(forks, good, edge):
        return _at_edge(forks, edge, good, fork)
    return _from_donors(forks, [_until(good, edge)])


def _moments_open_to(forks: Forks, setup: Setup) -> list[Moment]:
    """Another graph cannot take over where the next node is one that it lacks."""
    nodes = GraphStructure.of(setup.graph).nodes if setup.graph else edges.nodes_of(forks.original)
    own = forks.executions.values()
    closed = {each.at for each in own if NodePath(each.node).top not in nodes}
    entries = {Moment(turn, 0) for turn in range(1, len(forks.turns))}
    return sorted(({FIRST_STEP, *entries} | {each.at for each in own}) - closed)


def by_good_run(forks: Forks, run: Run) -> Cause:
    good = forks.from_first_difference(turns_of(run))
    if not good:
        return Cause("spread")
    edge = edges.parting(forks, good)
    if edge and not _passes_until(forks, good, edge):
        return _beyond_an_edge(forks, run, edge, good)
    cause = _carry(forks, _until(good, edge))
    if cause.outcome != "found":
        return cause
    earlier = good[: good.index(cause.executions[0])]
    return replace(cause, hidden=[each for each in earlier if forks.changed_fields(each)])


def _beyond_an_edge(forks: Forks, run: Run, edge: Execution, good: list[Execution]) -> Cause:
    """Values cannot be carried to another path. The good run's own code can take over, though."""
    graph, original = run._driver.graph, forks.original
    if graph and (graph is not original._driver.graph or run.variant != original.variant):
        cause = by_reference(forks, Setup(run.variant, graph))
        if cause.outcome != "never":
            return cause
    if edge.at <= good[0].at and edges.nodes_of(run) == edges.nodes_of(original):
        return Cause("routing", [edge], proof=Fork("", edge.at, turns_of(run), None, True, 0))
    return Cause("spread", [edge])


def _until(good: list[Execution], edge: Execution | None) -> list[Execution]:
    return [each for each in good if edge is None or each.at <= edge.at]


def _passes_until(forks: Forks, good: list[Execution], edge: Execution) -> bool:
    return bool(shared := _until(good, edge)) and forks.carried(shared).passed


def _at_edge(forks: Forks, edge: Execution, good: list[Execution], fork: Fork) -> Cause:
    """`fork` takes the other path there and passes, and no later fork does."""
    added = edges.strangers(list(forks.executions.values()), edge, fork.run)
    removed = edges.strangers(good, edge, forks.original)
    for new, old in zip_longest(added, removed[: len(added)]):
        changed = replace(new, writes=old.writes if old else {})
        words = f"the good values of {old.node!r}" if old else f"{new.node!r} left out"
        if (proof := forks.carried([changed], change=words)).passed:
            cause = Cause("added", [changed], forks.changed_fields(changed), proof)
            return replace(cause, outcome="renamed", former=old.node) if old else cause
    if len(removed) > len(added):
        gone = removed[len(added)]
        return Cause("removed", [gone], list(gone.writes), fork)
    if added and (removed or not edges.routers_after(edge.node, forks.original)):
        # What the new nodes wrote is not at fault, so it is where the last of them leads.
        edge = replace(added[-1], routes=(removed or [edge])[-1].routes)
    return Cause("routing", [edge], proof=fork)


def in_first_step(forks: Forks, good: list[Execution]) -> Cause | None:
    """If the step at which that run leaves the original is enough."""
    return _carry(forks, good) if forks.carried(_first_step(good)).passed else None


def _from_donors(forks: Forks, donors: list[list[Execution]]) -> Cause:
    """Each donor leaves the original at the last step from which a fork can still pass."""
    for good in donors[:MOST_DONORS]:
        if cause := in_first_step(forks, good):
            return cause
    first = donors[0][0]
    later = _carry(forks, donors[0])
    if later.outcome == "spread":
        return later
    # A later node's good values may pass alone, as they hold what the first one got right.
    is_named = any(each.at == first.at for each in later.executions)
    return _together(forks, [*later.executions] if is_named else [first, *later.executions])


def _carry(forks: Forks, good: list[Execution]) -> Cause:
    def passes(executions: Sequence[Execution]) -> bool:
        return forks.carried(executions).passed

    good = edges.on_shared_paths(forks, good)
    if passes(_first_step(good)):
        good = _first_step(good)
    elif not passes(good):
        return Cause("spread", good[:1])
    found = needed(good, passes, MOST_STEPS_NAMED)
    return _together(forks, found) if len(found) > 1 else _narrowed_to_fields(forks, found[0])


def _together(forks: Forks, found: list[Execution]) -> Cause:
    """One node that is at fault in several passes is one cause."""
    differing = [each for each in found if forks.changed_fields(each)] or found
    is_one_node = len({each.node for each in differing}) == 1
    if is_one_node and (proof := forks.carried(differing)).passed:
        return Cause("found", differing, forks.changed_fields(differing[0]), proof)
    return Cause("several", found)


def _narrowed_to_fields(forks: Forks, good: Execution) -> Cause:
    whole, fields, own = forks.carried([good]), forks.changed_fields(good), forks.counterpart(good)
    if len(fields) < 2 or not own:
        return Cause("routing" if own and not fields else "found", [good], fields, whole)
    kept = needed(fields, lambda some: forks.carried([good], some).passed, MOST_STEPS_NAMED)
    proof = whole if len(kept) == len(fields) else forks.carried([good], kept)
    return Cause("found", [good], kept, proof)


def _first_step(good: list[Execution]) -> list[Execution]:
    return [each for each in good if each.at == good[0].at]
