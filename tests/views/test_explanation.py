"""A run explains itself, in the debugger and on its page."""

from base64 import b64decode
from typing import TypedDict
from xml.etree import ElementTree

import pytest
from langgraph.graph import START, StateGraph

from tests.support.needs import eventually
from tests.support.views import Screen


class Claim(TypedDict, total=False):
    text: str
    customer: str
    amount: int
    outcome: str


def price(state):
    """Finds the amount in the claim."""
    return {"amount": int(state["text"].split()[-1])}


def by_size(state):
    """Large claims need a person."""
    return "escalate" if state["amount"] > 500 else "pay"


def pay(state):
    """Pays at once."""
    return {"outcome": "paid"}


def escalate(state):
    return {"outcome": f"{state['customer']} will be called"}


def claims():
    graph = StateGraph(Claim).add_node(price).add_node(pay).add_node(escalate)
    graph.add_edge(START, "price").add_conditional_edges("price", by_size, ["pay", "escalate"])
    return graph.compile(name="claims")


@pytest.fixture
def run(bench):
    return bench.debug(claims(), {"text": "A roof for 900", "customer": "Ada"}).resume()


TOLD = "read text A roof for 900 wrote amount 900 went to escalate : by_size read amount = 900"


@pytest.mark.parametrize("click", [("select", "price"), ("route", '["price", "escalate"]')])
def test_a_node_or_its_edge_shows_what_was_read_and_why_the_run_went_on(run, click):
    screen = Screen(run)
    assert click in [(each["data-act"], each["data-arg"]) for each in screen.select("g[data-act]")]
    screen.send(*click)
    eventually(lambda: TOLD in screen.text("content"))
    assert screen.text("content").startswith("Finds the amount in the claim.")
    assert "def price(state):" in screen.text("content")


def test_the_debugger_replays_nothing_until_a_node_that_has_run_is_selected(run):
    screen = Screen(run)
    screen.click("pay")
    assert "Pays at once. It has not run" in screen.text("content") and not run._observations


def test_a_note_is_typed_at_a_step_and_shown_only_there(run):
    screen = Screen(run)
    screen.click("1 price")
    screen.send("note", "open")
    screen.type("Note", "<b>Mind</b> the limit.")
    screen.click("Save")
    assert screen.text("notes") == "Note on step 1 <b>Mind</b> the limit."
    assert [chip.text for chip in screen.select(".noted")] == ["1 price"]
    screen.click("2 escalate")
    assert not screen.text("notes")
    run.note(2, "From a cell.")
    eventually(lambda: screen.text("notes") == "Note on step 2 From a cell.")


def test_the_flow_of_data_names_what_was_read_and_what_was_not(run):
    screen = Screen(run)
    screen.click("Flow of data")
    eventually(lambda: screen.select("img[alt='The flow of data']"))
    source = screen.select("img[alt='The flow of data']")[0]["src"]
    groups = ElementTree.fromstring(b64decode(source.partition(",")[2])).findall("{*}g/{*}g")
    drawn = {(each.get("class"), " ".join("".join(each.itertext()).split())) for each in groups}
    assert {words for kind, words in drawn if kind == "edge"} == {"text", "amount", "customer", ""}
    assert {words for _, words in drawn if "no node" in words} == {"outcome read by no node"}
    assert source in run.to_html("run.html").read_text()
