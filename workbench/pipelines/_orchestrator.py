"""planner → executors, layer by layer under a coordinator → reviewer → aggregator."""

import operator
import re
from typing import Annotated, Literal, NotRequired

from langgraph.config import get_store
from langgraph.graph import END, START
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Overwrite, Send, interrupt
from typing_extensions import TypedDict

from workbench.agents import ToolError, node, note, record_guard, setting
from workbench.agents.text import citations, condensed, is_chinese
from workbench.pipelines import graphs, plans, reports, roles
from workbench.pipelines.facts import Fact, in_source, numbered, same
from workbench.pipelines.graphs import Pipeline, State
from workbench.pipelines.plans import Subtask
from workbench.pipelines.topics import Topic, best_facts, topic_of

CAPABILITIES = {
    "research": "looks one thing up in the documents",
    "summarise": "sums up the results of the subtasks that it depends on",
}
LONGEST_SUMMARY = 1_999
# The plan templates: "Compare [what in] a and b", and the same in Chinese.
COMPARISONS = [
    re.compile(
        r"(?i)compare (?:(?P<what>.+?) (?:in|of|for|between) )?(?P<a>.+?) (?:and|with) (?P<b>.+)"
    ),
    re.compile(r"(?:比较|对比)\s*(?P<a>.+?)[和与](?P<b>.+?)(?:的(?P<what>.+))?"),
]


class Request(TypedDict):
    request: str


class Letter(TypedDict):
    """From a worker to the coordinator: its result, or the capability that the subtask needs."""

    id: int
    text: NotRequired[str]
    facts: NotRequired[list[Fact]]
    reassign: NotRequired[str]


class Blackboard(Request, reports.Report, graphs.Status, total=False):
    plan: list[Subtask]
    inbox: Annotated[list[Letter], operator.add]
    results: dict[str, str]
    summary: str
    feedback: list[str]
    reviews: int
    refused: bool


def _subtask(id: int, goal: str, capability: str = "research", *needs: int) -> Subtask:
    return {"id": id, "goal": goal, "capability": capability, "depends_on": list(needs)}


def template_plan(request: str) -> list[Subtask]:
    """A request of a known form needs no planning call."""
    for pattern in COMPARISONS:
        if found := pattern.fullmatch(request.strip().rstrip(".。")):
            a, b, what = found["a"], found["b"], found["what"]
            if what:
                a, b = (f"{x}的{what}" if is_chinese(request) else f"{what} in {x}" for x in (a, b))
            return [_subtask(1, a), _subtask(2, b), _subtask(3, request, "summarise", 1, 2)]
    return []


strategist = roles.Role(
    "planner",
    prompt="plan",
    tokens=260,
    reads=["request", "capabilities"],
    output=plans.plan_schema("capability", CAPABILITIES),
    check=plans.checked,
    fallback=lambda values: [_subtask(1, values["request"])],
)
workers = {
    "research": roles.Writer("research", prompt="section", tokens=260),
    "summarise": roles.Writer("summarise", prompt="summarise", tokens=200, summary=True),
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
            record_guard("recovery", "reassigned", f"Subtask {letter['id']} goes to {wanted!r}.")
            plan[letter["id"]]["capability"] = wanted
            continue
        facts += numbered(letter["facts"], facts)
        results[str(letter["id"])] = _citing_shared(letter["text"], letter["facts"], facts)
        plan[letter["id"]]["status"] = "done"
    summary = (
        condensed(" ".join(results.values()), LONGEST_SUMMARY) if any(results.values()) else ""
    )
    return {
        "plan": list(plan.values()),
        "inbox": Overwrite([]),
        "facts": facts,
        "results": results,
        "summary": summary,
    }


def _citing_shared(text: str, own: list[Fact], shared: list[Fact]) -> str:
    """A worker's text, citing the blackboard's ids in place of its own."""
    ids = {fact["id"]: next(each["id"] for each in shared if same(each, fact)) for fact in own}
    return reports.with_new_ids(text, ids)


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
    needs_review = any(results.values()) and setting("review", True)
    return sends or ("reviewer" if needs_review else "aggregator")


def body(state: State) -> str:
    """The summaries first, then each finding that says something new."""
    sections, said = [], set[int]()
    for subtask in sorted(state["plan"], key=lambda each: each["capability"] != "summarise"):
        text = state.get("results", {}).get(str(subtask["id"]), "")
        cited = set(citations(text))
        if not text or (cited and cited <= said):
            continue
        if subtask["capability"] == "summarise":
            sections.append(text)
        else:
            sections.append(f"## {reports.plain_title(subtask['goal'], state['facts'])}\n\n{text}")
            said |= cited
    return "\n\n".join(sections)


@node(
    reads=["request", "plan", "results", "facts", "reviews", "feedback", "stopped"],
    writes=["feedback", "reviews", "plan", "refused"],
)
def reviewer(state: State) -> State:
    """Goes through a checklist. After three rounds a person decides."""
    reviews = state.get("reviews", 0) + 1
    feedback = [roles.as_feedback(fix) for fix in roles.must_fix(state["request"], body(state))]
    if not feedback:
        return {"feedback": [], "reviews": reviews}
    if reviews < setting("max_reviews", 3) and not state.get("stopped"):
        return {"feedback": feedback, "reviews": reviews, "plan": plans.to_do_again(state["plan"])}
    reason = f"The reviewer had not approved after {reviews} rounds."
    graphs.give_up(reason)
    question = f"{reason} {roles.APPROVE}"
    answer = interrupt({"question": question, "draft": body(state), "feedback": feedback})
    return {"feedback": [], "reviews": reviews, "refused": not roles.is_yes(answer)}


def verdict(state: Blackboard) -> Literal["must fix", "settled"]:
    return "must fix" if state["feedback"] else "settled"


@node(
    reads=["request", "plan", "results", "facts", "refused", "degraded"],
    writes=["report", "facts", "outcome"],
    final=["report"],
)
def aggregator(state: State) -> State:
    """Joins the results into one report, and numbers its citations."""
    if state.get("refused"):
        note("A person refused the draft.")
    if state.get("refused") or not (text := body(state)):
        return {"report": "", "outcome": graphs.outcome(state, "")}
    report = reports.report(state["request"], text, state["facts"])
    reports.note_if_thin(report, state["facts"])
    report, facts = reports.renumbered(report, state["facts"])
    return {"report": report, "facts": facts, "outcome": graphs.outcome(state, report)}


def orchestrator(corpus: roles.Folder, store: BaseStore | None = None) -> Pipeline:
    """`request` → `report`, by a plan that is a DAG. Facts are kept in LangGraph's `store`."""
    documents, tools = roles.library(corpus)
    blank = {"facts": [], "results": {}, "feedback": [], "reviews": 0, "refused": False}

    @node(reads=["request"], writes=["plan"], resets={**graphs.FRESH_STATUS, **blank})
    def planner(state: State) -> State:
        """Takes a matching template, or has the model plan. Cycles are refused."""
        request = state["request"]
        plan = template_plan(request) if setting("plan_templates", True) else []
        if plan:  # A comparison is about its two sides, and needs them both.
            topic = Topic(documents, f"{plan[0]['goal']} / {plan[1]['goal']}")
        else:
            topic = topic_of(documents, request)
        if not topic.is_covered:
            note(topic.why_not())
            return {"plan": []}
        topic.note_gaps()
        plan = plan or plans.as_subtasks(strategist.ask(request=request, capabilities=CAPABILITIES))
        return {"plan": plans.about(topic.text, request, plan)}

    def look_up(subject: str, goal: str, have: list[Fact]) -> list[Fact]:
        whole, own, memory = Topic(documents, subject), Topic(documents, goal), get_store()
        # A goal that does not name the subject, such as "costs", is looked up within it.
        is_part = own.weights.keys() <= whole.weights.keys()
        stands_alone = own.is_covered and (is_part or whole.covered(own.weights) >= 0.6)
        topic = own if stands_alone else whole
        try:
            passages = tools.use("search", query=f"{topic.text} {goal}")
            found = best_facts(topic, passages, have, 3, goal)
        except ToolError as error:
            note(f"A search failed, so coverage is low. {error}")
            found = []
        remembered = memory.get(("facts",), goal)
        found = numbered([*found, *(remembered.value["facts"] if remembered else ())], have)
        found = [fact for fact in found if in_source(documents, fact)][:5]
        memory.put(("facts",), goal, {"facts": found})
        return found

    @node(reads=["request", "subtask", "facts", "feedback"], writes=["inbox"])
    def executor(state: State) -> State:
        """A worker: one subtask, one model call. It can ask for the subtask to be reassigned."""
        subtask, facts = state["subtask"], state["facts"]
        if subtask["capability"] == "summarise" and not facts:
            return {"inbox": [{"id": subtask["id"], "reassign": "research"}]}
        if subtask["capability"] == "research":
            subject = subtask.get("subject", state["request"])
            facts = look_up(subject, subtask["goal"], facts) or facts
        text = ""
        if facts:
            worker = workers[subtask["capability"]]
            text = worker.write(state["request"], facts, [subtask["goal"]], state["feedback"])
        else:
            note(f"Nothing was found on {subtask['goal']!r}.")
        return {"inbox": [{"id": subtask["id"], "text": text, "facts": facts}]}

    nodes = [planner, coordinator, executor, reviewer, aggregator]
    graph = graphs.new_graph(Blackboard, Request, reports.Report, nodes)
    graph.add_edge(START, "planner")
    graph.add_edge("planner", "coordinator")
    graph.add_conditional_edges("coordinator", next_layer, ["executor", "reviewer", "aggregator"])
    graph.add_edge("executor", "coordinator")
    graph.add_conditional_edges(
        "reviewer", verdict, {"must fix": "coordinator", "settled": "aggregator"}
    )
    graph.add_edge("aggregator", END)
    return graph.compile(name="orchestrator", store=InMemoryStore() if store is None else store)
