"""What a request is about, and whether the documents cover it."""

import math
import re
from collections.abc import Iterable, Sequence

from pydantic import BaseModel, Field

from workbench.agents import Corpus, Passage, note
from workbench.agents.text import is_chinese, numbers, terms
from workbench.pipelines import roles
from workbench.pipelines.facts import Fact, as_facts, same, words_of

KNOWN_SHARE = 0.6  # of a topic's words, by weight, that the documents must have
LEAST_COVERAGE = 0.35  # of a topic, below which a passage is never used


class Topic:
    """The words of a request, each weighted by how rare it is in a corpus."""

    def __init__(self, corpus: Corpus, text: str) -> None:
        self.text = text
        shares = {word: corpus.share(word) for word in terms(text)}
        weights = {word: 2 - math.sqrt(share) for word, share in shares.items()}
        self.unknown = [word for word, share in shares.items() if not share]
        self.weights = {word: weights[word] for word in shares if word not in self.unknown}
        self.lacks_a_name = bool(names_in(text).intersection(self.unknown))
        known_share = sum(self.weights.values()) / (sum(weights.values()) or 1)
        self.is_covered = known_share >= KNOWN_SHARE and not self.lacks_a_name

    def covered(self, words: Iterable[str]) -> float:
        """The share of the topic that these words hold, from 0 to 1."""
        found = sum(self.weights.get(word, 0) for word in set(words))
        return found / (sum(self.weights.values()) or 1)

    def coverage(self, facts: Sequence[Fact]) -> float:
        return self.covered(words_of(facts))

    def _never_mentioned(self) -> str:
        spelt = {term: word for word in re.findall("[A-Za-z]+", self.text) for term in terms(word)}
        return ", ".join(repr(spelt.get(word, word)) for word in self.unknown)

    def why_not(self) -> str:
        detail = f": they never mention {self._never_mentioned()}" if self.unknown else ""
        return f"The documents do not cover {self.text!r}{detail}. No report was written."

    def note_gaps(self) -> None:
        """Say what the report must leave out, which makes it degraded."""
        if self.is_covered and self.unknown:
            note(f"The documents never mention {self._never_mentioned()}.")


def names_in(text: str) -> set[str]:
    """The names and years in a request. Nothing else in the documents can stand in for one."""
    found = re.findall(r"(?<=[a-z] )[A-Z]\w+|(?<!\d)(?:19|20)\d\d(?!\d)", text)
    if is_chinese(text):
        import rjieba  # Loading its dictionary takes a moment that English need not wait for.

        found += [word for word, kind in rjieba.tag(text) if kind == "ns"]  # places
    return set(terms(" ".join(found)))


class Subject(BaseModel):
    subject: str = Field(min_length=1, max_length=120)


reader = roles.Role(
    "subject",
    prompt="subject",
    tokens=60,
    reads=["request"],
    output=Subject,
    fallback=lambda values: Subject(subject=values["request"][:120]),
)


def topic_of(corpus: Corpus, request: str) -> Topic:
    """The request as it stands or, if it has words that the documents lack, its subject.

    Code cannot tell "outline kelp exports" from "Japanese kelp exports", so the model is asked
    which words are the subject. It may only leave words out, and never a name or a year.
    """
    whole = Topic(corpus, request)
    if not whole.unknown or not whole.weights or whole.lacks_a_name:
        return whole
    subject = reader.ask(request=request).subject
    if not names_in(request) <= set(terms(subject)) < set(terms(request)):
        return whole
    narrowed = Topic(corpus, subject)
    if not narrowed.is_covered:
        return whole
    note(f"The request was read as {subject!r}.", degraded=False)
    return narrowed


def best_facts(
    topic: Topic,
    passages: Sequence[Passage],
    have: Sequence[Fact],
    most: int,
    angle: str = "",
    near: float = 0.75,
) -> list[Fact]:
    """The sentences that say most about the topic, and its `angle`, and are not known yet.

    A passage counts if it covers at least `near` times as much of the topic as the best one.
    """
    coverages = [topic.covered(terms(f"{each.context} {each.text}")) for each in passages]
    enough = max(near * max(coverages, default=0), LEAST_COVERAGE)
    angle_words = set(terms(angle)) - topic.weights.keys()
    pool = [
        (2 * coverage - 0.03 * rank + _merit(fact, topic, angle_words), words_of([fact]), fact)
        for rank, (passage, coverage) in enumerate(zip(passages, coverages, strict=True))
        if coverage >= enough
        for fact in as_facts(passage)
    ]
    chosen: list[Fact] = []
    seen = words_of(have)
    while pool and len(chosen) < most:
        # What no fact speaks of yet comes first: of two countries, the other one.
        # Rounding makes ties fall the same way on every machine.
        scores = [round(merit + 3 * topic.covered(words - seen), 4) for merit, words, _ in pool]
        _, words, fact = pool.pop(scores.index(max(scores)))
        if not any(same(fact, other) for other in [*have, *chosen]):
            chosen.append(fact)
            seen |= words
    return chosen


def _merit(fact: Fact, topic: Topic, angle_words: set[str]) -> float:
    """Higher for a short sentence with a figure that has the topic's and the angle's words."""
    with_headings = words_of([fact])
    on_topic = topic.covered(terms(fact["claim"])) + topic.covered(with_headings)
    on_angle = len(angle_words & with_headings) / (len(angle_words) or 1)
    has_figure = bool(numbers(fact["quote"]))
    return on_topic + on_angle + 0.5 * has_figure - len(fact["claim"]) / 1000
