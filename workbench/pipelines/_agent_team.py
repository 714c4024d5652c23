"""planner → executors in parallel → merge → write → reviewer → publish."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from langgraph.graph import END, START
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Overwrite, Send, interrupt
from typing_extensions import TypedDict

from workbench.agents.node import State, node
from workbench.agents.toolbox import Toolbox, ToolError
from workbench.agents.work import GuardError, guarded, note, setting
from workbench.pipelines import plans, roles
from workbench.pipelines.facts import Fact, numbered
from workbench.pipelines.plans import Subtask

LARGE_RESULT = 2_000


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
    tools: Mapping[str, Callable[[str, Subtask], dict[str, Any]]]
    write: Callable[[str, list[dict[str, Any]], list[Fact], list[str]], State]
    review: Callable[[str, State, list[Fact]], list[dict[str, str]]] = lambda *given: []
    risk: Callable[[str, State, list[dict[str, Any]]], str] = lambda *given: ""
    decide: Callable[[State, Any], State | None] = lambda product, answer: (
        product if roles.is_yes(answer) else None
    )
    publish: Callable[..., Any] | None = None


class Blackboard(roles.Status, total=False):
    plan: list[Subtask]
    results: Annotated[dict[str, dict[str, Any]], operator.or_]
    workspace: Annotated[dict[str, Any], operator.or_]  # large results, which travel by reference
    facts: list[Fact]
    product: dict[str, Any]
    feedback: list[str]
    sent_back_to: str
    rejections: int


def whole(result: dict[str, Any], state: State) -> dict[str, Any]:
    """A result with its content, even if that is in the workspace."""
    key = result.get("workspace")
    return {**result, "content": state["workspace"][key]} if key else result


def after_review(state: State) -> str | list[Send]:
    if state["sent_back_to"] == "planner":
        return "planner"
    return "merge" if state["sent_back_to"] == "executor" else "publish"


def agent_team(
    corpus: "roles.Folder | Scenario", database: str | Path | None = None
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """`task` → a daily industry `report`, from documents and an optional SQLite `database`.

    Give a `Scenario` in place of the corpus, and the same graph does another job.
    """
    from workbench.pipelines._daily_report import daily_report

    scenario = corpus if isinstance(corpus, Scenario) else daily_report(corpus, database)
    (request,) = scenario.input.__annotations__
    products = [
        name for name in scenario.output.__annotations__ if name not in Blackboard.__annotations__
    ]
    outlet = Toolbox([scenario.publish] if scenario.publish else [])

    @node(reads=[request, "feedback"], writes=["plan"])
    def planner(state: State) -> State:
        """Splits the request into subtasks, each with a goal, a tool, a format and dependencies."""
        return {"plan": scenario.plan(state[request], state.get("feedback", []))}

    @node(reads=[request, "subtask"], writes=["results", "workspace"])
    def executor(state: State) -> State:
        """Does one subtask with its tool. A large result goes to the workspace."""
        subtask = state["subtask"]
        try:
            result = scenario.tools[subtask["tool"]](state[request], subtask)
        except (ToolError, GuardError) as error:
            note(f"Subtask {subtask['id']} failed. {error}")
            result = {"content": None, "source": subtask["tool"], "confidence": 0.0}
        key, result = str(subtask["id"]), {"id": subtask["id"], **result}
        if len(str(result["content"])) > LARGE_RESULT:
            stored = {key: result["content"]}
            return {
                "results": {key: {**result, "content": None, "workspace": key}},
                "workspace": stored,
            }
        return {"results": {key: result}}

    def finished(state: State) -> list[dict[str, Any]]:
        done = [str(each["id"]) for each in state["plan"] if each.get("status") == "done"]
        return [whole(state["results"][key], state) for key in done]

    @node(reads=["plan", "results", "workspace"], writes=["plan", "facts"])
    def merge(state: State) -> State:
        """Marks the layer that has run as done, and merges the facts of all results."""
        ran = (
            []
            if any(s.get("status") == "again" for s in state["plan"])
            else plans.ready(state["plan"])
        )
        plan = [
            {**s, "status": "done" if s in ran or s.get("status") == "done" else "waiting"}
            for s in state["plan"]
        ]
        contents = [result["content"] for result in finished({**state, "plan": plan})]
        found = [
            f
            for c in contents
            if isinstance(c, list)
            for f in c
            if isinstance(f, dict) and "claim" in f
        ]
        return {"plan": plan, "facts": numbered(found)}

    def next_layer(state: State) -> Literal["write"] | list[Send]:
        results, feedback = state.get("results", {}), state.get("feedback", [])
        return [
            Send(
                "executor",
                {
                    request: state[request],
                    "subtask": {
                        **s,
                        "feedback": feedback,
                        "inputs": [whole(results[str(n)], state) for n in s["depends_on"]],
                    },
                },
            )
            for s in plans.ready(state["plan"])
        ] or "write"

    @node(reads=[request, "plan", "results", "workspace", "facts", "feedback"], writes=["product"])
    def write(state: State) -> State:
        """Makes the product from the results."""
        given = (finished(state), state.get("facts", []), state.get("feedback", []))
        return {"product": scenario.write(state[request], *given)}

    @node(
        reads=[request, "product", "facts", "plan", "rejections", "stopped"],
        writes=["feedback", "sent_back_to", "rejections", "plan"],
    )
    def reviewer(state: State) -> State:
        """Checks the figures against their sources, and sends work back with reasons."""
        faults = (
            scenario.review(state[request], state["product"], state.get("facts", []))
            if state["product"]
            else []
        )
        if not faults:
            return {"feedback": [], "sent_back_to": ""}
        rejections = state.get("rejections", 0) + 1
        to = "planner" if any(fault["to"] == "planner" for fault in faults) else "executor"
        if rejections >= setting("max_rejections", 4) or state.get("stopped"):
            guarded(
                "loop", "stopped loop", reason := f"The reviewer rejected it {rejections} times."
            )
            guarded("loop", "alert", reason)
            note(f"{reason} The last reason: {faults[0]['reason']}")
            to = ""
        plan = [{**subtask, "status": "again"} for subtask in state["plan"]]
        feedback = [fault["reason"] for fault in faults]
        return {"feedback": feedback, "sent_back_to": to, "rejections": rejections, "plan": plan}

    @node(
        reads=[request, "product", "plan", "results", "workspace", "feedback", "degraded"],
        writes=[*products, "outcome"],
        final=products,
    )
    def publish(state: State) -> State:
        """Hands the product over. If it is risky, a person decides first."""
        product: State | None = None if state.get("feedback") else state["product"]
        if product:
            marked = "The action is marked as risky." if setting("risky", False) else ""
            if why := scenario.risk(state[request], product, finished(state)) or marked:
                guarded("recovery", "asked a person", why)
                product = _decided(scenario, product, f"{why} {roles.APPROVE}")
                note(f"A person {'decided' if product else 'refused it'}. {why}", degraded=False)
        if product and scenario.publish:
            outlet.use(scenario.publish.__name__, product=product)
        return {
            **dict.fromkeys(products, ""),
            **(product or {}),
            "outcome": roles.outcome(state, product),
        }

    nothing = dict.fromkeys(("results", "workspace"), Overwrite({}))
    roles.opening(planner, facts=[], feedback=[], rejections=0, **nothing)
    graph = roles.new_graph(
        _with(Blackboard, scenario.input, scenario.output), scenario.input, scenario.output
    )
    graph.add_node(planner, metadata=roles.PRIORITY).add_node(executor).add_node(merge)
    graph.add_node(write).add_node(reviewer, metadata=roles.PRIORITY).add_node(publish)
    graph.add_edge(START, "planner")
    graph.add_conditional_edges("planner", next_layer, ["executor", "write"])
    graph.add_edge("executor", "merge")
    graph.add_conditional_edges("merge", next_layer, ["executor", "write"])
    graph.add_edge("write", "reviewer")
    graph.add_conditional_edges(
        "reviewer", after_review, {"planner": "planner", "merge": "merge", "publish": "publish"}
    )
    graph.add_edge("publish", END)
    return graph.compile(name=scenario.name)


def _decided(scenario: Scenario, product: State, question: str) -> State | None:
    while True:
        answer = interrupt({"question": question, **product})
        try:
            return scenario.decide(product, answer)
        except ValueError as error:
            question = str(error)


def _with(*schemas: Any) -> Any:
    fields = {k: v for schema in schemas for k, v in schema.__annotations__.items()}
    return TypedDict("Blackboard", fields, total=False)  # type: ignore[operator]
