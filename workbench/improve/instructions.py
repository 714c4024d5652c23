"""Has a model write instructions from the losses. Small models do this poorly."""

from collections.abc import Iterator

from workbench.history.plain import short
from workbench.improve.candidates import Candidate, CannotPropose, Outcome, Overrides, Part
from workbench.improve.examples import said_in
from workbench.improve.right_replies import right_replies
from workbench.improve.subject import Subject
from workbench.models.overrides import system_position
from workbench.models.request import text_of

LOSSES_SHOWN = 5
LONGEST_QUOTE = 400  # characters
ASK = """\
An assistant gave the wrong replies below.

{losses}

Write at most four sentences of instructions that would make it reply rightly to these requests \
and to others like them. Use the language of the requests. Reply with the instructions alone."""


def instructions(subject: Subject) -> Iterator[Candidate]:
    """Advice, added to the node's system message."""
    trials = subject.trials
    lost = [loss.case for loss in trials.losses(trials.best) if loss.case in subject.attempts]
    lost = [case for case in lost if not trials.is_good(subject.outcomes[case])]
    lost.sort(key=lambda case: case not in subject.blames)
    if shown := lost[: min(LOSSES_SHOWN, len(trials.cases) // 4)]:
        _added(subject, "")  # It raises before anything is spent.
        losses = "\n\n".join(_described(subject, subject.outcomes[case]) for case in shown)
        advice = subject.server.ask(ASK.format(losses=losses), subject.teacher)
        overrides = _added(subject, advice)
        yield trials.best.plus(Part("advice", "added instructions", overrides, subject.like(shown)))


def _added(subject: Subject, advice: str) -> Overrides:
    """After the last fixed sentence, so that what is filled in goes on being filled in."""
    positions = [system_position(messages) for messages in subject.requests]
    if all(position is None for position in positions):
        return {"system": {subject.node: advice}}
    for sentence in reversed([each.strip() for run in subject.fixed_passages for each in run]):
        if sentence and all(
            position is not None
            and sentence in text_of(messages[position])
            and "\0".join(map(text_of, messages)).count(sentence) == 1
            for messages, position in zip(subject.requests, positions, strict=True)
        ):
            return {"replace": {subject.node: {sentence: f"{sentence}\n{advice}"}}}
    raise CannotPropose("The node's system message has no fixed sentence to put them after.")


def _described(subject: Subject, loss: Outcome) -> str:
    """The call that blame points to, with the request that led to it."""
    blame = subject.blames.get(loss.case)
    wrong = subject.exchange(loss, blame.lead if blame else None) or subject.attempts[loss.case]
    right = right_replies(subject).get(loss.case)
    lines = [("Request", wrong.turn[0]["content"])]
    for message in wrong.turn[1:-1]:
        lines.append(
            ("Tool result" if message["role"] == "tool" else "It called", said_in(message))
        )
    lines.append(("Wrong reply", said_in(wrong.reply)))
    if right:
        replies = (said_in(each) for each in right.turn if each["role"] == "assistant")
        lines.append(("Right reply", ", then ".join(replies)))
    lines.append(("What is wrong", loss.result.reasons.get(subject.trials.aim, "")))
    return "\n".join(f"{name}: {short(text, LONGEST_QUOTE)}" for name, text in lines if text)
