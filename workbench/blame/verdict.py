"""What blame found, in plain words: the cause, how sure that is, and what it cost."""

from collections.abc import Iterator, Sequence

from workbench.blame.causes import MOST_STEPS_NAMED, Cause
from workbench.blame.forks import Execution, Fork, Forks, is_edited
from workbench.experiments.results import phrases
from workbench.models.request import is_sampled
from workbench.run import Run
from workbench.store.events import ToolEvent
from workbench.variant.record import Variant

NOBODY = "No single step is shown to be the cause"


def verdict(cause: Cause, forks: Forks, against: object) -> str:
    sentences = [_finding(cause, forks, against)]
    if cause.proof:
        sentences += _certainty(cause, forks, against)
    own, spent = forks.cost_from(0), forks.meter.spent.since(forks.spent_before)
    share = f", {spent.tokens / own:.1f} times the run's own" if own else ""
    sentences.append(f"It took {phrases.count(len(forks.tried), 'fork')} and {spent}{share}.")
    return " ".join(sentences)


def _finding(cause: Cause, forks: Forks, against: object) -> str:
    match cause.outcome:
        case "found":
            values = _listed([repr(name) for name in cause.fields]) or "result"
            return (
                f"The failure starts in {_named(cause.executions[0], forks)}. With only its "
                f"{values} replaced, the run passes."
            )
        case "routing":
            good = cause.executions[0]
            own = forks.executions[good.address]
            return (
                f"The failure starts in the edge after {_named(good, forks)}. The node wrote the "
                f"same, but the run went on to {_listed(own.routes) or 'the end'}, and the one "
                f"that passes to {_listed(good.routes) or 'the end'}."
            )
        case "several" if len(cause.executions) > MOST_STEPS_NAMED:
            return f"{NOBODY}: it passes only when more than {MOST_STEPS_NAMED} nodes change."
        case "several":
            count = "two" if len(cause.executions) == 2 else "three"
            nodes = _listed([_named(each, forks) for each in cause.executions])
            return f"{NOBODY}: {count} are needed together, {nodes}."
        case "spread":
            where = (
                f" The two part at {_named(cause.executions[0], forks)}."
                if cause.executions
                else ""
            )
            return (
                f"{NOBODY}: the run fails even with all the values of the one that passes, so the "
                f"fault may be in an edge, or outside the nodes' results.{where}"
            )
        case "never" if against is None:
            return (
                f"{NOBODY}: asking again never passed, so it does not look like bad luck. Give a "
                "Variant, a graph or a Run that passes as against=."
            )
        case "never" if forks.tried[-1].run.status == "failed":
            return f"{NOBODY}: the reference raises an error ({forks.tried[-1].run.message})."
        case "never" if not isinstance(against, Variant) and forks.original.variant.overrides():
            return (
                f"{NOBODY}: the other graph does not pass under this run's Variant. To try with "
                "none, give against=wb.Variant(), or a Run that passes."
            )
        case "never" if forks.original._history.events(ToolEvent):
            return (
                f"{NOBODY}: the reference does not pass with this run's tool results, which forks "
                "get again. If a tool may be at fault, give a Run that passes as against=."
            )
        case "never":
            return f"{NOBODY}: the reference does not pass on this input either."
        case "unclear":
            return (
                f"{NOBODY}: {_tally(_samples(forks))} forks that asked again passed, with no step "
                "at which the chance clearly drops. Give a Run that passes as against=."
            )
        case "no calls":
            return (
                f"{NOBODY}: no model call was seen, so there is nothing to ask again. Give a graph "
                "or a Run that passes as against=."
            )
        case "flaky":
            edited = is_edited(forks.original)
            why = "an edit made by hand" if edited else "chance, a side effect or changed code"
            return f"{NOBODY}: a fork with no change passes, so the failure comes from {why}."
        case "budget":
            return f"{NOBODY}: the budget ran out first. The same call with a higher one goes on."


def _certainty(cause: Cause, forks: Forks, against: object) -> Iterator[str]:
    step = cause.executions[0].step
    if against is None:
        early = [fork for fork in _samples(forks) if fork.step <= step]
        late = [fork for fork in _samples(forks) if fork.step > step]
        after = f", and {_tally(late)} that began after it" if late else ""
        yield f"Of the forks that asked again, {_tally(early)} that began in time passed{after}."
        if untested := _without_calls(forks, before=step):
            yield (
                f"Asking again cannot test {_listed(untested)} before it, where no model is "
                "called. For that, give a graph or a Run that passes as against=."
            )
        if sum(fork.passed for fork in early) == 1:
            yield "One passing fork could be luck."
            return
    assert cause.proof is not None
    later = [call for call in cause.proof.run._history.calls() if call.step > step]
    if any(call.key is None or is_sampled(call.request) for call in later):
        yield "Later steps sample their replies, so one passing fork could be luck."
    if isinstance(against, Run) and cause.hidden:
        yield (
            f"The good run differs earlier too, from {_named(cause.hidden[0], forks)}, but those "
            "values alone do not make it pass."
        )


def _without_calls(forks: Forks, before: int) -> list[str]:
    """The nodes of earlier steps that asked no model."""
    asking = {call.step for call in forks.calls}
    earlier = (each for each in forks.executions.values() if each.step < before)
    return list(dict.fromkeys(repr(each.node) for each in earlier if each.step not in asking))


def _named(execution: Execution, forks: Forks) -> str:
    same = [each for each in forks.executions.values() if each.node == execution.node]
    addresses = [each.address for each in same]
    which = ""
    if len(same) > 1 and execution.address in addresses:
        which = f" (its run {addresses.index(execution.address) + 1} of {len(same)})"
    return f"step {execution.step}, node {execution.node!r}{which}"


def _samples(forks: Forks) -> list[Fork]:
    return [fork for fork in forks.tried if fork.sample]


def _tally(forks: Sequence[Fork]) -> str:
    return f"{sum(fork.passed for fork in forks)} of {len(forks)}"


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
