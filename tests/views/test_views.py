from collections import Counter
from xml.etree import ElementTree

import ipywidgets as w
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.types import interrupt

import workbench as wb
from tests.support.graphs import chain, writer
from tests.support.needs import eventually
from tests.support.shapes import SHAPES, wired
from workbench.views import markup
from workbench.views.comparison import Comparison
from workbench.views.debugger import TABS, Debugger
from workbench.views.panels import Panels
from workbench.views.prompt_edit import swaps
from workbench.views.widgets import Panel

pytestmark = pytest.mark.filterwarnings("ignore::langgraph.warnings.LangGraphDeprecationWarning")


def words(svg):
    return {each.text.strip() for each in ElementTree.fromstring(svg).iter() if each.text}


def inside(widget, kind):
    found = [widget] if isinstance(widget, kind) else []
    return found + [
        each for child in getattr(widget, "children", ()) for each in inside(child, kind)
    ]


def settle(view):
    eventually(lambda: not view._job.locked() and not view._painter.locked())


def press(view, name):
    settle(view)
    next(each for each in inside(view.widget, w.Button) if each.description == name).click()
    settle(view)


def test_a_diagram_labels_its_edges_and_saves_in_both_themes():
    for theme in ("light", "dark"):
        picture = wb.draw(writer(), theme=theme)
        assert {"collect", "too few", "enough"} <= words(picture.save("a.svg").read_text())
        assert picture.save("a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["<b>", "a&amp;b", 'say "hi"\\', "\\N", "收集"])
def test_a_nodes_name_stays_text(name):
    assert name in words(wb.draw(chain((name, lambda s: {}))).svg)


def test_an_undeclared_route_is_unknown_until_it_is_taken(bench):
    graph = wired(Counter(), "START>a b>c").add_conditional_edges("a", lambda s: "b").compile()
    assert "?" in words(wb.draw(graph).svg)
    run = bench.debug(graph, {"n": 0})
    assert [Panels(run.step()).diagram(n).count("edge taken") for n in (1, 2)] == [2, 3]


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_paints_on_every_tab(bench, name):
    run = bench.debug(*SHAPES[name](Counter())).step(into=True)
    view = Debugger(run)
    for _ in range(2):
        for tab in TABS:
            view.tabs.open(tab)
            assert "notice failed" not in view.notices.html
        press(view, "Continue")
    assert "finished" in view.headline.html
    assert run.to_html("run.html").stat().st_size


def test_editing_the_past_forks(bench):
    view = Debugger(run := bench.debug(writer(), {"topic": "coal"}).resume())
    view.on_go("1")
    view.on_edit("topic")
    settle(view)
    inside(view.form, w.Textarea)[0].value = "oil"
    press(view, "Apply")
    eventually(lambda: view.run is not run)
    assert (view.run.state["topic"], view.run.next, run.state["topic"]) == (
        "oil",
        ("collect",),
        "coal",
    )


def test_messages_and_payloads_are_edited_in_the_widget(bench):
    chat = Debugger(bench.debug(*SHAPES["messages"](Counter())))
    chat.on_edit("messages")
    sends = Debugger(bench.debug(*SHAPES["send"](Counter())).step())
    sends.on_edit_task(sends.run.tasks().id[0])
    for view, typed in ((chat, "hello"), (sends, '{"n": 7}')):
        settle(view)
        inside(view.form, w.Textarea)[0].value = typed
        press(view, "Apply")
        eventually(lambda view=view: not view.form.children)
        settle(view)
    assert chat.run.state["messages"][0].content == "hello"
    assert sends.run.resume().output["log"][1] == 14


def test_a_question_is_answered_and_a_failure_explained_in_the_widget(bench, ollama):
    view = Debugger(
        bench.debug(chain(("ask", lambda s: {"report": interrupt("?")})), {"topic": ""})
    )
    press(view, "Step")
    inside(view.questions, w.Textarea)[0].value = "yes"
    press(view, "Answer")
    press(view, "Step")
    assert view.run.output["report"] == "yes"
    ollama.close()
    press(view := Debugger(bench.debug(writer(), {"topic": ""})), "Step")
    assert "ollama serve" in view.notices.html


def test_rating_is_blind_and_stored(bench):
    variants = {"first": wb.Variant(), "second": wb.Variant(replace={"write": {"briefly": "well"}})}
    view = Comparison(experiment := bench.compare(writer(), [{"topic": "x"}], variants=variants))
    view.tabs.open("Rate blind")
    assert "first" not in view.content.html and "second" not in view.content.html
    for run, rating in zip(experiment.results.run, "25", strict=True):
        view.on_rate(f"{run} {rating}")
    assert bench.experiment(experiment.id).results.rating.tolist() == [2, 5]


@pytest.mark.parametrize(
    "value", ["x" * 5_000_000, [{"a": [0] * 99}] * 10_000], ids=["text", "list"]
)
def test_a_large_value_gives_a_small_view(value):
    assert len(markup.value(value)) < 50_000


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("ab 煤\n", min_size=1), st.text("ab 煤\n"))
def test_an_edited_prompt_becomes_replacements_that_reproduce_it(old, new):
    for before, after in swaps(old, new).items():
        old = old.replace(before, after)
    assert old == new


def test_breakpoints_history_asking_again_and_branches(bench, ollama):
    view = Debugger(run := bench.debug(writer(), {"topic": "coal"}))
    view.on_toggle_break("write")
    press(view, "Continue")
    assert run.next == ("write",)
    view.on_toggle_break("write")
    view.on_origin("facts")
    assert "came from" in view.content.html and "breakpoint" not in view.picture.html
    press(view, "Ask again")
    assert ollama.prompts == ["fact 0 on coal", "fact 1 on coal", "fact 1 on coal"]
    view.on_rerun(view.run.tasks(1).id[0])
    settle(view)
    assert (len(view.branches.options), len(ollama.prompts)) == (3, 4)
    view.branches.value = run.id
    assert view.run is run


def test_a_form_that_the_run_has_left_behind_changes_nothing(bench):
    view = Debugger(run := bench.debug(writer(), {"topic": "coal"}).step())
    view.on_edit("facts")
    press(view, "Step")
    press(view, "Apply")
    eventually(lambda: "moved on" in "".join(each.html for each in inside(view.form, Panel)))
    assert len(run.state["facts"]) == 2


def test_answering_one_question_keeps_what_was_typed_for_another(bench):
    asks = {name: lambda s, name=name: {"log": [interrupt(name)]} for name in "ab"}
    graph = wired(Counter(), "START>a START>b", nodes=asks).compile()
    view = Debugger(bench.debug(graph, {"n": 0}).resume())
    press(view, "Answer")
    assert "Type an answer first" in view.notices.html
    for area, typed in zip(inside(view.questions, w.Textarea), ("one", "two"), strict=True):
        area.value = typed
    press(view, "Answer")
    press(view, "Answer")
    assert "Step or Continue delivers it" in view.notices.html
    assert sorted(view.run.resume().output["log"]) == ["one", "two"]


def test_the_message_editor_shows_a_tool_call_and_misses_it_when_it_is_removed(bench):
    view = Debugger(bench.debug(*SHAPES["langchain_agent"](Counter())).resume())
    view.on_edit("messages")
    settle(view)

    def shown():
        return "".join(each.html for each in inside(view.form, Panel))

    assert "calls add(" in shown()
    [each for each in inside(view.form, w.Button) if each.description == "Remove"][1].click()
    eventually(lambda: "lost its call" in shown())
    settle(view)


def test_a_rating_can_be_given_again(bench):
    experiment = bench.compare(writer(), [{"topic": "x"}], variants={"a": wb.Variant()})
    view, run = Comparison(experiment), experiment.results.run[0]
    view.tabs.open("Rate blind")
    view.on_rate(f"{run} 1")
    view.on_back("")
    assert f'data-arg="{run} 5"' in view.content.html
