"""Holding a model's prose to the facts. Code finds each sentence's sources, and cites them."""

import re
from collections.abc import Sequence
from decimal import Decimal

from rapidfuzz import fuzz

from workbench.agents.text import is_chinese, sentences, terms
from workbench.agents.work import guarded, setting
from workbench.figures import CITATION, citations, numbers
from workbench.pipelines.facts import Fact

SUPPORT = 0.55  # of a sentence's words that must be in the facts that it cites
_LINKING = frozenset(
    terms(
        """according additionally although approximately around compared data estimate estimated
        furthermore however meanwhile moreover overall respectively total whereas year"""
    )
)
_SCALED = re.compile(
    r"(\d[\d,]*(?:\.\d+)?) ?(thousand|million|billion|trillion|万亿|万|亿|%|percent)"
)


def _figures(text: str) -> set[Decimal | tuple[Decimal, str]]:
    """Each number, and each with its scale: 4 billion is not 4 million."""
    scaled = {
        (Decimal(number.replace(",", "")), scale.replace("percent", "%"))
        for number, scale in _SCALED.findall(text)
    }
    return {*numbers(text), *scaled}


def _support(sentence: str, facts: Sequence[Fact], topic: str) -> tuple[list[int], str]:
    """The ids of the facts behind a sentence, or what is wrong with it."""
    words, figures = set(terms(sentence)) - _LINKING, _figures(sentence)
    told = {fact["id"]: _figures(f"{fact['claim']} {fact['quote']}") for fact in facts}
    said = {f["id"]: set(terms(f"{f['claim']} {f.get('section', '')}")) for f in facts}
    if invented := figures.difference(*told.values()):
        shown = sorted(" ".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in invented)
        return [], f"The figure {shown[0]} is not in the facts."
    cited: list[int] = []
    left, unproven = set(words), set(figures)
    while len(cited) < len(told):
        best = max(told, key=lambda n: 3 * len(unproven & told[n]) + len(left & said[n]))
        if not unproven & told[best] and len(left & said[best]) < (3 if cited else 2):
            break
        cited.append(best)
        left -= said[best]
        unproven -= told[best]
    left -= set(terms(topic))
    if not cited or unproven or len(left) > (1 - SUPPORT) * len(words):
        return [], f"The facts do not say {sentence[:60]!r}."
    return sorted(cited), ""


def grounded(text: str, facts: Sequence[Fact], topic: str) -> str:
    """The sentences that the facts bear out, each once and with its citations.

    Raises ValueError, with the reason, if most of the text has to go.
    """
    if not setting("grounding", True):
        return text
    kept: list[str] = []
    lines, faults = [], []
    for paragraph in re.split(r"\n\s*\n", re.sub(r"</?document>", "", text)):
        line = []
        for raw in sentences(re.sub(r"(?m)^\s*\[\d+\]:?", "- ", paragraph)):
            sentence = re.sub(rf"\s*{CITATION.pattern}", "", raw).strip()
            if sentence.startswith(("#", "ANSWER:")) or sentence.endswith((":", "：")) or len(sentence) < 5:
                continue
            if any(
                numbers(sentence) == numbers(old) and fuzz.ratio(sentence, old) > 85 for old in kept
            ):
                continue
            ids, fault = _support(sentence, facts, topic)
            faults += [fault] if fault else []
            if ids:
                kept.append(sentence)
                line.append(cited(sentence, ids))
        lines += [" ".join(line)] if line else []
    if len(kept) < max(1, len(faults)):
        raise ValueError(f"{' '.join(faults[:2])} Use only what the facts say.".strip())
    for fault in faults:
        guarded("grounding", "dropped sentence", fault)
    return "\n\n".join(lines)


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
    return f"# {plain_title(title, facts)}\n\n{body.strip()}\n\n## {heading}\n\n{sources}\n"


def plain_title(title: str, facts: Sequence[Fact]) -> str:
    """On one line, and without a figure that no fact has."""
    known = numbers(" ".join(fact["claim"] + " " + fact["quote"] for fact in facts))
    title = re.sub(r"\d+(?:[,.]\d+)*%?", lambda n: n[0] if numbers(n[0]) <= known else "", title)
    title = " ".join(re.sub(r"[#*\[\]]", "", title).split()).strip('". ')
    return title[:1].upper() + title[1:]
