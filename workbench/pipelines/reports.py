"""Laying out a report: its title, its citations and its list of sources."""

import re
from collections.abc import Mapping, Sequence

from workbench.agents import note
from workbench.agents.text import citations, is_chinese, numbers
from workbench.pipelines.facts import Fact, text_of
from workbench.pipelines.graphs import Result

_SOURCES = re.compile(r"\n\n## (?:Sources|来源)\n(?=(?:\n- .*)*\n\Z)")


class Report(Result, total=False):
    report: str
    facts: list[Fact]


def _marks(ids: Sequence[int]) -> str:
    return "".join(f"[{number}]" for number in ids)


def cited(sentence: str, ids: Sequence[int]) -> str:
    words = sentence.rstrip(".。")
    is_in_chinese = sentence.endswith("。") or is_chinese(sentence)
    return f"{words}{_marks(ids)}。" if is_in_chinese else f"{words} {_marks(ids)}."


def listed(facts: Sequence[Fact]) -> str:
    """What can be said with no model."""
    return "\n".join(f"- {cited(fact['claim'], [fact['id']])}" for fact in facts)


def plain_title(title: str, facts: Sequence[Fact]) -> str:
    """On one line, and without a figure that no fact has."""
    known = numbers(text_of(facts))

    def if_known(figure: re.Match[str]) -> str:
        return figure[0] if numbers(figure[0]) <= known else ""

    title = re.sub(r"\d+(?:[,.]\d+)*[%年]?", if_known, title)
    title = " ".join(re.sub(r"[#*\[\]]", "", title).split()).strip('". ')
    return title[:1].upper() + title[1:]


def report(title: str, body: str, facts: Sequence[Fact]) -> str:
    """A title, the body, and the files that its citations point to."""
    title = plain_title(title, facts)
    body = re.sub(rf"(?i)\A\s*## {re.escape(title)}\n", "", body)  # It would only say it again.
    return _with_sources(f"# {title}\n\n{body.strip()}", facts)


def _with_sources(text: str, facts: Sequence[Fact]) -> str:
    used = set(citations(text))
    ids_by_file: dict[str, list[int]] = {}
    for fact in facts:
        if fact["id"] in used:
            ids_by_file.setdefault(fact["source"], []).append(fact["id"])
    heading = "来源" if is_chinese(text.partition("\n")[0]) else "Sources"
    lines = "".join(f"\n- {_marks(ids)} {file}" for file, ids in ids_by_file.items())
    return f"{text}\n\n## {heading}\n{lines}\n"


def without_sources(text: str) -> str:
    return _SOURCES.split(text)[0]


def with_new_ids(text: str, new_ids: Mapping[int, int]) -> str:
    """Each citation under its new id. One that has none is left out."""

    def renamed(marks: re.Match[str]) -> str:
        return _marks(sorted({new_ids[old] for old in citations(marks[0]) if old in new_ids}))

    return re.sub(r"(?:\[\d+(?:\s*[,，]\s*\d+)*\])+", renamed, text)


def renumbered(text: str, facts: Sequence[Fact]) -> tuple[str, list[Fact]]:
    """A report whose citations count up from 1 as they are read, and its facts with those ids.

    The facts that it does not cite come last.
    """
    body = without_sources(text)
    by_id = {fact["id"]: fact for fact in facts}
    cited_ids = citations(body)
    if body == text or not by_id.keys() >= set(cited_ids):
        return text, list(facts)  # Not ours to number, and a false citation must stay visible.
    new_ids = {old: new for new, old in enumerate(dict.fromkeys([*cited_ids, *by_id]), 1)}
    in_order: list[Fact] = [{**by_id[old], "id": new} for old, new in new_ids.items()]
    return _with_sources(with_new_ids(body, new_ids), in_order), in_order


def note_if_thin(text: str, facts: Sequence[Fact]) -> None:
    """A report that leaves out half of what it was given, or more, is not complete."""
    used = len(set(citations(without_sources(text))))
    if 0 < used <= len(facts) / 2:
        note(f"The report uses only {used} of the {len(facts)} facts that its writer was given.")
