"""Holding a model's prose to the facts. Code finds each sentence's sources, and cites them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise

from workbench.agents.text import is_chinese, sentences, terms
from workbench.agents.work import guarded, setting
from workbench.figures import CITATION, citations, numbers
from workbench.pipelines.facts import Fact, is_sentence

SUPPORT = 0.7  # of a sentence's words that must be in the facts that it cites
LOOSE_SUPPORT = 0.55  # A summary, or a sentence made of a list's items, needs words of its own.
_LINKING = frozenset(
    terms(
        """according additionally although approximately around compared data estimate estimated
        furthermore however meanwhile moreover overall respectively total whereas year"""
    )
)
_SCALED = re.compile(
    r"(\d[\d,]*(?:\.\d+)?) ?(thousand|million|billion|trillion|万亿|万|亿|%|percent)"
)
_TEENS = "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_WORDS = {word: n for n, word in enumerate(_TEENS.split(), 11)} | {
    f"{ten}ty{unit}": 10 * n + m
    for n, ten in enumerate(("twen", "thir", "for", "fif", "six", "seven", "eigh", "nine"), 2)
    for m, unit in enumerate(" -one -two -three -four -five -six -seven -eight -nine".split(" "))  # noqa: SIM905
}
_SPELT = re.compile(r"\bhundred\b|[一二两三四五六七八九][十百千][一二三四五六七八九十百千万亿]*")
_SHORTENED = re.compile(r"([$€£]\d[\d,.]*) ?(m|b)n?\b")
_NOT = re.compile(r"\b(?:not(?! only)|never)\b|n['’]t\b|没有|并未|并不|未能", re.I)
_ANY_NOT = re.compile(r"\b(?:no|not|none|never|without|cannot)\b|n['’]t\b|[不无未没]", re.I)
_UP = re.compile(
    r"\b(?:rose|ris(?:e[ns]?|ing)|grew|grow(?:s|n|ing|th)?|increas\w+|up (?:from|by))\b|增|涨|升",
    re.I,
)
_DOWN = re.compile(r"\b(?:fell|fall\w*|drop\w*|declin\w+|decreas\w+|down)\b|降|跌|减", re.I)
# A figure that belongs to someone, as in "11 of Wyoming's 17 mines", must stay with its owner.
_BOUND = re.compile(r"[A-Z]\w+['’]s \$?\d[\d,.]*")


def figures(text: str) -> set[str]:
    """Each number, each with its scale (4 billion is not 4 million), and those in words."""
    text = unicodedata.normalize("NFKC", text.replace("，", "， ")).lower()
    text = re.sub(r"[a-z]+(?:-[a-z]+)?", lambda word: str(_WORDS.get(word[0], word[0])), text)
    text = _SHORTENED.sub(r"\1 \2illion", text).replace("per cent", "percent")
    scaled = {
        f"{_shown(Decimal(number.replace(',', '')))} {scale.replace('percent', '%')}"
        for number, scale in _SCALED.findall(text)
    }
    return {*map(_shown, numbers(text)), *scaled, *_SPELT.findall(text)}


def _shown(number: Decimal) -> str:
    return f"{number.normalize():f}"


def _reverses(sentence: str, facts: Sequence[Fact]) -> bool:
    """Whether it denies what the facts say, or has a figure go the other way."""
    told = " ".join(fact["claim"] for fact in facts)
    if _NOT.search(sentence) and not _ANY_NOT.search(told):
        return True
    ways = [{way for way in (_UP, _DOWN) if way.search(each)} for each in (sentence, told)]
    return bool(ways[1] and ways[0] - ways[1])


def _names(sentence: str, facts: Sequence[Fact]) -> set[str]:
    """Its capitalised words. The first counts if the facts have it, and never in lower case."""
    first, *rest = re.findall(r"\w+", sentence) or [""]
    known = set(re.findall(r"\w+", " ".join(fact["claim"] for fact in facts)))
    rest += [first] if first in known and first.lower() not in known else []
    return set(terms(" ".join(word for word in rest if word[0].isupper())))


def _coined_name(sentence: str, facts: Sequence[Fact], topic: str) -> str | None:
    """Two names that the sentence joins into one, and that the facts never join."""
    names = _names(sentence, facts)
    known = set(
        pairwise(terms(" ".join([topic, *(f"{f['claim']} {f.get('section', '')}" for f in facts)])))
    )
    for joined in re.findall(r"\b(?=([A-Z]\w+ [A-Z]\w+))", sentence):
        pair = tuple(terms(joined))
        if len(pair) == 2 and names.issuperset(pair) and pair not in known:
            return str(joined)
    return None


def _support(
    sentence: str, facts: Sequence[Fact], topic: str, summary: bool
) -> tuple[list[Fact], str]:
    """The facts that a sentence draws on, and what is wrong with it, if anything."""
    words, stated = set(terms(sentence)) - _LINKING, figures(sentence)
    told = {fact["id"]: figures(f"{fact['claim']} {fact['quote']}") for fact in facts}
    said = {f["id"]: set(terms(f"{f['claim']} {f.get('section', '')}")) for f in facts}
    ids: list[int] = []
    left, unproven = set(words), set(stated)
    while len(ids) < len(told):
        best = max(told, key=lambda n: 3 * len(unproven & told[n]) + len(left & said[n]))
        if not unproven & told[best] and len(left & said[best]) < (3 if ids else 2):
            break
        ids.append(best)
        left -= said[best]
        unproven -= told[best]
    used = [fact for fact in facts if fact["id"] in ids]
    if unproven:
        return used, f"The figure {min(unproven)} is not in the facts."
    whole = [fact for fact in used if is_sentence(fact["quote"]) and not summary]
    support = SUPPORT if whole else LOOSE_SUPPORT
    one_list = not whole and len({fact.get("section") for fact in used}) == 1
    if used and not (summary or one_list or any(stated <= told[fact["id"]] for fact in used)):
        return used, f"Keep the figures of different facts apart, unlike in {sentence[:60]!r}."
    if not used or len(left - set(terms(topic))) > (1 - support) * len(words):
        return used, f"The facts do not say {sentence[:60]!r}."
    if (left - set(terms(topic))) & _names(sentence, facts):
        return used, f"The facts do not say this of that name: {sentence[:60]!r}."
    if _reverses(sentence, used):
        return used, f"The facts say the opposite of {sentence[:60]!r}."
    if coined := _coined_name(sentence, facts, topic):
        return used, f"The facts have no {coined!r}."
    for bound in (found for fact in used for found in _BOUND.finditer(fact["claim"])):
        if numbers(bound[0]) & numbers(sentence) and terms(bound[0])[-2:] not in map(
            list, pairwise(terms(sentence))
        ):
            return used, f"The facts say {bound[0]!r}."
    return used, ""


def grounded(text: str, facts: Sequence[Fact], topic: str, summary: bool = False) -> str:
    """The sentences that the facts bear out, each once and with its citations.

    A sentence that strays from its facts gives way to their own words. Raises ValueError, with
    the reason, if no sentence can stay. Only a `summary` may join figures of several sentences.
    """
    if not setting("grounding", True):
        return text
    judged = [
        (n, sentence, *_support(sentence, facts, topic, summary))
        for n, paragraph in enumerate(re.split(r"\n\s*\n", re.sub(r"</?document>", "", text)))
        for raw in sentences(re.sub(r"(?m)^\s*\[\d+\]:?", "- ", paragraph))
        if len(sentence := re.sub(rf"\s*{CITATION.pattern}", "", raw).strip()) >= 5
        and not (sentence.startswith(("#", "ANSWER:")) or sentence.endswith((":", "：")))
    ]
    sound = {fact["id"] for *_, used, fault in judged if not fault for fact in used}
    if not sound:
        faults = " ".join(fault for *_, fault in judged[:2])
        raise ValueError(f"{faults} Use only what the facts say.".strip())
    paragraphs: dict[int, list[str]] = defaultdict(list)
    told: dict[int, set[Decimal]] = {}
    for n, sentence, used, fault in judged:
        if fault:
            own = [
                f for f in used if f["id"] not in sound and numbers(f["quote"]) & numbers(sentence)
            ]
            guarded("grounding", "restored facts" if own else "dropped sentence", fault)
            paragraphs[n] += [cited(fact["claim"], [fact["id"]]) for fact in own]
            sound |= {fact["id"] for fact in own}
        elif any(f["id"] not in told for f in used) or numbers(sentence).difference(*told.values()):
            paragraphs[n].append(cited(sentence, sorted(fact["id"] for fact in used)))
            told |= {f["id"]: told.get(f["id"], set()) | numbers(sentence) for f in used}
    return "\n\n".join(" ".join(each) for each in paragraphs.values() if each)


def cited(sentence: str, ids: Sequence[int]) -> str:
    marks = "".join(f"[{n}]" for n in ids)
    return sentence.rstrip(".。") + (f"{marks}。" if is_chinese(sentence) else f" {marks}.")


def listed(facts: Sequence[Fact]) -> str:
    """What can be said with no model."""
    return "\n".join(f"- {cited(fact['claim'], [fact['id']])}" for fact in facts)


def report(title: str, body: str, facts: Sequence[Fact]) -> str:
    """A title, the body, and the files that its citations point to."""
    used, files = set(citations(body)), dict[str, str]()
    for fact in facts:
        if fact["id"] in used:
            files[fact["source"]] = f"{files.get(fact['source'], '')}[{fact['id']}]"
    sources = "\n".join(f"- {marks} {source}" for source, marks in files.items())
    heading = "来源" if is_chinese(title) else "Sources"
    title = plain_title(title, facts)
    body = re.sub(rf"(?i)\A\s*## {re.escape(title)}\n", "", body)  # It would only say it again.
    return f"# {title}\n\n{body.strip()}\n\n## {heading}\n\n{sources}\n"


def plain_title(title: str, facts: Sequence[Fact]) -> str:
    """On one line, and without a figure that no fact has."""
    known = numbers(" ".join(fact["claim"] + " " + fact["quote"] for fact in facts))
    title = re.sub(r"\d+(?:[,.]\d+)*%?", lambda n: n[0] if numbers(n[0]) <= known else "", title)
    title = " ".join(re.sub(r"[#*\[\]]", "", title).split()).strip('". ')
    return title[:1].upper() + title[1:]
