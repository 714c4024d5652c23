"""Blame names the step that was planted, with a fork that proves it, or else accuses nobody."""

import operator
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel

import workbench as wb
from tests.support.graphs import chain, model
from tests.support.ollama import Reply, prompt_of
from tests.support.planted import Work, is_right, script, shapes

TOPIC = {"topic": "kelp"}
OTHER = wb.Variant(model="other")
FAULTS = [
    ("chain", "n4"),
    ("loop", "pass3"),
    ("fan", "middle"),
    ("sends", "right"),
    ("subgraph", "y"),
]


def failing(bench, ollama, shape="chain", *faults, **chances):
    ollama.script = script(*faults or ["n4"], **chances)
    planted = shapes()[shape]
    return bench.debug(planted.graph, TOPIC).resume(), planted


@pytest.mark.parametrize("way", ["asking again", "variant", "good run"])
@pytest.mark.parametrize(("shape", "fault"), FAULTS)
def test_the_planted_step_is_named_and_proven(bench, ollama, shape, fault, way):
    run, planted = failing(bench, ollama, shape, fault, rescue=0.8)
    against = {"asking again": None, "variant": OTHER}.get(way)
    if way == "good run":
        against = bench.debug(planted.graph, TOPIC, variant=OTHER).resume()
    blame = run.blame(is_right, against=against)
    assert (blame.step, blame.node) == planted.places[fault], blame.verdict
    assert blame.field == ("parts" if shape in ("fan", "sends") else "text")
    assert is_right(blame.proof.output, TOPIC)
    difference = run.diff(blame.proof)
    assert difference[difference.differs].step.min() == blame.step
    assert blame.proof.id in {each.id for each in blame.evidence[blame.evidence.passed].run}


def test_the_original_stays_and_its_forks_are_hidden_and_go_with_it(bench, ollama):
    run, _ = failing(bench, ollama)
    before = run.snapshots.to_json(), run.calls.to_json()
    proof = run.blame(is_right, against=OTHER).proof.id
    assert (run.snapshots.to_json(), run.calls.to_json()) == before
    assert bench.runs.id.tolist() == [run.id]
    assert bench.open(proof).status == "finished"
    bench.delete(run.id)
    with pytest.raises(wb.WorkbenchError, match="no run"):
        bench.open(proof).status  # noqa: B018


def test_asking_twice_sends_nothing_and_an_interrupted_search_goes_on(bench, ollama):
    run, _ = failing(bench, ollama)
    scored = []

    def interrupted(output, case):
        scored.append(output)
        if len(scored) == 5:
            ollama.script = lambda request: Reply("down", status=503)
        return is_right(output, case)

    with pytest.raises(wb.ModelUnavailableError):
        run.blame(interrupted)
    ollama.script = script("n4")
    first, asked = run.blame(is_right), len(ollama.requests)
    again = run.blame(is_right)
    assert (first.step, again.step, len(ollama.requests)) == (4, 4, asked)
    assert "0 sent" in again.verdict


def test_the_budget_is_kept(bench, ollama):
    run, _ = failing(bench, ollama)
    ollama.requests.clear()
    blame = run.blame(is_right, budget=40)
    assert 0 < sum(len(prompt.split()) + 2 for prompt in ollama.prompts) <= 40
    assert (blame.step, blame.proof) == (None, None) and "budget" in blame.verdict


@pytest.mark.parametrize("against", [None, OTHER], ids=["asking again", "variant"])
@pytest.mark.parametrize(("shape", "faults"), [("chain", ("n2", "n5")), ("fan", ("left", "right"))])
def test_two_faults_are_both_named_and_neither_is_accused(bench, ollama, shape, faults, against):
    run, _ = failing(bench, ollama, shape, *faults, rescue=0.9)
    blame = run.blame(is_right, against=against)
    assert (blame.step, blame.node, blame.proof) == (None, None, None)
    assert "two are needed" in blame.verdict and all(repr(each) in blame.verdict for each in faults)


def test_a_fault_that_no_sample_avoids_is_not_bad_luck(bench, ollama):
    blame = failing(bench, ollama, rescue=0)[0].blame(is_right)
    assert blame.step is None and "never passed" in blame.verdict


def test_a_pass_that_later_samples_may_have_caused_is_called_luck(bench, ollama):
    ollama.script = lambda request: "fine"
    llm = model(temperature=0.7)

    def graph(first):
        def write(state):
            return {"text": f"{state['text']} {llm.invoke('go on').text}"}

        return chain(("find", lambda state: {"text": first}), write, state=Work)

    blame = bench.debug(graph("BAD"), TOPIC).resume().blame(is_right, against=graph("fine"))
    assert blame.node == "find" and "could be luck" in blame.verdict


def test_what_cannot_be_blamed_is_refused(bench, ollama):
    run, planted = failing(bench, ollama)
    good = bench.debug(planted.graph, {"topic": "coal"}, variant=OTHER).resume()
    with pytest.raises(wb.WorkbenchError, match="passes"):
        good.blame(is_right)
    with pytest.raises(wb.WorkbenchError, match="another input"):
        run.blame(is_right, against=good)
    with pytest.raises(wb.WorkbenchError, match="does not pass either"):
        run.blame(is_right, against=run.fork())
    with pytest.raises(wb.WorkbenchError, match="is paused"):
        run.fork(at=1).blame(is_right)
    with pytest.raises(wb.WorkbenchError, match="KeyError"):
        run.blame(lambda output, case: case["answer"])


class Shop(BaseModel):
    docs: list[Document] = []
    prices: list[float] = []
    count: int = 0
    log: Annotated[list[str], operator.add] = []
    mean: float = 0


def shop(bug):
    def retrieve(state):
        return {"docs": [Document("2"), Document("4")]}

    def parse(state):
        prices = [float(doc.page_content) for doc in state.docs]
        return {"prices": prices, "count": 0 if bug else len(prices), "log": [f"bug={bug}"]}

    def average(state):
        return {"mean": sum(state.prices) / state.count}

    return chain(retrieve, parse, average, state=Shop)


@pytest.mark.parametrize("way", ["graph", "run"])
def test_a_crash_is_traced_to_the_field_that_plain_code_got_wrong_earlier(bench, way):
    run = bench.debug(shop(bug=True), {"count": 0})
    with pytest.raises(ZeroDivisionError):
        run.resume()
    good = shop(bug=False)
    against = good if way == "graph" else bench.debug(good, {"count": 0}).resume()
    blame = run.blame(lambda output, case: output["mean"] == 3, against=against)
    assert (blame.step, blame.node, blame.field) == (2, "parse", "count"), blame.verdict
    assert blame.proof.output["log"] == ["bug=True"] and run.status == "failed"


def routed(target, by_command):
    def decide(state):
        return Command(goto=target, update={"aside": "same"}) if by_command else {"aside": "same"}

    graph = StateGraph(Work).add_node(decide).add_edge(START, "decide")
    for name in ("BAD", "fine"):
        graph.add_node(name, lambda state, name=name: {"text": name}).add_edge(name, END)
    if not by_command:
        graph.add_conditional_edges("decide", lambda state: target, ["BAD", "fine"])
    return graph.compile()


@pytest.mark.parametrize("by_command", [False, True])
def test_a_wrong_turn_is_blamed_on_the_node_that_it_follows(bench, by_command):
    run = bench.debug(routed("BAD", by_command), TOPIC).resume()
    blame = run.blame(is_right, against=routed("fine", by_command))
    assert (blame.step, blame.node, blame.field) == (1, "decide", None), blame.verdict
    assert blame.proof.output["text"] == "fine"


def detour(word):
    """With a bad word it ends after one step, and its last node is bad too."""
    graph = StateGraph(Work).add_node("decide", lambda state: {"text": "BAD", "aside": word})
    graph.add_sequence(
        [
            ("fetch", lambda state: {}),
            ("sort", lambda state: {}),
            ("write", lambda state: {"text": word}),
        ]
    )
    graph.add_conditional_edges("decide", lambda state: END if state["aside"] == "BAD" else "fetch")
    return graph.add_edge(START, "decide").compile()


@pytest.mark.parametrize("way", ["graph", "run"])
def test_a_second_fault_is_named_in_a_step_that_the_run_never_reached(bench, way):
    run, good = bench.debug(detour("BAD"), TOPIC).resume(), detour("fine")
    against = good if way == "graph" else bench.debug(good, TOPIC).resume()
    blame = run.blame(is_right, against=against)
    assert blame.node is None
    assert (
        "two are needed together, step 1, node 'decide' and step 4, node 'write'" in blame.verdict
    )


def test_forks_replay_tools_and_answers_with_side_effects_off(bench, ollama):
    ollama.script, sent, flags, llm = script("draft"), [], [], model()

    @tool
    def email(to: str) -> str:
        """Send an email."""
        sent.append(to)
        return "sent"

    def draft(state):
        return {"text": llm.invoke("draft: kelp").text}

    def send(state, config):
        assert interrupt("May I?") == "yes"
        flags.append(config["configurable"].get("side_effects", True))
        return {"aside": email.invoke({"to": "Ann"})}

    run = bench.debug(chain(draft, send, state=Work), TOPIC).resume().answer("yes").resume()
    assert run.blame(is_right, against=OTHER).node == "draft"
    assert sent == ["Ann"] and flags[0] and set(flags[1:]) == {False}


def test_a_faulty_tool_of_an_agent_is_found_against_a_good_run(bench, ollama):
    def agent(amount):
        @tool
        def balance() -> str:
            """The balance."""
            return amount

        return create_agent(model(), [balance])

    def reply(request):
        if request["messages"][-1]["role"] == "tool":
            return f"You have {request['messages'][-1]['content']}"
        return Reply("", tool_calls=[("balance", {})])

    ollama.script = reply

    def says_900(output, case):
        return "900" in output["messages"][-1].text

    given = {"messages": [("user", "How much?")]}
    run, good = (bench.debug(agent(amount), given).resume() for amount in ("9", "900"))
    assert "If a tool may be at fault" in run.blame(says_900, against=agent("900")).verdict
    blame = run.blame(says_900, against=good)
    assert (blame.step, blame.node, blame.field) == (2, "tools", "messages"), blame.verdict


def test_an_experiments_losses_are_counted_by_node(bench, ollama):
    def reply(request):
        prompt = prompt_of(request)
        breaks = prompt.startswith(("n2!: a", "n2!: b", "n3!: c"))
        return f"{prompt.split()[1]}{' BAD' * (breaks or 'BAD' in prompt)}"

    ollama.script, graph = reply, shapes(4)["chain"].graph
    loud = wb.Variant(replace={"n2": {":": "!:"}, "n3": {":": "!:"}})
    experiment = bench.compare(
        graph,
        [{"topic": topic} for topic in "abcd"],
        variants={"current": wb.Variant(), "loud": loud},
        scorers={"right": is_right},
    )
    losses = experiment.blame()
    assert losses[["case", "node"]].values.tolist() == [[0, "n2"], [1, "n2"], [2, "n3"]]
    assert "2 of 3 start in `n2`" in repr(losses)
    reopened = bench.experiment(experiment.id, graph)
    with pytest.raises(wb.WorkbenchError, match="Give them again"):
        reopened.blame()
    assert reopened.blame(scorers={"right": is_right}).step.tolist() == [2, 2, 3]


def test_asking_again_says_which_earlier_steps_it_cannot_test(bench, ollama):
    ollama.script, llm = script("ask", rescue=0.8), model()
    graph = chain(
        ("prepare", lambda state: {"text": state["topic"].upper()}),
        ("ask", lambda state: {"text": llm.invoke(f"ask: {state['text']}").text}),
        state=Work,
    )
    blame = bench.debug(graph, {"topic": "coal"}).resume().blame(is_right)
    assert blame.node == "ask" and "cannot test 'prepare' before it" in blame.verdict


def test_a_reference_that_could_not_be_tried_is_not_said_to_be_wrong(bench, ollama):
    run, planted = failing(bench, ollama)
    with pytest.raises(wb.WorkbenchError, match="no model 'absent'"):
        run.blame(is_right, against=wb.Variant(model="absent"))
    usual, refusal = ollama.script, Reply("out of memory", status=400)
    ollama.script = lambda request: refusal if request["model"] == "other" else usual(request)
    assert "raises an error (Ollama could not" in run.blame(is_right, against=OTHER).verdict
    varied = run.fork(at=0, variant=wb.Variant(options={"seed": 1})).resume()
    assert "under this run's Variant" in varied.blame(is_right, against=planted.graph).verdict
