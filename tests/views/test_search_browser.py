"""What blame and improve show, in real JupyterLab."""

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
    expect(view).to_contain_text("The failure starts in step 2, node 'inner/y'")
    expect(view.locator(".card", has_text="inner/y wrote text")).to_contain_text("BAD")
    expect(view.locator(".card", has_text="The proof wrote text")).to_contain_text("fine")


def test_an_improvement_offers_its_patch_and_writes_its_baseline(lab):
    lab.ollama.script = learner
    view = lab.show(IMPROVE)
    expect(view).to_contain_text("Proven: ")
    view.get_by_role("button", name="Patch").click()
    expect(view.locator("pre")).to_contain_text("+++ b/")
    view.get_by_role("button", name="Gate").click()
    view.get_by_role("button", name="Write baseline.json").click()
    expect(view).to_contain_text("Wrote baseline.json")
    assert len(list(lab.folder.rglob("baseline.json"))) == 1
