"""Finds out whether a column of the cases holds what a node should have replied."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage

from workbench.blame.forks import Forks
from workbench.cases.case import plain
from workbench.improve import examples
from workbench.improve.examples import Example, Spelling
from workbench.improve.trials import Outcome, Trials
from workbench.models.finishes import is_complete

LOSSES_TRIED = 3


def attempt_in(outcome: Outcome, node: str) -> Example | None:
    """The node's last question and reply, though the reply may be cut off."""
    calls = outcome.calls(node)
    return Example.of(calls[-1]) if calls else None


def example_in(outcome: Outcome, node: str) -> Example | None:
    """The same, if the reply is whole."""
    attempt = attempt_in(outcome, node)
    return attempt if attempt and is_complete(outcome.calls(node)[-1].finish) else None


def spelling_for(trials: Trials, node: str) -> Spelling | None:
    return _seen_in_replies(trials, node) or _passing_as_reply(trials, node)


def _seen_in_replies(trials: Trials, node: str) -> Spelling | None:
    """It is found if the node's reply is seen to hold the value that is scored."""
    seen: dict[str, list[tuple[str, str]]] = {}
    for outcome in trials.current.outcomes.values():
        if (example := example_in(outcome, node)) is None:
            continue
        for column, value in _beside_the_input(trials, outcome).items():
            if not trials.is_good(outcome):
                value = _output_for(trials, column, outcome)
            if value is not None:
                seen.setdefault(column, []).append((str(value), example.answered))
    found = [examples.spelling_of(column, pairs) for column, pairs in seen.items()]
    return max(filter(None, found), key=lambda each: each[0], default=(0, None))[1]


def _passing_as_reply(trials: Trials, node: str) -> Spelling | None:
    """The column whose value, put where the reply went, turns most of a few losses."""
    scored = [loss for loss in trials.losses(trials.current) if trials.aim in loss.result.scores]
    some = [loss for loss in scored if loss.run.status == "finished"][:LOSSES_TRIED]
    passing = [column for loss in some for column in _columns_that_pass(trials, node, loss)]
    column = max(passing, key=passing.count, default=None)
    if column is None or passing.count(column) <= len(some) / 2:
        return None
    return Spelling(column, before="", after="", letters={})


def _columns_that_pass(trials: Trials, node: str, loss: Outcome) -> list[str]:
    """None do if another node calls a model later: it could just read the answer off."""
    example = attempt_in(loss, node)
    if example is None or loss.calls()[-1].node != node:
        return []
    scorer, case = trials.plan.scorers[trials.aim], trials.plan.cases.cases[loss.case]
    forks = Forks(loss.run, scorer, case, trials.meter)
    execution = {each.node: each for each in forks.executions.values()}.get(node)  # its last
    if execution is None:
        return []
    passing = []
    for column, value in _beside_the_input(trials, loss).items():
        writes = _with_reply(execution.writes, example.answered, str(value))
        changed = replace(execution, writes=writes)
        if forks.changed_fields(changed) and forks.carried([changed]).passed:
            passing.append(column)
    return passing


def _with_reply(written: Any, old: str, new: str) -> Any:
    match written:
        case str() if written.strip() == old.strip():
            return new
        case AIMessage():
            return written.model_copy(update={"content": _with_reply(written.content, old, new)})
        case list():
            return [_with_reply(each, old, new) for each in written]
        case dict():
            return {name: _with_reply(each, old, new) for name, each in written.items()}
    return written


def _beside_the_input(trials: Trials, outcome: Outcome) -> Mapping[str, Any]:
    """The values of a case that the graph is not given."""
    given = trials.plan.cases.inputs[trials.graph][outcome.case]
    inputs = set(map(plain, given)) if isinstance(given, dict) else set()
    case = trials.plan.cases.cases[outcome.case]
    return {column: value for column, value in case.items() if plain(column) not in inputs}


def _output_for(trials: Trials, column: str, outcome: Outcome) -> Any:
    """What a run gave in place of the value in that column."""
    traits = trials.plan.design.scorers[trials.aim]
    is_label = traits.expected is not None and plain(traits.expected) == plain(column)
    output = outcome.run.output
    return output.get(traits.field if is_label else column) if type(output) is dict else None
