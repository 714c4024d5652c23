"""extract → validate → rewrite → format, in a light and a full subgraph."""

import operator
from typing import Annotated, Literal

from langgraph.graph import END, START
from langgraph.types import Overwrite, interrupt
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from workbench.agents import node, note, record_guard, setting
from workbench.agents.text import cleaned, condensed, is_chinese, numbers, sentences, terms
from workbench.pipelines import graphs, reports, roles
from workbench.pipelines.facts import Fact, without_citations
from workbench.pipelines.graphs import Pipeline, State
from workbench.pipelines.grounding import figures

LONGEST_INPUT = 6_000  # characters that fit beside the reply in a context of 4,096 tokens


class Carried(TypedDict):
    text: str


class Article(graphs.Result, total=False):
    article: str


class Shared(Carried, Article, graphs.Status, total=False):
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
    """The first line as the title, and five sentences, those with figures before the others."""
    lines = sentences(cleaned(values["text"]))
    statements = [line for line in lines if line[0] != "#"] or [values["text"]]
    chosen = sorted(statements, key=lambda line: not numbers(line))[:5]
    title = lines[0].strip("# ")[:100] if lines else ""
    points = [line[:300] for line in statements if line in chosen]
    return Extract(title=title or "Article", points=points[:5])


def _facts(texts: list[str]) -> list[Fact]:
    return [Fact(id=n, claim=text, source="", quote=text) for n, text in enumerate(texts, 1)]


extractor = roles.Role(
    "extract",
    prompt="extract",
    tokens=400,
    reads=["text", "problems", "attempt"],
    untrusted=["text"],
    output=Extract,
    fallback=by_rule,
)
rewriter = roles.Writer("rewrite", prompt="rewrite", tokens=350)


@node(
    reads=["text", "problems", "attempts", "stopped"],
    writes=["title", "points", "problems", "attempts"],
)
def extract(state: State) -> State:
    """Takes out the main points. It is told why a try failed; after three, a rule does it."""
    text, problems = state["text"], state.get("problems", [])
    attempts = state.get("attempts", 0) + 1
    limit = LONGEST_INPUT // 2 if is_chinese(text) else LONGEST_INPUT
    if len(text) > limit:
        note(f"The text has {len(text):,} characters, and was condensed to {limit:,}.")
        text = condensed(text, limit)
    if attempts > 1 + setting("max_reextractions", 2) or state.get("stopped"):
        reason = f"Extraction by rule, since: {' '.join(problems)}"
        record_guard("recovery", "fallback", reason)
        note(reason)
        found, attempts = by_rule(state), 0  # What a rule copies needs no further try.
    else:
        shown = problems if setting("retry_reason") else []
        found = extractor.ask(text=text, problems=shown, attempt=attempts)
    return {**found.model_dump(), "problems": Overwrite([]), "attempts": attempts}


@node(reads=["text", "title", "points"], writes=["problems"])
def check_figures(state: State) -> State:
    """Every figure must be in the text."""
    said = " ".join([state["title"], *state["points"]])
    invented = figures(said) - figures(state["text"])
    return {"problems": [f"The figure {figure} is not in the text." for figure in sorted(invented)]}


@node(reads=["text", "points"], writes=["problems"])
def check_wording(state: State) -> State:
    """Every point must be said in the text, and only once."""
    known, points, problems = set(terms(state["text"])), state["points"], []
    for point in points:
        words = terms(point)
        if not words or sum(word in known for word in words) < 0.6 * len(words):
            problems.append(f"The text does not say {point[:60]!r}.")
    if len(set(points)) < len(points):
        problems.append("Two points are the same.")
    return {"problems": problems}


def validate(state: Blackboard) -> State:
    """Waits for both validators."""
    return {}


def verdict(state: Blackboard) -> Literal["failed", "valid"]:
    return "failed" if state["problems"] and state["attempts"] else "valid"


@node(reads=["title", "points"], writes=["body"], final=["body"])
def rewrite(state: State) -> State:
    """Turns the points into prose, which is held to them."""
    return {"body": without_citations(rewriter.write(state["title"], _facts(state["points"])))}


@node(
    reads=["text", "title", "points", "body"],
    writes=["article", "points", "body", "problems"],
    final=["article"],
)
def format(state: State) -> State:
    """Lays the article out, and prunes the fields that are used up."""
    body = state.get("body") or "\n".join(f"- {point}" for point in state["points"])
    article = f"# {reports.plain_title(state['title'], _facts([state['text']]))}\n\n{body}\n"
    return {"article": article, "points": [], "body": "", "problems": Overwrite([])}


def _branch(rewriting: bool) -> Pipeline:
    nodes = [extract, check_figures, check_wording, validate, format]
    graph = graphs.new_graph(Blackboard, Carried, Shared, [*nodes, rewrite] if rewriting else nodes)
    graph.add_edge(START, "extract")
    graph.add_edge("extract", "check_figures").add_edge("extract", "check_wording")
    graph.add_edge(["check_figures", "check_wording"], "validate")
    graph.add_conditional_edges(
        "validate", verdict, {"failed": "extract", "valid": "rewrite" if rewriting else "format"}
    )
    if rewriting:
        graph.add_edge("rewrite", "format")
    graph.add_edge("format", END)
    return graph.compile()


@node(reads=[], writes=[], resets={**graphs.FRESH_STATUS, "article": ""})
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
    elif setting("approval", False):
        answer = interrupt({"question": roles.APPROVE, "article": article})
        if not roles.is_yes(answer):
            note("A person refused the article.")
            article = ""
    return {"article": article, "outcome": graphs.outcome(state, article)}


def content() -> Pipeline:
    """`text` → a tidy `article` that says nothing which the text does not."""
    graph = graphs.new_graph(Shared, Carried, Article, [receive, approve])
    graph.add_node("light", _branch(rewriting=False)).add_node("full", _branch(rewriting=True))
    graph.add_edge(START, "receive")
    graph.add_conditional_edges(
        "receive", size, {"short": "light", "long": "full", "empty": "approve"}
    )
    graph.add_edge("light", "approve").add_edge("full", "approve")
    graph.add_edge("approve", END)
    return graph.compile(name="content")
