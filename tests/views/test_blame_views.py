"""What a Blame shows, of one run and of an experiment."""

import re
from contextlib import suppress

import pytest
from langgraph.graph import START, StateGraph

import workbench as wb
from tests.support.graphs import chain
from tests.support.ollama import prompt_of
from tests.support.planted import Work, is_right, script, shapes
from tests.support.views import Screen, parsed, words_of
from workbench.views.blame.finding import BlameView
from workbench.views.blame.losses import LossesView

LEAKS = re.compile(r"<NA>|\bnan\b|\bNone\b|<Run|Ellipsis", re.IGNORECASE)


def pipeline(found):
    def find(state):
        return {"aside": f"the mill is {found}"}

    def write(state):
        return {"text": state["aside"].upper(), "count": len(found)}

    return chain(("greet", lambda state: {}), find, write, state=Work)


@pytest.fixture
def screen(bench):
    run = bench.debug(pipeline("bad"), {"topic": "mill"}).resume()
    return Screen(BlameView(run.blame(is_right, against=pipeline("fine"))))


def test_it_opens_on_the_step_with_what_it_wrote_and_both_outcomes(screen):
    assert words_of(screen, ".answer .title") == ["The fault is in step 2: “find”"]
    assert words_of(screen, ".two-runs del") == ["bad", "BAD"]
    assert words_of(screen, ".two-runs ins") == ["fine", "FINE"]
    assert "count" not in words_of(screen, ".two-runs")[0]  # The scorer never read it.
    assert not LEAKS.search(screen.text())


def test_it_says_which_run_is_on_screen_and_keeps_both_in_the_list(screen):
    listed = words_of(screen, "[data-choose=branch] option")
    assert words_of(screen, "[data-slot=sides] .current") == ["✓ the proof"]
    screen.click("Blackboard")
    assert "written by the proof, in place of find History the mill is fine" in screen.text(
        "content"
    ).replace(" Edit", "")
    screen.click("✗ the run that went wrong")
    assert words_of(screen, "[data-slot=sides] .current") == ["✗ the run that went wrong"]
    assert words_of(screen, ".pill.new") == ["written by find"]
    assert words_of(screen, ".chip.marked.current") == ["2 find"]
    assert words_of(screen, "[data-choose=branch] option") == listed and len(listed) == 2
    screen.click("Continue")
    assert words_of(screen, "[data-slot=sides] .current") == ["fork 1"]
    assert words_of(screen, "[data-choose=branch] option")[:2] == listed


def test_a_suspect_with_no_proof_is_shown_as_unproven(bench, ollama):
    ollama.script = script("n1", rescue=0)
    run = bench.debug(shapes(2)["chain"].graph, {"topic": "mill"}).resume()
    screen = Screen(BlameView(run.blame(is_right, budget=0)))
    assert words_of(screen, ".answer .title") == ["No step is proven to be at fault"]
    assert set(words_of(screen, "[data-slot=content] > .scroll .pill")) == {"unproven"}
    assert words_of(screen, "g.suspected .caption") == ["suspect, unproven"]
    assert not screen.select(".marked, .two-runs") and not LEAKS.search(screen.text())


def routed(to):
    graph = StateGraph(Work).add_conditional_edges(START, lambda state: to, ["good", "bad"])
    graph.add_node("good", lambda state: {"text": "fine"})
    return graph.add_node("bad", lambda state: {"text": "BAD"}).compile()


def raising(state):
    raise ValueError("no mill")


FINE = ("find", lambda state: {"text": "fine"})
SPOIL = ("spoil", lambda state: {"text": "BAD"})


@pytest.mark.parametrize(
    ("bad", "good", "wrong"),
    [
        (routed("bad"), routed("good"), "text: BAD"),
        (chain(FINE, SPOIL, state=Work), chain(FINE, state=Work), "text: BAD"),
        (chain(SPOIL, state=Work), chain(SPOIL, FINE, state=Work), "text: BAD"),
        (chain(("find", raising), state=Work), chain(FINE, state=Work), "ValueError: no mill"),
    ],
    ids=["router", "added", "removed", "raises"],
)
def test_every_kind_of_cause_shows_both_outcomes(bench, bad, good, wrong):
    run = bench.debug(bad, {"topic": "mill"})
    with suppress(Exception):
        run.resume()
    screen = Screen(BlameView(run.blame(is_right, against=good)))
    for side in ("✗ the run that went wrong", "✓ the proof"):
        screen.click(side)
        *_, failed, passed = words_of(screen, ".two-runs td")
        assert wrong in failed and passed == "text: fine" and not LEAKS.search(screen.text())
    screen.click("Side by side")
    assert "How they end" in screen.text("content")


def test_in_a_conversation_it_opens_at_the_turn_and_shows_the_last_replies(bench, shop):
    bench.allow = True
    generous = wb.Variant(replace={"model": {"Be brief.": "Be generous."}})
    run = bench.debug(shop.graph, {"messages": ["Hello."]}, variant=generous).resume()
    run = run.send("Where is order 101?").resume()
    run = run.answer({"decisions": [{"type": "approve"}]}).resume().send("Thanks.").resume()

    def pays_nothing(output, case):
        return not any("Refunded" in message.text for message in output["messages"])

    screen = Screen(BlameView(run.blame(pays_nothing, against=wb.Variant())))
    assert words_of(screen, ".answer .title") == ["The fault is in turn 2, step 1: “model”"]
    assert words_of(screen, ".two-runs del")[0] == "refund"
    assert "Hello" not in words_of(screen, ".two-runs")[0]
    for side in ("✓ the proof", "✗ the run that went wrong"):
        screen.click(side)
        assert words_of(screen, ".chip.turn") == ["turn 1", "turn 2", "turn 3"]
        assert words_of(screen, ".timeline .current:is(.marked, .corrected)") == ["1 model"]


def test_an_experiments_losses_are_on_the_graph_and_each_cause_opens_its_cases(bench, ollama):
    def reply(request):
        prompt = prompt_of(request)
        breaks = prompt.startswith(("n2!: a", "n2!: <b>", "n3!: c"))
        return f"{prompt.split()[1]}{' BAD' * (breaks or 'BAD' in prompt)}"

    ollama.script = reply
    variants = {
        "now": wb.Variant(),
        "loud": wb.Variant(replace={node: {":": "!:"} for node in ("n2", "n3")}),
    }
    cases = [{"topic": topic} for topic in ("a", "<b>", "c", "d")]
    graph = shapes(3)["chain"].graph
    experiment = bench.compare(graph, cases, variants=variants, scorers={"right": is_right})
    view = LossesView(experiment.blame())

    page = parsed(view.content.html)
    assert words_of(page, ".title") == ["“n2” is at fault in 2 of 3 failures"]
    assert sorted(words_of(page, "g.marked .caption")) == ["1 proven", "2 proven"]
    assert words_of(page, ".case > :first-child") == ["Case 0", "Case 1"]
    assert "Case 1 <b>" in page.text and not LEAKS.search(page.text)
    view.on_select("n3")
    assert words_of(parsed(view.content.html), ".case > :first-child") == ["Case 2"]
    view.on_open("2")
    assert "The fault is in step 3: “n3”" in Screen(view.debugger).text("content")
    view.on_back("")
    assert words_of(parsed(view.content.html), ".case > :first-child") == ["Case 2"]
