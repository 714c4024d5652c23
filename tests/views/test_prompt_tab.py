"""An edit in the Prompt tab reaches the edited message, and no other."""

from collections import Counter

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langgraph.graph import START, StateGraph
from langgraph.types import Send

import workbench as wb
from tests.support.graphs import Notes, chain, looping, model, writer
from tests.support.needs import eventually
from tests.support.ollama import Reply
from tests.support.views import Screen


def prompt_tab(run):
    screen = Screen(run)
    screen.click("Prompt")
    return screen


def said(request):
    return [message.get("content", "") for message in request["messages"]]


def sides(screen):
    return [" ".join(card.get_text(" ").split()) for card in screen.select(".sides > .card")]


@pytest.fixture
def clerk(bench, ollama):
    def balance() -> str:
        """The customer's balance."""
        return "900.50 euros"

    def script(request):
        asked = request["messages"][-1]["role"] == "user"
        return Reply("", tool_calls=[("balance", {})]) if asked else "It is fine."

    ollama.script = script
    bench.allow = ["balance"]
    agent = create_agent(model(), [balance], system_prompt="You are a bank clerk.")
    return prompt_tab(bench.debug(agent, {"messages": ["My balance."]}).step())


def test_an_edited_system_message_reaches_later_calls_and_no_other_message(clerk, ollama):
    french = "You are a bank clerk. Answer in French."
    clerk.type("The system message", french)
    clerk.click("Run on a fork")
    assert all("balance({})" in side and "empty" not in side for side in sides(clerk))
    clerk.click("Open the fork")
    clerk.click("Continue")
    assert clerk.run.variant == wb.Variant(system={"model": french})
    assert said(ollama.requests[-1]) == [french, "My balance.", "", "900.50 euros"]


def test_an_edit_of_another_message_applies_to_one_call_and_says_so(clerk, ollama):
    assert "The user message. An edit applies to this call alone." in clerk.text("content")
    clerk.type("The user message", "My balance. Quickly.")
    clerk.type("The system message", "Be brief.")
    clerk.type("model", "other")
    clerk.click("Run on a fork")
    assert said(ollama.requests[-1]) == ["Be brief.", "My balance. Quickly."]
    assert ollama.requests[-1]["model"] == "other"
    assert "went to this one call" in clerk.text("tried")
    clerk.click("Open the fork")
    clerk.click("Continue")
    assert said(ollama.requests[-1])[:2] == ["Be brief.", "My balance."]


def test_an_edit_stays_with_its_fork_and_the_original_shows_its_own_text(clerk, ollama):
    clerk.type("The user message", "Hello.")
    clerk.click("Run on a fork")
    assert clerk.value("The user message") == "My balance."
    clerk.click("Go on editing that text")
    assert clerk.value("The user message") == "Hello."
    clerk.click("Open the fork")
    clerk.click("Ask again")
    assert [said(each)[1] for each in ollama.requests] == ["My balance.", "Hello.", "Hello."]


def test_a_second_try_from_the_fork_keeps_the_first_edit(clerk, ollama):
    clerk.type("The user message", "Hello.")
    clerk.click("Run on a fork")
    clerk.click("Open the fork")
    clerk.type("model", "other")
    clerk.click("Run on a fork")
    assert (ollama.requests[-1]["model"], said(ollama.requests[-1])[1]) == ("other", "Hello.")


def test_a_system_message_that_differs_between_calls_is_not_fixed_for_all(bench, ollama):
    def work(state):
        system = ("system", f"Round {len(state['facts'])}.")
        return {"facts": [model().invoke([system, ("user", "go")]).text]}

    screen = prompt_tab(bench.debug(looping(work, lambda s: len(s["facts"]) == 3), {}).resume())
    screen.click("1 work")
    screen.type("The system message", "Round 0. Hurry.")
    screen.click("Run on a fork")
    screen.click("Open the fork")
    screen.click("Continue")
    assert [said(each)[0] for each in ollama.requests[3:]] == ["Round 0. Hurry."]
    assert list(screen.run.calls.messages.str[0].str["content"])[1:] == ["Round 1.", "Round 2."]


def test_an_edited_message_keeps_its_image(bench, ollama):
    image = {"type": "image_url", "image_url": "data:image/png;base64,AAAA"}
    message = HumanMessage([{"type": "text", "text": "What is it?"}, image])
    look = ("look", lambda s: {"report": model().invoke([message]).text})
    screen = prompt_tab(bench.debug(chain(look), {}).resume())
    screen.type("The user message", "Who is it?")
    screen.click("Run on a fork")
    sent = ollama.requests[-1]["messages"][0]
    assert (sent["content"], sent["images"]) == ("Who is it?", ["AAAA"])


@pytest.fixture
def three_sends(bench):
    graph = StateGraph(Notes).add_node(
        "ask", lambda s: {"facts": [model().invoke(s["topic"]).text]}
    )
    graph.add_conditional_edges(START, lambda s: [Send("ask", {"topic": t}) for t in "abc"])
    return prompt_tab(bench.debug(graph.compile(), {"topic": ""}).resume())


def test_a_change_for_the_node_runs_each_of_its_sends_again(three_sends, ollama):
    three_sends.type("A system message to add", "Hi.")
    three_sends.click("Run on a fork")
    assert sorted(ollama.prompts[3:]) == ["Hi.\na", "Hi.\nb", "Hi.\nc"]


def test_an_edit_of_one_sends_call_runs_that_send_alone(three_sends, ollama):
    three_sends.click("call 1")
    three_sends.type("The user message", "z")
    three_sends.click("Run on a fork")
    assert ollama.prompts[3:] == ["z"]
    assert Counter(each.text for each in three_sends.select(".sides > .card + .card .pill")) == {
        "kept from the original": 2,
        "live": 1,
    }


def test_a_template_is_edited_as_a_template(bench, ollama):
    ask = ("ask", lambda s: {"report": model().invoke(wb.prompt("q", "On {{ t }}", t="x")).text})
    screen = prompt_tab(bench.debug(chain(ask), {}).resume())
    screen.type("Template 'q', which may use t", "Sing of {{ t }}")
    screen.click("Run on a fork")
    assert ollama.prompts[-1] == "Sing of x"
    assert "wb.Variant(prompts={'q': 'Sing of {{ t }}'})" in screen.text("tried")


def test_a_breakpoint_does_not_keep_the_fork_from_its_reply(bench):
    inner = chain(("first", lambda s: {}), ("ask", lambda s: {"report": model().invoke("a").text}))
    run = bench.debug(chain(("outer", inner)), {}).resume().break_at("outer/ask")
    screen = prompt_tab(run)
    screen.type("The user message", "b")
    screen.click("Run on a fork")
    assert "About b" in sides(screen)[1]
    screen.click("Open the fork")
    assert [each["data-arg"] for each in screen.select("g.breakpoint")] == ["outer/ask"]


def test_a_fork_that_was_stopped_or_failed_says_so(bench, ollama):
    screen = prompt_tab(bench.debug(writer(), {"topic": "coal"}).step())
    ollama.script = lambda request: Reply("endless " * 9999, pace=0.02)
    screen.type("The user message", "more")
    screen.click("Run on a fork", wait=False)
    eventually(lambda: "endless" in screen.text("live"))
    screen.click("Stop")
    assert "The fork is paused. Stopped." in sides(screen)[1]
    screen.type("model", "absent")
    screen.click("Run on a fork")
    assert "The fork has failed" in sides(screen)[1]


def test_typed_text_stays_with_the_same_text_in_another_step(clerk):
    clerk.click("Continue")
    clerk.type("The system message", "Typed.")
    clerk.click("1 model")
    assert clerk.value("The system message") == "Typed."
