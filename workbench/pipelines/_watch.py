"""The scenario of `agent_team` that reports what changed between two folders."""

from dataclasses import replace
from functools import partial

from rapidfuzz import fuzz
from typing_extensions import TypedDict

from workbench.agents import Corpus, Toolbox, note, read_only, setting
from workbench.agents.text import is_chinese, numbers, terms
from workbench.pipelines import reports, roles
from workbench.pipelines._agent_team import agent_team
from workbench.pipelines._daily_report import review
from workbench.pipelines.facts import Fact, as_facts
from workbench.pipelines.graphs import Pipeline, State
from workbench.pipelines.plans import Finding, Subtask
from workbench.pipelines.scenario import Scenario
from workbench.pipelines.topics import names_in

REWORDED = 65  # the likeness, out of 100, from which a new sentence replaces an old one
IN_CHINESE = {"Before: ": "此前：", "Now: ": "现在：", "New: ": "新增：", "Removed: ": "已删除："}
author = roles.Writer("write", prompt="changes", tokens=260)


class Question(TypedDict):
    topic: str


def _text(corpus: Corpus, source: str) -> str:
    return corpus.read(source) if source in corpus.sources else ""


def _facts(corpus: Corpus, source: str) -> list[Fact]:
    """Every statement of a page, however short, and each heading that has a figure."""
    passages = corpus.passages(source) if source in corpus.sources else []
    headings = {each.heading: replace(each, text=each.heading, heading="") for each in passages}
    passages += [passage for heading, passage in headings.items() if numbers(heading)]
    return [fact for passage in passages for fact in as_facts(passage, least_words=0)]


def _only_in(ours: list[Fact], theirs: list[Fact]) -> list[Fact]:
    """What the other side lacks, or has only under another of the headings that both share."""
    places = {(fact["quote"], fact["section"]) for fact in theirs}
    quotes, sections = {quote for quote, _ in places}, {section for _, section in places}

    def has_moved(fact: Fact) -> bool:
        return fact["section"] in sections and (fact["quote"], fact["section"]) not in places

    return [fact for fact in ours if fact["quote"] not in quotes or has_moved(fact)]


def _likeness(fact: Fact, other: Fact) -> float:
    same_place = fact["section"] == other["section"]
    return fuzz.ratio(fact["quote"], other["quote"]) + 10 * same_place


def _marked(fact: Fact, label: str, corpus: Corpus) -> Fact:
    label = IN_CHINESE[label] if is_chinese(fact["claim"]) else label
    source = f"{corpus.folder.name}/{fact['source']}"
    return {**fact, "claim": f"{label}{fact['claim']}", "source": source}


def write(topic: str, results: list[Finding], facts: list[Fact], feedback: list[str]) -> State:
    if not results:
        return {}
    sections = []
    for page in results:
        own = [fact for fact in facts if fact["source"].partition("/")[2] == page["source"]]
        if own:
            heading = reports.plain_title(own[0]["section"].split(",")[0], own)
            sections.append(f"## {heading}\n\n{author.write(topic, own, feedback=feedback)}")
    if sections:
        return {"report": reports.report(topic, "\n\n".join(sections), facts)}
    nothing = "没有说法或数字发生变化。" if is_chinese(topic) else "No statement or figure changed."
    return {"report": f"# {reports.plain_title(topic, [])}\n\n{nothing}\n"}


def competitor_watch(before: roles.Folder, after: roles.Folder) -> Pipeline:
    """`topic` → a `report` on what changed between two folders of documents."""
    old, new = roles.library(before)[0], roles.library(after)[0]

    @read_only
    def changes(source: str) -> list[Fact]:
        """The sentences of one document that were changed, added or removed."""
        earlier, later = _facts(old, source), _facts(new, source)
        gone, added = _only_in(earlier, later), _only_in(later, earlier)
        if not gone and not added and _text(old, source).split() != _text(new, source).split():
            note(f"{source} changed in its headings, order or layout, which is not reported.")
        found = []
        for fact in added:
            twin = max(gone, key=partial(_likeness, fact), default=None)
            if twin and fuzz.ratio(twin["quote"], fact["quote"]) > REWORDED:
                gone.remove(twin)
                found += [_marked(twin, "Before: ", old), _marked(fact, "Now: ", new)]
            else:
                found.append(_marked(fact, "New: ", new))
        return found + [_marked(fact, "Removed: ", old) for fact in gone]

    tools = Toolbox([changes])

    def pages_on(topic: str) -> list[str]:
        """Those with the most of the topic's words, which is all of them if none has any."""
        words = {
            source: set(terms(f"{source} {_text(old, source)} {_text(new, source)}"))
            for source in sorted({*old.sources, *new.sources})
        }
        if names_in(topic).difference(*words.values()):
            note(f"The documents do not cover {topic!r}. No report was written.")
            return []
        hits = {source: len(own.intersection(terms(topic))) for source, own in words.items()}
        most = max(hits.values(), default=0)
        if not most:
            note(f"No page mentions {topic!r}, so every page was compared.")
        return [source for source in hits if hits[source] == most]

    def plan(topic: str, feedback: list[str]) -> list[Subtask]:
        pages, most = pages_on(topic), setting("max_pages", 6)
        changed = [source for source in pages if _text(old, source) != _text(new, source)]
        if len(changed) > most:
            note(f"{len(changed)} documents changed, and only the first {most} are reported.")
        return [
            Subtask(id=number, goal=source, tool="changes", format="facts", depends_on=[])
            for number, source in enumerate(changed[:most] or pages[:1], 1)
        ]

    def compare(topic: str, subtask: Subtask) -> Finding:
        found, most = tools.use("changes", source=subtask["goal"]), setting("max_changes", 10)
        if len(found) > most:
            note(f"{subtask['goal']} has {len(found)} changes, of which {most} are reported.")
        return Finding(content=found[:most], source=subtask["goal"], confidence=1.0)

    return agent_team(
        Scenario(
            "competitor_watch", Question, reports.Report, plan, {"changes": compare}, write, review
        )
    )
