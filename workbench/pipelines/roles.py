"""What the pipelines share: their status fields, and the roles that several of them have."""

import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from langgraph.graph import StateGraph
from langgraph.types import Overwrite, RetryPolicy
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from workbench.agents import Agent, Corpus, Passage
from workbench.agents.node import GuardedNode, State
from workbench.agents.toolbox import Toolbox
from workbench.agents.work import WORK, setting
from workbench.models.wire import Busy
from workbench.pipelines import prose
from workbench.pipelines.facts import Fact

Folder = str | Path | Corpus
Outcome = Literal["complete", "degraded", "failed"]
APPROVE = 'Answer "yes" to approve, or "no" to refuse.'
PRIORITY = {"priority": True}  # A share of the model's slots is kept for planners and reviewers.


def _distinct(old: list[str], new: list[str]) -> list[str]:
    return list(dict.fromkeys([*old, *new]))


def _latest(old: str, new: str) -> str:
    return new


class Result(TypedDict, total=False):
    outcome: Outcome
    notes: Annotated[list[str], _distinct]


class Report(Result, total=False):
    report: str
    facts: list[Fact]


class Status(Result, total=False):
    degraded: Annotated[bool, operator.or_]
    stopped: Annotated[str, _latest]  # why a guard wants the loops to end


def outcome(state: State, usable: object) -> Outcome:
    if not usable:
        return "failed"
    return "degraded" if state.get("degraded") or WORK.get().degraded else "complete"


def opening(first: GuardedNode, **blank: Any) -> GuardedNode:
    """On a thread's next request, `first` wipes the last one's status and the `blank` fields."""
    wiped = {"outcome": None, "notes": Overwrite([]), "degraded": Overwrite(False), "stopped": ""}
    first.clears = wiped | blank
    return first


def new_graph(state: Any, given: Any, result: Any) -> StateGraph[Any, Any, Any, Any]:
    graph: StateGraph[Any, Any, Any, Any] = StateGraph(
        state, input_schema=given, output_schema=result
    )
    return graph.set_node_defaults(retry_policy=RetryPolicy(retry_on=Busy))


def role(name: str, file: str, tokens: int, **declared: Any) -> Agent:
    template = (Path(__file__).parent / "prompts" / f"{file}.jinja").read_text(encoding="utf-8")
    return Agent(name, template, options={"num_predict": tokens}, **declared)


def library(folder: Folder) -> tuple[Corpus, Toolbox]:
    """A corpus, and the tools on it."""
    corpus = folder if isinstance(folder, Corpus) else Corpus(folder)

    def search(query: str) -> list[Passage]:
        """Find passages in the documents."""
        return corpus.search(query, k=setting("passages", 12))

    def read(source: str) -> list[Passage]:
        """Read one whole document."""
        return corpus.passages(source)

    return corpus, Toolbox([search, read])


def writer(name: str, file: str = "write", tokens: int = 400, summary: bool = False) -> Agent:
    """Writes from facts. Whatever its prompt, only what the facts bear out is kept."""

    def check(text: str, values: State) -> str:
        objects = values.get("may_answer") and text.startswith("ANSWER:")
        return text if objects else prose.grounded(text, values["facts"], values["topic"], summary)

    return role(
        *(name, file, tokens),
        reads=["topic", "facts", "feedback", "may_answer", "themes"],
        untrusted=["facts"],
        check=check,
        fallback=lambda values: prose.listed(values["facts"]),
    )


class Fix(BaseModel):
    level: Literal["major", "minor"]
    quote: str = Field(max_length=120)
    suggestion: str = Field(max_length=160)


class Verdict(BaseModel):
    approved: bool


class Fixes(BaseModel):
    must_fix: list[Fix] = Field(min_length=1, max_length=2)


# Asked for both at once, a small model always finds a word to change, and so never approves.
_judge = role(
    *("reviewer", "review", 20),
    reads=["topic", "draft", "answer", "checklist"],
    output=Verdict,
    fallback=lambda values: Verdict(approved=True),
)
_critic = role(
    *("must_fix", "must_fix", 260),
    reads=["topic", "draft"],
    output=Fixes,
    fallback=lambda values: Fixes(
        must_fix=[Fix(level="major", quote="", suggestion="Be clearer.")]
    ),
)


def must_fix(topic: str, draft: str, answer: str = "") -> list[dict[str, Any]]:
    """What the reviewer wants changed. If it cannot answer, the draft passes with a note."""
    checklist = setting("checklist", True)
    if _judge.ask(topic=topic, draft=draft, answer=answer, checklist=checklist).approved:
        return []
    return [fix.model_dump() for fix in _critic.ask(topic=topic, draft=draft).must_fix]


def as_feedback(fixes: Sequence[dict[str, Any]]) -> list[str]:
    return [f"{f['suggestion']}" + (f" (about: {f['quote']})" if f["quote"] else "") for f in fixes]


def is_yes(answer: Any) -> bool:
    """Whether a person's answer approves. Anything unclear does not."""
    if isinstance(answer, dict):
        answer = answer.get("approved", answer.get("approve"))
    words = ("true", "yes", "y", "ok", "approve", "approved", "是", "同意", "批准")
    return str(answer).strip(" .!。").lower() in words
