"""planner → executors in parallel → merge → write → reviewer → publish."""

import operator
from pathlib import Path
from typing import Annotated, Any, Literal

from langgraph.graph import END, START
from langgraph.types import Overwrite, Send, interrupt
from typing_extensions import TypedDict

from workbench.agents import GuardError, Toolbox, ToolError, node, note, record_guard, setting
from workbench.pipelines import graphs, plans, reports, roles
from workbench.pipelines._daily_report import daily_report
from workbench.pipelines.facts import Fact, numbered
from workbench.pipelines.graphs import Pipeline, State
from workbench.pipelines.plans import Finding, Subtask
from workbench.pipelines.scenario import Scenario

LARGE_RESULT = 2_000


class Blackboard(graphs.Status, total=False):
    plan: list[Subtask]
    results: Annotated[dict[str, Finding], operator.or_]  # by the id of the subtask
    workspace: Annotated[dict[str, Any], operator.or_]  # large results, which travel by reference
    facts: list[Fact]
    product: dict[str, Any]
    feedback: list[str]
    sent_back_to: str
    rejections: int


FRESH: dict[str, object] = {
    **graphs.FRESH_STATUS,
    "results": Overwrite({}),
    "workspace": Overwrite({}),
    "facts": [],
    "feedback": [],
    "rejections": 0,
}


def result_of(subtask_id: int, state: State) -> Finding:
    """A subtask's result with its content, even if that is in the workspace."""
    result: Finding = state["results"][str(subtask_id)]
    key = result.get("workspace")
    return {**result, "content": state["workspace"][key]} if key else result


def finished(plan: list[Subtask], state: State) -> list[Finding]:
    return [result_of(each["id"], state) for each in plan if each.get("status") == "done"]


@node(reads=["plan", "results", "workspace"], writes=["plan", "facts"])
def merge(state: State) -> State:
    """Marks the layer that has run as done, and merges the facts of all results."""
    sent_back = any(subtask.get("status") == "again" for subtask in state["plan"])
    just_ran = [] if sent_back else plans.ready(state["plan"])
    plan: list[Subtask] = []
    for subtask in state["plan"]:
        is_done = subtask in just_ran or subtask.get("status") == "done"
        plan.append(subtask | {"status": "done" if is_done else "waiting"})
    lists = [each["content"] for each in finished(plan, state) if isinstance(each["content"], list)]
    facts = [item for items in lists for item in items if _is_fact(item)]
    return {"plan": plan, "facts": numbered(facts)}


def _is_fact(item: object) -> bool:
    return isinstance(item, dict) and "claim" in item


def after_review(state: State) -> str:
    return {"planner": "planner", "executor": "merge"}.get(state["sent_back_to"], "publish")


def agent_team(corpus: roles.Folder | Scenario, database: str | Path | None = None) -> Pipeline:
    """`task` → a daily industry `report`, from documents and an optional SQLite `database`.

    Give a `Scenario` in place of the corpus, and the same graph does another job.
    """
    scenario = corpus if isinstance(corpus, Scenario) else daily_report(corpus, database)
    (request,) = scenario.input.__annotations__
    products = [
        name for name in scenario.output.__annotations__ if name not in Blackboard.__annotations__
    ]
    outlet = Toolbox([scenario.publish] if scenario.publish else [])

    @node(reads=[request, "feedback"], writes=["plan"], resets=FRESH)
    def planner(state: State) -> State:
        """Splits the request into subtasks, each with a goal, a tool, a format and dependencies."""
        return {"plan": scenario.plan(state[request], state.get("feedback", []))}

    def next_layer(state: State) -> Literal["write"] | list[Send]:
        sends = []
        for subtask in plans.ready(state["plan"]):
            inputs = [result_of(need, state) for need in subtask["depends_on"]]
            briefed = {**subtask, "feedback": state.get("feedback", []), "inputs": inputs}
            sends.append(Send("executor", {request: state[request], "subtask": briefed}))
        return sends or "write"

    @node(reads=[request, "subtask"], writes=["results", "workspace"])
    def executor(state: State) -> State:
        """Does one subtask with its tool. A large result goes to the workspace."""
        subtask = state["subtask"]
        try:
            found = scenario.tools[subtask["tool"]](state[request], subtask)
        except (ToolError, GuardError) as error:
            note(f"Subtask {subtask['id']} failed. {error}")
            found = Finding(content=None, source=subtask["tool"], confidence=0.0)
        key, result = str(subtask["id"]), {"id": subtask["id"], **found}
        if len(str(found["content"])) <= LARGE_RESULT:
            return {"results": {key: result}}
        reference = {**result, "content": None, "workspace": key}
        return {"results": {key: reference}, "workspace": {key: found["content"]}}

    @node(reads=[request, "plan", "results", "workspace", "facts", "feedback"], writes=["product"])
    def write(state: State) -> State:
        """Makes the product from the results."""
        results = finished(state["plan"], state)
        facts, feedback = state.get("facts", []), state.get("feedback", [])
        return {"product": scenario.write(state[request], results, facts, feedback)}

    @node(
        reads=[request, "product", "facts", "plan", "rejections", "stopped"],
        writes=["feedback", "sent_back_to", "rejections", "plan"],
    )
    def reviewer(state: State) -> State:
        """Checks the figures against their sources, and sends work back with reasons."""
        product, facts = state["product"], state.get("facts", [])
        faults = scenario.review(state[request], product, facts) if product else []
        if not faults:
            return {"feedback": [], "sent_back_to": ""}
        rejections = state.get("rejections", 0) + 1
        to = "planner" if any(fault["to"] == "planner" for fault in faults) else "executor"
        if rejections >= setting("max_rejections", 4) or state.get("stopped"):
            reason = f"The reviewer rejected it {rejections} times."
            graphs.give_up(f"{reason} The last reason: {faults[0]['reason']}")
            record_guard("loop", "alert", reason)
            to = ""
        return {
            "feedback": [fault["reason"] for fault in faults],
            "sent_back_to": to,
            "rejections": rejections,
            "plan": plans.to_do_again(state["plan"]),
        }

    @node(
        reads=[request, "product", "facts", "plan", "results", "workspace", "feedback", "degraded"],
        writes=[*products, "facts", "outcome"],
        final=products,
    )
    def publish(state: State) -> State:
        """Hands the product over. If it is risky, a person decides first."""
        product: State | None = None if state.get("feedback") else state["product"]
        update: State = dict.fromkeys(products, "")
        if product and state.get("facts") and isinstance(product.get("report"), str):
            reports.note_if_thin(product["report"], state["facts"])
            report, update["facts"] = reports.renumbered(product["report"], state["facts"])
            product = {**product, "report": report}
        if product:
            why = scenario.risk(state[request], product, finished(state["plan"], state))
            if why or setting("risky", False):
                product = _decided(scenario, product, why or "The action is marked as risky.")
        if product and scenario.publish:
            outlet.use(scenario.publish.__name__, product=product)
        return {**update, **(product or {}), "outcome": graphs.outcome(state, product)}

    blackboard = _joined(Blackboard, scenario.input, scenario.output)
    nodes = [planner, executor, merge, write, reviewer, publish]
    graph = graphs.new_graph(blackboard, scenario.input, scenario.output, nodes)
    graph.add_edge(START, "planner")
    graph.add_conditional_edges("planner", next_layer, ["executor", "write"])
    graph.add_edge("executor", "merge")
    graph.add_conditional_edges("merge", next_layer, ["executor", "write"])
    graph.add_edge("write", "reviewer")
    graph.add_conditional_edges("reviewer", after_review, ["planner", "merge", "publish"])
    graph.add_edge("publish", END)
    return graph.compile(name=scenario.name)


def _decided(scenario: Scenario, product: State, why: str) -> State | None:
    """The product as a person left it, or None if they refused it."""
    record_guard("recovery", "asked a person", why)
    question = f"{why} {roles.APPROVE}"
    while True:
        answer = interrupt({"question": question, **product})
        try:
            decided = scenario.decide(product, answer)
        except ValueError as error:
            question = str(error)
        else:
            note(f"A person {'decided' if decided else 'refused it'}. {why}", degraded=False)
            return decided


def _joined(*schemas: Any) -> Any:
    fields = {name: kind for schema in schemas for name, kind in schema.__annotations__.items()}
    return TypedDict("Blackboard", fields, total=False)  # type: ignore[operator]
