"""researcher → analyst → editor → writer ⇄ reviewer → finish."""

import operator
import re
from typing import Annotated, Literal

from langgraph.graph import END, START
from langgraph.types import Overwrite
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from workbench.agents import Toolbox, ToolError, calculator, node, note, setting
from workbench.agents.text import citations, is_chinese, terms
from workbench.pipelines import graphs, reports, roles
from workbench.pipelines.facts import Fact, numbered, verified
from workbench.pipelines.graphs import Pipeline, State
from workbench.pipelines.topics import best_facts, topic_of

MOST_SECTIONS = 3
_YEAR = re.compile(r"(?<![\d.,])(?:19|20)\d\d(?!\d|[.,]\d)")
_AMOUNT = re.compile(r"(\d+(?:[.,]\d+)*)( [a-z]+|[^\W\da-zA-Z])?")  # with the unit after it


class Question(TypedDict):
    topic: str


class Answer(graphs.Result, total=False):
    report: str
    facts: Annotated[list[Fact], operator.add]


class Section(TypedDict):
    heading: str
    facts: list[int]


class Blackboard(Question, Answer, graphs.Status, total=False):
    analysis: list[Section]
    title: str
    outline: list[Section]
    draft: list[str]  # a text for each section of the outline
    must_fix: list[roles.Fix]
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


searcher = roles.Role(
    "researcher",
    prompt="aspects",
    tokens=60,
    reads=["topic"],
    output=Angles,
    fallback=lambda values: Angles(aspects=["figures"]),
)
namer = roles.Role(
    "analyst",
    prompt="heading",
    tokens=50,
    reads=["topic", "facts"],
    untrusted=["facts"],
    output=Heading,
    fallback=lambda values: Heading(
        heading=(values["facts"][0].get("section") or "Findings")[-70:]
    ),
)
planner = roles.Role(
    "editor",
    prompt="outline",
    tokens=70,
    reads=["topic", "analysis"],
    output=Outline,
    fallback=lambda values: Outline(title=values["topic"][:90], first=1),
)
author = roles.Writer("writer", prompt="section", tokens=260)
arithmetic = Toolbox([calculator])


def change_in(fact: Fact) -> list[Fact]:
    """For a fact with two years, and for each an amount in one unit, the change in per cent."""
    years, amounts = _YEAR.findall(fact["quote"]), _AMOUNT.findall(_YEAR.sub("", fact["quote"]))
    if len(set(years)) != 2 or len(years) != 2 or len(amounts) != 2:
        return []
    (old, unit), (new, new_unit) = amounts if years[0] < years[1] else amounts[::-1]
    if not unit or unit != new_unit:
        return []
    before, after = old.replace(",", ""), new.replace(",", "")
    expression = f"round(({after} - {before}) / {before} * 100, 1)"
    try:
        change = arithmetic.use("calculator", expression=expression)
    except ToolError:
        return []
    if is_chinese(fact["claim"]):
        claim = (
            f"从{old}{unit}到{new}{unit}，{'增长' if change > 0 else '下降'}了{abs(change):g}%。"
        )
    else:
        way = "rise" if change > 0 else "fall"
        claim = f"From {old}{unit} to {new}{unit} is a {way} of {abs(change):g}%."
    return [{**fact, "claim": claim, "source": "calculator", "quote": f"{expression} = {change:g}"}]


def grouped(facts: list[Fact]) -> list[list[Fact]]:
    """By the heading that they were found under, in a few groups of at least two facts."""
    by_section: dict[str, list[Fact]] = {}
    for fact in facts:
        by_section.setdefault(fact.get("section", ""), []).append(fact)
    groups = list(by_section.values())
    while len(groups) > 1:
        smallest = min(groups, key=len)
        if len(groups) <= MOST_SECTIONS and len(smallest) >= 2:
            break
        groups.remove(smallest)
        same_file = [group for group in groups if group[0]["source"] == smallest[0]["source"]]
        min(same_file or groups, key=len).extend(smallest)
    return groups


@node(reads=["topic", "facts"], writes=["analysis", "facts"])
def analyst(state: State) -> State:
    """Works out changes with the calculator, groups the facts, and names each group."""
    facts = state["facts"]
    derived = numbered([change for fact in facts for change in change_in(fact)], facts)
    analysis = []
    for group in grouped([*facts, *derived]):
        heading = reports.plain_title(namer.ask(topic=state["topic"], facts=group).heading, group)
        analysis.append(Section(heading=heading, facts=[fact["id"] for fact in group]))
    return {"analysis": analysis, "facts": derived}


@node(reads=["topic", "analysis"], writes=["title", "outline"])
def editor(state: State) -> State:
    """Sees the analysis alone, and fixes the title and the order of the sections."""
    plan = planner.ask(topic=state["topic"], analysis=state["analysis"])
    outline = list(state["analysis"])
    if plan.first <= len(outline):
        outline.insert(0, outline.pop(plan.first - 1))
    title_fits = terms(plan.title) and is_chinese(plan.title) == is_chinese(state["topic"])
    return {"title": plan.title if title_fits else state["topic"], "outline": outline}


@node(
    reads=["topic", "facts", "outline", "draft", "must_fix", "exchanges"],
    writes=["draft", "answer", "exchanges"],
)
def writer(state: State) -> State:
    """Writes each section from its own facts. After a review it mends them, or answers."""
    fixes, exchanges = state.get("must_fix", []), state.get("exchanges", 0)
    draft, answers = list(state.get("draft") or [""] * len(state["outline"])), []
    # A fix that quotes no section is for all of them.
    general = [fix for fix in fixes if not any(fix["quote"] in text for text in draft)]
    for position, section in enumerate(state["outline"]):
        own = [fix for fix in fixes if fix in general or fix["quote"] in draft[position]]
        if draft[position] and not own:
            continue
        text = author.write(
            state["topic"],
            [fact for fact in state["facts"] if fact["id"] in section["facts"]],
            themes=[section["heading"]],
            feedback=[roles.as_feedback(fix) for fix in own],
            may_answer=bool(own) and exchanges < setting("max_exchanges", 2),
        )
        if text.startswith(roles.OBJECTION):
            answers.append(text)
        else:
            draft[position] = text
    exchanges = exchanges + 1 if answers else 0
    return {"draft": draft, "answer": " ".join(answers), "exchanges": exchanges}


def body(state: State) -> str:
    sections = zip(state["outline"], state["draft"], strict=False)
    return "\n\n".join(f"## {section['heading']}\n\n{text}" for section, text in sections)


@node(reads=["topic", "outline", "draft", "answer", "reviews"], writes=["must_fix", "reviews"])
def reviewer(state: State) -> State:
    """Returns only what must be fixed. A reply to the writer's answer is not a new review."""
    answer = state.get("answer", "")
    uncited = [
        roles.Fix(level="major", quote="", suggestion=f"Cite the facts in {section['heading']!r}.")
        for section, text in zip(state["outline"], state["draft"], strict=False)
        if not citations(text) and setting("grounding", True)
    ]
    fixes = uncited or roles.must_fix(state["topic"], body(state), answer)
    reviews = state.get("reviews", 0)
    return {"must_fix": fixes, "reviews": reviews if answer else reviews + 1}


def has_facts(state: Blackboard) -> Literal["facts", "nothing"]:
    return "facts" if state.get("facts") else "nothing"


def verdict(state: Blackboard) -> Literal["approved", "must fix", "out of reviews"]:
    if not state["must_fix"]:
        return "approved"
    spent = state["reviews"] >= setting("max_reviews", 3) or state.get("stopped")
    return "out of reviews" if spent else "must fix"


@node(
    reads=["title", "facts", "outline", "draft", "must_fix", "reviews", "degraded"],
    writes=["report", "facts", "outcome"],
    final=["report"],
)
def finish(state: State) -> State:
    """Numbers the citations, adds the sources, and says truthfully how the run went."""
    if not state.get("draft"):
        return {"report": "", "outcome": graphs.outcome(state, "")}
    if state.get("must_fix"):
        graphs.give_up(f"The reviewer had not approved after {state['reviews']} reviews.")
    report = reports.report(state["title"], body(state), state["facts"])
    reports.note_if_thin(report, state["facts"])
    report, facts = reports.renumbered(report, state["facts"])
    return {"report": report, "facts": Overwrite(facts), "outcome": graphs.outcome(state, report)}


def industry_report(corpus: roles.Folder) -> Pipeline:
    """`topic` → a reviewed `report` in sections, by five roles with separate rights."""
    documents, tools = roles.library(corpus)
    blank = {"draft": [], "must_fix": [], "answer": "", "exchanges": 0, "reviews": 0}

    @node(
        reads=["topic", "facts"],
        writes=["facts"],
        resets={**graphs.FRESH_STATUS, "facts": Overwrite([]), **blank},
    )
    def researcher(state: State) -> State:
        """The only role that may search and read. Near-duplicate facts are merged."""
        topic, have = topic_of(documents, state["topic"]), state.get("facts", [])
        topic.note_gaps()
        aspects = ["", *searcher.ask(topic=topic.text).aspects] if topic.is_covered else []
        found: list[Fact] = []
        try:
            for aspect in aspects:
                passages = tools.use("search", query=f"{topic.text} {aspect}".strip())
                found += best_facts(topic, passages, [*have, *found], 2 if aspect else 4, aspect)
            if 0 < len(found) < setting("min_facts", 5):
                found += best_facts(topic, tools.use("read", source=found[0]["source"]), found, 3)
        except ToolError as error:
            note(f"A search failed, so coverage is low. {error}")
        if not found and not have:
            note(topic.why_not())
        room = max(0, setting("max_facts", 30) - len(have))
        return {"facts": numbered(verified(documents, found), have)[:room]}

    nodes = [researcher, analyst, editor, writer, reviewer, finish]
    graph = graphs.new_graph(Blackboard, Question, Answer, nodes)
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
