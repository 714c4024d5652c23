"""Routers, and nodes that were added, removed or renamed, are causes like any other."""

import pytest
from langgraph.graph import START, MessagesState, StateGraph

import workbench as wb
from tests.support.graphs import chain, looping, model
from tests.support.planted import Work, is_right, script, shapes

TOPIC = {"topic": "kelp"}
WAYS = pytest.mark.parametrize("way", ["graph", "run", "experiment"])


def writing(name, word):
    return name, lambda state: {"aside": word}


def answer(state):
    return {"text": state.get("aside", "BAD")}


def line(*nodes):
    return chain(*nodes, answer, state=Work)


def routed(target, after="triage", noise=""):
    def choose(state):
        return target

    graph = StateGraph(Work).add_node(answer)
    if after != START:
        graph.add_node(after, lambda state: {"topic": noise}).add_edge(START, after)
    for name, word in (("guess", "BAD"), ("search", "fine")):
        graph.add_node(*writing(name, word)).add_edge(name, "answer")
    return graph.add_conditional_edges(after, choose, ["guess", "search"]).compile()


def blamed(bench, bad, good, way):
    if way == "experiment":
        arms, scorers = {"old": good, "new": bad}, {"right": is_right}
        return bench.compare(good, [TOPIC], variants=arms, scorers=scorers).blame().blame[0]
    against = good if way == "graph" else bench.debug(good, TOPIC).resume()
    return bench.debug(bad, TOPIC).resume().blame(is_right, against=against)


@WAYS
@pytest.mark.parametrize("noise", ["", "differs harmlessly"])
def test_a_changed_router_is_named_and_the_last_node_is_not(bench, way, noise):
    blame = blamed(bench, routed("guess", noise=noise), routed("search"), way)
    assert (blame.step, blame.node) == (1, "triage"), blame.verdict
    assert "the router 'choose'" in blame.verdict and is_right(blame.proof.output, TOPIC)


@WAYS
def test_a_changed_router_before_the_first_node_is_named(bench, way):
    blame = blamed(bench, routed("guess", START), routed("search", START), way)
    assert (blame.step, blame.node) == (0, START) and "before the first node" in blame.verdict


FIND, NOTE = writing("find", "fine"), ("note", lambda state: {"count": 1})
CHANGES = {
    "added": ([FIND, writing("spoil", "BAD")], [FIND], (2, "spoil"), "no such node"),
    "added second": ([FIND, NOTE, writing("spoil", "BAD")], [FIND], (3, "spoil"), "no such node"),
    "removed": ([NOTE], [NOTE, FIND], (2, "find"), "'find' is missing"),
    "removed first": ([NOTE], [FIND, NOTE], (1, "find"), "'find' is missing"),
    "renamed": ([NOTE, writing("seek", "BAD")], [NOTE, FIND], (2, "seek"), "has 'find'"),
    "renamed first": ([writing("seek", "BAD")], [FIND], (1, "seek"), "has 'find'"),
    "harmless name": (
        [("jot", NOTE[1]), writing("find", "BAD")],
        [NOTE, FIND],
        (2, "find"),
        "It set 'aside' to 'BAD'. The run passes if it had set 'aside' to 'fine'.",
    ),
    "harmless node": ([NOTE, writing("find", "BAD")], [FIND], (2, "find"), "'aside'"),
}


@WAYS
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_of_nodes_is_blamed_only_where_it_does_harm(bench, way, change):
    bad, good, place, words = CHANGES[change]
    blame = blamed(bench, line(*bad), line(*good), way)
    assert (blame.step, blame.node) == place, blame.verdict
    assert words in blame.verdict and is_right(blame.proof.output, TOPIC)


def test_another_path_inside_a_subgraph_accuses_none_of_its_later_nodes(bench):
    bad, good = (chain(("inner", routed(to)), state=Work) for to in ("guess", "search"))
    assert blamed(bench, bad, good, "run").node == "inner"


def test_a_good_run_without_its_graph_is_the_proof_of_a_wrong_turn(bench, tmp_path):
    with wb.Bench(tmp_path / "other.db") as other:
        stored = other.debug(routed("search"), TOPIC).resume().id
    with wb.Bench(tmp_path / "other.db") as other:
        run = other.debug(routed("guess"), TOPIC).resume()
        blame = run.blame(is_right, against=other.open(stored))
        assert (blame.node, blame.proof.id) == ("triage", stored)


def test_a_node_that_is_at_fault_in_several_passes_is_named(bench):
    def graph(word):
        def work(state):
            return {"count": state.get("count", 0) + 1, "parts": [word]}

        return looping(work, lambda state: state["count"] == 2, Work)

    run = bench.debug(graph("BAD"), TOPIC).resume()
    blame = run.blame(lambda output, case: "BAD" not in output["parts"], against=graph("fine"))
    assert (blame.step, blame.node) == (1, "work") and "in 2 of its runs" in blame.verdict


def test_a_reference_that_passes_is_narrowed_to_the_repair(bench, ollama):
    ollama.script = script("n2")
    run = bench.debug(shapes(3)["chain"].graph, TOPIC).resume()
    repair = run.blame(is_right, against=wb.Variant(model="other")).repair
    assert repair == wb.Variant(model={"n2": "other"})
    with pytest.raises(wb.WorkbenchError, match=r"'n22'.*Did you mean 'n2'"):
        run.blame(is_right, against=wb.Variant(model={"n22": "other"}))


def test_a_score_of_1_has_passed_unless_the_reference_does_better(bench):
    def graph(count):
        return chain(("rate", lambda state: {"count": count}), state=Work)

    def rating(output, case):
        return output["count"]

    run = bench.debug(graph(1), TOPIC).resume()
    for against in (None, graph(1), run.fork()):
        with pytest.raises(wb.WorkbenchError, match="passes that scorer"):
            run.blame(rating, against=against)
    assert run.blame(rating, against=graph(4)).node == "rate"


def chat(bench, ollama, variant=None):
    """It mishears a name in the first turn, and gives that back in the last."""

    def reply(request):
        said = [each["content"] for each in request["messages"]]
        if said[-1].startswith("I am"):
            is_sharp = request["model"] == "other" or request["options"]["temperature"]
            return "Hello Ann" if is_sharp else "Hello Dan"
        return f"You are {said[1].split()[-1]}" if said[-1] == "Who am I?" else "Fine."

    ollama.script, llm, run = reply, model(), None
    node = ("talk", lambda state: {"messages": [llm.invoke(state["messages"])]})
    graph = chain(node, state=MessagesState)
    for words in ("I am Ann", "How are you?", "Who am I?"):
        run = bench.debug(graph, {"messages": [words]}, variant=variant, after=run).resume()
    return run


@pytest.mark.parametrize("way", ["variant", "run", "none"])
def test_the_fault_may_lie_in_an_earlier_turn(bench, ollama, way):
    other = wb.Variant(model="other")
    against = {"variant": other, "run": chat(bench, ollama, other), "none": None}[way]
    run, listed = chat(bench, ollama), len(bench.runs)
    blame = run.blame(lambda output, case: "Ann" in output["messages"][-1].text, against=against)
    assert (blame.turn, blame.step, blame.node) == (1, 1, "talk"), blame.verdict
    assert "turn 1, step 1" in blame.verdict and len(bench.runs) == listed
    assert [each.text for each in blame.proof.output["messages"]][-2:] == [
        "Who am I?",
        "You are Ann",
    ]
