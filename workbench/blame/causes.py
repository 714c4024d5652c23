"""Finds the cause of a failure in two moves.

First find a run that passes and leaves the original as late as can be. Then carry its values over
to the original, and keep only those that are needed.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from workbench.blame.forks import Execution, Fork, Forks
from workbench.blame.probes import Collapse, needed, shortest_prefix
from workbench.history.structure import Graph
from workbench.run import Run
from workbench.variant.record import Variant

SURE_ENOUGH = 0.9
MOST_SAMPLES = 40
MOST_STEPS_NAMED = 3
MOST_DONORS = 3  # passing forks whose values are tried, before two steps are said to be needed
Outcome = Literal[
    "found",  # one node's values turn the result
    "routing",  # the values are right, and the edge after a node is not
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


def by_asking_again(forks: Forks) -> Cause:
    steps = sorted({call.step for call in forks.calls})
    if not steps:
        return Cause("no calls")
    collapse = Collapse([forks.cost_from(step) for step in steps])
    samples = Counter[int]()
    passing: list[list[Execution]] = []
    while collapse.likeliest()[1] < SURE_ENOUGH and samples.total() < MOST_SAMPLES:
        start = collapse.next_start()
        samples[start] += 1
        fork = forks.sampled(steps[start], samples[start])
        if fork.passed and (good := forks.from_first_difference(fork.run)):
            passing.append(good)
            # Up to its first difference it is the original, so it speaks for that step too.
            start = max(start, sum(step <= good[0].step for step in steps) - 1)
        collapse.observe(start, fork.passed)
    position, chance = collapse.likeliest()
    if not passing:
        return Cause("never")
    if position is None or chance < SURE_ENOUGH:
        return Cause("unclear")
    donors = [good for good in passing if good[0].step == steps[position]]
    return _from_donors(forks, donors) if donors else Cause("unclear")


def by_reference(forks: Forks, reference: Variant | Graph) -> Cause:
    if not forks.under(reference, 1).passed:
        return Cause("never")
    good = forks.from_first_difference(forks.under(reference, 1).run)
    if not good:
        return Cause("spread")
    latest_first = range(forks.last_step, good[0].step - 1, -1)
    found = shortest_prefix(latest_first, lambda steps: forks.under(reference, steps[-1]).passed)
    fork = forks.under(reference, found[-1] if len(found) < len(latest_first) else 1)
    good = forks.from_first_difference(fork.run)
    if good and _only_routes_differ(forks, good[0]) and not forks.carried(good[:1]).passed:
        return Cause("routing", good[:1], proof=fork)
    return _from_donors(forks, [good]) if good else Cause("spread")


def by_good_run(forks: Forks, run: Run) -> Cause:
    good = forks.from_first_difference(run)
    if not good:
        return Cause("spread")
    cause = _carry(forks, good)
    if cause.outcome != "found":
        return cause
    earlier = good[: good.index(cause.executions[0])]
    hidden = [each for each in earlier if forks.changed_fields(each)]
    return Cause("found", cause.executions, cause.fields, cause.proof, hidden)


def _from_donors(forks: Forks, donors: list[list[Execution]]) -> Cause:
    """Each donor leaves the original at the last step from which a fork can still pass."""
    for good in donors[:MOST_DONORS]:
        if forks.carried(_first_step(good)).passed:
            return _carry(forks, good)
    first = donors[0][0]
    later = _carry(forks, donors[0])
    if later.outcome == "spread":
        return later
    # A later node's good values may pass alone, as they hold what the first one got right.
    both = dict.fromkeys([first, *later.executions])
    if any(each.step == first.step for each in later.executions):
        both = dict.fromkeys(later.executions)
    return Cause("several", list(both))


def _carry(forks: Forks, good: list[Execution]) -> Cause:
    def passes(executions: Sequence[Execution]) -> bool:
        return forks.carried(executions).passed

    if passes(_first_step(good)):
        good = _first_step(good)
    elif not passes(good):
        return Cause("spread", good[:1])
    found = needed(good, passes, MOST_STEPS_NAMED)
    if len(found) > 1:
        return Cause("several", found)
    return _narrowed_to_fields(forks, found[0])


def _narrowed_to_fields(forks: Forks, good: Execution) -> Cause:
    whole, fields = forks.carried([good]), forks.changed_fields(good)
    if len(fields) < 2 or not forks.counterpart(good):
        return Cause("found", [good], fields, whole)
    kept = needed(fields, lambda some: forks.carried([good], some).passed, MOST_STEPS_NAMED)
    proof = whole if len(kept) == len(fields) else forks.carried([good], kept)
    return Cause("found", [good], kept, proof)


def _first_step(good: list[Execution]) -> list[Execution]:
    return [each for each in good if each.step == good[0].step]


def _only_routes_differ(forks: Forks, good: Execution) -> bool:
    return bool(forks.counterpart(good)) and not forks.changed_fields(good)
