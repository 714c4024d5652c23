"""Graphs of every shape. Each function takes a Counter of executions, and gives (graph, input)."""

import asyncio
import operator
from dataclasses import dataclass, field
from importlib.util import find_spec
from inspect import signature
from typing import Annotated, Literal, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, wrap_model_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph import channels
from langgraph.channels import EphemeralValue, UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.managed import RemainingSteps
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, Send
from pydantic import BaseModel

SHAPES = {}
HAS_ERROR_HANDLERS = "error_handler" in signature(StateGraph.add_node).parameters
HAS_TIMEOUTS = "timeout" in signature(StateGraph.add_node).parameters


def shape(build):
    SHAPES[build.__name__] = build
    return build


def shape_if(installed):
    """For one that needs a newer LangGraph, or another package."""
    return shape if installed else lambda build: build


class Log(TypedDict, total=False):
    n: int
    log: Annotated[list, operator.add]


def wired(ran, edges, state=Log, nodes=None, **options):
    """`edges` is such as "START>a a>b a+b>c". A node logs its name unless `nodes` has it."""
    graph, nodes = StateGraph(state), nodes or {}
    pairs = [edge.split(">") for edge in edges.split()]
    names = {n for pair in pairs for side in pair for n in side.split("+")} | set(nodes)
    for name in sorted(names - {"START"}):
        body = nodes.get(name, lambda state, name=name: {"log": [name]})
        graph.add_node(name, counted(ran, name, body), **options.get(name, {}))
    for source, target in pairs:
        graph.add_edge(
            source.split("+") if "+" in source else source.replace("START", START), target
        )
    return graph


def counted(ran, name, body):
    if hasattr(body, "nodes"):
        return body

    def node(state):
        ran[name] += 1
        return body(state)

    return node


@shape
def loop(ran):
    graph = wired(ran, "START>a", nodes={"a": lambda s: {"n": s["n"] + 1, "log": [(s["n"],)]}})
    graph.add_conditional_edges("a", lambda s: "a" if s["n"] < 3 else END)
    return graph.compile(), {"n": 0}


@shape
def conditional_entry(ran):
    graph = wired(ran, "a>c b>c").add_conditional_edges(START, lambda s: "ab"[s["n"]], ["a", "b"])
    return graph.compile(), {"n": 1}


@shape
def even_branches(ran):
    return wired(ran, "START>a START>b a>c b>c").compile(), {"n": 0}


@shape
def uneven_without_join(ran):
    return wired(ran, "START>a START>b b>b2 a>c b2>c").compile(), {"n": 0}


@shape
def uneven_with_join(ran):
    return wired(ran, "START>a START>b b>b2 b2>b3 a+b3>c").compile(), {"n": 0}


@shape
def deferred(ran):
    return wired(ran, "START>a START>b b>b2 a>c b2>c", c={"defer": True}).compile(), {"n": 0}


@shape
def send(ran):
    graph = wired(ran, "START>a w>z", nodes={"w": lambda s: {"log": [s["n"] * 2]}})
    graph.add_conditional_edges("a", lambda s: [Send("w", {"n": n}) for n in range(3)], ["w"])
    return graph.compile(), {"n": 0}


@shape
def goto(ran):
    def jump(state) -> Command[Literal["c"]]:
        return Command(update={"log": ["a"]}, goto="c")

    return wired(ran, "START>a c>d", nodes={"a": jump}).compile(), {"n": 0}


@shape
def goto_parent(ran):
    up = Command(update={"log": ["up"]}, goto="c", graph=Command.PARENT)
    inner = wired(ran, "START>i i>j", nodes={"j": lambda s: up}).compile()
    return wired(ran, "START>sub c>d", nodes={"sub": inner}).compile(), {"n": 0}


def _subgraph(checkpointer):
    def build(ran):
        deep = wired(ran, "START>x x>y").compile()
        inner = wired(ran, "START>i i>deep", nodes={"deep": deep}).compile(
            checkpointer=checkpointer
        )
        graph = wired(ran, "START>a a>sub sub>z", nodes={"sub": inner})
        graph.add_conditional_edges("z", lambda s: "sub" if s["log"].count("z") < 2 else END)
        return graph.compile(), {"n": 0}

    return build


SHAPES |= {f"subgraph_checkpointer_{each}": _subgraph(each) for each in (None, False, True)}


@shape
def parallel_subgraphs(ran):
    subs = {n: wired(ran, f"START>{n}1 {n}1>{n}2").compile() for n in "pq"}
    return wired(ran, "START>p START>q p+q>z", nodes=subs).compile(), {"log": []}


@shape
def subgraph_in_a_function(ran):
    inner = wired(ran, "START>i i>j").compile()
    nodes = {"a": lambda s: {"log": inner.invoke({"n": 1})["log"] + inner.invoke({"n": 2})["log"]}}
    return wired(ran, "START>a a>b", nodes=nodes).compile(), {"n": 0}


@shape
def async_only(ran):
    async def slow(state):
        ran["slow"] += 1
        await asyncio.sleep(0)
        return {"log": ["slow"]}

    return wired(ran, "START>a").add_node(slow).add_edge("a", "slow").compile(), {"n": 0}


class Model(BaseModel):
    n: int = 0
    log: Annotated[list, operator.add] = []


@dataclass
class Data:
    n: int = 0
    log: Annotated[list, operator.add] = field(default_factory=list)


for kind in (Model, Data):
    SHAPES[f"{kind.__name__.lower()}_state"] = lambda ran, kind=kind: (
        wired(ran, "START>a a>b", kind, {"a": lambda s: {"n": s.n + 1}}).compile(),
        kind(n=4),
    )


@shape
def schemas(ran):
    In, Out, Private = (TypedDict(name, {name: int}) for name in ("n", "out", "hidden"))
    graph = StateGraph(Log, input_schema=In, output_schema=Out)
    graph.add_node("a", counted(ran, "a", lambda s: {"hidden": s["n"] + 1}))
    graph.add_node("b", counted(ran, "b", lambda s: {"out": s["hidden"] * 2}), input_schema=Private)
    return graph.add_edge(START, "a").add_edge("a", "b").compile(), {"n": 1}


@shape
def own_store(ran):
    def read(state, runtime: Runtime):
        return {"n": runtime.store.get(("kept",), "n").value["n"]}

    store = InMemoryStore()
    store.put(("kept",), "n", {"n": 7})
    graph = wired(ran, "START>a").add_node(read).add_edge("a", "read")
    return graph.compile(store=store), {"n": 0}


@shape
def own_checkpointer(ran):
    graph = wired(ran, "START>a a>b").compile(checkpointer=InMemorySaver())
    return graph.with_config(configurable={"thread_id": "t"}), {"n": 0}


@shape
def retry(ran):
    def flaky(state):
        if ran["b"] % 3:
            raise ConnectionError
        return {"log": ["b"]}

    policy = {"retry_policy": RetryPolicy(initial_interval=0.001, jitter=False)}
    return wired(ran, "START>a a>b b>c", nodes={"b": flaky}, b=policy).compile(), {"n": 0}


@shape_if(HAS_ERROR_HANDLERS)
def error_handler(ran):
    handler = {"error_handler": lambda state: Command(update={"log": ["handled"]}, goto="c")}
    graph = wired(ran, "START>a a>b c>d", nodes={"b": lambda s: 1 / 0}, b=handler)
    return graph.compile(), {"n": 0}


@shape
def remaining_steps(ran):
    class State(Log):
        left: RemainingSteps

    graph = StateGraph(State).add_node("a", counted(ran, "a", lambda s: {"log": [s["left"]]}))
    graph.add_edge(START, "a").add_conditional_edges("a", lambda s: "a" if s["left"] > 2 else END)
    return graph.compile().with_config(recursion_limit=7), {"n": 0}


@shape
def ephemeral(ran):
    class State(Log):
        flash: Annotated[str, EphemeralValue]

    nodes = {"a": lambda s: {"flash": "!"}} | dict.fromkeys(
        "bc", lambda s: {"log": [s.get("flash")]}
    )
    return wired(ran, "START>a a>b b>c", State, nodes).compile(), {"n": 0}


@shape
def untracked(ran):
    class State(Log):
        secret: Annotated[str, UntrackedValue]

    nodes = {"a": lambda s: {"secret": "!"}, "c": lambda s: {"log": [s.get("secret")]}}
    return wired(ran, "START>a a>b b>c", State, nodes).compile(), {"n": 0}


@shape_if(hasattr(channels, "DeltaChannel"))
def delta(ran):
    def extend(old, writes):
        return [*old, *(item for write in writes for item in write)]

    class State(TypedDict):
        n: int
        log: Annotated[list, channels.DeltaChannel(extend)]

    return wired(ran, "START>a a>b a>c b+c>d", State).compile(), {"n": 0, "log": ["in"]}


@shape
def messages(ran):
    nodes = {n: lambda s: {"messages": [("ai", f"{len(s['messages'])} so far")]} for n in "ab"}
    return wired(ran, "START>a a>b", MessagesState, nodes).compile(), {"messages": [("user", "hi")]}


@shape
def functional(ran):
    @task
    def double(n):
        ran["double"] += 1
        return n * 2

    @entrypoint()
    def main(numbers):
        return sum(each.result() for each in [double(n) for n in numbers])

    return main, [1, 2, 3]


class Caller(BaseChatModel):
    """Calls `tool` until it has `times` results of it, and then answers."""

    tool: str = "add"
    args: dict = {"a": 1, "b": 2}  # noqa: RUF012
    times: int = 1

    @property
    def _llm_type(self):
        return "caller"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        done = sum(m.type == "tool" and m.name == self.tool for m in messages)
        calls = [{"name": self.tool, "args": self.args, "id": f"{self.tool}{done}"}]
        usage = {"input_tokens": 3, "output_tokens": 2, "total_tokens": 5}
        calls = calls if done < self.times else []
        reply = AIMessage("" if calls else "done", tool_calls=calls, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def adder(ran):
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        ran["add"] += 1
        return a + b

    return add


@shape
def langchain_agent(ran):
    @wrap_model_call
    def count(request, handler):
        ran["model"] += 1
        return handler(request)

    middleware = [ModelCallLimitMiddleware(run_limit=2), count]
    agent = create_agent(Caller(times=9), [adder(ran)], middleware=middleware)
    return agent, {"messages": [("user", "add")]}


@shape_if(find_spec("langgraph_supervisor"))
def supervisor(ran):
    from langgraph_supervisor import create_supervisor

    worker = create_agent(Caller(), [adder(ran)], name="maths")
    team = create_supervisor([worker], model=Caller(tool="transfer_to_maths", args={}))
    return team.compile(), {"messages": [("user", "add")]}
