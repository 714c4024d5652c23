"""The scenario of `agent_team` that sorts support tickets."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from pydantic import create_model
from typing_extensions import TypedDict

from workbench import WorkbenchError
from workbench.agents import setting
from workbench.agents.text import cleaned, terms
from workbench.pipelines import graphs, roles
from workbench.pipelines._agent_team import agent_team
from workbench.pipelines.graphs import Pipeline, State
from workbench.pipelines.plans import Finding, Subtask
from workbench.pipelines.scenario import Scenario

# A help desk's policy. Set `risky_words` and `urgent_words` to your own.
RISKY_WORDS = ("lawyer", "lawsuit", "legal action", "regulator", "suicide", "律师", "起诉")
URGENT_WORDS = ("urgent", "stolen", "fraud", "紧急", "被盗", "诈骗")
REFUSALS = ("no", "n", "false", "reject", "refuse", "否", "不", "拒绝")


class Ticket(TypedDict):
    text: str


class Sorted(graphs.Result, total=False):
    category: str
    priority: str


sorter = roles.Role(
    "triage", prompt="triage", tokens=40, reads=["text", "categories"], untrusted=["text"]
)


def says(text: str, phrase: str) -> bool:
    """Whether the text has all the words of a phrase, in any form and order."""
    words = set(terms(phrase))
    return bool(words) and words <= set(terms(text))


def mentioned(text: str, policy: str, default: Sequence[str]) -> str:
    """The first of a policy's words or phrases that the text has, or ""."""
    phrases = setting(policy, default)
    if not isinstance(phrases, list | tuple):
        raise WorkbenchError(f"The setting {policy!r} takes a list of words, not {phrases!r}.")
    return next((phrase for phrase in phrases if says(text, phrase)), "")


def nearest(text: str, categories: Mapping[str, str]) -> list[str]:
    """The categories whose name and description share the most words with the text."""
    words = set(terms(text))
    shared = {
        name: len(words.intersection(terms(f"{name} {about}")))
        for name, about in categories.items()
    }
    most = max(shared.values())
    return [name for name, count in shared.items() if count == most]


def plan(text: str, feedback: list[str]) -> list[Subtask]:
    return [Subtask(id=1, goal="Name the category", tool="classify", format="label", depends_on=[])]


def write(text: str, results: list[Finding], *rest: object) -> State:
    priority = "low" if text.rstrip().endswith(("?", "？")) else "normal"
    if mentioned(text, "risky_words", RISKY_WORDS) or mentioned(text, "urgent_words", URGENT_WORDS):
        priority = "high"
    return {"category": results[0]["content"] or "", "priority": priority}


def risk(text: str, product: State, results: list[Finding]) -> str:
    if word := mentioned(text, "risky_words", RISKY_WORDS):
        return f"The ticket is risky: it says {word!r}."
    if cleaned(text, "the ticket") != text:
        return "The ticket gives orders, and was classified without them."
    if results[0]["confidence"] < setting("min_confidence", 0.5):
        return "The category is unsure."
    return ""


def triage(categories: Iterable[str] | Mapping[str, str]) -> Pipeline:
    """`text` → `category` and `priority`. An unsure or risky ticket waits for a person.

    `categories` are names, or names with a line on each. The person answers with a category,
    or with "yes" to accept the proposal.
    """
    about = dict(categories) if isinstance(categories, Mapping) else dict.fromkeys(categories, "")
    if isinstance(categories, str) or len(about) < 2:
        raise WorkbenchError("Give two or more categories, as a list or as {name: description}.")
    # Small models read words better than identifiers.
    by_spelling = {name.replace("_", " "): name for name in about}
    shown = {spelling: about[name] for spelling, name in by_spelling.items()}

    def choose(text: str, spellings: Sequence[str]) -> str:
        choices: Any = Literal[tuple(spellings)]
        label = create_model("Label", topic=(choices, ...))
        offered = {spelling: shown[spelling] for spelling in spellings}
        return str(sorter.ask(label, text=text, categories=offered).topic)

    def classify(text: str, subtask: Subtask) -> Finding:
        """It is unsure if the ticket names other categories, and not the chosen one."""
        if not terms(text):
            return Finding(content=None, source="rule", confidence=0.0)
        chosen, rivals = choose(text, list(shown)), nearest(text, shown)
        if chosen not in rivals:  # A small model chooses better among a few.
            chosen = choose(text, [*rivals, chosen])
        named = [spelling for spelling in shown if says(text, spelling)]
        confidence = 0.9 if chosen in named else 0.4 if named else 0.6
        return Finding(content=by_spelling[chosen], source="model", confidence=confidence)

    def decide(product: State, answer: Any) -> State | None:
        named = str(answer.get("category") if isinstance(answer, dict) else answer).strip().lower()
        for name in about:
            if name.lower() == named:
                return {**product, "category": name}
        if roles.is_yes(answer) and product["category"]:
            return product
        if named.strip(" .!。") in REFUSALS or isinstance(answer, dict):
            return None
        raise ValueError(f"{named!r} is no category. Answer 'no', or one of: {', '.join(about)}.")

    tools = {"classify": classify}
    return agent_team(
        Scenario("triage", Ticket, Sorted, plan, tools, write, risk=risk, decide=decide)
    )
