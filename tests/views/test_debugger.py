"""The debugger's buttons, tabs and branches."""

import gc
import weakref
from collections import Counter
from contextlib import suppress
from datetime import datetime
from typing import Any, TypedDict
from zoneinfo import ZoneInfo

import pytest
from ipywidgets.widgets.widget import _instances as open_widgets
from langchain_core.messages import AIMessage
from langgraph.types import interrupt
from markupsafe import Markup

import workbench as wb
from tests.support.graphs import chain, model, writer
from tests.support.needs import eventually
from tests.support.ollama import Reply
from tests.support.shapes import SHAPES
from tests.support.views import Screen
from workbench.agents.guards import record_guard
from workbench.views import markup
from workbench.views.debugger.branches import Side
from workbench.views.debugger.controls import TABS
from workbench.views.debugger.panels import Mark
from workbench.views.widgets import Panel

pytestmark = pytest.mark.filterwarnings("ignore::langgraph.warnings.LangGraphDeprecationWarning")


class Anything(TypedDict):
    value: Any


def branches(screen):
    return [option.text for option in screen.select("[data-choose=branch] option")]


def start_an_endless_reply(screen, ollama):
    ollama.script = lambda request: Reply("endless " * 9999, pace=0.02)
    screen.click("Continue", wait=False)
    eventually(lambda: "endless" in screen.text("live"))


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_paints_on_every_tab(bench, name):
    screen = Screen(run := bench.debug(*SHAPES[name](Counter())).step(into=True))
    for _ in range(2):
        for tab in TABS:
            screen.view.on_tab(tab)
            assert "notice failed" not in screen.view.widget.slot_notices
        screen.send("resume")
    assert "finished" in screen.text("headline")
    assert run.to_html("run.html").stat().st_size


def test_breakpoints_history_and_asking_again(bench, ollama):
    screen = Screen(run := bench.debug(writer(), {"topic": "coal"}))
    screen.click("write")
    screen.click("Set breakpoint")
    screen.click("Continue")
    assert run.next == ("write",) and screen.select("g.breakpoint")
    screen.click("Remove breakpoint")
    screen.send("origin", "facts")
    assert "came from" in screen.text("content") and not screen.select("g.breakpoint")
    screen.click("Ask again")
    assert ollama.prompts == ["fact 0 on coal", "fact 1 on coal", "fact 1 on coal"]
    screen.click("Tasks")
    screen.click("Run again on a fork")
    assert (len(branches(screen)), len(ollama.prompts)) == (3, 4)


def test_a_fork_made_in_a_cell_is_listed_and_keeps_its_code_and_breakpoints(bench):
    def graph(word):
        return chain(("a", lambda s: {"report": word}), ("b", lambda s: {}))

    screen = Screen(run := bench.debug(graph("old"), {"topic": ""}))
    id = run.fork(graph=graph("mended")).break_at("b").id
    gc.collect()
    eventually(lambda: f"fork 1 · from main at step 0 · paused before a · {id}" in branches(screen))
    screen.send("branch", id)
    screen.click("Continue")
    assert (screen.run.state["report"], screen.run.next) == ("mended", ("b",))


def test_every_view_of_a_run_stays_current(bench):
    run = bench.debug(writer(), {"topic": "coal"})
    one, other = Screen(run), Screen(bench.open(run.id))
    one.click("Step")
    assert "step 1" in other.text("headline")


def test_a_branch_whose_graph_is_not_known_never_runs_the_code_of_another(bench, tmp_path):
    run = bench.debug(writer(), {"topic": "coal"})
    fork = run.fork(graph=writer())
    with wb.Bench(tmp_path / "bench.db") as later:
        screen = Screen(later.open(run.id, writer()))
        screen.send("branch", fork.id)
        assert f"bench.open({fork.id!r}, graph)" in screen.text("notices")
        assert screen.select("[data-act=step]")[0]["aria-disabled"] == "true"


def test_thinking_is_shown_as_it_streams_in_the_calls_and_in_the_page(bench, ollama):
    screen = Screen(run := bench.debug(writer(reasoning=True), {"topic": "coal"}))
    ollama.script = lambda request: Reply("endless " * 9999, pace=0.02, thinking="pondering")
    screen.click("Step", wait=False)
    eventually(lambda: "pondering" in screen.text("live"))
    screen.click("Stop")
    ollama.script = lambda request: Reply("Yes.", thinking="weighing it up")
    screen.click("Step")
    screen.click("Model calls")
    assert "weighing it up" in screen.select(".thinking")[-1].text
    assert "weighing it up" in run.to_html("run.html").read_text()


def test_forks_keep_their_numbers(bench):
    screen = Screen(run := bench.debug(writer(), {"topic": "coal"}))
    run.fork().fork()
    screen.view.paint()
    before = branches(screen)
    screen.click("Fork")
    *others, added = branches(screen)
    assert others == before and added.startswith("fork 3 · ") and added.endswith(screen.run.id)


def test_stop_reaches_a_run_after_a_switch_of_branch(bench, ollama):
    screen = Screen(run := bench.debug(writer(), {"topic": "coal"}))
    fork = run.fork()
    start_an_endless_reply(screen, ollama)
    screen.send("branch", fork.id, wait=False)
    assert "on another branch" in screen.text("live")
    screen.click("Stop")
    assert (run.message, fork.message) == ("Stopped.", None)


def test_tokens_are_those_of_the_steps_so_far_and_outlast_a_stop(bench, ollama):
    screen = Screen(bench.debug(writer(), {"topic": "coal"}).step().step())
    screen.click("Tokens")
    start_an_endless_reply(screen, ollama)
    screen.click("Stop")
    assert "all 3 at least 8 at least 10 at least 18" in screen.text("content")
    screen.click("1 collect")
    assert "all 1 4 5 9" in screen.text("content") and "write" not in screen.text("content")


def test_asking_again_says_which_edit_it_leaves_behind(bench):
    screen = Screen(bench.debug(writer(), {"topic": "coal"}).step().edit({"topic": "oil"}))
    screen.click("Ask again")
    assert "Your edit of 'topic' came after step 1" in screen.text("notices")


def test_a_failure_is_said_once(bench):
    screen = Screen(bench.debug(chain(("a", lambda s: 1 / 0)), {"topic": ""}))
    screen.click("Step")
    assert screen.text("notices").count("ZeroDivisionError: division by zero") == 1
    screen.send("tab", "Findings")
    assert "Nothing looks wrong" not in screen.text("content")


def test_a_server_that_is_down_is_explained(bench, ollama):
    screen = Screen(bench.debug(writer(), {"topic": ""}))
    ollama.close()
    screen.click("Step")
    assert "ollama serve" in screen.text("notices")


@pytest.mark.parametrize("how", ["Step", "Continue", "edit"])
def test_a_protected_run_is_never_changed(bench, how):
    run = bench.debug(writer(), {"topic": "coal"}).step()
    screen = Screen(run, sides=[Side("evidence", run, run)])
    before = run.state, run.next, len(run.steps)
    if how == "edit":
        screen.send("edit", "topic")
        screen.type("topic", "oil")
    screen.click("Apply" if how == "edit" else how)
    assert (run.state, run.next, len(run.steps)) == before
    assert screen.run.state != run.state


def test_a_run_that_an_experiment_scored_is_protected_wherever_it_is_shown(bench):
    experiment = bench.compare(writer(), [{"topic": "coal"}], variants={"a": wb.Variant()})
    screen = Screen(run := bench.open(experiment.results.run[0], writer()))
    screen.send("edit", "report")
    screen.type("report", "mine")
    screen.click("Apply")
    assert screen.run.state["report"] == "mine" != run.state["report"]


def test_a_step_and_its_node_are_marked(bench):
    run = bench.debug(writer(), {"topic": "coal"}).resume()
    screen = Screen(run, 2, sides=[Side("this", run, run, Mark(2, "collect"))])
    assert [each.text for each in screen.select(".chip.marked.current")] == ["2 collect"]
    assert [each["data-arg"] for each in screen.select("g.marked")] == ["collect"]


def test_a_guard_that_acted_is_marked_on_the_diagram_and_the_timeline(bench):
    def guarded(state):
        record_guard("length", "retried", "It was too long.")

    screen = Screen(bench.debug(chain(("a", lambda s: {}), guarded), {"topic": ""}).resume())
    assert [each["data-arg"] for each in screen.select("g.guarded")] == ["guarded"]
    assert [each["title"][-16:] for each in screen.select(".chip.guarded")] == ["It was too long."]
    screen.click("start")
    assert not screen.select("g.guarded")


@pytest.mark.parametrize("how", ["fork", "stop"])
def test_a_fork_or_a_stop_inside_a_subgraph_shows_the_inner_node_and_state(bench, ollama, how):
    ask = ("ask", lambda s: {"count": len(model().invoke("hi").text)})
    inner = chain(("draft", lambda s: {"report": "inner draft"}), ask)
    run = bench.debug(chain(("outer", inner)), {"topic": ""})
    if how == "fork":
        screen = Screen(run.break_at("outer/ask").resume())
        screen.click("Fork")
    else:
        start_an_endless_reply(screen := Screen(run), ollama)
        screen.click("Stop")
    assert "before outer/ask" in screen.text("headline")
    assert "inner draft" in screen.text("content")


@pytest.mark.parametrize("ending", [lambda s: interrupt("Sure?"), lambda s: 1 / 0])
def test_a_subgraph_in_which_the_run_waits_or_fails_keeps_its_card(bench, ending):
    inner = chain(("draft", lambda s: {"report": "inner draft"}), ("end", ending))
    screen = Screen(bench.debug(chain(("outer", inner)), {"topic": ""}))
    screen.click("Continue")
    assert "outer/end" in screen.text("content") and "inner draft" in screen.text("content")
    screen.click("› outer/draft")
    assert "Inside, after outer/draft" in screen.text("content")


def test_a_field_is_edited_inside_a_subgraph(bench):
    shout = ("shout", lambda s: {"report": s["report"].upper()})
    inner = chain(("draft", lambda s: {"report": "draft"}), shout)
    run = bench.debug(chain(("outer", inner)), {"topic": ""}).break_at("outer/shout").resume()
    screen = Screen(run)
    [edit] = screen.select("[data-act=edit_inside][data-arg$=report]")
    screen.send("edit_inside", edit["data-arg"])
    screen.type("report", "mine")
    screen.click("Apply")
    assert run.resume().output["report"] == "MINE"


def test_a_run_that_caught_a_failed_call_is_not_green(bench, ollama):
    def careful(state):
        with suppress(Exception):
            model().invoke("hi")

    ollama.close()
    screen = Screen(bench.debug(chain(careful), {"topic": ""}).resume())
    screen.send("tab", "Findings")
    assert "finished, with errors" in screen.text("headline") and not screen.select(".finished")
    assert "failed call" in screen.text("content")


def test_the_count_of_widgets_stays_flat_and_a_view_that_is_gone_is_freed(bench):
    run, before = bench.debug(writer(), {"topic": "coal"}), len(open_widgets)
    screen = Screen(run)
    alive = len(open_widgets)
    for n in range(3):
        screen.send("edit", "topic")
        screen.type("topic", str(n))
        screen.click("Apply")
    assert len(open_widgets) == alive
    screen.send("(gone)")
    view = weakref.ref(screen.view)
    del screen
    gc.collect()
    assert (len(open_widgets), view()) == (before, None)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (datetime.max, "9999, 12, 31, 23, 59, 59, 999999"),
        (10**5000, "1" + "0" * 5000),
        ("a\ud800b", r"a\ud800b"),
        (datetime(2031, 1, 1, tzinfo=ZoneInfo("Asia/Shanghai")), "Asia/Shanghai"),
    ],
    ids=["last moment", "huge", "surrogate", "zone"],
)
def test_odd_values_survive_every_view(bench, value, shown):
    nodes = ("a", lambda s: {"value": [value, {"in": (value,)}]}), ("b", lambda s: {"value": value})
    screen = Screen(run := bench.debug(chain(*nodes, state=Anything), {"value": value}).resume())
    screen.send("origin", "value")
    for step in "012":
        screen.send("go", step)
        screen.send("edit", "value")
        for tab in reversed(TABS):
            screen.view.on_tab(tab)
            assert not screen.text("notices")
        assert shown in screen.text("content").encode().decode()
    assert shown in run.to_html("run.html").read_text().replace("\\\\", "\\")
    run._ipython_display_()


def test_what_a_long_list_leaves_out_can_be_opened(bench):
    facts = [f"fact {n} " + "x" * 200 for n in range(300)]
    screen = Screen(bench.debug(writer(), {"topic": "", "facts": facts}))
    assert "fact 20 " in screen.text("content") and "fact 200 " not in screen.text("content")
    screen.click("Show more")
    assert len(screen.select("li .text")) == 300


@pytest.mark.parametrize(
    "value", ["x" * 5_000_000, [{"a": [0] * 99}] * 10_000], ids=["text", "list"]
)
def test_a_large_value_gives_a_small_view(value):
    assert len(markup.value(value)) < 60_000


def test_text_can_be_shown_as_typed_at_any_depth():
    value = {"sums": ["- 2*3*4"]}
    assert "2*3*4" in markup.value(value, markdown=False) and "<em>" in markup.value(value)


@pytest.mark.parametrize(
    "message",
    [
        AIMessage("yes", additional_kwargs={"reasoning_content": "let me see"}),
        AIMessage([{"type": "reasoning", "reasoning": "let me see"}, "yes"]),
        {"role": "assistant", "content": "yes", "thinking": "let me see"},
    ],
)
def test_a_messages_thinking_is_shown(message):
    assert '<div class="thinking"><span class="text">let me see' in markup.value(message)


def test_text_that_is_not_markup_is_escaped_wherever_it_is_put():
    attack, escaped = "<img onerror=x>", "&lt;img onerror=x&gt;"
    assert markup.tag("b", [attack], title=attack) == f'<b title="{escaped}">{escaped}</b>'
    assert Panel(html=attack).html == escaped
    assert attack not in markup.card(attack, [markup.fold(attack, attack)]) + attack
    assert attack not in markup.value({"template": Markup(attack)})
