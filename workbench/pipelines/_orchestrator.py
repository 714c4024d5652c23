"""planner → executors, layer by layer under a coordinator → reviewer → aggregator."""

import operator
import re
from typing import Annotated, Any, Literal

from langgraph.config import get_store
from langgraph.graph import END, START
from langgraph.graph.state import CompiledStateGraph
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Overwrite, Send, interrupt
from typing_extensions import TypedDict

from workbench.agents.node import State, node
from workbench.agents.text import condensed, is_chinese
from workbench.agents.toolbox import ToolError
from workbench.agents.work import guarded, note, setting
from workbench.figures import CITATION, citations
from workbench.pipelines import plans, prose, roles
from workbench.pipelines.facts import Fact, Topic, candidates, in_source, numbered, same
from workbench.pipelines.plans import Subtask

CAPABILITIES = {
    "research": "looks one thing up in the documents",
    "summarise": "sums up the results of the subtasks that it depends on",
}
_COMPARISON = re.compile(
    r"(?:compare|比较|对比)\s*(?:(.+?) (?:in|of|for|between) )?(.+?)"
    r"(?: and | with |和|与)(.+?)(?:的(.+?))?[.。]?",
    re.I,
)


class Request(TypedDict):
    request: str


class Blackboard(Request, roles.Report, roles.Status, total=False):
    plan: list[Subtask]
    inbox: Annotated[list[dict[str, Any]], operator.add]  # from workers, for the coordinator
    results: dict[str, str]
    summary: str
    feedback: list[str]
    reviews: int
    refused: bool


def _subtask(id: int, goal: str, capability: str = "research", *needs: int) -> Subtask:
    return {"id": id, "goal": goal, "capability": capability, "depends_on": list(needs)}


def template_plan(request: str) -> list[Subtask]:
    """A request of a known form needs no planning call."""
    if not (found := _COMPARISON.fullmatch(request.strip())):
        return []
    what, joint = found[1] or found[4], " " if is_chinese(request) else " in "
    a, b = (f"{what}{joint}{side}" if what else side for side in (found[2], found[3]))
    return [_subtask(1, a), _subtask(2, b), _subtask(3, request, "summarise", 1, 2)]


strategist = roles.role(
    *("planner", "plan", 260),
    reads=["request", "capabilities"],
    output=plans.plan_schema("capability", CAPABILITIES),
    check=plans.checked,
    fallback=lambda values: [_subtask(1, values["request"])],
)
workers = {
    "research": roles.writer("research", "section", 260),
    "summarise": roles.writer("summarise", "summarise", 200, summary=True),
}


@node(
    reads=["plan", "inbox", "facts", "results"],
    writes=["plan", "inbox", "facts", "results", "summary"],
)
def coordinator(state: State) -> State:
    """The only writer of the shared blackboard. It takes in results and reassigns subtasks."""
    plan = {each["id"]: dict(each) for each in state["plan"]}
    facts, results = list(state.get("facts", [])), dict(state.get("results", {}))
    for letter in state.get("inbox", []):
        if wanted := letter.get("reassign"):
            guarded("recovery", "reassigned", f"Subtask {letter['id']} goes to {wanted!r}.")
            plan[letter["id"]]["capability"] = wanted
            continue
        facts += numbered(letter["facts"], facts)
        results[str(letter["id"])] = _renumbered(letter["text"], letter["facts"], facts)
        plan[letter["id"]]["status"] = "done"
    summary = condensed(" ".join(results.values()), 1_999) if any(results.values()) else ""
    return {
        "plan": list(plan.values()),
        "inbox": Overwrite([]),
        "facts": facts,
        "results": results,
        "summary": summary,
    }


def _renumbered(text: str, own: list[Fact], shared: list[Fact]) -> str:
    """A worker's text, citing the blackboard's ids in place of its own."""
    ids = {str(fact["id"]): next(f["id"] for f in shared if same(f, fact)) for fact in own}
    return CITATION.sub(lambda mark: f"[{ids[mark[1]]}]" if mark[1] in ids else "", text)


def next_layer(state: Blackboard) -> list[Send] | Literal["reviewer", "aggregator"]:
    """A worker gets its own context: its subtask, and what that builds on."""
    results, facts = state.get("results", {}), state.get("facts", [])
    sends = []
    for subtask in plans.ready(state["plan"]):
        used = citations(" ".join(results[str(n)] for n in subtask["depends_on"]))
        context = {
            "request": state["request"],
            "subtask": subtask,
            "feedback": state.get("feedback", []),
        }
        sends.append(Send("executor", {**context, "facts": [f for f in facts if f["id"] in used]}))
    return sends or (
        "reviewer" if any(results.values()) and setting("review", True) else "aggregator"
    )


def body(state: State) -> str:
    """The summaries first, then each finding that says something new."""
    sections, said = [], set[int]()
    for subtask in sorted(state["plan"], key=lambda each: each["capability"] != "summarise"):
        text = state.get("results", {}).get(str(subtask["id"]), "")
        if text and subtask["capability"] == "summarise":
            sections.append(text)
        elif text and not (citations(text) and set(citations(text)) <= said):
            sections.append(f"## {prose.plain_title(subtask['goal'], state['facts'])}\n\n{text}")
            said |= set(citations(text))
    return "\n\n".join(sections)


@node(
    reads=["request", "plan", "results", "facts", "reviews", "feedback", "stopped"],
    writes=["feedback", "reviews", "plan", "refused"],
)
def reviewer(state: State) -> State:
    """Goes through a checklist. After three rounds a person decides."""
    reviews = state.get("reviews", 0) + 1
    feedback = roles.as_feedback(roles.must_fix(state["request"], body(state)))
    if feedback and (reviews >= setting("max_reviews", 3) or state.get("stopped")):
        guarded(
            "loop",
            "stopped loop",
            reason := f"The reviewer had not approved after {reviews} rounds.",
        )
        note(reason)
        answer = interrupt(
            {"question": f"{reason} {roles.APPROVE}", "draft": body(state), "feedback": feedback}
        )
        return {"feedback": [], "reviews": reviews, "refused": not roles.is_yes(answer)}
    again = [{**subtask, "status": "again"} for subtask in state["plan"]]
    return {"feedback": feedback, "reviews": reviews, **({"plan": again} if feedback else {})}


def verdict(state: Blackboard) -> Literal["must fix", "settled"]:
    return "must fix" if state["feedback"] else "settled"


@node(
    reads=["request", "plan", "results", "facts", "refused", "degraded"],
    writes=["report", "outcome"],
    final=["report"],
)
def aggregator(state: State) -> State:
    """Joins the results into one report."""
    text = "" if state.get("refused") else body(state)
    if state.get("refused"):
        note("A person refused the draft.")
    report = prose.report(state["request"], text, state["facts"]) if text else ""
    return {"report": report, "outcome": roles.outcome(state, report)}


def orchestrator(
    corpus: roles.Folder, store: BaseStore | None = None
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """`request` → `report`, by a plan that is a DAG. Facts are kept in LangGraph's `store`."""
    documents, tools = roles.library(corpus)

    @node(reads=["request"], writes=["plan"])
    def planner(state: State) -> State:
        """Takes a matching template, or has the model plan. Cycles are refused."""
        request, topic = state["request"], Topic(documents, state["request"])
        if not topic.is_covered:
            note(topic.why_not())
            return {"plan": []}
        plan = template_plan(request) if setting("plan_templates", True) else []
        topic.note_gaps(serious=bool(plan))  # A comparison needs both its sides.
        plan = plan or plans.as_subtasks(strategist.ask(request=request, capabilities=CAPABILITIES))
        return {"plan": plan}

    def look_up(request: str, goal: str, have: list[Fact]) -> list[Fact]:
        own, memory = Topic(documents, goal), get_store()
        # A goal that only narrows the request is looked up within it.
        whole = Topic(documents, request)
        apart = whole.covered(own.weights) >= 0.6 or own.weights.keys() <= whole.weights.keys()
        topic = own if own.is_covered and apart else whole
        try:
            found = candidates(
                topic, tools.use("search", query=f"{topic.text} {goal}"), have, 3, goal
            )
        except ToolError as error:
            note(f"A search failed, so coverage is low. {error}")
            found = []
        remembered = memory.get(("facts",), goal)
        found = numbered([*found, *(remembered.value["facts"] if remembered else ())], have)
        found = [fact for fact in found if in_source(documents, fact)][:5]
        if setting("side_effects"):
            memory.put(("facts",), goal, {"facts": found})
        return found

    @node(reads=["request", "subtask", "facts", "feedback"], writes=["inbox"])
    def executor(state: State) -> State:
        """A worker: one subtask, one model call. It can ask for the subtask to be reassigned."""
        subtask, facts = state["subtask"], state["facts"]
        if subtask["capability"] == "summarise" and not facts:
            return {"inbox": [{"id": subtask["id"], "reassign": "research"}]}
        if subtask["capability"] == "research":
            facts = look_up(state["request"], subtask["goal"], facts) or facts
        given = {"themes": [subtask["goal"]], "feedback": state["feedback"], "may_answer": False}
        text = (
            workers[subtask["capability"]].ask(topic=state["request"], facts=facts, **given)
            if facts
            else ""
        )
        if not text:
            note(f"Nothing was found on {subtask['goal']!r}.")
        return {"inbox": [{"id": subtask["id"], "text": text, "facts": facts}]}

    roles.opening(planner, facts=[], results={}, feedback=[], reviews=0, refused=False)
    graph = roles.new_graph(Blackboard, Request, roles.Report)
    graph.add_node(planner, metadata=roles.PRIORITY).add_node(coordinator).add_node(executor)
    graph.add_node(reviewer, metadata=roles.PRIORITY).add_node(aggregator)
    graph.add_edge(START, "planner")
    graph.add_edge("planner", "coordinator")
    graph.add_conditional_edges("coordinator", next_layer, ["executor", "reviewer", "aggregator"])
    graph.add_edge("executor", "coordinator")
    graph.add_conditional_edges(
        "reviewer", verdict, {"must fix": "coordinator", "settled": "aggregator"}
    )
    graph.add_edge("aggregator", END)
    return graph.compile(name="orchestrator", store=InMemoryStore() if store is None else store)
