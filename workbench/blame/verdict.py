"""What blame found, in plain words: the cause, what to change, how sure that is, and its cost."""

from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.constants import START

from workbench.blame import edges
from workbench.blame.causes import MOST_STEPS_NAMED, Cause
from workbench.blame.conversation import BEGINNING, Execution, Moment, is_edited
from workbench.blame.forks import Fork, Forks
from workbench.blame.suspects import Sign, Suspect
from workbench.experiments.results import phrases
from workbench.experiments.tool_calls import Call
from workbench.history.failures import in_words
from workbench.history.plain import as_text, short
from workbench.models.request import is_sampled
from workbench.run import Run
from workbench.store.events import ToolEvent
from workbench.variant.record import Variant

NOBODY = "No single step is shown to be the cause"
HABITS = {
    "routing": "is followed by a wrong turn",
    "added": "was added",
    "removed": "was removed",
    "renamed": "took another node's place",
}


def verdict(cause: Cause, forks: Forks, against: object) -> str:
    if cause.proof:
        sentences = [*_finding(cause, forks, against), *_certainty(cause, forks, against)]
    else:
        sentences = [f"{NOBODY}: {_why_not(cause, forks, against)}"]
    if lead := best_lead(cause):
        named = _named(lead.execution, forks)
        sentences.insert(0, f"The best lead, unproven, is {named}. {lead.evidence}")
    if cause.repair:
        sentences.append("The repair is a Variant under which this input passes.")
    if waiting := sum(fork.run.status == "waiting" for fork in forks.tried):
        sentences.append(
            f"{phrases.count(waiting, 'fork')} could not be scored, for a question that the run "
            "was never asked. Give answers= to reply to those."
        )
    own = forks.cost_from(BEGINNING)
    share = f", {forks.spent.tokens / own:.1f} times the run's own" if own else ""
    sentences.append(f"It took {phrases.count(len(forks.tried), 'fork')} and {forks.spent}{share}.")
    return " ".join(sentences)


def best_lead(cause: Cause) -> Suspect | None:
    """Unless the forks have shown more than the record does."""
    is_open = not cause.proof and not cause.executions and cause.outcome != "flaky"
    return cause.suspects[0] if is_open and cause.suspects else None


def habit(cause: Cause, against: object) -> str:
    """What a proven cause does, in words that fit every case in which it does so."""
    if cause.outcome in HABITS:
        return HABITS[cause.outcome]
    if suspect := _suspect_at(cause):
        return suspect.sign.value
    return "gives a bad result" if against is None else "does worse than in the run that passes"


def _suspect_at(cause: Cause) -> Suspect | None:
    telling = (each for each in cause.suspects if each.sign is not Sign.WRITES)
    return next((each for each in telling if each.execution.key == cause.executions[0].key), None)


def _finding(cause: Cause, forks: Forks, against: object) -> Iterator[str]:
    good = cause.executions[0]
    named = _named(good, forks)
    if cause.outcome == "routing":
        yield _wrong_turn(good, forks)
        return
    if cause.outcome == "removed":
        yield f"The failure starts where node {good.node!r} is missing, in step {good.step}."
        yield "The run that passes has it. Put it back."
        return
    yield f"The failure starts in {named}."
    if cause.outcome == "added":
        yield "The run that passes has no such node, and this one passes without it. Take it out."
        return
    if cause.outcome == "renamed":
        yield f"It stands where the run that passes has {cause.former!r}."
    if len(cause.executions) > 1:
        yield f"That node is at fault in {len(cause.executions)} of its runs."
    suspect = _suspect_at(cause)
    if suspect and (against is None or cause.advice):
        yield suspect.evidence
    yield cause.advice or _difference(cause, forks)
    if against is None and not cause.advice:
        yield (
            "That came of asking again, so the model can do it, but not reliably. Make that "
            "node's prompt more exact, or give it examples or a larger model."
        )


def _wrong_turn(good: Execution, forks: Forks) -> str:
    routers = _listed([repr(name) for name in edges.routers_after(good.node, forks.original)])
    edge = f"the router {routers}" if routers else "the edge"
    place = "before the first node" if good.node == START else f"after {_named(good, forks)}"
    ours = _listed([repr(node) for node in edges.own_routes(forks, good)]) or "the end"
    theirs = _listed([repr(node) for node in good.routes]) or "the end"
    return (
        f"The failure starts in {edge} {place}. With the same values, the run went on to {ours}, "
        f"and the one that passes to {theirs}. Send it there."
    )


def _difference(cause: Cause, forks: Forks) -> str:
    good = cause.executions[0]
    own = forks.counterpart(good)
    fields = cause.fields[:MOST_STEPS_NAMED]
    if own is None or not fields:
        return "It did not finish, and with the result of the run that passes, this one does too."
    ours, theirs = (_listed([_deed(side, name) for name in fields]) for side in (own, good))
    return f"It {ours}. The run passes if it had {theirs}."


def _deed(execution: Execution, field: str) -> str:
    """In words that follow both "it" and "it had"."""
    if field not in execution.writes:
        return f"left {field!r} alone"
    value: Any = execution.writes[field]
    last = value[-1] if isinstance(value, list) and value else value
    if not isinstance(last, BaseMessage):
        text = short(as_text(value), 80)
        return (
            f"set {field!r} to {text!r}" if isinstance(value, str) else f"set {field!r} to {text}"
        )
    if calls := getattr(last, "tool_calls", None):
        return f"called {_listed([str(Call(each['name'], each['args'])) for each in calls])}"
    return f"{'returned' if last.type == 'tool' else 'said'} {short(last.text, 80)!r}"


def _why_not(cause: Cause, forks: Forks, against: object) -> str:
    match cause.outcome:
        case "several" if len(cause.executions) > MOST_STEPS_NAMED:
            return f"it passes only when more than {MOST_STEPS_NAMED} nodes change."
        case "several":
            count = "two" if len(cause.executions) == 2 else "three"
            nodes = _listed([_named(each, forks) for each in cause.executions])
            return f"{count} are needed together, {nodes}."
        case "spread":
            parting = [f" The two part at {_named(each, forks)}." for each in cause.executions]
            return (
                "the run fails even with all the values of the one that passes, so the fault may "
                f"be in an edge, or outside the nodes' results.{''.join(parting)}"
            )
        case "never" if against is None:
            return (
                "the changes that were tried never passed. For a proof, give a Variant, a graph or "
                "a Run that passes as against=."
            )
        case "never" if forks.tried[-1].run.status == "failed":
            return f"the reference raises an error ({in_words(forks.tried[-1].run.message or '')})."
        case "never" if not isinstance(against, Variant) and forks.original.variant.overrides():
            return (
                "the other graph does not pass under this run's Variant. To try with none, give "
                "against=wb.Variant(), or a Run that passes."
            )
        case "never" if forks.original._history.events(ToolEvent):
            return (
                "the reference does not pass with this run's tool results, which forks get again. "
                "If a tool may be at fault, give a Run that passes as against=."
            )
        case "never":
            return "the reference does not pass on this input either."
        case "unclear":
            return (
                f"{_tally(_samples(forks))} forks that asked again passed, with no step at which "
                "the chance clearly drops. Give a Run that passes as against=."
            )
        case "no calls":
            return (
                "no model call was seen, so there is nothing to ask again. Give a graph or a Run "
                "that passes as against=."
            )
        case "flaky":
            edited = is_edited(forks.original)
            why = "an edit made by hand" if edited else "chance, a side effect or changed code"
            return f"a fork with no change passes, so the failure comes from {why}."
    return "the budget ran out first. The same call with a higher one goes on."


def _certainty(cause: Cause, forks: Forks, against: object) -> Iterator[str]:
    at = cause.executions[0].at
    if against is None and not cause.advice:
        early = [fork for fork in _samples(forks) if fork.at <= at]
        late = [fork for fork in _samples(forks) if fork.at > at]
        after = f", and {_tally(late)} that began after it" if late else ""
        yield f"Of the forks that asked again, {_tally(early)} that began in time passed{after}."
        if not _suspect_at(cause) and (untested := _without_calls(forks, before=at)):
            yield (
                f"Asking again cannot test {_listed(untested)} before it, where no model is "
                "called. For that, give a graph or a Run that passes as against=."
            )
        if sum(fork.passed for fork in early) == 1:
            yield "One passing fork could be luck."
            return
    assert cause.proof is not None
    later = [
        call
        for turn, run in enumerate(cause.proof.turns)
        for call in run._history.calls()
        if Moment(turn, call.step) > at
    ]
    if any(call.key is None or is_sampled(call.request) for call in later):
        yield "Later steps sample their replies, so one passing fork could be luck."
    if isinstance(against, Run) and cause.hidden:
        yield (
            f"The good run differs earlier too, from {_named(cause.hidden[0], forks)}, but those "
            "values alone do not make it pass."
        )


def _without_calls(forks: Forks, before: Moment) -> list[str]:
    """The nodes of earlier steps that asked no model."""
    asking = {at for at, _ in forks.calls}
    earlier = (each for each in forks.executions.values() if each.at < before)
    return list(dict.fromkeys(repr(each.node) for each in earlier if each.at not in asking))


def _named(execution: Execution, forks: Forks) -> str:
    own = (each for each in forks.executions.values() if each.at.turn == execution.at.turn)
    same = [each.key for each in own if each.node == execution.node]
    which = ""
    if len(same) > 1 and execution.key in same:
        which = f" (its run {same.index(execution.key) + 1} of {len(same)})"
    turn = f"turn {execution.at.turn + 1}, " if len(forks.turns) > 1 else ""
    return f"{turn}step {execution.step}, node {execution.node!r}{which}"


def _samples(forks: Forks) -> list[Fork]:
    return [fork for fork in forks.tried if fork.sample]


def _tally(forks: Sequence[Fork]) -> str:
    return f"{sum(fork.passed for fork in forks)} of {len(forks)}"


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
