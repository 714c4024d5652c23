"""What the pipelines' graphs share: their status fields, their outcome and their retries."""

import operator
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Overwrite, RetryPolicy
from typing_extensions import TypedDict

from workbench import ModelUnavailableError
from workbench.agents import is_degraded, note, record_guard, report_outcome

State = dict[str, Any]
Pipeline = CompiledStateGraph[Any, Any, Any, Any]
Outcome = Literal["complete", "degraded", "failed"]
# On a thread's next request, a pipeline's first node wipes what the last one left here.
FRESH_STATUS = {
    "outcome": None,
    "notes": Overwrite([]),
    "degraded": Overwrite(False),
    "stopped": "",
}


def _distinct(old: list[str], new: list[str]) -> list[str]:
    return list(dict.fromkeys([*old, *new]))


def _latest(old: str, new: str) -> str:
    return new


class Result(TypedDict, total=False):
    outcome: Outcome
    notes: Annotated[list[str], _distinct]


class Status(Result, total=False):
    degraded: Annotated[bool, operator.or_]
    stopped: Annotated[str, _latest]  # why a guard wants the loops to end


def outcome(state: State, product: object) -> Outcome:
    if not product:
        return report_outcome("failed")
    return report_outcome("degraded" if state.get("degraded") or is_degraded() else "complete")


def give_up(reason: str) -> None:
    """Say that a loop ended at its cap, which makes the outcome degraded at best."""
    record_guard("loop", "stopped loop", reason)
    note(reason)


def new_graph(
    blackboard: Any, given: Any, result: Any, nodes: Sequence[Any]
) -> StateGraph[Any, Any, Any, Any]:
    """A graph with these nodes and no edges yet. A node tries again if the server is busy."""
    graph: StateGraph[Any, Any, Any, Any] = StateGraph(
        blackboard, input_schema=given, output_schema=result
    )
    retry = RetryPolicy(retry_on=ModelUnavailableError)
    for each in nodes:
        # A share of the model's slots is kept for planners and reviewers.
        metadata = {"priority": True} if each.__name__ in ("planner", "reviewer") else None
        graph.add_node(each, retry_policy=retry, metadata=metadata)
    return graph
