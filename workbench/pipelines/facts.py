"""Facts: sentences of documents, each of which code can find again in its source."""

import re
from collections.abc import Iterable, Sequence
from typing import NotRequired

from rapidfuzz import fuzz
from typing_extensions import TypedDict

from workbench import WorkbenchError
from workbench.agents import Corpus, Passage, record_guard
from workbench.agents.text import cleaned, masked, numbers, sentences, terms

LONGEST_QUOTE = 320


class Fact(TypedDict):
    id: int
    claim: str
    source: str
    quote: str
    section: NotRequired[str]  # the title and heading under which the quote stands


def without_citations(text: str) -> str:
    return re.sub(r"\s*\[\d+(?:\s*[,，]\s*\d+)*\]", "", text)


def as_facts(passage: Passage, least_words: int = 2) -> list[Fact]:
    """The statements of a passage, not numbered yet."""
    facts = []
    for quote in sentences(cleaned(passage.text, passage.source)):
        is_statement = quote[0] != "#" and quote[-1] not in "?？:："
        if not is_statement or len(terms(quote)) < least_words or len(quote) > LONGEST_QUOTE:
            continue
        claim = without_citations(quote).replace("**", "").strip()
        is_list_item = quote[-1] not in '.!。！"”'
        if is_list_item:  # It says nothing without its headings.
            claim = f"{passage.context}: {claim}"
        facts.append(
            Fact(id=0, claim=claim, source=passage.source, quote=quote, section=passage.context)
        )
    return facts


def words_of(facts: Iterable[Fact]) -> set[str]:
    """The search terms of these facts, and of the headings above them."""
    return {word for fact in facts for word in terms(f"{fact['claim']} {fact.get('section', '')}")}


def text_of(facts: Iterable[Fact]) -> str:
    return " ".join(f"{fact['claim']} {fact['quote']}" for fact in facts)


def same(a: Fact, b: Fact) -> bool:
    """Near-duplicates. Two claims with different figures are different, however alike."""
    ours, theirs = masked(a["claim"]), masked(b["claim"])
    return numbers(ours) == numbers(theirs) and fuzz.token_sort_ratio(ours, theirs) >= 92


def in_source(corpus: Corpus, fact: Fact) -> bool:
    try:
        text = corpus.read(fact["source"])
    except WorkbenchError:
        return False
    quote = "".join(fact["quote"].split())
    return quote in "".join(text.split()) or quote in "".join(masked(text).split())


def verified(corpus: Corpus, facts: Iterable[Fact]) -> list[Fact]:
    """Those whose quote is in their source. Each of the others is recorded."""
    kept = []
    for fact in facts:
        if in_source(corpus, fact):
            kept.append(fact)
        else:
            reason = f"{fact['quote']!r:.80} is not in {fact['source']}."
            record_guard("grounding", "dropped fact", reason)
    return kept


def in_order(corpus: Corpus, facts: Sequence[Fact]) -> list[Fact]:
    """As their documents have them, since that order reads better than the order of merit."""
    sources = list(dict.fromkeys(fact["source"] for fact in facts))
    readable = set(sources) & set(corpus.sources)
    texts = {source: " ".join(corpus.read(source).split()) for source in readable}

    def position(fact: Fact) -> tuple[int, int]:
        return sources.index(fact["source"]), texts.get(fact["source"], "").find(fact["quote"])

    return sorted(facts, key=position)


def numbered(new: Iterable[Fact], have: Sequence[Fact] = ()) -> list[Fact]:
    """The facts that are not known yet, with the ids that follow."""
    last_id = max((fact["id"] for fact in have), default=0)
    added: list[Fact] = []
    for fact in new:
        if not any(same(fact, other) for other in [*have, *added]):
            added.append({**fact, "id": last_id + len(added) + 1})
    return added
