"""A conversation in the debugger."""

import pytest
from langchain_core.messages import HumanMessage

from tests.support.views import Screen
from workbench.views import markup

PIXEL = "iVBORw0KGgo="
URL = f"data:image/png;base64,{PIXEL}"


@pytest.fixture
def chat(bench, shop):
    screen = Screen(bench.debug(shop.graph, {"messages": ["Hello."]}))
    screen.click("Continue")
    return screen


def say(screen, words):
    screen.type("Message", words)
    screen.click("Send")


def texts(screen):
    return [each.select(".text")[-1].text for each in screen.select(".wb-chat .message")]


def branches(screen):
    return [each.text.split(" · ")[0] for each in screen.select("[data-choose=branch] option")]


def test_a_message_is_answered_and_the_turns_share_a_timeline_and_a_branch(chat):
    say(chat, "Where is order 101?")
    assert texts(chat)[:3] == ["Hello.", "How can I help?", "Where is order 101?"]
    assert texts(chat)[-1] == "Order 101 is a lamp for $10."
    assert (chat.value("Message"), branches(chat)) == ("", ["main"])
    chat.click("turn 1")
    assert texts(chat) == ["Hello.", "How can I help?"]
    say(chat, "Thanks.")
    assert [each.text for each in chat.select(".chip.turn")] == ["turn 1", "turn 2", "turn 3"]
    assert (len(texts(chat)), branches(chat)) == (8, ["main"])


def test_ask_again_and_model_calls_pass_over_the_middlewares_step(chat, ollama):
    chat.click("Model calls")
    assert "How can I help?" in chat.text("content")
    chat.click("Ask again")
    assert len(ollama.requests) == 2


def test_a_message_is_sent_once(chat):
    chat.type("Message", "Again.")
    box = chat.select("[data-act=send]")[0]["data-arg"]
    chat.send("send", box)
    chat.send("send", box)
    assert texts(chat).count("Again.") == 1


def test_a_turn_sent_from_a_cell_appears(chat):
    chat.run.send("From a cell.").resume()
    chat.settle()
    assert texts(chat)[-2:] == ["From a cell.", "How can I help?"]


def test_approve_is_one_click_and_a_later_turn_is_real(chat, shop):
    say(chat, "Refund order 102.")
    assert chat.select("[data-act=send]")[0]["aria-disabled"] == "true"
    chat.click("Approve")
    assert (shop.refunds, texts(chat)[-1]) == ([102], "Refunded order 102.")


def test_editing_an_earlier_message_forks_there_and_answers_again(chat, bench):
    bench.allow = ["get_order"]
    say(chat, "Where is order 101?")
    say(chat, "Thanks.")
    original, before = chat.run, texts(chat)
    chat.click("Edit message 3")
    chat.type("message.content", "Where is order 102?")
    chat.click("Apply")
    assert texts(chat)[:3] == ["Hello.", "How can I help?", "Where is order 102?"]
    assert texts(chat)[-1] == "Order 102 is a kettle for $15."
    assert branches(chat) == ["main", "fork 1"]
    assert chat.select("[data-choose=branch] option")[0]["value"] == original.id
    chat.send("branch", original.id)
    assert texts(chat) == before


def test_a_message_added_on_the_blackboard_is_answered(chat):
    first = chat.run
    chat.send("edit", "messages")
    chat.click("Add to messages")
    chat.type("messages[2].content", "Where is order 101?")
    chat.click("Apply")
    assert texts(chat)[-1] == "Order 101 is a lamp for $10."
    assert len(first.state["messages"]) == 2


def test_the_middlewares_own_nodes_and_fields_are_folded_away(chat):
    assert "Middleware" not in chat.text("timeline")
    assert not [each for each in chat.select("svg text") if "Middleware" in each.text]
    chat.click("Blackboard")
    folded = {each.text for each in chat.select("details .field b")}
    assert "jump_to" in folded and "messages" not in folded


@pytest.mark.parametrize(
    "message",
    [
        HumanMessage([{"type": "image", "base64": PIXEL, "mime_type": "image/png"}]),
        HumanMessage([{"type": "image_url", "image_url": URL}]),
        HumanMessage([{"type": "image_url", "image_url": {"url": URL}}]),
        {"role": "user", "content": "", "images": [PIXEL]},
    ],
)
def test_an_image_is_drawn(message):
    assert f'src="{URL}"' in markup.value(message)


def test_an_image_at_an_address_is_not_fetched():
    message = HumanMessage([{"type": "image", "url": "https://example.com/cat.png"}])
    assert "<img" not in markup.value(message)
