"""What blame and improve show, in real JupyterLab."""

import re
import threading

from playwright.sync_api import expect

from tests.support.learners import learner
from tests.support.planted import script

PRELUDE = """
import workbench as wb
from tests.support import learners, planted
bench = globals().get("bench") or wb.Bench()
"""
BLAME = f"""{PRELUDE}
run = bench.debug(planted.shapes()["subgraph"].graph, {{"topic": "煤炭"}}).resume()
run.blame(planted.is_right, against=wb.Variant(model="other"))"""
IMPROVE = f"""{PRELUDE}
scorers = {{"right": wb.scorers.exact_label("text")}}
graph = learners.sorter()
bench.improve(graph, learners.cases(24), scorers=scorers)"""


def test_a_blame_opens_its_proof_at_the_step(lab):
    lab.ollama.script = script("y")
    view = lab.show(BLAME)
    expect(view).to_contain_text("The fault is in step 2: “inner/y”")
    expect(view.locator("del").first).to_contain_text("BAD")
    expect(view.locator("ins").first).to_contain_text("fine")
    view.get_by_role("button", name="Side by side").click()
    view.get_by_label("left branch").select_option(index=0)
    expect(view.locator("[data-slot=sides] .current")).to_contain_text("went wrong")


def test_an_improvement_offers_its_patch_and_writes_its_baseline(lab):
    lab.ollama.script = learner
    view = lab.show(IMPROVE)
    expect(view.locator(".title")).to_contain_text("points on “right”")
    view.get_by_role("button", name="Make it a patch").click()
    expect(view.locator("pre")).to_contain_text("+++ b/")
    lab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    view.get_by_role("button", name="Copy").click()
    expect(view).to_contain_text("Copied")
    assert "+++ b/" in lab.page.evaluate("navigator.clipboard.readText()")
    view.get_by_role("button", name="Gate").click()
    view.get_by_role("button", name="Write baseline.json").click()
    expect(view).to_contain_text("Wrote baseline.json")
    assert len(list(lab.folder.rglob("baseline.json"))) == 1


def test_stop_ends_a_search_and_leaves_its_candidates(lab):
    stopped = threading.Event()

    def slow(request):
        if len(request["messages"]) > 1:
            stopped.wait(120)
        return learner(request)

    lab.ollama.script = slow
    lab.open("stop.ipynb", IMPROVE.replace("sorter()", "sorter('Slowly. ')"))
    lab.run(0, wait=False)
    output = lab.page.locator(".jp-OutputArea")
    try:
        expect(output).to_contain_text(re.compile(r"Now trying [^.]*example"))
        output.get_by_role("button", name="Stop").click()
        expect(output.locator(".title")).to_have_text("The search was stopped")
    finally:
        stopped.set()
    expect(output.locator("td").first).to_contain_text("no change")
    expect(output).not_to_contain_text("Traceback")
