"""Every line of code that a view offers runs as pasted, whatever the notebook calls things."""

import json
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

import workbench as wb
from tests.support.graphs import chain, model, writer
from tests.support.learners import KINDS, learner, write_project
from tests.support.ollama import Reply
from tests.support.views import Screen, parsed
from workbench.views.blame.finding import BlameView
from workbench.views.improve.result import ImprovementView


@pytest.fixture
def names(bench, monkeypatch):
    """The variables of a notebook, in which nothing is called `bench`, `graph` or `wb`."""
    monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))
    notebook.lab = bench
    return vars(notebook)


def paste(page, names, selector=".snippet pre"):
    offered = page.select(selector)
    assert offered
    for each in offered:
        if each.text.startswith("!"):
            subprocess.run(each.text[1:], shell=True, check=True)
        else:
            exec(each.text, names)


@pytest.mark.parametrize(("name", "folder"), [("fitted", "."), ("_7", "notebooks")])
def test_the_ways_to_ship_an_improvement(bench, ollama, names, monkeypatch, name, folder):
    ollama.script = learner
    write_project()
    subprocess.run(["git", "init", "-q"], check=True)
    app, scorers = f"{Path.cwd()}/app.py:graph", {"right": wb.scorers.exact_label("category")}
    names[name] = better = bench.improve(wb.load_graph(app), "tickets.csv", scorers=scorers)
    Path(folder).mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    view = ImprovementView(better)
    for tab in ("In your app", "Gate"):
        view.on_tab(tab)
        paste(parsed(view.widget.html), names)
    assert names["shipped"].invoke({"text": "new code2"})["category"] == KINDS[2]
    assert names["variant"] == better.variant and Path("baseline.json").exists()

    view.on_tab("Patch")
    view.on_save_diff("")
    page = parsed(view.widget.html)
    copied = json.loads(page.select_one(".choices [data-copy]")["data-copy"])
    assert copied == Path("better.diff").read_text() and page.select(".diff .minus, .diff .plus")
    paste(page, names)
    assert wb.load_graph(app).invoke({"text": "new code2"})["category"] == KINDS[2]


def test_a_repair(bench, ollama, names):
    def wordy(request):
        is_cut = request["options"]["num_predict"] < 20
        return Reply("It opened in", finish="length") if is_cut else "It opened in 1835."

    ollama.script, llm = wordy, model(num_predict=8)
    graph = chain(("write", lambda state: {"report": llm.invoke(state["topic"]).text}))
    run = bench.debug(graph, {"topic": "mill"}).resume()
    paste(Screen(BlameView(run.blame(lambda output, case: "1835" in output["report"]))), names)
    assert "1835" in names["repair"].apply(graph).invoke({"topic": "mill"})["report"]


def test_the_lines_of_a_failure(bench, names):
    divisors = [0]
    screen = Screen(bench.debug(chain(("a", lambda s: {"count": 1 // divisors[0]})), {"topic": ""}))
    screen.click("Continue")
    screen.click("Traceback")
    with pytest.raises(ZeroDivisionError):
        paste(screen, names)
    assert screen.select(".notice.failed code")[0].text.startswith("lab.open(")


def test_the_line_that_opens_a_saved_picture_again(bench, names):
    names["app"] = app = ModuleType("app")
    app.pipeline = writer()
    screen = Screen(bench.debug(app.pipeline, {"topic": "coal"}))
    assert eval(screen.select(".wb-dead code")[0].text, names) is screen.run


def test_the_lines_that_decide_for_every_held_call(bench, shop, names):
    run = bench.debug(shop.graph, {"messages": ["Where is order 101?"]})
    paste(Screen(run.fork().resume()), names)
    assert "get_order" in bench.allow and "get_order" in bench.stubs


def test_a_prompt_that_was_tried(bench, names):
    screen = Screen(bench.debug(writer(), {"topic": "coal"}).resume())
    screen.click("Prompt")
    screen.type("model", "other")
    screen.send("try_prompt")
    paste(screen, names)
    assert names["variant"].model == {"write": "other"}
