"""What the debugger says of branches, failures, histories and lists of records."""

from typing import TypedDict

import pytest
from langgraph.graph import START, StateGraph

from tests.support.graphs import chain
from tests.support.views import Screen
from workbench.errors import ModelUnavailableError
from workbench.views import markup


def counting():
    return chain(("a", lambda s: {"count": 1}), ("b", lambda s: {"count": 2 // s["count"]}))


def test_a_branch_says_where_it_forked_what_changed_and_how_it_ended(bench):
    run = bench.debug(counting(), {"topic": ""}).resume()
    fork = run.fork(at=1).edit({"count": 0})
    with pytest.raises(ZeroDivisionError):
        fork.resume()
    mended = fork.fork().edit({"topic": "kelp", "count": 1}).resume()
    assert [each.text for each in Screen(run).select("[data-choose=branch] option")] == [
        f"main · finished · {run.id}",
        f"fork 1 · from main at step 1 · edited count · failed at b · {fork.id}",
        f"fork 2 · from fork 1 at step 1 · edited topic, count · finished · {mended.id}",
    ]


def test_a_reloaded_branch_says_that_it_is_real(bench, shop):
    fork = bench.debug(shop.graph, {"messages": ["Hello."]}).reload()
    words = Screen(fork).select("[data-choose=branch] option")[-1].text
    assert words.startswith("fork 1 · real · from main at step 0 · reloaded · ")


def test_an_outage_is_told_without_a_class_name_or_advice_on_the_code(bench):
    def ask(state):
        raise ModelUnavailableError("Ollama does not answer.")

    screen = Screen(bench.debug(chain(ask), {"topic": ""}))
    screen.click("Continue")
    screen.send("tab", "Findings")
    assert "Ollama does not answer." in screen.text("notices")
    assert "press Continue" in screen.text("notices")
    assert not any(word in screen.text() for word in ("ModelUnavailableError", "end the code"))


def test_a_history_has_the_newest_write_first(bench):
    screen = Screen(bench.debug(counting(), {"topic": ""}).resume())
    screen.send("origin", "count")
    assert [each.text for each in screen.select(".card td button")][:2] == ["step 2", "step 1"]


def test_a_list_of_records_is_edited_as_a_table(bench):
    class Stock(TypedDict):
        items: list[dict]

    graph = StateGraph(Stock).add_node("a", lambda s: {}).add_edge(START, "a").compile()
    screen = Screen(bench.debug(graph, {"items": [{"name": n, "left": 1} for n in "xyz"]}))
    screen.send("edit", "items")
    assert [each.text for each in screen.select(".records th")] == ["name", "left"]
    screen.type("items[2]['left']", "7")
    screen.click("Remove row")
    screen.click("Apply")
    assert screen.run.state["items"] == [{"name": "y", "left": 1}, {"name": "z", "left": 7}]


def test_a_fold_holds_a_list_of_parts():
    drawn = markup.fold("a", [markup.tag("p", "b"), "<c>"])
    assert drawn == "<details><summary>a</summary><p>b</p>&lt;c&gt;</details>"
