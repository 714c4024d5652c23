"""How a pipeline's roles and tools are made, and the writer and reviewer that several share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from workbench.agents import Agent, Corpus, Passage, Toolbox, read_only, setting
from workbench.agents.text import is_chinese
from workbench.pipelines import grounding, reports
from workbench.pipelines.facts import Fact
from workbench.pipelines.graphs import State

PROMPTS = Path(__file__).parent / "prompts"
Folder = str | Path | Corpus
APPROVE = 'Answer "yes" to approve, or "no" to refuse.'
OBJECTION = "ANSWER:"  # how a writer's reply starts when it disputes a review


class Role:
    """An Agent whose prompt is a file in `prompts/`, and whose reply has at most `tokens`.

    A small model answers in the language of its instructions, so Chinese has a prompt of its own.
    """

    def __init__(self, name: str, *, prompt: str, tokens: int, **declared: Any) -> None:
        def agent(folder: Path) -> Agent:
            template = (folder / f"{prompt}.jinja").read_text(encoding="utf-8")
            return Agent(name, template, options={"num_predict": tokens}, **declared)

        self.english, self.chinese = agent(PROMPTS), agent(PROMPTS / "zh")

    def ask(self, output: type[BaseModel] | None = None, /, **values: Any) -> Any:
        """The first of `values` is the request, whose language decides."""
        request = next(iter(values.values()))
        return (self.chinese if is_chinese(request) else self.english).ask(output, **values)


def library(folder: Folder) -> tuple[Corpus, Toolbox]:
    """A corpus, and the tools on it."""
    corpus = folder if isinstance(folder, Corpus) else Corpus(folder)

    @read_only
    def search(query: str) -> list[Passage]:
        """Find passages in the documents."""
        return corpus.search(query, k=setting("passages", 12))

    @read_only
    def read(source: str) -> list[Passage]:
        """Read one whole document."""
        return corpus.passages(source)

    return corpus, Toolbox([search, read])


class Writer:
    """Writes from facts. Whatever its prompt, only what the facts bear out is kept."""

    def __init__(self, name: str, *, prompt: str, tokens: int, summary: bool = False) -> None:
        self.summary = summary
        self.role = Role(
            name,
            prompt=prompt,
            tokens=tokens,
            reads=["topic", "facts", "feedback", "may_answer", "themes"],
            untrusted=["facts"],
            check=self._check,
            fallback=lambda values: reports.listed(values["facts"]),
        )

    def _check(self, text: str, values: State) -> str:
        objects = values["may_answer"] and text.startswith(OBJECTION)
        if objects or not setting("grounding", True):
            return text
        return grounding.grounded(text, values["facts"], values["topic"], self.summary)

    def write(
        self,
        topic: str,
        facts: Sequence[Fact],
        themes: Sequence[str] = (),
        feedback: Sequence[str] = (),
        may_answer: bool = False,
    ) -> str:
        text: str = self.role.ask(
            topic=topic, facts=list(facts), themes=themes, feedback=feedback, may_answer=may_answer
        )
        return text


class Fix(TypedDict):
    level: Literal["major", "minor"]
    quote: str  # the place in the draft, or "" for the whole of it
    suggestion: str


class Verdict(BaseModel):
    approved: bool


class Objection(BaseModel):
    level: Literal["major", "minor"]
    quote: str = Field(max_length=120)
    suggestion: str = Field(max_length=160)


class Objections(BaseModel):
    must_fix: list[Objection] = Field(min_length=1, max_length=2)


# Asked for both at once, a small model always finds a word to change, and so never approves.
judge = Role(
    "reviewer",
    prompt="review",
    tokens=20,
    reads=["topic", "draft", "answer", "checklist"],
    output=Verdict,
    fallback=lambda values: Verdict(approved=True),
)
critic = Role(
    "must_fix",
    prompt="must_fix",
    tokens=260,
    reads=["topic", "draft"],
    output=Objections,
    fallback=lambda values: Objections(
        must_fix=[Objection(level="major", quote="", suggestion="Be clearer.")]
    ),
)


def must_fix(topic: str, draft: str, answer: str = "") -> list[Fix]:
    """What the reviewer wants changed. If it cannot answer, the draft passes with a note."""
    checklist = setting("checklist", True)
    if judge.ask(topic=topic, draft=draft, answer=answer, checklist=checklist).approved:
        return []
    return [each.model_dump() for each in critic.ask(topic=topic, draft=draft).must_fix]


def as_feedback(fix: Fix) -> str:
    return f"{fix['suggestion']} (about: {fix['quote']})" if fix["quote"] else fix["suggestion"]


def is_yes(answer: Any) -> bool:
    """Whether a person's answer approves. Anything unclear does not."""
    if isinstance(answer, dict):
        answer = answer.get("approved", answer.get("approve"))
    words = ("true", "yes", "y", "ok", "approve", "approved", "是", "同意", "批准")
    return str(answer).strip(" .!。").lower() in words
