"""A change that a search tries, made of parts that can each be left out, and how it has done."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from statistics import fmean
from typing import Any

from workbench.experiments.records import Result, known_tokens
from workbench.improve.examples import Example
from workbench.run import Run
from workbench.store.records import CallRecord
from workbench.variant.record import Variant

Overrides = dict[str, Any]
MUCH_DEARER = 1.5  # times the tokens


class CannotPropose(Exception):
    """Why one way of proposing could not be tried, as a sentence for the verdict."""


@dataclass(frozen=True)
class Outcome:
    """One variant on one case."""

    case: int
    run: Run
    result: Result
    merit: dict[str, float | None]  # by scorer. Higher is better, and None does not apply.

    @property
    def tokens(self) -> int:
        return known_tokens(self.result.usage)

    def calls(self, node: str | None = None) -> list[CallRecord]:
        """Of all the turns of a conversation."""
        calls = (call for turn in self.run._history.turns() for call in turn.calls())
        return [call for call in calls if node in (None, call.node)]


@dataclass(frozen=True)
class Part:
    """One thing that a proposer would change."""

    kind: str  # A candidate has one part of each kind.
    about: str  # in words
    # A part that is made from all the cases gives them as they would be without some.
    overrides: Overrides | Callable[[Sequence[int]], Overrides]
    quoted: frozenset[int] = frozenset()  # the cases that it was made from, which cannot score it
    examples: Sequence[Example] = ()  # those that it always sends
    tokens: float = 0  # about how many it adds to a run
    weight: float = 1  # what a token costs with it, beside one of the current model's


@dataclass(eq=False)
class Candidate:
    parts: Mapping[str, Part] = field(default_factory=dict)  # by kind
    outcomes: dict[int, Outcome] = field(default_factory=dict)

    def plus(self, part: Part) -> "Candidate":
        return Candidate({**self.parts, part.kind: part})

    def minus(self, kind: str) -> "Candidate":
        return Candidate({name: part for name, part in self.parts.items() if name != kind})

    @property
    def about(self) -> str:
        return " and ".join(part.about for part in self.parts.values()) or "no change"

    @property
    def variant(self) -> Variant:
        return self.variant_for([])

    def variant_for(self, cases: Sequence[int]) -> Variant:
        """With none of these cases among its examples."""
        given = (part.overrides for part in self.parts.values())
        overrides = (each(cases) if callable(each) else each for each in given)
        return Variant(**reduce(_merged, overrides, {}))

    @property
    def quoted(self) -> set[int]:
        return {case for part in self.parts.values() for case in part.quoted}

    @property
    def is_made_from_all(self) -> bool:
        return any(callable(part.overrides) for part in self.parts.values())

    @property
    def weight(self) -> float:
        return math.prod(part.weight for part in self.parts.values())

    @property
    def tokens(self) -> float:
        """Per run."""
        return fmean(each.tokens for each in self.outcomes.values()) if self.outcomes else math.nan

    def price_beside(self, other: "Candidate") -> float:
        """What it costs as a multiple of what the other does, on the cases that both have run."""
        shared = self.outcomes.keys() & other.outcomes.keys()
        ours, theirs = (sum(each.outcomes[n].tokens for n in shared) for each in (self, other))
        return ours * self.weight / (theirs * other.weight) if ours and theirs else 1

    def score(self, scorer: str) -> float:
        """The mean. A run with no score counts as a no, or else is left out."""
        scores = [each.result.scores.get(scorer, False) for each in self.outcomes.values()]
        if any(type(score) is float for score in scores):
            scores = [score for score in scores if type(score) is float]
        known = [score for score in scores if score is not None]
        return fmean(known) if known else math.nan

    def lead(self, other: "Candidate", scorer: str) -> int:
        """The cases that it wins, less those that it loses."""
        return sum(self._differences(other, scorer))

    def trails(self, other: "Candidate", scorer: str) -> bool:
        """Whether it is behind by more than one standard error of a coin toss."""
        differences = self._differences(other, scorer)
        return -sum(differences) > math.sqrt(len(differences))

    def _differences(self, other: "Candidate", scorer: str) -> list[int]:
        differences = []
        for case in self.outcomes.keys() & other.outcomes.keys():
            ours, theirs = self.outcomes[case].merit[scorer], other.outcomes[case].merit[scorer]
            if ours is not None and theirs is not None and ours != theirs:
                differences.append(1 if ours > theirs else -1)
        return differences


def _merged(first: Any, second: Any) -> Any:
    if not isinstance(first, dict) or not isinstance(second, dict):
        return second
    return first | {name: _merged(first.get(name), value) for name, value in second.items()}
