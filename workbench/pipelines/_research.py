"""collect → analyze → write, with two loops back to collect."""

import operator
from typing import Annotated, Literal

from langchain_core.messages import AIMessage, AnyMessage
from langgraph.graph import END, START, add_messages
from langgraph.types import Overwrite
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from workbench.agents import ToolError, node, note, setting
from workbench.agents.text import numbers, terms
from workbench.pipelines import graphs, reports, roles
from workbench.pipelines.facts import Fact, in_order, numbered, verified
from workbench.pipelines.graphs import Pipeline, State
from workbench.pipelines.topics import Topic, best_facts, topic_of

TRAIL = ["current_step", "messages"]


class Question(TypedDict):
    topic: str


class Answer(graphs.Result, total=False):
    report: str
    facts: Annotated[list[Fact], operator.add]


class Blackboard(Question, Answer, graphs.Status, total=False):
    queries: list[str]  # The first is what the topic is about.
    searches_left: int
    needed: int  # how many facts are enough; a follow-up needs more than it started with
    themes: list[str]
    quality: float
    current_step: str
    messages: Annotated[list[AnyMessage], add_messages]


class Choice(BaseModel):
    keep: list[Literal[1, 2, 3, 4]] = Field(min_length=3, max_length=3)


class Patterns(BaseModel):
    themes: list[Annotated[str, Field(min_length=1, max_length=80)]] = Field(
        min_length=1, max_length=3
    )


def no_new_figures(patterns: Patterns, values: State) -> None:
    if invented := numbers(" ".join(patterns.themes)) - numbers(str(values)):
        raise ValueError(f"The figure {invented.pop()} is not in the facts.")


collector = roles.Role(
    "collect",
    prompt="collect",
    tokens=40,
    reads=["topic", "sentences"],
    untrusted=["sentences"],
    output=Choice,
    fallback=lambda values: Choice(keep=[1, 2, 3]),
)
analyst = roles.Role(
    "analyze",
    prompt="analyze",
    tokens=100,
    reads=["topic", "facts"],
    untrusted=["facts"],
    output=Patterns,
    check=no_new_figures,
    fallback=lambda values: Patterns(themes=[values["topic"][:80]]),
)
writer = roles.Writer("write", prompt="write", tokens=400)


def next_query(topic: str, facts: list[Fact], asked: list[str]) -> str:
    """The topic, then the topic with each heading that had a fact, and then more widely."""
    angles = ["", *(fact.get("section", "") for fact in facts), "figures", "change", "causes"]
    queries = (f"{topic} {angle}".strip() for angle in angles)
    return next((query for query in queries if query not in asked), topic)


def enough_facts(state: Blackboard) -> Literal["too few", "enough"]:
    wanting = len(state["facts"]) < state["needed"] and not state.get("stopped")
    return "too few" if wanting and state["searches_left"] > 0 else "enough"


def good_coverage(state: Blackboard) -> Literal["poor", "good"]:
    poor = state["quality"] < setting("min_quality", 0.6) and not state.get("stopped")
    return "poor" if poor and state["searches_left"] > 0 else "good"


def trail(step: str, text: str) -> State:
    return {"current_step": step, "messages": [AIMessage(text, name=step)]}


def research(corpus: roles.Folder) -> Pipeline:
    """`topic` → a short `report` that cites facts from a folder of documents."""
    documents, tools = roles.library(corpus)

    def topic_in(state: State) -> Topic:
        queries = state.get("queries") or [""]
        # After an edit of `topic`, the first query is no longer about it.
        still_holds = queries[0] and set(terms(queries[0])) <= set(terms(state["topic"]))
        return Topic(documents, queries[0] if still_holds else state["topic"])

    def search(topic: Topic, query: str, have: list[Fact]) -> list[Fact]:
        try:
            found = best_facts(topic, tools.use("search", query=query), have, most=4)
            if have and not found:  # Read on in the document that had the best fact.
                passages = tools.use("read", source=have[0]["source"])
                found = best_facts(topic, passages, have, most=2, near=0.5)
        except ToolError as error:
            note(f"A search failed, so coverage is low. {error}")
            return []
        return verified(documents, found)

    @node(
        reads=["topic", "facts", "queries", "searches_left", "needed"],
        writes=["facts", "queries", "searches_left", "needed", *TRAIL],
        resets={**graphs.FRESH_STATUS, "queries": []},
    )
    def collect(state: State) -> State:
        """Searches with a new query, and has the model choose among the best sentences."""
        have, asked = state.get("facts", []), state.get("queries", [])
        update: State = {}
        if asked:
            topic, searches_left = topic_in(state), state["searches_left"]
        else:  # the first pass, or a follow-up
            topic, searches_left = topic_of(documents, state["topic"]), setting("max_searches", 5)
            topic.note_gaps()
            update["needed"] = max(setting("min_facts", 5), len(have) + 2 if have else 0)

        query = next_query(topic.text, have, asked)
        found = search(topic, query, have) if topic.is_covered else []
        if len(found) == 4:
            keep = collector.ask(topic=topic.text, sentences=numbered(found)).keep
            found = [fact for number, fact in enumerate(found, 1) if number in keep]

        if setting("append_facts", True):
            update["facts"] = numbered(found, have)
        else:
            update["facts"] = Overwrite(numbered(found or have))
        return {
            **update,
            "queries": [*asked, query],
            "searches_left": searches_left - 1 if found else 0,
            **trail("collect", f"Searched for {query!r}, and kept {len(found)} facts."),
        }

    @node(reads=["topic", "queries", "facts"], writes=["themes", "quality", *TRAIL])
    def analyze(state: State) -> State:
        """Finds the themes. Code scores the quality: how much of the topic the facts cover."""
        topic, facts = topic_in(state), state["facts"]
        themes, quality = [], 0.0
        if facts and topic.is_covered:
            themes = analyst.ask(topic=topic.text, facts=facts).themes
            quality = round(topic.coverage(facts) * min(1, len(facts) / 3), 2)
        return {"themes": themes, "quality": quality, **trail("analyze", f"Quality {quality}.")}

    @node(
        reads=["topic", "queries", "facts", "themes", "quality", "searches_left", "degraded"],
        writes=["report", "facts", "outcome", *TRAIL],
        final=["report"],
    )
    def write(state: State) -> State:
        """Writes from the facts alone. Code checks every sentence, and numbers the citations."""
        topic, facts = topic_in(state), state["facts"]
        if not facts or not topic.is_covered:
            note(topic.why_not())
            return {
                "report": "",
                "outcome": graphs.outcome(state, ""),
                **trail("write", "The report is failed."),
            }

        ran_dry = len(facts) < setting("min_facts", 5) and state.get("searches_left") == 0
        if ran_dry or state.get("quality", 1) < setting("min_quality", 0.6):
            graphs.give_up("The searches found too little. Coverage of the topic is low.")
        # On a follow-up, what bears on the new question comes first.
        ranked = sorted(facts, key=lambda fact: not topic.covered(terms(fact["claim"])))
        chosen = in_order(documents, ranked[: setting("max_facts", 30)])
        body = writer.write(topic.text, chosen, themes=state.get("themes", []))
        reports.note_if_thin(body, chosen)
        report, facts = reports.renumbered(reports.report(topic.text, body, facts), facts)
        outcome = graphs.outcome(state, report)
        return {
            "report": report,
            "facts": Overwrite(facts),
            "outcome": outcome,
            **trail("write", f"The report is {outcome}."),
        }

    graph = graphs.new_graph(Blackboard, Question, Answer, [collect, analyze, write])
    graph.add_edge(START, "collect")
    graph.add_conditional_edges(
        "collect", enough_facts, {"too few": "collect", "enough": "analyze"}
    )
    graph.add_conditional_edges("analyze", good_coverage, {"poor": "collect", "good": "write"})
    graph.add_edge("write", END)
    return graph.compile(name="research")
