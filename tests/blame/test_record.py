"""With no reference, blame reads the record, and tries changes that mean something."""

from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.messages import RemoveMessage
from langchain_core.tools import tool
from langchain_ollama import OllamaEmbeddings
from langgraph.graph import END, START, MessagesState, StateGraph
from pydantic import BaseModel, Field

import workbench as wb
from tests.support.graphs import chain, model
from tests.support.ollama import Reply, prompt_of
from tests.support.shops import approve
from workbench.blame.expectation import holds

CASE = {"question": "When did the mill open?", "year": "1835"}
MILL = "The mill opened in 1835."
RIGHT = {"rewrite": "mill opening", "draft": "In 1835.", "check": "yes", "polish": "It was 1835."}
REFUND = {"calls": [{"name": "refund", "args": {"order": 108}}]}


class Inquiry(TypedDict, total=False):
    question: str
    query: str
    passage: str
    draft: str
    supported: bool
    answer: str


def has_the_year(output, case):
    return case["year"] in output["answer"]


def retrieval(ollama, library=MILL, **replies):
    """A node gives its reply in `replies`, or else the right one if it was sent what that takes."""

    def script(request):
        node, _, sent = prompt_of(request).rpartition("node ")[2].partition(":")
        if node in replies:
            return replies[node](request) if callable(replies[node]) else replies[node]
        return RIGHT[node] if node == "rewrite" or "1835" in sent else "no idea"

    ollama.script, llm = script, model(num_predict=8)

    def ask(node, *texts):
        return llm.invoke(f"node {node}: {' '.join(texts)}").text

    def answer(state):
        return {"answer": state["draft"] if state.get("supported", True) else "I do not know."}

    return chain(
        ("rewrite", lambda s: {"query": ask("rewrite", s["question"])}),
        ("retrieve", lambda s: {"passage": library if "mill" in s["query"] else "Kelp is green."}),
        ("draft", lambda s: {"draft": ask("draft", s["passage"])}),
        ("check", lambda s: {"supported": ask("check", s["passage"], s["draft"]) == "yes"}),
        answer,
        ("polish", lambda s: {"answer": ask("polish", s["answer"])}),
        state=Inquiry,
    )


def blamed(bench, graph, scorer=has_the_year):
    run = bench.debug(graph, {"question": CASE["question"]}).resume()
    return run.blame(scorer, case=CASE)


@pytest.mark.parametrize(
    ("node", "reply", "advice"),
    [
        ("rewrite", "kelp", "'rewrite' passing its input on"),
        ("check", "no", "'check' left out"),
        ("polish", "Long ago.", "'polish' passing its input on"),
    ],
)
def test_a_node_that_does_harm_is_proven_by_a_run_without_it(bench, ollama, node, reply, advice):
    blame = blamed(bench, retrieval(ollama, **{node: reply}))
    assert blame.node == node and f"The run passes with {advice}" in blame.verdict
    assert has_the_year(blame.proof.output, CASE) and node in blame.suspects.node.tolist()


def test_a_bad_draft_is_the_lead_and_not_the_checker_that_rightly_rejects_it(bench, ollama):
    blame = blamed(bench, retrieval(ollama, draft="In 1900.", check="no"))
    assert (blame.step, blame.proof, blame.repair) == (None, None, None)
    assert blame.suspects[["step", "node"]].values.tolist()[0] == [3, "draft"]
    assert blame.verdict.startswith("The best lead, unproven, is step 3, node 'draft'.")
    assert "'retrieve' wrote the expected '1835'" in blame.verdict and "In 1900." in blame.verdict


def test_a_failure_that_repeats_is_not_asked_again_for_long(bench, ollama):
    graph = retrieval(ollama, draft="In 1900.")
    for scorer in (has_the_year, lambda output, case: output["answer"] == "never"):
        share = blamed(bench, graph, scorer).verdict.split(" times the run")[0].split()[-1]
        assert float(share) <= 5.5


def test_a_source_without_the_value_is_told_from_the_node_that_it_fed(bench, ollama):
    blame = blamed(bench, retrieval(ollama, library="The mill is red."))
    assert (blame.node, blame.suspects.node[0]) == (None, "retrieve")
    assert "the later nodes pass, so they were fed badly" in blame.verdict


def test_a_node_that_embeds_its_query_is_still_the_source(bench, ollama):
    embeddings, llm = OllamaEmbeddings(model="stand-in", base_url=ollama.url), model()

    def retrieve(state):
        embeddings.embed_query(state["question"])
        return {"passage": "Kelp is green."}

    draft = ("draft", lambda state: {"answer": llm.invoke(state["passage"]).text})
    assert blamed(bench, chain(retrieve, draft, state=Inquiry)).suspects.node[0] == "retrieve"


def test_a_bad_query_leads_even_where_a_second_fault_keeps_the_run_from_passing(bench, ollama):
    blame = blamed(bench, retrieval(ollama, rewrite="kelp", check="no"))
    assert (blame.node, blame.suspects.node[0]) == (None, "rewrite")
    assert "the value does arrive" in blame.verdict


def test_a_scorer_that_names_no_value_still_finds_the_node_to_leave_out(bench, ollama):
    blame = blamed(bench, retrieval(ollama, check="no"), lambda out, case: "1835" in out["answer"])
    assert blame.node == "check"


def test_a_limit_that_cut_a_reply_is_lifted_by_the_repair(bench, ollama):
    def draft(request):
        is_cut = request["options"]["num_predict"] < 20
        return Reply("It opened in", finish="length") if is_cut else "It opened in 1835."

    graph = retrieval(ollama, draft=draft)
    blame = blamed(bench, graph)
    assert blame.node == "draft" and "raised to 32 tokens" in blame.verdict
    assert blame.repair == wb.Variant(options={"draft": {"num_predict": 32}})
    assert has_the_year(blame.repair.apply(graph).invoke({"question": CASE["question"]}), CASE)


def test_a_checker_that_sends_a_right_draft_back_is_blamed_and_not_the_redraft(bench, ollama):
    replies = {"draft 0": "In 1835.", "check In 1835.": "no", "draft 1": "In 1900."}
    ollama.script, llm = lambda r: replies.get(prompt_of(r).removeprefix(MILL), "yes"), model()

    def draft(state):
        return {"answer": llm.invoke(f"{MILL}draft {int('answer' in state)}").text}

    def check(state):
        return {"supported": llm.invoke(f"check {state['answer']}").text == "yes"}

    graph = StateGraph(Inquiry).add_sequence([draft, check]).add_edge(START, "draft")
    graph.add_conditional_edges("check", lambda state: END if state["supported"] else "draft")
    blame = blamed(bench, graph.compile())
    assert (blame.step, blame.node) == (2, "check") and "'supported' set to True" in blame.verdict


@tool
def refund(order: int, amount: int) -> str:
    """Pays an order back."""
    return f"Refunded {order}."


def clerk(bench, ollama, first):
    def script(request):
        last = request["messages"][-1]
        return "Sorry." if last["role"] == "tool" else first(request["messages"][0]["content"])

    ollama.script, bench.allow = script, True
    graph = create_agent(model(), [refund], system_prompt="You are a clerk.\nToday is Monday.")
    return bench.debug(graph, {"messages": [("user", "Refund order 108")]}).resume()


def calling(**arguments):
    return Reply("", tool_calls=[("refund", arguments)])


def is_refunded(output, case):
    orders = [call["args"]["order"] for call in case.get("calls", REFUND["calls"])]
    return all(f"Refunded {n}." in [each.text for each in output["messages"]] for n in orders)


@pytest.mark.parametrize(
    ("reply", "case", "evidence"),
    [
        (calling(order=108), {}, "amount Field required"),
        (calling(order=801, amount=5), REFUND, "the case expects refund(order=108)"),
        ("Of course.", REFUND, "never called refund(order=108)"),
    ],
    ids=["tool error", "other arguments", "no call"],
)
def test_a_bad_tool_call_is_the_lead_and_an_instruction_repairs_it(
    bench, ollama, reply, case, evidence
):
    blame = clerk(bench, ollama, lambda system: reply).blame(is_refunded, case=case)
    assert blame.node is None and (blame.suspects.step[0], blame.suspects.node[0]) == (1, "model")
    assert evidence in blame.verdict

    def heeds(system):
        return calling(order=108, amount=5) if "refund" in system else reply

    bench.delete(*bench.runs.id, cache=True)
    blame = clerk(bench, ollama, heeds).blame(is_refunded, case=case)
    assert (blame.step, blame.node) == (1, "model")
    added = blame.repair.replace["model"]["You are a clerk."]
    assert "refund" in added and "Monday" not in added


def test_a_run_that_raised_has_that_step_as_its_lead(bench):
    run = bench.debug(chain(("divide", lambda state: {"count": 1 // 0})), {"topic": "kelp"})
    with pytest.raises(ZeroDivisionError):
        run.resume()
    blame = run.blame(lambda output, case: True)
    assert blame.suspects.node.tolist() == ["divide"] and "ZeroDivisionError" in blame.verdict


@pytest.mark.parametrize(
    ("text", "value", "is_held"),
    [
        ("In 1835.", "1835", True),
        ("In 1835.", "18", False),
        ("It costs 4.50", "4", False),
        ("It costs 9.00", "9", True),
        ("the HAY  Wain", "The Hay Wain", True),
        ("位于华沙市", "华沙", True),
    ],
)
def test_a_value_is_followed_as_whole_words(text, value, is_held):
    assert holds([text], value) is is_held


def test_one_variants_wrong_cases_are_grouped_by_cause(bench, ollama):
    def check(request):
        return "no" if "In 1835." in prompt_of(request) else "yes"

    def rewrite(request):
        return "kelp" if "kelp" in prompt_of(request) else "mill"

    graph = retrieval(ollama, check=check, rewrite=rewrite)
    cases = [{"question": f"mill {word}", "year": "1835"} for word in ("a", "b", "kelp")]
    cases.append({"question": "mill", "year": "no idea"})
    only = {"current": wb.Variant()}
    losses = bench.compare(graph, cases, variants=only, scorers={"right": has_the_year}).blame()
    assert losses.case.tolist() == [0, 1, 2]
    assert repr(losses).splitlines()[:2] == [
        "'current': 2 of 3 start in `check`, which rejects a right result (proven).",
        "'current': 1 of 3 starts in `rewrite`, which asks for what does not hold the expected "
        "value (unproven).",
    ]


def test_a_repair_gets_the_experiments_approvals_and_is_tested_on_all_cases(bench, ollama, shop):
    def script(request):
        system, *_, last = (each.get("content") for each in request["messages"])
        if "Refunded" in last or "needs the tool refund" not in system:
            return "Done."
        return calling(order=int(last.split()[-1]))

    def refunds(output, case):
        return f"Refunded {case['calls'][0]['args']['order']}." in str(output["messages"])

    ollama.script = script
    bench.stubs["refund"] = lambda order: f"Refunded {order}."
    cases = [
        {"messages": [f"Refund {n}"], "calls": [{"name": "refund", "args": {"order": n}}]}
        for n in (108, 109)
    ]
    only, scorers = {"current": wb.Variant()}, {"refunds": refunds}
    experiment = bench.compare(shop.graph, cases, variants=only, scorers=scorers, answers=approve)
    blame = experiment.blame().blame[0]
    assert blame.node == "model" and not shop.refunds
    assert "bench.experiment(" in blame.retest()
    assert bench.experiment(bench.experiments.id.iloc[-1]).changes.change.tolist() == ["fixed"] * 2
    assert "Give answers=" in blame.run.blame(refunds, case=cases[0]).verdict


@pytest.mark.parametrize(
    ("match", "calls", "lead"),
    [
        ("unordered", [("get_order", 108), ("refund", 109)], (2, 1, "It called refund(order=108)")),
        ("superset", [("get_order", 107)], (1, 1, "It called get_order(order=108)")),
        ("subset", [("refund", 108)], (1, 1, "It called get_order(order=108)")),
        ("unordered", [], (1, 1, "It called get_order(order=108), where the case expects no such")),
        ("superset", [("refund", 108), ("remember", 1)], (2, 4, "It ended the turn")),
    ],
)
def test_the_first_unexpected_call_of_a_conversation_is_the_lead(bench, shop, match, calls, lead):
    bench.allow += ["get_order"]
    bench.stubs["refund"] = lambda order: "Refunded."
    wanted = [{"name": name, "args": {"order": order}} for name, order in calls]
    experiment = bench.compare(
        shop.graph,
        [{"turns": ["What is order 108?", "Refund 108"], "calls": wanted}],
        variants={"current": wb.Variant()},
        scorers={"calls": wb.scorers.tool_calls(match=match)},
        answers=approve,
    )
    first = experiment.blame().blame[0].suspects.iloc[0]
    assert (first.turn, first.step, first.evidence[: len(lead[2])]) == lead and not shop.refunds


def test_a_guard_that_refuses_its_input_points_to_the_node_that_wrote_it(bench):
    class Needs(BaseModel):
        facts: list[str] = Field(min_length=1)

    agent = wb.Agent("write", "{{ facts }}", reads=["facts"], writes=["report"], inputs=Needs)
    run = bench.debug(chain(("collect", lambda state: {"facts": []}), agent), {"topic": "kelp"})
    with pytest.raises(wb.WorkbenchError, match="upstream"):
        run.resume()
    suspects = run.blame(lambda output, case: True).suspects
    assert suspects.node.tolist() == ["collect", "write"] and "The guard" in suspects.evidence[1]


@pytest.mark.parametrize(
    "drafts", [{"passage": ["1900", "1835"]}, {"query": "1900", "draft": "1835"}]
)
def test_a_node_that_chooses_is_not_handed_the_expected_choice(bench, ollama, drafts):
    ollama.script, llm = lambda request: "1900", model()

    def propose(state):
        llm.invoke("Propose two years.")
        return drafts

    choose = ("choose", lambda state: {"answer": llm.invoke(f"Choose: {drafts}").text})
    blame = blamed(bench, chain(propose, choose, state=Inquiry))
    assert (blame.proof, blame.suspects.node[0]) == (None, "choose")


@pytest.mark.parametrize(
    ("forgets", "lead", "evidence"),
    [
        ("state", [2, "trim"], "took it out of 'messages'"),
        ("prompt", [3, "talk"], "had it, but did not send it to its model"),
    ],
)
def test_a_chat_that_forgets_is_blamed_where_it_does(bench, forgets, lead, evidence):
    llm, run = model(), None

    def talk(state):
        llm.invoke(state["messages"][-1:] if forgets == "prompt" else state["messages"])
        return {"messages": [("ai", "Noted.")]}

    def trim(state):
        old = state["messages"][:-2] if forgets == "state" else []
        return {"messages": [RemoveMessage(each.id) for each in old]}

    graph = chain(talk, trim, state=MessagesState)
    for words in ("I am Zebulon", "Hello", "What is my name?"):
        run = bench.debug(graph, {"messages": [words]}, after=run).resume()
    first = run.blame(wb.scorers.contains(), case={"reply": "Zebulon"}).suspects.iloc[0]
    assert [first.turn, first.node] == lead and evidence in first.evidence


@pytest.mark.parametrize(("order", "lead"), [(108, "tools"), (801, "model")])
def test_a_tool_leads_if_the_model_only_copied_its_arguments(bench, ollama, order, lead):
    run = clerk(bench, ollama, lambda system: calling(order=order, amount=108))
    assert run.blame(wb.scorers.contains(), case={"reply": "lamp"}).suspects.node[0] == lead
