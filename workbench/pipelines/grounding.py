"""Holding a model's prose to the facts. Code finds each sentence's sources, and cites them.

The checks compare words and figures. They know nothing of meaning, or of any one subject.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from difflib import SequenceMatcher

from workbench.agents import record_guard
from workbench.agents.text import is_chinese, numbers, sentences, terms
from workbench.pipelines.facts import Fact, text_of, without_citations, words_of
from workbench.pipelines.reports import cited

OWN_WORDS = 0.25  # the share of a sentence's words that its facts may lack
NEAR_COPY = 0.75  # the share of a sentence's words, in a fact's order, that makes it a copy
# Characters of a refused sentence that the model is told. Told all, a small one writes it again.
QUOTED = 60
_SCALED = re.compile(
    r"(\d[\d,]*(?:\.\d+)?) ?(thousand|million|billion|trillion|万亿|万|亿|%|per ?cent)"
)


def figures(text: str) -> set[str]:
    """Each number, and each with its scale: 4 billion is not 4 million."""
    found = {_shown(number) for number in numbers(text)}
    plain = unicodedata.normalize("NFKC", text.replace("，", "， ")).lower()
    for number, scale in _SCALED.findall(plain):
        unit = "%" if scale.startswith("per") else scale
        found.add(f"{_shown(Decimal(number.replace(',', '')))} {unit}")
    return found


def _shown(number: Decimal) -> str:
    return f"{number.normalize():f}"


@dataclass(frozen=True)
class Sentence:
    text: str
    paragraph: int
    sources: list[Fact]
    fault: str  # why it cannot stay, with a {!r} for the sentence, or ""

    def reason(self, most: int | None = None) -> str:
        return self.fault.format(self.text[:most])


def sources_of(sentence: str, facts: Sequence[Fact]) -> list[Fact]:
    """The fewest facts that account for a sentence's figures and words."""
    words_left, figures_left = set(terms(sentence)), figures(sentence)
    contents = [(words_of([fact]), figures(text_of([fact]))) for fact in facts]
    used: list[int] = []
    while contents:
        gains = [
            len(words & words_left) + 3 * len(stated & figures_left) for words, stated in contents
        ]
        best = gains.index(max(gains))
        if gains[best] < (3 if used else 2):  # A word or two in common is chance.
            break
        used.append(best)
        words_left -= contents[best][0]
        figures_left -= contents[best][1]
    return [facts[position] for position in sorted(used)]


def fault_in(sentence: str, sources: Sequence[Fact], topic: str, summary: bool) -> str:
    """What is wrong with a sentence, as `Sentence.fault` has it."""
    stated = figures(sentence)
    if invented := stated - figures(text_of(sources)):
        return f"The figure {min(invented)} is not in the facts."
    from_one_fact = any(stated <= figures(text_of([fact])) for fact in sources)
    # Only capitals show whose figure is whose, and Chinese has none.
    may_join = summary and not is_chinese(sentence)
    if sources and not from_one_fact and not may_join:
        return "Keep the figures of different facts apart, unlike in {!r}."
    words = set(terms(sentence))
    own_words = words - words_of(sources) - set(terms(topic))
    if not sources or len(own_words) > OWN_WORDS * len(words):
        return "The facts do not say {!r}."
    names = " ".join(re.findall(r"(?<= )[A-Z]\w+", sentence))
    if own_words.intersection(terms(names)):
        return "The facts do not say this of that name: {!r}."
    if any(_swaps_a_word(sentence, fact) for fact in sources):
        return "Keep to the facts' own words, unlike in {!r}."
    return ""


def _swaps_a_word(sentence: str, fact: Fact) -> bool:
    """A near copy gains nothing by a swapped word, and "rose" for "fell" makes it false."""
    words = terms(sentence)
    match = SequenceMatcher(None, terms(fact["claim"]), words)
    copied = sum(block.size for block in match.get_matching_blocks())
    swaps = any(change == "replace" for change, *_ in match.get_opcodes())
    return swaps and copied >= NEAR_COPY * len(words)


def _judged(text: str, facts: Sequence[Fact], topic: str, summary: bool) -> list[Sentence]:
    judged = []
    text = re.sub(r"</?document>", "", text)  # A small model often copies how it got the facts.
    for number, paragraph in enumerate(re.split(r"\n\s*\n", text)):
        for raw in sentences(re.sub(r"(?m)^\s*\[\d+\]:?", "- ", paragraph)):
            sentence = without_citations(raw).strip()
            is_heading = sentence.startswith(("#", "ANSWER:")) or sentence.endswith((":", "："))
            if len(sentence) >= 5 and not is_heading:
                sources = sources_of(sentence, facts)
                fault = fault_in(sentence, sources, topic, summary)
                judged.append(Sentence(sentence, number, sources, fault))
    return judged


def grounded(text: str, facts: Sequence[Fact], topic: str, summary: bool = False) -> str:
    """The sentences that the facts bear out, each once and with its citations.

    A sentence that strays from its facts gives way to their own words. Raises ValueError, with
    the reason, if no sentence can stay. Only a `summary` may join the figures of several facts.
    """
    judged = _judged(text, facts, topic, summary)
    reported = {fact["id"] for each in judged if not each.fault for fact in each.sources}
    if not reported:
        for sentence in judged:
            record_guard("grounding", "refused sentence", sentence.reason())
        faults = " ".join(each.reason(QUOTED) for each in judged[:2])
        raise ValueError(f"{faults} Use only what the facts say.".strip())

    paragraphs: dict[int, list[str]] = {}
    cited_ids: set[int] = set()
    stated: set[Decimal] = set()
    for sentence in judged:
        paragraph = paragraphs.setdefault(sentence.paragraph, [])
        ids = {fact["id"] for fact in sentence.sources}
        if sentence.fault:
            restored = [fact for fact in _drawn_on(sentence) if fact["id"] not in reported]
            action = "restored facts" if restored else "dropped sentence"
            record_guard("grounding", action, sentence.reason())
            paragraph += [cited(fact["claim"], [fact["id"]]) for fact in restored]
            reported |= {fact["id"] for fact in restored}
        elif ids - cited_ids or numbers(sentence.text) - stated:  # It says something new.
            paragraph.append(cited(sentence.text, sorted(ids)))
            cited_ids |= ids
            stated |= numbers(sentence.text)
    space = "" if is_chinese(text) else " "
    return "\n\n".join(space.join(each) for each in paragraphs.values() if each)


def _drawn_on(sentence: Sentence) -> list[Fact]:
    """The facts that a faulty sentence was surely meant to report."""
    return [
        fact
        for fact in sentence.sources
        if numbers(fact["quote"]) & numbers(sentence.text) or _swaps_a_word(sentence.text, fact)
    ]
