"""The Source, Traceback and Time tabs, and the Reload button."""

import inspect
import re
from dataclasses import replace
from functools import partial

import pytest

import workbench as wb
from tests.support.graphs import chain, writer
from tests.support.ollama import Reply
from tests.support.views import Screen
from workbench.agents.guarded_node import GuardedNode
from workbench.views.debugger import waterfall


def divide(state):
    return {"count": 1 // len(state["topic"])}


def test_a_click_on_a_node_shows_its_source_with_file_and_line(bench):
    screen = Screen(bench.debug(chain(("outer", chain(divide))), {"topic": ""}))
    screen.click("outer/divide")
    line = inspect.getsourcelines(divide)[1]
    assert f"test_source_and_time.py:{line} def divide(state):" in screen.text("content")
    assert screen.select(".source span")[1]["data-line"] == str(line + 1)


def test_the_source_of_a_wrapped_function_is_that_function(bench):
    guarded = GuardedNode("a", partial(divide), reads=["topic"], writes=["count"])
    screen = Screen(bench.debug(chain(("a", guarded)), {"topic": ""}))
    screen.click("a")
    assert "def divide(state):" in screen.text("content")


def test_the_source_of_a_tool_node_is_that_of_its_tools(bench, shop):
    screen = Screen(bench.debug(shop.graph, {"messages": ["Hello."]}))
    screen.click("tools")
    assert re.findall(r"(\w+) \S*tools.py:\d+", screen.text("content")) == [
        "get_order",
        "refund",
        "remember",
    ]


def test_a_failure_has_a_tab_and_its_lines_name_the_branch_on_screen(bench):
    screen = Screen(bench.debug(chain(divide), {"topic": ""}))
    screen.click("Fork")
    screen.click("Step")
    assert f"bench.open({screen.run.id!r}).reload()" in screen.text("notices")
    screen.click("Traceback")
    assert '1 // len(state["topic"])' in screen.text("content")
    assert f"bench.open({screen.run.id!r}).call('divide')" in screen.text("content")


def test_reload_appears_after_a_change_and_goes_on_from_the_failed_node(bench, shop, ollama):
    tools = shop.folder / "tools.py"
    good = tools.read_text()
    tools.write_text(good.replace("row[1]", "row[2]"))
    screen = Screen(bench.debug(wb.load_graph(shop.folder), {"messages": ["Where is order 101?"]}))
    screen.click("Continue")
    assert "IndexError" in screen.text("notices") and "Reload" not in screen.text("buttons")
    tools.write_text(f"\n\n{good}")
    screen.view.check_code()
    screen.settle()
    screen.click("tools")
    assert "row[2]" in screen.text("content")
    screen.click("Reload")
    assert screen.run.state["messages"][-1].text == "Order 101 is a lamp for $10."
    assert len(ollama.requests) == 2 and "Reload" not in screen.text("buttons")
    assert "row[1]" in screen.text("content")


def test_the_waterfall_leaves_out_pauses_and_puts_a_call_under_its_node(bench, ollama):
    ollama.script = lambda request: Reply("a b c", pace=0.02)
    screen = Screen(bench.debug(writer(), {"topic": "coal"}).step().step())
    screen.click("Time")
    spans = screen.select(".waterfall .span")
    assert [each["class"][1] for each in spans] == ["node", "call", "node", "call"]
    first, _, second, _ = ([float(n) for n in re.findall(r"[\d.]+", it["style"])] for it in spans)
    assert (first[0], first[1]) == (0, pytest.approx(second[0], abs=0.2))
    assert sum(second) == pytest.approx(100, abs=0.2)


@pytest.mark.parametrize(
    ("told", "shown"),
    [
        (
            {"load_duration": 2e9, "prompt_eval_duration": 3e8, "eval_duration": 15e8},
            "waiting 200 ms · loading 2.0 s · reading 300 ms · writing 1.5 s",
        ),
        (
            {"timings": {"prompt_ms": 500, "predicted_ms": 3500, "cache_n": 3}},
            "reading 500 ms · writing 3.5 s · 75% of the prompt was cached",
        ),
    ],
)
def test_a_call_is_split_as_far_as_its_server_tells(bench, told, shown):
    [call] = bench.debug(writer(), {"topic": "coal"}).step()._history.calls()
    call = replace(call, seconds=4, input_tokens=4, details={}, read=lambda part: told)
    assert waterfall.span_of(call).note == shown
