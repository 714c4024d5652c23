"""The scenario of `agent_team` that reports what changed between two folders."""

from dataclasses import replace
from functools import partial
from typing import Any

from langgraph.graph.state import CompiledStateGraph
from rapidfuzz import fuzz
from typing_extensions import TypedDict

from workbench.agents import Corpus
from workbench.agents.node import State
from workbench.agents.text import is_chinese, terms
from workbench.agents.toolbox import Toolbox
from workbench.agents.work import note, setting
from workbench.figures import numbers
from workbench.pipelines import prose, roles
from workbench.pipelines._agent_team import Scenario, agent_team
from workbench.pipelines._daily_report import review
from workbench.pipelines.facts import Fact, as_facts, subject
from workbench.pipelines.plans import Subtask

_ANYTHING = set(
    terms(
        "all changed changes competitors everything new pages rivals week "
        "竞争 对手 竞争对手 竞品 变化"
    )
)
author = roles.writer("write", "changes", 260)


class Question(TypedDict):
    topic: str


def _facts(corpus: Corpus, source: str) -> list[Fact]:
    passages = corpus.passages(source) if source in corpus.sources else []
    headings = {p.heading: replace(p, text=p.heading, heading="") for p in passages}
    priced = [each for heading, each in headings.items() if numbers(heading)]
    return [fact for passage in (*passages, *priced) for fact in as_facts(passage, least=0)]


def _only_in(ours: list[Fact], theirs: list[Fact]) -> list[Fact]:
    """What the other side lacks, or has only under another of the headings that both share."""
    places = {(fact["quote"], fact["section"]) for fact in theirs}
    quotes, sections = ({place[n] for place in places} for n in (0, 1))
    return [
        fact
        for fact in ours
        if fact["quote"] not in quotes
        or (fact["section"] in sections and (fact["quote"], fact["section"]) not in places)
    ]


def _likeness(fact: Fact, other: Fact) -> float:
    same_place = fact["section"] == other["section"]
    return fuzz.ratio(fact["quote"], other["quote"]) + 10 * same_place


def competitor_watch(
    before: roles.Folder, after: roles.Folder
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """`topic` → a `report` on what changed between two folders of documents."""
    old, new = roles.library(before)[0], roles.library(after)[0]

    def changes(source: str) -> list[Fact]:
        """The sentences of one document that were changed, added or removed."""
        earlier, later = _facts(old, source), _facts(new, source)
        gone, added = _only_in(earlier, later), _only_in(later, earlier)
        texts = [each.read(source).split() if source in each.sources else [] for each in (old, new)]
        if not gone and not added and texts[0] != texts[1]:
            note(f"{source} changed in its headings, order or layout, which is not reported.")

        def marked(fact: Fact, english: str, chinese: str, folder: str) -> Fact:
            label = chinese if is_chinese(fact["claim"]) else english
            return {**fact, "claim": f"{label}{fact['claim']}", "source": f"{folder}/{source}"}

        found = []
        for fact in added:
            twin = max(gone, key=partial(_likeness, fact), default=None)
            if twin and fuzz.ratio(twin["quote"], fact["quote"]) > 65:
                gone.remove(twin)
                found += [
                    marked(twin, "Before: ", "此前：", old.folder.name),
                    marked(fact, "Now: ", "现在：", new.folder.name),
                ]
            else:
                found.append(marked(fact, "New: ", "新增：", new.folder.name))
        return found + [marked(fact, "Removed: ", "已删除：", old.folder.name) for fact in gone]

    tools = Toolbox([changes])

    def plan(topic: str, feedback: list[str]) -> list[Subtask]:
        wanted = set(subject(topic)) - _ANYTHING
        texts = {
            s: [c.read(s) if s in c.sources else "" for c in (old, new)]
            for s in sorted({*old.sources, *new.sources})
        }
        hits = {s: len(wanted & set(terms(" ".join([s, *pair])))) for s, pair in texts.items()}
        relevant = [s for s in texts if hits[s] >= max(0.6 * len(wanted), max(hits.values()))]
        changed, most = [s for s in relevant if texts[s][0] != texts[s][1]], setting("max_pages", 6)
        if not relevant:
            note(f"The documents do not cover {topic!r}. No report was written.")
        if changed[most:]:
            note(f"{len(changed)} documents changed, and only the first {most} are reported.")
        return [
            {"id": n, "goal": source, "tool": "changes", "format": "facts", "depends_on": []}
            for n, source in enumerate(changed[:most] or relevant[:1], 1)
        ]

    def compare(topic: str, subtask: Subtask) -> dict[str, Any]:
        found, most = tools.use("changes", source=subtask["goal"]), setting("max_changes", 10)
        if found[most:]:
            note(f"{subtask['goal']} has {len(found)} changes, of which {most} are reported.")
        return {"content": found[:most], "source": subtask["goal"], "confidence": 1.0}

    def write(
        topic: str, results: list[dict[str, Any]], facts: list[Fact], feedback: list[str]
    ) -> State:
        sections = []
        for result in results:
            if own := [
                fact for fact in facts if fact["source"].partition("/")[2] == result["source"]
            ]:
                text = author.ask(
                    topic=topic, facts=own, themes=[], feedback=feedback, may_answer=False
                )
                heading = prose.plain_title(own[0].get("section", "").split(",")[0], own)
                sections.append(f"## {heading}\n\n{text}")
        if results and not sections:
            nothing = (
                "没有说法或数字发生变化。"
                if is_chinese(topic)
                else "No statement or figure changed."
            )
            return {"report": f"# {prose.plain_title(topic, [])}\n\n{nothing}\n"}
        return {"report": prose.report(topic, "\n\n".join(sections), facts)} if sections else {}

    def check(topic: str, product: State, facts: list[Fact]) -> list[dict[str, str]]:
        return review(topic, product, facts) if facts else []

    return agent_team(
        Scenario(
            "competitor_watch", Question, roles.Report, plan, {"changes": compare}, write, check
        )
    )
