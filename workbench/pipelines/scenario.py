"""What makes `agent_team` do one job."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from typing_extensions import TypedDict

from workbench.pipelines import roles
from workbench.pipelines.facts import Fact
from workbench.pipelines.graphs import State
from workbench.pipelines.plans import Finding, Subtask


class Rejection(TypedDict):
    to: Literal["executor", "planner"]
    reason: str


@dataclass(frozen=True)
class Scenario:
    """The roles, tools and rules that make `agent_team` do one job. The graph stays the same.

    Args:
        input, output: TypedDicts. The one field of `input` holds the request.
        plan: `f(request, feedback)` gives subtasks: `id`, `goal`, `tool`, `format`, `depends_on`.
        tools: By name, `f(request, subtask)` gives `content`, `source` and `confidence`.
            Content that is a list of facts is merged into `facts`.
        write: `f(request, results, facts, feedback)` gives the fields of `output`.
        review: `f(request, product, facts)` gives reasons to reject, each with its `to`
            ("executor" or "planner") and `reason`.
        risk: `f(request, product, results)` says why a person must decide, or gives "".
        decide: `f(product, answer)` applies that person's answer. None refuses the product, and
            a ValueError is put to them as a new question.
        publish: A tool with side effects, which gets the `product` once it is accepted.
    """

    name: str
    input: type
    output: type
    plan: Callable[[str, list[str]], list[Subtask]]
    tools: Mapping[str, Callable[[str, Subtask], Finding]]
    write: Callable[[str, list[Finding], list[Fact], list[str]], State]
    review: Callable[[str, State, list[Fact]], list[Rejection]] = lambda *given: []
    risk: Callable[[str, State, list[Finding]], str] = lambda *given: ""
    decide: Callable[[State, Any], State | None] = lambda product, answer: (
        product if roles.is_yes(answer) else None
    )
    publish: Callable[..., Any] | None = None
