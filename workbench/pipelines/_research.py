"""collect → analyze → write, with two loops back to collect."""

import operator
from typing import Annotated, Any, Literal

from langchain_core.messages import AIMessage, AnyMessage
from langgraph.graph import END, START, add_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Overwrite
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from workbench.agents.node import State, node
from workbench.agents.text import terms
from workbench.agents.toolbox import ToolError
from workbench.agents.work import guarded, note, setting
from workbench.figures import numbers
from workbench.pipelines import prose, roles
from workbench.pipelines.facts import Fact, Topic, candidates, in_order, numbered, verified


class Question(TypedDict):
    topic: str


class Answer(roles.Result, total=False):
    report: str
    facts: Annotated[list[Fact], operator.add]


class Blackboard(Question, Answer, roles.Status, total=False):
    queries: list[str]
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


def _no_new_figures(patterns: Patterns, values: State) -> None:
    if invented := numbers(" ".join(patterns.themes)) - numbers(str(values)):
        raise ValueError(f"The figure {invented.pop()} is not in the facts.")


collector = roles.role(
    *("collect", "collect", 40),
    reads=["topic", "sentences"],
    untrusted=["sentences"],
    output=Choice,
    fallback=lambda values: Choice(keep=[1, 2, 3]),
)
analyst = roles.role(
    *("analyze", "analyze", 100),
    reads=["topic", "facts"],
    untrusted=["facts"],
    output=Patterns,
    check=_no_new_figures,
    fallback=lambda values: Patterns(themes=[values["topic"][:80]]),
)
writer = roles.writer("write")


def next_query(topic: str, facts: list[Fact], asked: list[str]) -> str:
    """The topic, then the topic with the headings under which its facts were found."""
    angles = ["", *(fact.get("section", "") for fact in facts), "figures", "change", "causes"]
    return next((q for a in angles if (q := f"{topic} {a}".strip()) not in asked), topic)


def enough_facts(state: Blackboard) -> Literal["too few", "enough"]:
    wanting = len(state["facts"]) < state["needed"] and not state.get("stopped")
    return "too few" if wanting and state["searches_left"] > 0 else "enough"


def good_coverage(state: Blackboard) -> Literal["poor", "good"]:
    poor = state["quality"] < setting("min_quality", 0.6) and not state.get("stopped")
    return "poor" if poor and state["searches_left"] > 0 else "good"


def _trail(step: str, text: str) -> dict[str, Any]:
    return {"current_step": step, "messages": [AIMessage(text, name=step)]}


def research(corpus: roles.Folder) -> CompiledStateGraph[Any, Any, Any, Any]:
    """`topic` → a short `report` that cites facts from a folder of documents."""
    documents, tools = roles.library(corpus)
    trail = ["current_step", "messages"]

    @node(
        reads=["topic", "facts", "queries", "searches_left", "needed"],
        writes=["facts", "queries", "searches_left", "needed", *trail],
    )
    def collect(state: State) -> State:
        """Searches with a new query, and has the model choose among the best sentences."""
        topic, have, fresh = Topic(documents, state["topic"]), state.get("facts", []), {}
        if not state.get("queries"):  # the first pass, or a follow-up
            fresh = {"needed": max(setting("min_facts", 5), len(have) + 2 * bool(have))}
            state = {**state, "queries": [], "searches_left": setting("max_searches", 5)}
            topic.note_gaps()
        query, found = next_query(topic.text, have, state["queries"]), []
        try:
            if topic.is_covered:
                found = candidates(topic, tools.use("search", query=query), have, 4)
                if have and not found:  # Read on in the document that had the best fact.
                    found = candidates(
                        topic, tools.use("read", source=have[0]["source"]), have, 2, near=0.5
                    )
                found = verified(documents, found)
        except ToolError as error:
            note(f"A search failed, so coverage is low. {error}")
        if len(found) == 4:
            keep = collector.ask(topic=topic.text, sentences=numbered(found)).keep
            found = [fact for n, fact in enumerate(found, 1) if n in keep]
        return {
            **fresh,
            "facts": numbered(found, have)
            if setting("append_facts", True)
            else Overwrite(numbered(found or have)),
            "queries": [*state["queries"], query],
            "searches_left": state["searches_left"] - 1 if found else 0,
            **_trail("collect", f"Searched for {query!r}, and kept {len(found)} facts."),
        }

    @node(reads=["topic", "facts"], writes=["themes", "quality", *trail])
    def analyze(state: State) -> State:
        """Finds the themes. Code scores the quality: how much of the topic the facts cover."""
        topic, facts = Topic(documents, state["topic"]), state["facts"]
        usable = facts and topic.is_covered
        themes = analyst.ask(topic=topic.text, facts=facts).themes if usable else []
        quality = round(topic.coverage(facts) * min(1, len(facts) / 3), 2) if usable else 0.0
        return {"themes": themes, "quality": quality, **_trail("analyze", f"Quality {quality}.")}

    @node(
        reads=["topic", "facts", "themes", "quality", "searches_left", "degraded"],
        writes=["report", "outcome", *trail],
        final=["report"],
    )
    def write(state: State) -> State:
        """Writes from the facts alone. Code checks every sentence, and adds the citations."""
        topic, facts, report = Topic(documents, state["topic"]), state["facts"], ""
        if not facts or not topic.is_covered:
            note(topic.why_not())
        else:
            few = len(facts) < setting("min_facts", 5) and not state.get("searches_left", 1)
            if few or state.get("quality", 1) < setting("min_quality", 0.6):
                guarded("loop", "stopped loop", reason := "The searches found too little.")
                note(f"{reason} Coverage of the topic is low.")
            # On a follow-up, what bears on the new question comes first.
            ranked = sorted(facts, key=lambda f: not topic.covered(terms(f["claim"])))
            chosen = in_order(documents, ranked[: setting("max_facts", 30)])
            body = writer.ask(
                topic=topic.text,
                facts=chosen,
                themes=state.get("themes", []),
                feedback=[],
                may_answer=False,
            )
            report = prose.report(topic.text, body, facts)
        result = roles.outcome(state, report)
        return {"report": report, "outcome": result, **_trail("write", f"The report is {result}.")}

    graph = roles.new_graph(Blackboard, Question, Answer)
    graph.add_node(roles.opening(collect, queries=[])).add_node(analyze).add_node(write)
    graph.add_edge(START, "collect")
    graph.add_conditional_edges(
        "collect", enough_facts, {"too few": "collect", "enough": "analyze"}
    )
    graph.add_conditional_edges("analyze", good_coverage, {"poor": "collect", "good": "write"})
    graph.add_edge("write", END)
    return graph.compile(name="research")
