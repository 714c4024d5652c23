"""Finding facts in a corpus. Code decides what is relevant, since small models cannot."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NotRequired

from rapidfuzz import fuzz
from typing_extensions import TypedDict

from workbench.agents import privacy
from workbench.agents.corpus import Corpus, Passage
from workbench.agents.text import is_chinese, sentences, terms
from workbench.agents.untrusted import cleaned
from workbench.agents.work import guarded, note
from workbench.errors import WorkbenchError
from workbench.figures import CITATION, numbers

# Words of a request that say what to do with the subject, and not what the subject is.
_ASKING = frozenset(
    terms(
        """analyse analyze analysis brief briefing compare comparison current daily describe
        difference explain facts figures find give happening identify industry information key
        latest list look main need news outlook overview please prepare recent report research
        review sector short situation state status summarise summarize summary tell today topic
        trends update versus vs want write
        assess discuss evaluate examine explore investigate outline study survey
        going help know learn like quick rundown show something understand
        分析 报告 概况 概述 介绍 情况 现状 行业 产业 总结
        比较 对比 最新 趋势 研究 简报 日报 写 一份 撰写
        帮 帮我 一下 想 了解 知道 告诉 说说 看看 给 怎么样 走势 请问 一些 目前 最近"""
    )
)
_LEANS_BACK = re.compile(
    r".*(?:\(PDF\)|publicly available|(?:chart|table) below)"
    r"|(?:This|These|That|Those|It|Its|They|Their|He|She|However|For (?:instance|example)|In fact"
    r"|In addition|Also|As a result|But|Such|In spite of|Despite th\w+"
    r"|To learn|Learn|See|For more|Read|Download)\b"
)
_TABLE_ROW = re.compile(r"; [A-Z][\w ]+(?:: |$)")
_ANYWHERE = ("城市", "海外", "国内", "国外", "沿海", "城镇")  # tagged as places, but no names
KNOWN_SHARE = 0.6  # of a topic's words, by weight, that the documents must have
SHORTEST, LONGEST = 15, 320


class Fact(TypedDict):
    id: int
    claim: str
    source: str
    quote: str
    section: NotRequired[str]


def subject(request: str) -> list[str]:
    request = re.sub(r"(?i)\bin (?:plain |simple )?(?:English|Chinese)\W*$|用[中英]文", "", request)
    words = list(dict.fromkeys(terms(request)))
    return [word for word in words if word not in _ASKING] or words


def _named(text: str) -> set[str]:
    """The names and years in a request. Nothing else in the documents can stand in for one."""
    found = re.findall(r"(?<=[a-z] )[A-Z]\w+|(?<!\d)(?:19|20)\d\d(?!\d)", text)
    if is_chinese(text):
        import rjieba

        found += [word for word, kind in rjieba.tag(text) if kind == "ns" and word not in _ANYWHERE]
    return set(terms(" ".join(found)))


class Topic:
    """The words of a request, each weighted by how rare it is in a corpus."""

    def __init__(self, corpus: Corpus, text: str) -> None:
        self.text = text
        shares = {word: corpus.share(word) for word in subject(text)}
        self.weights = {w: 2 - math.sqrt(share) for w, share in shares.items()}
        self.unknown = [word for word, share in shares.items() if not share]
        known = self.covered(shares.keys() - set(self.unknown))
        self.is_covered = known >= KNOWN_SHARE and not _named(text) & set(self.unknown)
        self.weights = {w: x for w, x in self.weights.items() if w not in self.unknown}

    def covered(self, words: Iterable[str]) -> float:
        found = sum(self.weights.get(word, 0) for word in set(words))
        return found / (sum(self.weights.values()) or 1)

    def coverage(self, facts: Sequence[Fact]) -> float:
        text = " ".join(f"{fact['claim']} {fact.get('section', '')}" for fact in facts)
        return self.covered(terms(text))

    def _never_mentioned(self) -> str:
        spelt = {term: word for word in re.findall("[A-Za-z]+", self.text) for term in terms(word)}
        return ", ".join(repr(spelt.get(word, word)) for word in self.unknown)

    def why_not(self) -> str:
        detail = f": they never mention {self._never_mentioned()}" if self.unknown else ""
        return f"The documents do not cover {self.text!r}{detail}. No report was written."

    def note_gaps(self, serious: bool = False) -> None:
        """Say what the report must leave out. A first word may be a name, and so is serious."""
        if self.is_covered and self.unknown:
            serious |= self.text[0].isupper() and terms(self.text)[0] in self.unknown
            note(f"The documents never mention {self._never_mentioned()}.", degraded=serious)


def candidates(
    topic: Topic,
    passages: Sequence[Passage],
    have: Sequence[Fact],
    most: int,
    angle: str = "",
    near: float = 0.75,
) -> list[Fact]:
    """The sentences that say most about the topic and are not known yet, best first.

    A passage counts if it covers at least `near` times as much of the topic as the best one.
    """
    reach = [set(terms(f"{each.context} {each.text}")) for each in passages]
    best = max(map(topic.covered, reach), default=0)
    wanted = set(subject(angle)) - topic.weights.keys()
    pool: list[tuple[float, set[str], Fact]] = []
    for rank, (passage, words) in enumerate(zip(passages, reach, strict=True)):
        if topic.covered(words) < max(near * best, 0.35):
            continue
        for fact in as_facts(passage):
            own, around = set(terms(fact["claim"])), set(terms(passage.context))
            merit = 2 * topic.covered(words) + topic.covered(own) + topic.covered(own | around)
            merit += 0.5 * bool(numbers(fact["quote"])) - 0.03 * rank - len(fact["claim"]) / 1000
            merit -= 1.5 * bool(_TABLE_ROW.search(fact["quote"]))  # Prose explains more.
            merit += len(wanted & (own | around)) / (len(wanted) or 1)
            pool.append((merit - 1.5 * bool(_LEANS_BACK.match(fact["quote"])), own | around, fact))
    chosen: list[Fact] = []
    seen = set(terms(" ".join(f"{f['claim']} {f.get('section', '')}" for f in have)))
    while pool and len(chosen) < most:
        # What no fact speaks of yet comes first: of two countries, the other one.
        top = max(pool, key=lambda entry: round(entry[0] + 3 * topic.covered(entry[1] - seen), 4))
        pool.remove(top)
        if not any(same(top[2], other) for other in [*have, *chosen]):
            chosen.append(top[2])
            seen |= top[1]
    return chosen


def is_sentence(quote: str) -> bool:
    return quote[-1] in '.!。！"”'


def as_facts(passage: Passage, least: int = SHORTEST) -> list[Fact]:
    facts: list[Fact] = []
    for quote in sentences(cleaned(passage.text, passage.source)):
        shortest = least // 2 if is_chinese(quote) else least
        if (
            shortest <= len(quote) + 5 * bool(numbers(quote)) <= LONGEST
            and quote[-1] not in "?？:："
            and quote[0] != "#"
        ):
            claim = CITATION.sub("", quote).replace("**", "").strip()
            if not is_sentence(quote):  # An item of a list says nothing without its headings.
                claim = f"{passage.title.split(':')[0]}, {passage.heading.lower()} {claim}".replace(
                    ",  ", ", "
                )
            fact = Fact(
                id=0, claim=claim, source=passage.source, quote=quote, section=passage.context
            )
            facts.append(fact)
    return facts


def same(a: Fact, b: Fact) -> bool:
    """Near-duplicates. Two claims with different figures are different, however alike."""
    ours, theirs = (privacy.masked(each["claim"])[0] for each in (a, b))
    return numbers(ours) == numbers(theirs) and fuzz.token_sort_ratio(ours, theirs) >= 92


def in_source(corpus: Corpus, fact: Fact) -> bool:
    try:
        text = corpus.read(fact["source"])
    except WorkbenchError:
        return False
    quote = "".join(fact["quote"].split())
    return quote in "".join(text.split()) or quote in "".join(privacy.masked(text)[0].split())


def in_order(corpus: Corpus, facts: Sequence[Fact]) -> list[Fact]:
    """As their documents have them, since that order reads better than the order of merit."""
    sources = list(dict.fromkeys(fact["source"] for fact in facts))
    texts = {s: " ".join(corpus.read(s).split()) for s in set(sources) & set(corpus.sources)}
    return sorted(
        facts,
        key=lambda f: (sources.index(f["source"]), texts.get(f["source"], "").find(f["quote"])),
    )


def verified(corpus: Corpus, facts: Iterable[Fact]) -> list[Fact]:
    kept = []
    for fact in facts:
        if in_source(corpus, fact):
            kept.append(fact)
        else:
            guarded(
                "grounding", "dropped fact", f"{fact['quote']!r:.80} is not in {fact['source']}."
            )
    return kept


def numbered(new: Iterable[Any], have: Sequence[Fact] = ()) -> list[Fact]:
    """The facts that are not known yet, with the ids that follow."""
    added: list[Fact] = []
    for fact in new:
        if not any(same(fact, other) for other in [*have, *added]):
            last = max((each["id"] for each in [*have, *added]), default=0)
            added.append(fact | {"id": last + 1})
    return added
