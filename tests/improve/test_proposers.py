"""What the search proposes for chats, agents, long prompts and many labels."""

import json
import re
from datetime import date
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState
from pydantic import BaseModel

import workbench as wb
from tests.support.graphs import chain, model
from tests.support.learners import KINDS, answer, cases, learner, sorter
from tests.support.ollama import Reply, StandIn, prompt_of

RIGHT = {"right": wb.scorers.exact_label("text")}


class Sorting(TypedDict, total=False):
    topic: str
    text: str


class Kind(BaseModel):
    """The kind of thing."""

    kind: str


def asker(llm, *opening):
    def ask(state):
        return {"text": llm.invoke([*opening, ("user", state["topic"])]).text}

    return chain(ask, state=Sorting)


def kind_of(request):
    return KINDS[int(request["messages"][-1]["content"][-1])]


def test_only_the_nearest_examples_are_sent_and_the_closest_is_last(ollama):
    texts = ["my card is lost", "信用卡丢了", "the parcel is late", "a late fee on my card"]
    variant = wb.Variant(
        examples={"ask": [(f"Sort: {text}", str(n)) for n, text in enumerate(texts)]},
        nearest={"ask": 2},
    )
    graph = variant.apply(asker(model()))
    graph.invoke({"topic": "Sort: I lost a card"})
    graph.invoke({"topic": "Sort: 我的卡丢了"})
    english, chinese = ([m["content"] for m in each["messages"]] for each in ollama.requests)
    assert english[1::2] == ["3", "0"] and chinese[-2] == "1"


def test_the_words_of_a_reply_count_in_finding_the_nearest_example(ollama):
    shown = [("Why was it done?", "refund"), ("Where is it?", "parcel"), ("Who am I?", "account")]
    variant = wb.Variant(examples={"ask": shown}, nearest={"ask": 1})
    variant.apply(asker(model())).invoke({"topic": "No parcel yet"})
    assert ollama.requests[0]["messages"][1]["content"] == "parcel"


@pytest.mark.parametrize("is_openai", [False, True])
def test_an_example_with_tool_calls_is_sent_as_the_client_would_send_it(ollama, is_openai):
    call = {"name": "look_up", "args": {"order": "七"}, "id": "shown0000"}
    example = [
        HumanMessage("Where is 7?"),
        AIMessage("", tool_calls=[call]),
        ToolMessage("At sea.", tool_call_id="shown0000"),
        AIMessage("It is at sea."),
    ]
    llm = ChatOpenAI(model="stand-in", base_url=ollama.url, api_key="k") if is_openai else model()
    variant = wb.Variant(examples={"ask": [example]})
    assert wb.Variant(**json.loads(json.dumps(variant.overrides()))) == variant
    variant.apply(asker(llm)).invoke({"topic": "And 8?"})
    asker(llm, *example).invoke({"topic": "And 8?"})
    assert ollama.requests[0]["messages"] == ollama.requests[1]["messages"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"nearest": {"ask": 3}}, "it has none"),
        ({"examples": {"ask": [("a", "b")]}, "nearest": {"ask": 0}}, "from 1"),
        ({"examples": {"ask": [[("user", "a"), ("tool", "b")]]}}, "list of messages"),
        ({"examples": {"ask": [[("system", "a"), ("ai", "b")]]}}, "list of messages"),
        ({"examples": {"ask": [("a", "b", "c")]}}, "list of messages"),
        ({"examples": {"ask": [("a", 1)]}}, "list of messages"),
    ],
)
def test_examples_that_cannot_be_sent_are_refused(overrides, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.Variant(**overrides)


def test_a_node_that_answers_by_a_tool_call_is_shown_corrected_calls(bench, ollama):
    def caller(request):
        *shown, last = request["messages"]
        known = [
            reply["tool_calls"][0]["function"]["arguments"]
            for asked, reply in zip(shown[::3], shown[1::3], strict=True)
            if asked["content"][-1] == last["content"][-1]
        ]
        return Reply("", tool_calls=[("Kind", known[0] if known else {"kind": KINDS[0]})])

    ollama.script, llm = caller, model().with_structured_output(Kind, method="function_calling")
    graph = chain(("ask", lambda state: {"text": llm.invoke(state["topic"]).kind}), state=Sorting)
    better = bench.improve(graph, cases(30), scorers=RIGHT)
    assert better.proven and "teacher" not in better.verdict, better.verdict


def test_an_example_from_a_case_with_turns_holds_the_whole_conversation(bench, ollama):
    def chatter(request):
        texts = [each["content"] for each in request["messages"]]
        if texts[-1] != "Yes please":
            return "Sort it?"
        taught = {texts[n][-1]: texts[n + 3] for n in range(0, len(texts) - 3, 4)}
        return taught.get(texts[-3][-1], KINDS[0])

    class Chat(MessagesState):
        text: str

    ollama.script, llm = chatter, model()

    def ask(state):
        said = llm.invoke(state["messages"])
        return {"messages": [said], "text": said.text}

    graph = chain(ask, state=Chat)
    rows = [{"turns": [case["topic"], "Yes please"], "text": case["text"]} for case in cases(30)]
    better = bench.improve(graph, rows, scorers=RIGHT)
    assert better.proven and {len(each) for each in better.variant.examples["ask"]} == {4}


def test_with_more_labels_than_can_be_shown_the_nearest_win_and_so_would_no_model(bench, ollama):
    ollama.script = lambda r: r["messages"][-2]["content"] if r["messages"][1:] else "k0"
    words = [f"{a}{b}{a}{b}x" for a in "abcdef" for b in "ghijkl"]
    rows = [
        {"topic": f"{word} {'.' * copy}{copy}", "text": [f"k{n}", "other"]}
        for n, word in enumerate(words)
        for copy in range(4)
    ]
    better = bench.improve(asker(model()), rows, scorers=RIGHT)
    assert better.proven and better.variant.nearest == {"ask": 1}, better.verdict
    for request in ollama.requests:
        *shown, asked = (each["content"] for each in request["messages"])
        assert asked not in shown
    score = f"{better.experiment.summary.right[1]:.0%}"
    assert f"nearest searched case gets {score}. That is no worse" in better.verdict


def test_a_long_passage_is_cut_to_the_sentence_that_holds_the_answer(bench, ollama):
    def reader(request):
        code = re.search(r"code\d+", request["messages"][-1]["content"])[0]
        return code if request["messages"][1:] else f"It is {code}."

    ollama.script = reader
    filler = "".join(f"Line {n} of page {{0}} says nothing. " for n in range(6))
    page = f"{filler}The key is code{{0}}. {filler}\n\nWhat is key {{0}}?"
    rows = [{"topic": page.format(n), "text": f"code{n}"} for n in range(24)]
    better = bench.improve(asker(model()), rows, scorers=RIGHT)
    assert better.proven and "short examples" in better.verdict and "no model" not in better.verdict
    for asked, said in better.variant.examples["ask"]:
        assert asked == f"The key is {said}.\n\nWhat is key {said[4:]}?"


def test_a_part_that_adds_nothing_is_dropped(bench, ollama):
    def cool(request):
        """Temperature 0 helps a little, and examples do it all."""
        is_lucky = request["options"]["temperature"] == 0 and kind_of(request) == KINDS[1]
        return answer(KINDS[1]) if is_lucky else learner(request)

    ollama.script = cool
    graph = wb.Variant(options={"temperature": 1}).apply(sorter())
    better = bench.improve(graph, cases(30), scorers=RIGHT)
    assert "temperature 0 and 3 examples" in set(better.candidates.candidate)
    assert better.proven and list(better.variant.overrides()) == ["examples"]


def advisable(request):
    if "wrong replies below" in prompt_of(request):
        return "Mind the code."
    return kind_of(request) if "Mind the code." in prompt_of(request) else "no idea"


def test_advice_is_asked_of_the_nodes_own_server_and_leaves_what_is_filled_in(bench, ollama):
    own = StandIn(advisable)
    llm = ChatOllama(model="stand-in", base_url=own.url, temperature=0, format="json")
    graph = asker(llm, ("system", f"You sort things. Today is {date(2020, 1, 2)}."))
    better = bench.improve(graph, cases(24), scorers=RIGHT)
    own.close()
    swap = {"You sort things.": "You sort things.\nMind the code."}
    assert better.variant.overrides() == {"replace": {"ask": swap}} and not ollama.headers
    (question,) = (each for each in own.requests if "wrong replies" in prompt_of(each))
    assert not question.get("format")


def test_what_could_not_be_tried_is_in_the_verdict(bench, ollama):
    ollama.script = lambda r: Reply("no room", status=400) if "wrong" in prompt_of(r) else "no idea"
    better = bench.improve(asker(model()), cases(24), scorers=RIGHT)
    assert re.search("could not try instructions.*no room", better.verdict), better.verdict


@pytest.mark.parametrize("names_alone", [False, True])
def test_an_agent_gets_a_description_of_the_tool_that_it_fails_to_call(bench, ollama, names_alone):
    @tool
    def look_up(order: int) -> str:
        """Reads."""
        return f"Order {order} is at sea."

    @tool
    def cancel(order: int) -> str:
        """Acts."""
        return f"Order {order} is cancelled."

    def agent(request):
        last = request["messages"][-1]
        if last["role"] == "tool" or not request.get("tools"):
            return "Done."
        verb, number = last["content"].split()
        is_told = verb in request["tools"][1]["function"]["description"]
        return Reply("", tool_calls=[("cancel" if is_told else "look_up", {"order": int(number)})])

    ollama.script, bench.allow = agent, True
    rows = [
        {
            "messages": [f"{verb} {n}"],
            "calls": [name if names_alone else {"name": name, "args": {"order": n}}],
        }
        for n in range(16)
        for verb, name in [("Stop", "cancel"), ("Find", "look_up")]
    ]
    graph = create_agent(model(), [look_up, cancel])
    better = bench.improve(graph, rows, scorers={"right": wb.scorers.tool_calls()})
    assert better.proven and list(better.variant.overrides()) == ["tools"], better.verdict
    assert better.variant.tools["cancel"].startswith('Acts. Call it for requests such as "Stop ')


def test_advice_for_an_agent_is_written_from_the_request_and_the_call_that_blame_points_to(
    bench, shop, ollama
):
    bench.allow = ["get_order"]
    rows = [{"messages": [f"Where is {n}?"]} for n in range(101, 113)]
    bench.improve(shop.graph, rows, scorers={"right": lambda output, case: (False, "Too curt.")})
    (question,) = (each for each in ollama.prompts if "wrong replies below" in each)
    loss = r"Request: Where is \d+\?\nWrong reply: get_order\("
    assert re.search(loss, question) and "What is wrong: Too curt." in question


def test_a_repair_that_blame_finds_for_one_case_is_proven_on_the_others(bench, ollama):
    def slow(request):
        last = request["messages"][-1]["content"]
        if last.startswith("Repeat: "):
            return last.removeprefix("Repeat: ")
        is_cut = request["options"]["num_predict"] < 20
        return Reply("It is", finish="length") if is_cut else kind_of(request)

    ollama.script, llm = slow, model(num_predict=8)
    graph = chain(
        ("clean", lambda state: {"topic": llm.invoke(f"Repeat: {state['topic']}").text}),
        ("ask", lambda state: {"text": llm.invoke(state["topic"]).text}),
        state=Sorting,
    )
    better = bench.improve(graph, cases(24), scorers=RIGHT)
    assert better.variant == wb.Variant(options={"ask": {"num_predict": 32}}), better.verdict


def test_a_suspect_that_is_not_proven_does_not_draw_the_search_from_the_last_node(bench, ollama):
    def wordy(request):
        *shown, last = (each["content"] for each in request["messages"])
        if last.startswith("Plan: "):
            return Reply("First", finish="length")
        return kind_of(request) if shown else f"It is {kind_of(request)}, I think."

    ollama.script, llm = wordy, model(num_predict=8)
    graph = chain(
        ("plan", lambda state: {"text": llm.invoke(f"Plan: {state['topic']}").text}),
        ("ask", lambda state: {"text": llm.invoke(state["topic"]).text}),
        state=Sorting,
    )
    scorers = {"right": lambda output, case: output["text"] == case["kind"]}
    rows = [{"topic": case["topic"], "kind": case["text"]} for case in cases(24)]
    better = bench.improve(graph, rows, scorers=scorers)
    assert better.proven and list(better.variant.examples) == ["ask"], better.verdict
