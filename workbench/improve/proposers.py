"""The ways to propose a candidate. Each is raced before its proposer is asked for the next."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean

from workbench.experiments.results.phrases import count
from workbench.history.plain import short
from workbench.improve import economy, examples
from workbench.improve.candidates import Candidate, Overrides, Part
from workbench.improve.examples import Example
from workbench.improve.instructions import instructions
from workbench.improve.proof import Goal
from workbench.improve.right_replies import listed_call, right_replies
from workbench.improve.subject import Subject
from workbench.models.request import is_sampled
from workbench.variant.record import each_override

Proposer = Callable[[Subject], Iterator[Candidate]]
NEAREST = (1, 3, 8)
GROWTH_ROUNDS, ADDED_PER_ROUND = 2, 4
REQUESTS_PER_TOOL, LONGEST_REQUEST = 3, 120  # characters
WORTH_SHORTENING = 0.7  # of the tokens


def temperature_0(subject: Subject) -> Iterator[Candidate]:
    if any(is_sampled(call.request) for call in subject.calls):
        overrides = {"options": {subject.node: {"temperature": 0}}}
        yield subject.trials.best.plus(Part("temperature", "temperature 0", overrides))


def repairs(subject: Subject) -> Iterator[Candidate]:
    """What made one lost case pass, unless that was only the teacher in the model's place."""
    for case, blame in subject.blames.items():
        overrides = blame.repair.overrides() if blame.repair else {}
        nodes = {each.node for each in each_override(overrides)}
        if subject.node in nodes and "model" not in overrides:
            part = Part("repair", "blame's repair", overrides, subject.like([case]))
            yield subject.trials.best.plus(part)


def tool_descriptions(subject: Subject) -> Iterator[Candidate]:
    """Tells the model, of each tool that it failed to call, some requests that need it."""
    missed: dict[str, list[int]] = {}
    for case, attempt in subject.attempts.items() if subject.tools else ():
        name = _tool_needed(subject, case)
        if name in subject.tools and attempt.tools[:1] != [name]:
            missed.setdefault(name, []).append(case)
    told, quoted = {}, []
    for name, cases in missed.items():
        quoted += cases[:REQUESTS_PER_TOOL]
        asked = [subject.attempts[case].turn[0]["content"] for case in cases[:REQUESTS_PER_TOOL]]
        listed = ", ".join(f'"{short(each, LONGEST_REQUEST)}"' for each in asked)
        described = subject.tools[name].get("description") or ""
        told[name] = f"{described} Call it for requests such as {listed}.".strip()
    if told:
        about = f"a new description of {' and '.join(map(repr, told))}"
        yield subject.trials.best.plus(Part("tools", about, {"tools": told}, subject.like(quoted)))


def _tool_needed(subject: Subject, case: int) -> str:
    """The first that the case lists, or that its right reply calls. Empty if there is none."""
    if subject.trials.is_good(subject.outcomes[case]):
        return ""
    if call := listed_call(subject, case):
        return str(call["name"])
    right = right_replies(subject).get(case)
    return right.tools[0] if right and right.tools else ""


def fixed_examples(subject: Subject, counts: slice) -> Iterator[Candidate]:
    for pool in _pools(subject):
        for size in examples.usual_counts(list(pool.values()))[counts]:
            yield from _showing(subject, pool, examples.balanced(pool.values(), size))


def nearest_examples(subject: Subject) -> Iterator[Candidate]:
    """All the examples, of which each request gets the nearest. Many are tried if a few won.

    Just one is not tried if fixed examples help, since those can be written into the source.
    """
    pool = next(_pools(subject), {})
    for size in NEAREST[1:] if "examples" in subject.trials.best.parts else NEAREST:
        fitting = {case: each for case, each in pool.items() if each.tokens * size <= subject.room}
        if len(examples.distinct(fitting.values())) < 3 * size:
            return
        part = _nearest(subject, fitting, size)
        yield subject.trials.best.plus(part)
        if size > 1 and subject.trials.best.parts.get("examples") is not part:
            return


def examples_of_losses(subject: Subject) -> Iterator[Candidate]:
    """Adds some that the best still gets wrong."""
    offered: list[Example] = []
    for _ in range(GROWTH_ROUNDS):
        best = subject.trials.best
        shown = best.parts["examples"].examples if "examples" in best.parts else ()
        for pool in _pools(subject) if shown else ():
            if shown[0] in pool.values():
                lost = [pool.get(loss.case) for loss in subject.trials.losses(best)]
                new = [each for each in lost if each and each not in offered]
                offered += (added := examples.balanced(new, ADDED_PER_ROUND))
                # Mixed in, since a small model leans to the answers that it read last.
                mixed = examples.balanced([*added, *shown], len(added) + len(shown))
                yield from _showing(subject, pool, mixed if added else [])
                break


def other_thinking(subject: Subject) -> Iterator[Candidate]:
    if subject.thinks:
        yield from economy.no_thinking(subject)
    elif subject.server.can_think():
        yield subject.trials.best.plus(
            Part("think", "thinking on", {"think": {subject.node: True}})
        )


def fewer_parts(subject: Subject) -> Iterator[Candidate]:
    """The best without each of its parts in turn, in case one adds nothing."""
    for kind in list(subject.trials.best.parts):
        if len(subject.trials.best.parts) > 1:
            yield subject.trials.best.minus(kind)


def _pools(subject: Subject) -> Iterator[dict[int, Example]]:
    """The right exchanges, cut short if they are long. Then whole, if no examples have helped."""
    if not (whole := right_replies(subject)):
        return
    fixed = {sentence for passage in subject.fixed_passages for sentence in passage}
    cut = {case: example.shortened(fixed) for case, example in whole.items()}
    share = sum(each.tokens for each in cut.values()) / sum(each.tokens for each in whole.values())
    if share < WORTH_SHORTENING:
        yield cut
    if share >= WORTH_SHORTENING or "examples" not in subject.trials.best.parts:
        yield whole


def _showing(
    subject: Subject, pool: dict[int, Example], wanted: list[Example]
) -> Iterator[Candidate]:
    """From at most half of the cases, since only the others can score it."""
    trials = subject.trials
    shown = examples.fitting(wanted, subject.room)[: len(trials.cases) // 2]
    if shown and trials.losses(trials.best):
        cases = [case for case, example in pool.items() if example in shown]
        is_cut = any(pool[case] != right_replies(subject)[case] for case in cases)
        yield trials.best.plus(
            Part(
                "examples",
                count(len(shown), "short example" if is_cut else "example"),
                {"examples": {subject.node: [each.messages for each in shown]}},
                subject.like(cases),
                examples=shown,
                tokens=_calls_per_run(subject) * sum(each.tokens for each in shown),
            )
        )


def _nearest(subject: Subject, pool: dict[int, Example], size: int) -> Part:
    def without(cases: Sequence[int]) -> Overrides:
        left_out = subject.like(cases)
        kept = examples.distinct(each for case, each in pool.items() if case not in left_out)
        messages = [each.messages for each in kept]
        return {"examples": {subject.node: messages}, "nearest": {subject.node: size}}

    about = f"the nearest {size} of {len(examples.distinct(pool.values()))} examples"
    tokens = _calls_per_run(subject) * size * fmean(each.tokens for each in pool.values())
    return Part("examples", about, without, tokens=tokens)


def _calls_per_run(subject: Subject) -> float:
    return len(subject.calls) / len(subject.trials.cases)


# The cheapest come first, so that the dearer must improve on them. The names are for the verdict.
PROPOSERS: dict[Goal, dict[str, Proposer]] = {
    "quality": {
        "temperature 0": temperature_0,
        "blame's repairs": repairs,
        "tool descriptions": tool_descriptions,
        "examples": partial(fixed_examples, counts=slice(1)),
        "the nearest examples": nearest_examples,
        "more examples": partial(fixed_examples, counts=slice(1, None)),
        "examples of its losses": examples_of_losses,
        "thinking": other_thinking,
        "instructions": instructions,
        "fewer changes": fewer_parts,
    },
    "tokens": {
        "thinking off": economy.no_thinking,
        "a shorter prompt": economy.a_shorter_prompt,
        "a smaller model": economy.smaller_models,
        "fewer changes": fewer_parts,
    },
}
