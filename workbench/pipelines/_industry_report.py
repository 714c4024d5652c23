"""researcher → analyst → editor → writer ⇄ reviewer → finish."""

import operator
import re
from typing import Annotated, Any, Literal

from langgraph.graph import END, START
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Overwrite
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from workbench.agents import calculator
from workbench.agents.node import State, node
from workbench.agents.text import is_chinese, terms
from workbench.agents.toolbox import Toolbox, ToolError
from workbench.agents.work import guarded, note, setting
from workbench.figures import citations
from workbench.pipelines import prose, roles
from workbench.pipelines.facts import Fact, Topic, candidates, numbered, verified

_AMOUNT = r"\$?(\d[\d,]*(?:\.\d+)?)( million| billion|万|亿|)(?![\d%]|[,.]\d)"
_CHANGE = re.compile(
    rf"(?:to|reached|employed|was) {_AMOUNT}[^.;\d]*(?:\d{{4}})?,? "
    rf"(?:up |down )?(?:from|compared with) {_AMOUNT}"
)


class Question(TypedDict):
    topic: str


class Answer(roles.Result, total=False):
    report: str
    facts: Annotated[list[Fact], operator.add]


class Section(TypedDict):
    heading: str
    facts: list[int]


class Blackboard(Question, Answer, roles.Status, total=False):
    analysis: list[Section]
    title: str
    outline: list[Section]
    draft: list[str]  # a text for each section of the outline
    must_fix: list[dict[str, Any]]
    answer: str  # the writer's objection to a review
    exchanges: int
    reviews: int


class Angles(BaseModel):
    aspects: list[Annotated[str, Field(min_length=1, max_length=40)]] = Field(
        min_length=1, max_length=2
    )


class Heading(BaseModel):
    heading: str = Field(min_length=1, max_length=70)


class Outline(BaseModel):
    title: str = Field(min_length=1, max_length=90)
    first: Literal[1, 2, 3]


searcher = roles.role(
    *("researcher", "aspects", 60),
    reads=["topic"],
    output=Angles,
    fallback=lambda values: Angles(aspects=["figures"]),
)
namer = roles.role(
    *("analyst", "heading", 50),
    reads=["topic", "facts"],
    untrusted=["facts"],
    output=Heading,
    fallback=lambda values: Heading(
        heading=(values["facts"][0].get("section") or "Findings")[-70:]
    ),
)
planner = roles.role(
    *("editor", "outline", 70),
    reads=["topic", "analysis"],
    output=Outline,
    fallback=lambda values: Outline(title=values["topic"][:90], first=1),
)
author = roles.writer("writer", "section", 260)
arithmetic = Toolbox([calculator])


def change_in(fact: Fact) -> list[Fact]:
    """For "reached 412 million, up from 320 million", the change in per cent."""
    found = _CHANGE.search(fact["claim"])
    if not found or found[2] != found[4] or re.fullmatch(r"(19|20)\d\d", found[3]):
        return []
    new, old = (found[n].replace(",", "") for n in (1, 3))
    expression = f"round(({new} - {old}) / {old} * 100, 1)"
    try:
        change = arithmetic.use("calculator", expression=expression)
    except ToolError:
        return []
    way = "rise" if change > 0 else "fall"
    claim = f"From {found[3]}{found[4]} to {found[1]}{found[2]} is a {way} of {abs(change):g}%."
    return [{**fact, "claim": claim, "source": "calculator", "quote": f"{expression} = {change:g}"}]


@node(reads=["topic", "facts"], writes=["analysis", "facts"])
def analyst(state: State) -> State:
    """Works out changes with the calculator, groups the facts, and names each group."""
    derived = numbered(
        [each for fact in state["facts"] for each in change_in(fact)], state["facts"]
    )
    by_section: dict[str, list[Fact]] = {}
    for fact in [*state["facts"], *derived]:
        by_section.setdefault(fact.get("section", ""), []).append(fact)
    groups = list(by_section.values())
    while len(groups) > 3 or (len(groups) > 1 and min(map(len, groups)) < 2):
        groups.remove(smallest := min(groups, key=len))
        min(groups, key=lambda g: (g[0]["source"] != smallest[0]["source"], len(g))).extend(
            smallest
        )
    analysis = [
        Section(
            heading=prose.plain_title(namer.ask(topic=state["topic"], facts=g).heading, g),
            facts=[f["id"] for f in g],
        )
        for g in groups
    ]
    return {"analysis": analysis, "facts": derived}


@node(reads=["topic", "analysis"], writes=["title", "outline"])
def editor(state: State) -> State:
    """Sees the analysis alone, and fixes the title and the order of the sections."""
    plan = planner.ask(topic=state["topic"], analysis=state["analysis"])
    order = sorted(enumerate(state["analysis"], 1), key=lambda pair: pair[0] != plan.first)
    unfit = is_chinese(state["topic"]) != is_chinese(plan.title) or not terms(plan.title)
    return {
        "title": state["topic"] if unfit else plan.title,
        "outline": [s for _, s in order],
    }


@node(
    reads=["topic", "facts", "outline", "draft", "must_fix", "exchanges"],
    writes=["draft", "answer", "exchanges"],
)
def writer(state: State) -> State:
    """Writes each section from its own facts. After a review it mends them, or answers."""
    fixes, exchanges = state.get("must_fix", []), state.get("exchanges", 0)
    draft, answers = list(state.get("draft") or [""] * len(state["outline"])), []
    placed = [fix for fix in fixes if fix["quote"] and any(fix["quote"] in text for text in draft)]
    for n, section in enumerate(state["outline"]):
        own = [fix for fix in fixes if fix not in placed or fix["quote"] in draft[n]]
        if own or not draft[n]:
            text = author.ask(
                topic=state["topic"],
                facts=[fact for fact in state["facts"] if fact["id"] in section["facts"]],
                themes=[section["heading"]],
                feedback=roles.as_feedback(own),
                may_answer=bool(own) and exchanges < setting("max_exchanges", 2),
            )
            answers += [text] if text.startswith("ANSWER:") else []
            draft[n] = draft[n] if text.startswith("ANSWER:") else text
    return {
        "draft": draft,
        "answer": " ".join(answers),
        "exchanges": exchanges + 1 if answers else 0,
    }


def body(state: State) -> str:
    sections = zip(state["outline"], state["draft"], strict=False)
    return "\n\n".join(f"## {section['heading']}\n\n{text}" for section, text in sections)


@node(reads=["topic", "outline", "draft", "answer", "reviews"], writes=["must_fix", "reviews"])
def reviewer(state: State) -> State:
    """Returns only what must be fixed. A reply to the writer's answer is not a new review."""
    fixes = [
        {"level": "major", "quote": "", "suggestion": f"Cite the facts in {section['heading']!r}."}
        for section, text in zip(state["outline"], state["draft"], strict=False)
        if not citations(text) and setting("grounding", True)
    ] or roles.must_fix(state["topic"], body(state), state.get("answer", ""))
    return {"must_fix": fixes, "reviews": state.get("reviews", 0) + (not state.get("answer"))}


def has_facts(state: Blackboard) -> Literal["facts", "nothing"]:
    return "facts" if state.get("facts") else "nothing"


def verdict(state: Blackboard) -> Literal["approved", "must fix", "out of reviews"]:
    if not state["must_fix"]:
        return "approved"
    spent = state["reviews"] >= setting("max_reviews", 3) or state.get("stopped")
    return "out of reviews" if spent else "must fix"


@node(
    reads=["title", "facts", "outline", "draft", "must_fix", "reviews", "degraded"],
    writes=["report", "outcome"],
    final=["report"],
)
def finish(state: State) -> State:
    """Adds the sources, and says truthfully how the run went."""
    if state.get("must_fix"):
        reason = f"The reviewer had not approved after {state['reviews']} reviews."
        guarded("loop", "stopped loop", reason)
        note(reason)
    report = prose.report(state["title"], body(state), state["facts"]) if state.get("draft") else ""
    return {"report": report, "outcome": roles.outcome(state, report)}


def industry_report(corpus: roles.Folder) -> CompiledStateGraph[Any, Any, Any, Any]:
    """`topic` → a reviewed `report` in sections, by five roles with separate rights."""
    documents, tools = roles.library(corpus)

    @node(reads=["topic", "facts"], writes=["facts"])
    def researcher(state: State) -> State:
        """The only role that may search and read. Near-duplicate facts are merged."""
        topic, have, found = Topic(documents, state["topic"]), state.get("facts", []), list[Fact]()
        topic.note_gaps()
        try:
            for aspect in ["", *searcher.ask(topic=topic.text).aspects] if topic.is_covered else []:
                passages = tools.use("search", query=f"{topic.text} {aspect}".strip())
                found += candidates(topic, passages, [*have, *found], 2 if aspect else 4, aspect)
            if 0 < len(found) < setting("min_facts", 5):
                found += candidates(topic, tools.use("read", source=found[0]["source"]), found, 3)
        except ToolError as error:
            note(f"A search failed, so coverage is low. {error}")
        if not found and not have:
            note(topic.why_not())
        room = max(0, setting("max_facts", 30) - len(have))
        return {"facts": numbered(verified(documents, found), have)[:room]}

    blank = {"draft": [], "must_fix": [], "answer": "", "exchanges": 0, "reviews": 0}
    roles.opening(researcher, facts=Overwrite([]), **blank)
    graph = roles.new_graph(Blackboard, Question, Answer)
    graph.add_node(researcher).add_node(analyst).add_node(editor).add_node(writer)
    graph.add_node(reviewer, metadata=roles.PRIORITY).add_node(finish)
    graph.add_edge(START, "researcher")
    graph.add_conditional_edges("researcher", has_facts, {"facts": "analyst", "nothing": "finish"})
    graph.add_edge("analyst", "editor")
    graph.add_edge("editor", "writer")
    graph.add_edge("writer", "reviewer")
    graph.add_conditional_edges(
        "reviewer",
        verdict,
        {"must fix": "writer", "approved": "finish", "out of reviews": "finish"},
    )
    graph.add_edge("finish", END)
    return graph.compile(name="industry_report")
