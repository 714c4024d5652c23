"""Finds what a node should have replied in each case, in the cheapest way that gives it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage

from workbench.blame.forks import Forks
from workbench.cases.case import answer_in
from workbench.cases.text import plain
from workbench.history.failures import in_words
from workbench.improve.candidates import Outcome
from workbench.improve.examples import Example
from workbench.improve.spelling import Spelling, accepted, spelling_of
from workbench.improve.subject import Subject
from workbench.improve.trials import Trials
from workbench.models.finishes import is_complete
from workbench.variant.examples import Message
from workbench.variant.record import Variant

LOSSES_TRIED = 3
LOSSES_SAMPLED, SAMPLES = 10, 3


def right_replies(subject: Subject) -> dict[int, Example]:
    """By case. They are looked for once, when a proposer first needs them."""
    if subject.right is None:
        subject.right = _found(subject)
    return subject.right


def _found(subject: Subject) -> dict[int, Example]:
    trials, node = subject.trials, subject.node
    if not subject.attempts:
        subject.notes.append(
            "It could not try examples, since that node's calls hold more than text and tool calls."
        )
        return {}
    lost = [loss.case for loss in trials.losses(trials.current) if loss.case in subject.attempts]
    right = _passed(subject, subject.outcomes.values()) | _corrected(subject, lost)

    def learn(variant: Variant, cases: list[int], repeats: int) -> list[Outcome]:
        trials.check_budget(len(cases) * repeats, trials.current)
        trials.meter.show(f"looking for right replies to {len(cases)} lost cases")
        outcomes = trials.run(variant, cases, repeats)
        right.update(_passed(subject, outcomes))
        return outcomes

    if subject.teacher and (left := [case for case in lost if case not in right]):
        taught = learn(Variant(model={node: subject.teacher}), left, 1)
        if all(each.run.status == "failed" for each in taught):
            subject.notes.append(f"The teacher failed: {in_words(taught[0].run.message or '')}")
    if left := [case for case in lost if case not in right]:
        learn(Variant(options={node: {"temperature": 1}}), left[:LOSSES_SAMPLED], SAMPLES)
    if lost and right.keys().isdisjoint(lost):
        advice = "" if subject.teacher else " Try teacher=."
        subject.notes.append(
            f"No right reply was found for a lost case, to show as an example.{advice}"
        )
    return dict(sorted(right.items()))


def _passed(subject: Subject, outcomes: Iterable[Outcome]) -> dict[int, Example]:
    good = filter(subject.trials.is_good, outcomes)
    return {each.case: whole for each in good if (whole := _whole_exchange(subject, each))}


def _whole_exchange(subject: Subject, outcome: Outcome) -> Example | None:
    exchange = subject.exchange(outcome)
    return exchange if exchange and is_complete(outcome.calls(subject.node)[-1].finish) else None


def _corrected(subject: Subject, lost: list[int]) -> dict[int, Example]:
    """From the cases' own columns."""
    called = {case: right for case in lost if (right := _with_listed_calls(subject, case))}
    spelling = None if called else _seen_in_replies(subject) or _passing_as_reply(subject)
    for case in lost if spelling else ():
        wrong = subject.attempts[case]
        if spelling and (reply := spelling.corrected(wrong.reply, _labels(subject, case))):
            called[case] = replace(wrong, reply=reply)
    return called


def _labels(subject: Subject, case: int) -> Mapping[str, Any]:
    return subject.trials.plan.cases.cases[case]


def listed_call(subject: Subject, case: int) -> Message | None:
    """The first of the tool calls that the case says its one request should lead to."""
    column = subject.trials.plan.design.scorers[subject.trials.aim].expected
    listed = accepted(answer_in(_labels(subject, case), column)) if column else []
    if not listed or len(subject.outcomes[case].run._history.turns()) > 1:
        return None
    first = listed[0] if isinstance(listed[0], dict) else {"name": listed[0]}
    call = {"name": str(first.get("name")), "args": first.get("args") or {}}
    return call if call["name"] in subject.tools else None


def _with_listed_calls(subject: Subject, case: int) -> Example | None:
    if (call := listed_call(subject, case)) is None:
        return None
    required = subject.tools[call["name"]].get("parameters", {}).get("required", ())
    if set(required) - call["args"].keys():
        return None
    wrong = subject.attempts[case]
    asked = wrong.before[: len(wrong.before) - len(wrong.turn) + 2]
    return Example(asked, {"role": "assistant", "content": "", "tool_calls": [call]}, wrong.density)


def _seen_in_replies(subject: Subject) -> Spelling | None:
    """It is found if the node's reply is seen to hold the value that is scored."""
    trials = subject.trials
    seen: dict[str, list[tuple[str, dict[str, Any]]]] = {}
    for outcome in subject.outcomes.values():
        if (example := _whole_exchange(subject, outcome)) is None:
            continue
        for column, expected in _beside_the_input(trials, outcome).items():
            answers = accepted(expected) if trials.is_good(outcome) else []
            value = answers[0] if len(answers) == 1 else _output_for(trials, column, outcome)
            if value is not None:
                seen.setdefault(column, []).append((str(value), example.reply))
    found = [spelling_of(column, pairs) for column, pairs in seen.items()]
    return max(filter(None, found), key=lambda each: each[0], default=(0, None))[1]


def _passing_as_reply(subject: Subject) -> Spelling | None:
    """The column whose value, put where the reply went, turns most of a few losses."""
    trials = subject.trials
    scored = [loss for loss in trials.losses(trials.current) if trials.aim in loss.result.scores]
    some = [loss for loss in scored if loss.run.status == "finished"][:LOSSES_TRIED]
    passing = [column for loss in some for column in _columns_that_pass(subject, loss)]
    column = max(passing, key=passing.count, default=None)
    return None if column is None or passing.count(column) <= len(some) / 2 else Spelling(column)


def _columns_that_pass(subject: Subject, loss: Outcome) -> list[str]:
    """None do if another node calls a model later: it could just read the answer off."""
    trials, node, example = subject.trials, subject.node, subject.attempts.get(loss.case)
    if example is None or not example.reply["content"] or loss.calls()[-1].node != node:
        return []
    scorer = trials.plan.scorers[trials.aim]
    forks = Forks(loss.run, scorer, _labels(subject, loss.case), trials.meter, trials.plan.answers)
    execution = {each.node: each for each in forks.executions.values()}.get(node)  # its last
    if execution is None:
        return []
    passing = []
    for column, expected in _beside_the_input(trials, loss).items():
        for value in accepted(expected)[:1]:
            writes = _with_reply(execution.writes, example.reply["content"], str(value))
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
    inputs.add("turns")
    return {column: value for column, value in case.items() if plain(column) not in inputs}


def _output_for(trials: Trials, column: str, outcome: Outcome) -> Any:
    """What a run gave in place of the value in that column."""
    traits = trials.plan.design.scorers[trials.aim]
    is_label = traits.expected is not None and plain(traits.expected) == plain(column)
    output = outcome.run.output
    return output.get(traits.field if is_label else column) if type(output) is dict else None
