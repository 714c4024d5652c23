"""The scenario of `agent_team` that sorts support tickets."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel, create_model
from typing_extensions import TypedDict

from workbench.agents.node import State
from workbench.agents.text import terms
from workbench.agents.untrusted import is_order
from workbench.agents.work import setting
from workbench.errors import WorkbenchError
from workbench.pipelines import roles
from workbench.pipelines._agent_team import Scenario, agent_team
from workbench.pipelines.plans import Subtask

_RISKY = re.compile(
    r"\b(?:lawyer|lawsuit|(?-i:sue|SUE)|legal action|regulator|suicid\w+|threat\w*)\b"
    r"|律师|起诉|威胁",
    re.I,
)
_URGENT = re.compile(
    r"(?<!not )\b(?:urgent\w*|asap|immediately|emergency|stolen|stole|fraud\w*)\b"
    r"|(?<!不)紧急|被盗|立即(?!购买|支付|下单|注册|登录)|诈骗",
    re.I,
)
_REFUSALS = ("no", "n", "false", "reject", "refuse", "否", "不", "拒绝")
_CURIOUS = re.compile(r"^\W*(?:what|how|where|which|is there)\b|请问", re.I)


class Ticket(TypedDict):
    text: str


class Sorted(roles.Result, total=False):
    category: str
    priority: str


class Doubt(BaseModel):
    answer: bool


doubter = roles.role(
    "doubt", "doubt", 20, reads=["text", "rival", "chosen"], untrusted=["text"], output=Doubt
)


def _spelt(category: str) -> str:
    """Small models read words better than identifiers."""
    return category.replace("_", " ")


def _akin(a: str, b: str) -> bool:
    """Stemming misses forget and forgotten, or password and passcode."""
    return a[:4] == b[:4]


def triage(categories: Iterable[str] | Mapping[str, str]) -> CompiledStateGraph[Any, Any, Any, Any]:
    """`text` → `category` and `priority`. An unsure or risky ticket waits for a person.

    `categories` are names, or names with a line on each. The person answers with a category,
    or with "yes" to accept the proposal.
    """
    about = dict(categories) if isinstance(categories, Mapping) else dict.fromkeys(categories, "")
    if isinstance(categories, str) or len(about) < 2:
        raise WorkbenchError("Give two or more categories, as a list or as {name: description}.")
    words = {name: set(terms(f"{name.replace('_', ' ')} {text}")) for name, text in about.items()}
    sorter = roles.role("triage", "triage", 40, reads=["text", "categories"], untrusted=["text"])

    def choose(text: str, names: list[str]) -> str:
        spelt = {_spelt(name): name for name in names}
        choices: Any = Literal[tuple(spelt)]
        label = create_model("Label", topic=(choices, ...))
        shown = {words: about[name] for words, name in spelt.items()}
        return spelt[sorter.ask(label, text=text, categories=shown).topic]

    def classify(text: str, subtask: Subtask) -> dict[str, Any]:
        """One call, and a second only where the ticket's own words cast doubt on the answer."""
        if not (used := terms(text)):
            return {"content": None, "source": "rule", "confidence": 0.0}
        said = {
            word for each in words.values() for word in each if any(_akin(word, w) for w in used)
        }
        shared = {w: sum(w in each for each in words.values()) for w in said}
        hints = {name: sum(1 / shared[w] ** 2 for w in said & each) for name, each in words.items()}
        first, rival = choose(text, list(about)), max(hints, key=hints.__getitem__)
        confidence = 0.9 if hints[first] else 0.6
        if hints[rival] - hints[first] > 0.5:
            first = choose(text, [rival, first])
            confidence = 0.7 if first == rival or hints[first] else 0.4
        elif first == next(iter(about)) and hints[first]:
            # In doubt, a small model takes whatever is listed first.
            twin = next((n for n in about if n != first and hints[n] == hints[first]), "")
            if twin and doubter.ask(text=text, rival=_spelt(twin), chosen=_spelt(first)).answer:
                first = twin
        return {"content": first, "source": "model", "confidence": confidence}

    def write(text: str, results: list[dict[str, Any]], *rest: Any) -> State:
        priority = (
            "high"
            if _URGENT.search(text) or _RISKY.search(text)
            else "low"
            if _CURIOUS.search(text)
            else "normal"
        )
        return {"category": results[0]["content"] or "", "priority": priority}

    def risk(text: str, product: State, results: list[dict[str, Any]]) -> str:
        if found := _RISKY.search(text):
            return f"The ticket is risky: it says {found[0]!r}."
        if is_order(text):
            return "The ticket gives orders, and was classified without them."
        return (
            "The category is unsure."
            if results[0]["confidence"] < setting("min_confidence", 0.5)
            else ""
        )

    def decide(product: State, answer: Any) -> State | None:
        named = str(answer.get("category") if isinstance(answer, dict) else answer).strip().lower()
        for name in about:
            if name.lower() == named:
                return {**product, "category": name}
        if roles.is_yes(answer) and product["category"]:
            return product
        if named.strip(" .!。") in _REFUSALS or isinstance(answer, dict):
            return None
        raise ValueError(f"{named!r} is no category. Answer 'no', or one of: {', '.join(about)}.")

    def plan(text: str, feedback: list[str]) -> list[Subtask]:
        return [
            {
                "id": 1,
                "goal": "Name the category",
                "tool": "classify",
                "format": "label",
                "depends_on": [],
            }
        ]

    tools = {"classify": classify}
    return agent_team(
        Scenario("triage", Ticket, Sorted, plan, tools, write, risk=risk, decide=decide)
    )
