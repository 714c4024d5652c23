"""The proposers of fewer tokens: no thinking, a shorter prompt, a smaller model."""

from collections import deque
from collections.abc import Iterator

from workbench.improve.candidates import Candidate, CannotPropose, Part
from workbench.improve.subject import Subject
from workbench.models.servers.directory import full_name

MOST_CUTS_TRIED = 12
SHORTEST_CUT = 20  # characters
MODELS_TRIED = 2


def no_thinking(subject: Subject) -> Iterator[Candidate]:
    if subject.thinks:
        off = Part("think", "thinking off", {"think": {subject.node: False}})
        yield subject.trials.best.plus(off)


def a_shorter_prompt(subject: Subject) -> Iterator[Candidate]:
    """Tries to cut each fixed passage whole, and if that hurts, each half of it."""
    waiting = deque(sorted(subject.fixed_passages, key=lambda each: -len("".join(each))))
    cut: list[str] = []
    for _ in range(MOST_CUTS_TRIED):
        waiting = deque(each for each in waiting if len("".join(each)) >= SHORTEST_CUT)
        if not waiting:
            return
        sentences = waiting.popleft()
        passages = [*cut, "".join(sentences)]
        about = f"a prompt that is {sum(map(len, passages)):,} characters shorter"
        part = Part("cuts", about, {"replace": {subject.node: dict.fromkeys(passages, "")}})
        yield subject.trials.best.plus(part)
        if subject.trials.best.parts.get("cuts") is part:
            cut = passages
        elif middle := len(sentences) // 2:
            waiting += [sentences[:middle], sentences[middle:]]


def smaller_models(subject: Subject) -> Iterator[Candidate]:
    """The smallest first, until one will do."""
    sizes = subject.server.sizes()
    if not (own := sizes.get(full_name(subject.server.model))):
        raise CannotPropose("The node's server does not say how large its models are.")
    smaller = sorted((size, name) for name, size in sizes.items() if size < own)
    for size, name in smaller[-MODELS_TRIED:]:
        if "model" not in subject.trials.best.parts:
            about = f"the model {name}, of {size / own:.0%} the size,"
            part = Part("model", about, {"model": {subject.node: name}}, weight=size / own)
            yield subject.trials.best.plus(part)
