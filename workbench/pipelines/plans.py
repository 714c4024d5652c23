"""Plans: subtasks that depend on one another."""

from collections.abc import Collection, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal, NotRequired

from pydantic import BaseModel, Field, create_model
from typing_extensions import TypedDict


class Subtask(TypedDict):
    id: int
    goal: str
    depends_on: list[int]
    status: NotRequired[Literal["waiting", "done", "again"]]
    subject: NotRequired[str]  # what the request is about, if that is less than all of it
    capability: NotRequired[str]  # in the orchestrator: the kind of worker that it needs
    tool: NotRequired[str]  # this and the rest are for agent_team
    format: NotRequired[str]
    feedback: NotRequired[list[str]]  # the reviewer's reasons, as an executor gets them
    inputs: NotRequired[list["Finding"]]  # the results of the subtasks that it depends on


class Finding(TypedDict):
    """The result of one subtask."""

    content: Any
    source: str
    confidence: float
    id: NotRequired[int]
    workspace: NotRequired[str]  # the key under which large content is kept


def plan_schema(key: str, choices: Collection[str], **more: Any) -> type[BaseModel]:
    """A list of subtasks, each with one of `choices` as its `key`."""
    fields: dict[str, Any] = {
        "id": (int, Field(ge=1, le=9)),
        "goal": (str, Field(min_length=1, max_length=120)),
        key: (Literal[tuple(choices)], ...),
        **more,
        "depends_on": (list[int], Field(max_length=4)),
    }
    subtask: Any = create_model("Subtask", **fields)
    return create_model("Plan", subtasks=(list[subtask], Field(min_length=1, max_length=4)))


def checked(plan: BaseModel, values: object = None) -> list[Subtask]:
    """The subtasks of a plan that is a DAG. Raises ValueError, with the reason, for any other."""
    subtasks = as_subtasks(plan)
    needs = {each["id"]: each["depends_on"] for each in subtasks}
    if len(needs) < len(subtasks):
        raise ValueError("Two subtasks have the same id.")
    if unknown := {need for each in needs.values() for need in each} - needs.keys():
        raise ValueError(f"A subtask depends on {unknown.pop()}, which is not in the plan.")
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        raise ValueError(f"The plan has a cycle: {' → '.join(map(str, error.args[1]))}.") from None
    return subtasks


def as_subtasks(plan: BaseModel | list[Subtask]) -> list[Subtask]:
    """With contracts switched off, a plan arrives unchecked."""
    return plan if isinstance(plan, list) else list(plan.model_dump()["subtasks"])


def about(subject: str, request: str, plan: list[Subtask]) -> list[Subtask]:
    """The plan, with the request's subject on each subtask where the two differ."""
    return plan if subject == request else [{**each, "subject": subject} for each in plan]


def ready(plan: Sequence[Subtask]) -> list[Subtask]:
    """The next layer: what is still to do, and waits for nothing."""
    done = {each["id"] for each in plan if each.get("status") == "done"}
    return [each for each in plan if each["id"] not in done and set(each["depends_on"]) <= done]


def to_do_again(plan: Sequence[Subtask]) -> list[Subtask]:
    return [{**subtask, "status": "again"} for subtask in plan]
