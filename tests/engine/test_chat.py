"""A chat goes on: later turns, threads, reloading, and stepping into a node's Python."""

import threading
import traceback
from typing import TypedDict

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState
from langgraph.types import Command, interrupt

import workbench as wb
from tests.support.graphs import chain, model
from tests.support.ollama import Reply
from tests.support.shops import APPROVE
from workbench.models.policy import CallEdit
from workbench.run import fork_before

THREAD = {"configurable": {"thread_id": "ada"}}


def texts(run):
    return [message.text for message in run.state["messages"]]


def counting(**options):
    def reply(state):
        return {"messages": [("ai", str(len(state["messages"])))]}

    return chain(reply, state=MessagesState, **options)


def test_later_turns_are_real_and_those_of_a_fork_are_not(bench, shop):
    first = bench.debug(shop.graph, {"messages": ["Hello."]}).break_at("tools").resume()
    second = first.send("Refund order 108.").resume().answer(APPROVE).resume()
    assert (second.next, shop.refunds) == (("tools",), [])
    assert (len(texts(second.resume())), shop.refunds) == (6, [108])
    assert second.turns == (first, second)

    world = shop.world
    other = second.fork().clear_break("tools").send("Refund order 109.").resume()
    assert "Held" in other.answer(APPROVE).resume().message
    assert "108 was refunded" in other.calls.messages[0][0]["content"]
    assert shop.world == world
    assert [branch.run.id for branch in first._history.branches()] == [second.id, other.id]


def test_a_chat_of_plain_dicts_stays_one(bench):
    graph = chain(("a", lambda state: {}), state=TypedDict("Chat", {"log": list}))
    hello = {"role": "user", "content": "Hello."}
    run = bench.debug(graph, {"log": [hello]}).resume().send("Hello.")
    assert run.state["log"] == [hello, hello]


def test_what_cannot_be_sent_is_refused(bench):
    run = bench.debug(chain(("a", lambda state: {})), {"topic": "x"})
    with pytest.raises(wb.WorkbenchError, match="has not finished"):
        run.send({"topic": "y"})
    with pytest.raises(wb.WorkbenchError, match="no list of messages"):
        run.resume().send("y")
    assert run.send({"topic": "y"}).resume().output["topic"] == "y"


def test_a_thread_goes_on_as_under_invoke_and_is_never_written(bench):
    graph, twin = counting(checkpointer=InMemorySaver()), counting(checkpointer=InMemorySaver())
    for each in (graph, twin):
        each.invoke({"messages": ["a"]}, THREAD)
    bench.debug(graph, {"messages": ["never run"]}, config=THREAD)
    run = bench.debug(graph, {"messages": ["b"]}, config=THREAD).resume().send("c").resume()
    run = bench.debug(graph, {"messages": ["d"]}, config=THREAD).resume()
    expected = [twin.invoke({"messages": [text]}, THREAD) for text in "bcd"][-1]
    assert texts(run) == [message.text for message in expected["messages"]]
    assert len(graph.get_state(THREAD).values["messages"]) == 2
    anew = bench.debug(counting(checkpointer=InMemorySaver()), {"messages": ["e"]}, config=THREAD)
    assert texts(anew.resume()) == ["e", "1"]


def test_a_threads_question_is_answered_by_a_command(bench):
    graph = chain(("ask", lambda s: {"report": interrupt("Sure?")}), checkpointer=InMemorySaver())
    bench.debug(graph, {"topic": ""}, config=THREAD).resume()
    assert (
        bench.debug(graph, Command(resume="yes"), config=THREAD).resume().output["report"] == "yes"
    )


def break_the_shop(shop):
    file = shop.folder / "tools.py"
    sound = file.read_text()
    file.write_text(sound.replace("{row[1]}", "{row[2]}"))
    return wb.load_graph(shop.folder), lambda: file.write_text(sound)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_mended_file_is_taken_up_and_the_chat_goes_on_for_real(bench, shop, ollama):
    graph, mend = break_the_shop(shop)
    run = bench.debug(graph, {"messages": ["Hello."]}).resume().send("Where is order 101?")
    with pytest.raises(IndexError):
        run.resume()
    with pytest.raises(IndexError) as raised:
        run.call("tools")
    *_, (frame, _) = traceback.walk_tb(raised.tb)
    assert frame.f_locals["row"] == ("lamp", 10)

    mend()
    mended = run.reload()
    with pytest.raises(wb.HeldError, match="code has changed"):
        mended.call("tools")
    bench.allow = ["get_order"]
    assert mended.call("tools")["messages"][0].text == "Order 101 is a lamp for $10."
    assert texts(mended.resume())[-1] == "Order 101 is a lamp for $10."
    mended.send("Refund order 101.").resume().answer(APPROVE).resume()
    assert (shop.refunds, len(ollama.requests)) == ([101], 5)
    with pytest.raises(wb.WorkbenchError, match="has taken this run's place"):
        run.resume()


PROJECT = """
from langchain_core.tools import tool
from tests.support.graphs import chain, model

def log(name):
    with open("log.txt", "a") as file:
        file.write(name)
    return {}

pay = tool("pay", description="Pays.")(lambda: log("p"))

def second(state):
    reply = model(temperature=1).invoke("hi").text
    pay.invoke({})
    return {"report": reply + str(1 / 0)}

graph = chain(("outer", chain(("first", lambda state: log("f")), second)))
"""


def test_a_reload_inside_a_subgraph_repeats_nothing(bench, ollama, tmp_path):
    (file := tmp_path / "nested.py").write_text(PROJECT)
    run = bench.debug(wb.load_graph("nested.py:graph"), {"topic": ""})
    with pytest.raises(ZeroDivisionError):
        run.resume()
    file.write_text(PROJECT.replace("1 / 0", "1"))
    assert run.reload().resume().output["report"] == "About hi1"
    assert ((tmp_path / "log.txt").read_text(), len(ollama.requests)) == ("fp", 1)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_node_is_called_in_this_thread_with_no_model_call(bench, ollama, is_async):
    threads = []

    def write(state):
        threads.append(threading.current_thread())
        return {"report": model(temperature=1).invoke(state["topic"]).text}

    async def awrite(state):
        threads.append(threading.current_thread())
        return {"report": (await model(temperature=1).ainvoke(state["topic"])).text}

    inner = chain(("write", awrite if is_async else write), ("later", lambda s: threads.append(0)))
    run = bench.debug(chain(("outer", inner)), {"topic": "coal"}).resume()
    threads.clear()
    bench.delete(cache=True)
    assert run.call("outer/write") == {"report": "About coal"}
    assert (threads, len(ollama.requests)) == ([threading.current_thread()], 1)
    assert bench._store.runs.ids() == [run.id]


def test_a_called_node_is_held(bench, tmp_path):
    file = tmp_path / "paid.txt"
    run = bench.debug(chain(("pay", lambda s: {"count": file.write_text("x")})), {}).resume()
    file.unlink()
    with pytest.raises(wb.HeldError, match=r"paid\.txt"):
        run.call("pay")
    assert not file.exists()


def test_an_edited_prompt_is_part_of_its_fork(ollama):
    graph = chain(("write", lambda state: {"report": model().invoke("plain").text}))
    with wb.Bench() as bench:
        run = bench.debug(graph, {"topic": ""}).resume()
        edit = CallEdit.of(run._history.calls()[0], [{"role": "user", "content": "edited"}])
        id = fork_before(run, "write", edits=(edit,)).id
    with wb.Bench() as bench:
        fork = bench.open(id, graph).resume()
        again = [fork, fork.rerun("write"), fork.fork(at=0).resume()]
        assert {each.output["report"] for each in again} == {"About edited"}


class Inner(TypedDict, total=False):
    topic: str
    draft: int
    report: str


@pytest.mark.parametrize("way", ["paused", "failed"])
def test_a_subgraphs_own_state_can_be_edited(bench, way):
    inner = chain(
        ("plan", lambda state: {"draft": 0, "topic": "changed"}),
        ("write", lambda state: {"report": f"{state['topic']} {6 // state['draft']}"}),
        state=Inner,
    )
    run = bench.debug(chain(("outer", inner)), {"topic": "x"})
    if way == "paused":
        run.resume(until="outer/write")
    else:
        with pytest.raises(ZeroDivisionError):
            run.resume()
    with pytest.raises(wb.WorkbenchError, match="would not see this edit of 'count'"):
        run.edit({"count": 1, "draft": 1})
    with pytest.raises(wb.WorkbenchError, match="int"):
        run.edit({"draft": "many"})
    assert run.edit({"draft": 2, "topic": "mine"}).resume().output["report"] == "mine 3"


def test_a_caught_failure_of_a_tool_or_a_model_is_a_finding(bench, ollama):
    @tool
    def look(order: int) -> str:
        """Looks."""
        raise KeyError(order)

    def careful(state):
        for work in (lambda: look.invoke({"order": 7}), lambda: model().invoke("hi")):
            try:
                work()
            except Exception:
                continue

    ollama.script = lambda request: Reply("bad request", status=400)
    run = bench.debug(chain(careful), {"topic": ""}).resume()
    assert run.findings.kind.tolist() == ["failed_call", "tool_error"]


def test_a_traceback_keeps_the_users_file_whatever_its_name(bench, tmp_path):
    source = "from tests.support.graphs import chain\ndef a(s):\n    b()\ndef b():\n    1 / 0\n"
    (tmp_path / "loop.py").write_text(source + "graph = chain(a)\n")
    run = bench.debug(wb.load_graph("loop.py:graph"), {"topic": ""})
    with pytest.raises(ZeroDivisionError):
        run.resume()
    lines = run.tasks().traceback.item().splitlines()
    assert [line.rpartition(" ")[2] for line in lines if "File" in line] == ["a", "b"]


def test_a_deleted_run_leaves_memory(bench):
    bench.delete(bench.debug(counting(), {"messages": ["a"]}).id)
    assert (bench._registry.graphs(), bench._gateway.drivers) == ({}, set())


def test_a_first_turn_joins_a_table_of_conversations(bench):
    first = bench.debug(counting(), {"messages": ["a"]}).resume()
    for run in (first.send("b").resume(), first):
        wb.add_case("chats.csv", run)
    experiment = bench.compare(counting(), "chats.csv", variants={"now": wb.Variant()})
    assert [len(experiment.run("now", case).turns) for case in (0, 1)] == [2, 1]
