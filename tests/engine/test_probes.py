"""Hidden forks, with which a search tries things out."""

import itertools
from collections import Counter

import pytest
from langchain.agents import create_agent
from langgraph.config import get_config
from langgraph.graph import MessagesState
from langgraph.types import Command, Send, interrupt

from tests.support.graphs import chain, model, writer
from tests.support.shapes import SHAPES, Caller, adder, wired
from workbench.engine.forks.replacement import writes_of
from workbench.run import probe
from workbench.store.encoding.fingerprint import comparable

pytestmark = pytest.mark.filterwarnings("ignore::langgraph.warnings.LangGraphDeprecationWarning")


def address(run, node, visit=0):
    return run._history.executions(node=node)[visit].address


def test_a_probe_is_hidden_never_pauses_and_has_side_effects_off(bench):
    def report(state):
        return {"report": str(get_config()["configurable"].get("side_effects"))}

    run = bench.debug(chain(("a", lambda s: {}), report), {}).resume().break_at("report")
    tried = probe(run, 0).resume()
    assert (run.output["report"], tried.output["report"]) == ("None", "False")
    assert len(bench.runs) == len(run._history.branches()) == 1


def test_a_probe_gets_the_originals_tool_results(bench):
    agent = create_agent(Caller(), [adder(ran := Counter())])
    run = bench.debug(agent, {"messages": [("user", "add")]}).resume()
    assert comparable(probe(run, 0).resume().output) == comparable(run.output)
    assert ran == {"add": 1}


def test_each_sample_is_asked_once(bench, ollama):
    replies = itertools.count()
    ollama.script = lambda request: f"reply {next(replies)}"
    run = bench.debug(chain(("a", lambda s: {"report": model().invoke("hi").text})), {}).resume()
    reports = [probe(run, 0, sample=n).resume().output["report"] for n in (0, 1, 2, 1)]
    assert reports == ["reply 0", "reply 1", "reply 2", "reply 1"]


def test_given_writes_go_through_reducers_and_routers(bench, ollama):
    run = bench.debug(writer(), {"topic": "x", "facts": ["old"]}).resume()
    tried = probe(run, 0, writes={address(run, "collect"): {"facts": []}}).step()
    assert (tried.next, len(tried.calls)) == (("collect",), 0)
    tried = probe(run, 0, writes={address(run, "collect"): {"facts": ["new"]}}).step()
    assert (tried.next, tried.state["facts"]) == (("write",), ["old", "new"])


def test_a_node_that_raised_inside_a_subgraph_can_be_given_writes_and_a_goto(bench):
    inner = wired(Counter(), "START>i k>l", nodes={"i": lambda s: 1 / 0}).compile()
    run = bench.debug(wired(Counter(), "START>sub", nodes={"sub": inner}).compile(), {"n": 0})
    with pytest.raises(ZeroDivisionError):
        run.resume()
    mended = Command(update={"log": ["mended"]}, goto="k")
    tried = probe(run, 0, writes={address(run, "sub/i"): mended}).resume()
    assert tried.output["log"] == ["mended", "k", "l"]


# What an inner node sends to its parent graph is among the writes of the node around it.
@pytest.mark.parametrize("name", sorted(SHAPES.keys() - {"goto_parent", "supervisor"}))
def test_addresses_are_unique_and_a_nodes_own_writes_change_nothing(bench, name):
    run = bench.debug(*SHAPES[name](ran := Counter())).resume()
    history = run._history
    done = history.results()
    assert len({each.address for each in done}) == len(done)
    holders = {each.address.rpartition(" > ")[0] for each in done}
    writes = {
        each.address: writes_of(history, each) for each in done if each.address not in holders
    }
    before = ran.copy()
    tried = probe(run, 0, writes=writes).resume()
    assert comparable(tried.output) == comparable(run.output)
    assert {each.address for each in tried._history.results()} == {e.address for e in done}
    assert set(ran - before) <= {each.node for each in history.executions()} - {
        each.node for each in done if each.address in writes
    }


def test_a_nodes_own_sends_keep_their_payloads(bench):
    sends = Command(goto=[Send("b", {"messages": [("ai", "sent")]}), "c"])
    nodes = {"a": lambda s: sends, "b": lambda s: s, "c": lambda s: {}}
    run = bench.debug(wired(Counter(), "START>a", MessagesState, nodes).compile(), {"messages": []})
    history = run.resume()._history
    assert writes_of(history, history.executions(node="a")[0]).goto == sends.goto


def test_a_probe_gets_the_answer_to_an_equal_question_and_to_no_other(bench):
    nodes = {"b": lambda s: {"log": [interrupt(f"Pay {s['n']}?"), interrupt("Sure?")]}}
    run = bench.debug(wired(Counter(), "START>a a>b", nodes=nodes).compile(), {"n": 5})
    run.resume().answer("typo").answer("yes").resume().answer("sure").resume()
    assert probe(run, 0).resume().output["log"] == ["a", "yes", "sure"]
    other = probe(run, 0, writes={address(run, "a"): {"n": 6}}).resume()
    assert [question.value for question in other.interrupts] == ["Pay 6?"]
