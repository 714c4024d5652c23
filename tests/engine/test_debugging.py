"""Breakpoints, edits, forks, questions and failures."""

import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt

import workbench as wb
from tests.support.graphs import chain, looping, writer
from tests.support.shapes import SHAPES, Caller, Log, adder, wired


@pytest.fixture
def run(bench):
    return bench.debug(writer(), {"topic": "煤炭"})


def debug(bench, name, ran=None):
    return bench.debug(*SHAPES[name](Counter() if ran is None else ran))


def test_a_new_run_has_run_nothing(run, ollama):
    assert (run.status, run.next, run.output) == ("paused", ("collect",), None)
    run.state["facts"].append("mine")
    assert run.state == {"topic": "煤炭", "facts": []}
    assert not ollama.requests


def test_frames_have_a_row_for_each_grain(run):
    run.step().edit({"topic": "oil"}).resume()
    assert run.steps[["step", "node", "visit"]].values.tolist() == [
        [1, "collect", 1],
        [1, "(edit)", 1],
        [2, "collect", 2],
        [3, "write", 1],
    ]
    assert run.snapshots.nodes.tolist() == [(), ("collect",), ("collect",), ("write",)]
    assert run.calls.input_tokens.tolist() == [4, 4, 12]
    assert run.origin("topic").node.tolist() == ["(input)", "(edit)"]
    assert run.origin("facts").how.tolist() == ["merged", "merged"]


def test_an_edit_replaces_a_field_with_a_reducer_and_routes_again(run):
    run.step().edit({"facts": ["x", "y"]}, reroute=False)
    assert (run.state["facts"], run.next) == (["x", "y"], ("collect",))
    assert run.edit({"facts": ["x", "z"]}).next == ("write",)
    assert run.edit({"facts": []}).next == ("collect",)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"fact": []}, "no field 'fact'. Did you mean 'facts'"),
        ({"topic": "ok", "count": "3"}, "'count' takes int"),
        ({"facts": ["a", 1]}, "'facts' takes list"),
        ({"count": True}, "'count' takes int"),
    ],
)
def test_a_bad_edit_is_refused_by_name_and_changes_nothing(run, values, message):
    before = run.step().state
    with pytest.raises(wb.WorkbenchError, match=message):
        run.edit(values)
    assert (run.state, len(run.steps)) == (before, 1)


def test_breakpoints(run):
    run.break_at("collect", when=lambda state: len(state["facts"]) == 1)
    assert len(run.resume().state["facts"]) == 1
    assert run.resume(until="write").resume(until="write").next == ("write",)
    with pytest.raises(wb.WorkbenchError, match="Did you mean 'write'"):
        run.break_at("wirte")


def test_compiled_in_breakpoints_pause(bench):
    graph = wired(Counter(), "START>a a>b b>c").compile(
        interrupt_before=["c"], interrupt_after=["a"]
    )
    run = bench.debug(graph, {"n": 0})
    assert [run.resume().next for _ in range(3)] == [("b",), ("c",), ()]


def test_a_fork_diverges_where_its_variant_first_matters(run):
    before = run.resume().snapshots
    long = run.fork(at=1, variant=wb.Variant(replace={"write": {"briefly": "at length"}})).resume()
    difference = run.diff(long)
    first = difference[difference.first_divergence].iloc[0]
    assert (first.node, first.changed, first.token_difference) == ("write", ("report",), 2)
    assert long.fork().variant == long.variant
    assert run.snapshots.equals(before)


def test_several_questions_in_a_node_and_in_parallel(bench):
    nodes = {
        "a": lambda s: {"log": [interrupt("a1"), interrupt("a2")]},
        "b": lambda s: {"log": [interrupt("b1")]},
    }
    run = bench.debug(wired(Counter(), "START>a START>b a+b>c", nodes=nodes).compile(), {"n": 0})
    assert run.resume().status == "waiting"
    with pytest.raises(wb.WorkbenchError, match="Several questions"):
        run.answer("?")
    while run.status != "finished":
        for question in run.interrupts:
            run.answer(question.value.upper(), question.id)
        run.resume()
    assert run.output["log"] == ["A1", "A2", "B1", "c"]


def test_a_fork_can_answer_an_old_question_differently(bench):
    run = bench.debug(chain(("ask", lambda s: {"report": interrupt("?")})), {"topic": ""})
    run.resume().answer("yes").resume()
    assert run.fork(at=0).resume().answer(None).resume().output["report"] is None
    assert run.output["report"] == "yes"


def test_a_failed_node_is_fixed_without_paying_again(bench):
    ran = Counter()
    run = bench.debug(
        wired(ran, "START>a a>b", nodes={"b": lambda s: 1 / s["n"]}).compile(), {"n": 0}
    )
    with pytest.raises(ZeroDivisionError):
        run.resume()
    task = run.tasks().iloc[0]
    assert (run.status, task.input["n"]) == ("failed", 0)
    assert "ZeroDivisionError" in task.traceback
    assert run.fork(graph=wired(ran, "START>a a>b").compile()).resume().output["log"] == ["a", "b"]
    assert ran["a"] == 1


def test_stepping_into_a_subgraph_shows_its_state(bench):
    run = debug(bench, "subgraph_checkpointer_None").step().step(into=True)
    assert run.next == ("sub/i",)
    assert run.step(into=True).next == ("sub/deep",)
    assert run.tasks().set_index("node").input["sub/deep"]["log"] == ["a", "i"]


def test_one_task_of_a_parallel_step_runs_again(bench):
    run = debug(bench, "even_branches", ran := Counter()).resume()
    assert run.rerun("a").resume().output == run.output
    assert ran == {"a": 2, "b": 1, "c": 2}


def test_a_pending_send_can_be_edited(bench):
    run = debug(bench, "send").step()
    run.edit_task(run.tasks().id[1], {"n": 50})
    assert run.resume().output["log"] == ["a", 0, 100, 4, "z"]


def test_messages_are_edited_as_messages(bench):
    run = debug(bench, "messages").step().edit({"messages": [{"role": "user", "content": "你好"}]})
    assert [m.content for m in run.resume().output["messages"]] == ["你好", "1 so far"]


def test_other_chat_models_and_tools_are_shown_with_their_node(bench):
    run = debug(bench, "langchain_agent").resume()
    assert run.calls[["node", "input_tokens"]].values.tolist() == [["model", 3]] * 2
    assert run.tools[["node", "tool", "result"]].values.tolist() == [["tools", "add", "3"]] * 2


def test_context_reaches_every_launch(bench):
    @dataclass
    class Context:
        name: str

    def greet(state, runtime: Runtime[Context]):
        return {"report": runtime.context.name}

    run = bench.debug(chain(greet), {"topic": ""}, context=Context("Ada"))
    assert run.edit({"topic": "x"}).fork().resume().output["report"] == "Ada"


def test_an_endless_graph_pauses_after_500_steps(bench):
    run = bench.debug(looping(lambda s: {"count": s["count"] + 1}, lambda s: False), {"count": 0})
    with pytest.warns(wb.WorkbenchWarning, match="500 steps"):
        run.resume()
    assert (run.status, run.state["count"]) == ("paused", 500)


def test_a_node_runs_alone(bench):
    run = bench.debug(wb.isolate(writer(), "write"), {"facts": ["a"]}).resume()
    assert run.output == {"facts": ["a"], "report": "About Write briefly: a"}


def test_a_step_becomes_a_test_that_needs_no_server_and_can_fail(run, ollama, tmp_path):
    path = run.resume().to_test("test_write.py", "write", graph="tests.support.graphs:writer")
    path.with_name("test_wrong.py").write_text(
        path.read_text().replace("WRITES = ", "WRITES = {} and ")
    )
    ollama.close()
    result = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "1 failed, 1 passed" in result.stdout
    assert "FAILED test_wrong.py" in result.stdout


def test_a_graphs_own_thread_is_taken_up_and_never_written_to(bench):
    graph, given = SHAPES["own_checkpointer"](Counter())
    graph.invoke(given)
    assert bench.debug(graph, given).resume().output == graph.invoke(given)


def test_an_edit_reaches_a_subgraph_that_is_under_way(bench):
    inner = wired(Counter(), "START>i i>j", nodes={"j": lambda s: {"log": [s["n"]]}}).compile()
    run = bench.debug(wired(Counter(), "START>sub", nodes={"sub": inner}).compile(), {"n": 0})
    assert run.break_at("sub/j").resume().next == ("sub/j",)
    assert run.edit({"n": 5}).clear_break("sub/j").resume().output["log"] == ["i", 5]


def test_a_question_on_a_graphs_own_thread_is_taken_up(bench):
    nodes = {"b": lambda s: {"log": [interrupt("?")]}}
    graph = wired(Counter(), "START>a a>b b>c", nodes=nodes).compile(checkpointer=InMemorySaver())
    graph.invoke({"n": 0}, config := {"configurable": {"thread_id": "t"}})
    run = bench.debug(graph, Command(resume="yes"), config=config).resume()
    assert run.output == graph.invoke(Command(resume="yes"), config)


@pytest.mark.parametrize("checkpointer", [None, True])
def test_a_question_inside_a_subgraph_survives_a_restart_and_an_edit(bench, checkpointer):
    ran, nodes = Counter(), {"j": lambda s: {"log": [interrupt("?")]}}
    inner = wired(ran, "START>i i>j", nodes=nodes).compile(checkpointer=checkpointer)
    graph = wired(ran, "START>a a>sub sub>z", nodes={"sub": inner}).compile()
    waiting = bench.debug(graph, {"n": 0}).resume()
    with wb.Bench("bench.db") as again:
        run = again.open(waiting.id, graph).edit({"n": 1}).answer("yes").resume()
        assert run.output == {"n": 1, "log": ["a", "a", "i", "yes", "z"]}
    assert ran == {"a": 1, "i": 1, "j": 3, "z": 1}  # j asks again after the edit


def test_langchains_approval_middleware(bench):
    middleware = [HumanInTheLoopMiddleware({"add": True})]
    agent = create_agent(Caller(), [adder(ran := Counter())], middleware=middleware)
    run = bench.debug(agent, {"messages": [("user", "add")]}).resume()
    run.fork().answer({"decisions": [{"type": "reject"}]}).resume()
    assert not ran
    run.answer({"decisions": [{"type": "approve"}]}).resume()
    assert [message.content for message in run.output["messages"]] == ["add", "", "3", "done"]


def test_a_failed_sibling_does_not_run_the_others_again(bench):
    ran, nodes = Counter(), {"b": lambda s: time.sleep(0.2) or {"log": [1 / s["n"]]}}
    run = bench.debug(wired(ran, "START>a START>b a+b>c", nodes=nodes).compile(), {"n": 0})
    with pytest.raises(ZeroDivisionError):
        run.resume()
    assert run.edit({"n": 2}).resume().output["log"] == ["a", 0.5, "c"]
    assert ran == {"a": 1, "b": 2, "c": 1}


def test_a_question_in_the_functional_api(bench):
    @task
    def once():
        return ran.update("t")

    @entrypoint()
    def main(name):
        once().result()
        return f"{name} {interrupt('?')}"

    ran = Counter()
    assert bench.debug(main, "Ada").resume().answer("yes").resume().output == "Ada yes"
    assert ran == {"t": 1}


def test_a_finished_run_can_be_edited_and_a_fork_sent_round_again(run):
    assert run.resume().edit({"report": "mine"}).output["report"] == "mine"
    assert run.fork(at=2).edit({"facts": []}).resume().steps.node.tolist().count("collect") == 4


def test_a_pydantic_state_refuses_a_bad_edit(bench):
    run = debug(bench, "model_state").step()
    with pytest.raises(wb.WorkbenchError, match="'n'"):
        run.edit({"n": "five"})
    assert run.edit({"n": 9}).resume().output["n"] == 9


def test_an_answer_is_not_given_to_the_next_question_after_a_stop(bench):
    asking, over = threading.Event(), threading.Event()

    def twice(state):
        first = interrupt("first")
        threading.Timer(0.2, asking.set).start()
        return {"log": [first, interrupt("second")]}

    def slow(state):
        interrupt("begin")
        return {"log": [over.wait(60)]}

    inner = wired(Counter(), "START>j START>k", nodes={"j": twice, "k": slow}).compile()
    run = bench.debug(wired(Counter(), "START>s", nodes={"s": inner}).compile(), {"n": 0}).resume()
    for question in run.interrupts:
        run.answer(question.value, question.id)
    with ThreadPoolExecutor() as pool:
        pool.submit(run.resume)
        asking.wait(60)
        run.stop()
    over.set()
    assert [question.value for question in run.resume().interrupts] == ["second"]


def test_a_subgraph_that_cannot_be_paused_says_so_and_runs_on(bench):
    inner = wired(Counter(), "START>i i>j").compile()

    async def outer(state):
        return inner.invoke({"n": 1})

    run = bench.debug(chain(outer, state=Log), {"n": 0})
    with pytest.warns(wb.WorkbenchWarning, match="Cannot pause before 'outer/"):
        run.step(into=True)
    assert run.output["log"] == ["i", "j"]


def test_an_untracked_value_is_named_when_a_restart_loses_it(bench):
    run = debug(bench, "untracked").step()
    lost = pytest.raises(wb.WorkbenchError, match=r"'secret' .* did not survive")
    with wb.Bench("bench.db") as restarted, lost:
        restarted.open(run.id, SHAPES["untracked"](Counter())[0]).step()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal to a thread")
def test_a_kernel_interrupt_pauses_the_run_and_it_goes_on(bench):
    main, over = threading.main_thread().ident, threading.Event()

    def slow(state):
        if not over.is_set():
            signal.pthread_kill(main, signal.SIGINT)
        return {"count": int(over.wait(60))}

    run = bench.debug(chain(("a", lambda s: {}), slow), {})
    with pytest.raises(KeyboardInterrupt):
        run.resume()
    assert (run.status, run.next) == ("paused", ("slow",))
    over.set()
    assert run.resume().output["count"] == 1
