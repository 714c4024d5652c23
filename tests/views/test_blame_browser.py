"""Many failures by cause, and the test of a repair, in real JupyterLab."""

from playwright.sync_api import expect

from tests.support.ollama import Reply, prompt_of

LOSSES = """
import workbench as wb
from tests.support.graphs import chain, model
bench, llm = wb.Bench(), model(num_predict=8)
graph = chain(("write", lambda state: {"report": llm.invoke(state["topic"]).text}))
cases = [{"topic": topic, "year": "1835"} for topic in ("mill", "bridge", "<b>kelp</b>")]
scorers = {"right": wb.scorers.contains("report", "year")}
losses = bench.compare(graph, cases, variants={"now": wb.Variant()}, scorers=scorers).blame()
"""


def wordy(request):
    if "kelp" in prompt_of(request):
        return "No idea."
    is_cut = request["options"]["num_predict"] < 20
    return Reply("It opened in", finish="length") if is_cut else "It opened in 1835."


def test_wrong_cases_are_shown_by_cause(lab):
    lab.ollama.script = wordy
    view = lab.show(f"{LOSSES}losses")
    expect(view.locator(".cause").first).to_contain_text("“write” has its reply cut off proven")
    view.get_by_role("button", name="Open in the debugger").first.click()
    expect(view.locator(".snippet")).to_contain_text("num_predict")


def test_a_repair_is_tested_on_all_the_cases(lab):
    lab.ollama.script = wordy
    view = lab.show(f"{LOSSES}losses.blame[0]")
    view.get_by_role("button", name="Test the repair on all the cases").click()
    expect(view).to_contain_text("'now, repaired' 67%")
