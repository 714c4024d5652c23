"""extract → validate → rewrite → format, in a light and a full subgraph."""

import operator
from typing import Annotated, Any, Literal

from langgraph.graph import END, START
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Overwrite, interrupt
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from workbench.agents.node import State, node
from workbench.agents.text import condensed, is_chinese, sentences, terms
from workbench.agents.untrusted import cleaned
from workbench.agents.work import guarded, note, setting
from workbench.figures import CITATION, numbers
from workbench.pipelines import prose, roles
from workbench.pipelines.facts import Fact

LONGEST_INPUT = 6_000  # characters that fit beside the reply in a context of 4,096 tokens


class Carried(TypedDict):
    text: str


class Article(roles.Result, total=False):
    article: str


class Shared(Carried, Article, roles.Status, total=False):
    pass


class Products(TypedDict, total=False):
    title: str
    points: list[str]
    body: str


class Control(TypedDict, total=False):
    problems: Annotated[list[str], operator.add]
    attempts: int


class Blackboard(Shared, Products, Control, total=False):
    pass


class Extract(BaseModel):
    title: str = Field(min_length=1, max_length=100)
    points: list[Annotated[str, Field(min_length=1, max_length=300)]] = Field(
        min_length=1, max_length=5
    )


def by_rule(values: State) -> Extract:
    parts = [each for each in sentences(cleaned(values["text"])) if each[0] != "#"] or [
        values["text"]
    ]
    ranked = sorted(parts, key=lambda part: not numbers(part))[:5]
    title = sentences(cleaned(values["text"]))[:1] or ["Article"]
    return Extract(
        title=title[0].strip("# ")[:100] or "Article",
        points=[p[:300] for p in parts if p in ranked][:5],
    )


def _facts(texts: list[str]) -> list[Fact]:
    return [Fact(id=n, claim=text, source="", quote=text) for n, text in enumerate(texts, 1)]


extractor = roles.role(
    *("extract", "extract", 400),
    reads=["text", "problems", "attempt"],
    untrusted=["text"],
    output=Extract,
    fallback=by_rule,
)
rewriter = roles.writer("rewrite", "rewrite", 350)


@node(
    reads=["text", "problems", "attempts", "stopped"],
    writes=["title", "points", "problems", "attempts"],
)
def extract(state: State) -> State:
    """Takes out the main points. It is told why a try failed; after three, a rule does it."""
    attempts, problems, text = (
        state.get("attempts", 0) + 1,
        state.get("problems", []),
        state["text"],
    )
    if len(text) > (limit := LONGEST_INPUT // (2 if is_chinese(text) else 1)):
        note(f"The text has {len(text):,} characters, and was condensed to {limit:,}.")
        text = condensed(text, limit)
    if attempts > 1 + setting("max_reextractions", 2) or state.get("stopped"):
        guarded(
            "recovery", "fallback", reason := f"Extraction by rule, since: {' '.join(problems)}"
        )
        note(reason)
        found, attempts = by_rule(state), 0  # What a rule copies needs no further try.
    else:
        found = extractor.ask(
            text=text, problems=problems if setting("retry_reason") else [], attempt=attempts
        )
    return {**found.model_dump(), "problems": Overwrite([]), "attempts": attempts}


@node(reads=["text", "title", "points"], writes=["problems"])
def check_figures(state: State) -> State:
    """Every figure must be in the text."""
    said = " ".join([state["title"], *state["points"]])
    invented = prose.figures(said) - prose.figures(state["text"])
    return {"problems": [f"The figure {figure} is not in the text." for figure in sorted(invented)]}


@node(reads=["text", "points"], writes=["problems"])
def check_wording(state: State) -> State:
    """Every point must be said in the text, and only once."""
    known, points = set(terms(state["text"])), state["points"]
    strange = [p for p in points if sum(w in known for w in terms(p)) < 0.6 * max(1, len(terms(p)))]
    twice = ["Two points are the same."] if len(set(points)) < len(points) else []
    return {"problems": [f"The text does not say {point[:60]!r}." for point in strange] + twice}


def validate(state: Blackboard) -> State:
    """Waits for both validators."""
    return {}


def verdict(state: Blackboard) -> Literal["failed", "valid"]:
    return "failed" if state["problems"] and state["attempts"] else "valid"


@node(reads=["title", "points"], writes=["body"], final=["body"])
def rewrite(state: State) -> State:
    """Turns the points into prose, which is held to them."""
    given = {"themes": [], "feedback": [], "may_answer": False}
    text = rewriter.ask(topic=state["title"], facts=_facts(state["points"]), **given)
    return {"body": CITATION.sub("", text).replace(" .", ".")}


@node(
    reads=["text", "title", "points", "body"],
    writes=["article", "points", "body", "problems"],
    final=["article"],
)
def format(state: State) -> State:
    """Lays the article out, and prunes the fields that are used up."""
    body = state.get("body") or "\n".join(f"- {point}" for point in state["points"])
    article = f"# {prose.plain_title(state['title'], _facts([state['text']]))}\n\n{body}\n"
    return {"article": article, "points": [], "body": "", "problems": Overwrite([])}


def _branch(rewriting: bool) -> CompiledStateGraph[Any, Any, Any, Any]:
    graph = roles.new_graph(Blackboard, Carried, Shared)
    graph.add_node(extract).add_node(check_figures).add_node(check_wording).add_node(validate)
    graph.add_node(format)
    graph.add_edge(START, "extract")
    graph.add_edge("extract", "check_figures").add_edge("extract", "check_wording")
    graph.add_edge(["check_figures", "check_wording"], "validate")
    graph.add_conditional_edges(
        "validate", verdict, {"failed": "extract", "valid": "rewrite" if rewriting else "format"}
    )
    if rewriting:
        graph.add_node(rewrite).add_edge("rewrite", "format")
    graph.add_edge("format", END)
    return graph.compile()


@node(reads=[], writes=[])
def receive(state: State) -> State:
    """Clears what the thread's last request left behind."""
    return {}


def size(state: Shared) -> Literal["empty", "short", "long"]:
    if not any(map(str.isalnum, state["text"])):
        return "empty"
    return "short" if len(state["text"]) < setting("short_under", 600) else "long"


@node(reads=["article", "degraded"], writes=["article", "outcome"], final=["article"])
def approve(state: State) -> State:
    """With `approval` set, a person sees the article first."""
    article = state.get("article", "")
    if not article:
        note("The text is empty.")
    elif setting("approval", False) and not roles.is_yes(
        interrupt({"question": roles.APPROVE, "article": article})
    ):
        note("A person refused the article.")
        article = ""
    return {"article": article, "outcome": roles.outcome(state, article)}


def content() -> CompiledStateGraph[Any, Any, Any, Any]:
    """`text` → a tidy `article` that says nothing which the text does not."""
    graph = roles.new_graph(Shared, Carried, Article)
    graph.add_node("light", _branch(rewriting=False)).add_node("full", _branch(rewriting=True))
    graph.add_node(roles.opening(receive, article="")).add_node(approve)
    graph.add_edge(START, "receive")
    graph.add_conditional_edges(
        "receive", size, {"short": "light", "long": "full", "empty": "approve"}
    )
    graph.add_edge("light", "approve").add_edge("full", "approve")
    graph.add_edge("approve", END)
    return graph.compile(name="content")
