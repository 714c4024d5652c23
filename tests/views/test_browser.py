import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import CHROMIUM, chromium, jupyterlab
from tests.support.graphs import writer
from tests.support.needs import need
from tests.support.ollama import Reply

START = """
import workbench as wb
from tests.support.graphs import writer
bench = wb.Bench()
run = bench.debug(writer(), {"topic": "煤炭 <img src=x onerror='window.ran = 1'>"})
run"""
COMPARE = """
variants = {"a": wb.Variant(), "b": wb.Variant(replace={"collect": {"fact 1": "more"}})}
bench.compare(writer(), [{"topic": "coal"}], variants=variants)"""


@pytest.fixture(autouse=True)
def installed():
    need(CHROMIUM, "Chromium is not installed.")


def test_step_edit_fork_and_stop_in_jupyterlab(tmp_path, ollama):
    with jupyterlab(tmp_path) as lab:
        lab.open("mine.ipynb", START, COMPARE)
        lab.run(0)
        view = lab.page.locator(".wb-frame").first

        def click(name):
            view.get_by_role("button", name=name).first.click()

        still = lab.page.get_by_alt_text("The graph, with the nodes that have run").first
        click("Step")
        expect(view).to_contain_text("About fact 0 on 煤炭 <img")
        expect(view.get_by_role("button", name="Step").first).to_be_focused()
        expect(still).to_be_hidden()

        view.locator("[data-act=edit][data-arg=facts]").click()
        expect(view.locator("textarea")).to_be_focused()
        view.locator("textarea").fill("[1]")
        expect(view).to_contain_text("Field 'facts' takes list[str]")
        view.locator("textarea").fill('["one", "two"]')
        expect(view).to_contain_text("Next: write")
        view.locator("textarea").press("Shift+Enter")
        expect(view).to_contain_text("before write")

        click("Fork")
        expect(view.locator("select option:checked")).to_contain_text("fork 1")
        plain, ollama.script = ollama.script, lambda request: Reply("endless " * 9999, pace=0.02)
        click("Continue")
        expect(view.locator(".stream")).to_contain_text("endless endless")
        click("Stop")
        expect(view).to_contain_text("Stopped.")
        assert ollama.hung_up.wait(20)

        ollama.script = plain
        click("Continue")
        expect(view.locator(".pill.finished")).to_be_visible()
        view.locator("g[data-arg=write]").press("Enter")
        click("Prompt")
        view.locator("textarea").fill("Write at length: one; two")
        click("Run on a fork")
        click("Show as code")
        expect(view).to_contain_text("wb.Variant(replace={'write': {'briefly': 'at length'}})")

        lab.run(1)
        view = lab.page.locator(".wb-frame").nth(1)
        click("Cases")
        click("Open in the debugger")
        expect(view).to_contain_text("looking back at step 2")
        assert lab.page.evaluate("window.ran") is None

        lab.command("docmanager:save")
        shutil.copy("mine.ipynb", "saved.ipynb")
        lab.open("saved.ipynb")  # in a kernel that has never had the widgets
        expect(still).to_be_visible()
        expect(lab.page.get_by_text("model not found").first).to_be_hidden()


def test_an_exported_page_steps_offline_and_keeps_text_as_text(bench):
    topic = "</script><img src=x onerror='window.ran = 1'>\n# ![x](http://example.invalid/x.png)"
    path = bench.debug(writer(), {"topic": topic}).resume().to_html("run.html")
    with chromium() as page:
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(Path(path).absolute().as_uri())
        expect(page.locator("#calls")).to_contain_text("Write briefly")
        page.locator("input").fill("1")
        expect(page.locator("#calls")).to_contain_text("fact 0 on </script>")
        assert (page.evaluate("window.ran"), len(fetched)) == (None, 1)
