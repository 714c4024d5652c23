"""The exported page of a run, in a real browser."""

import pytest
from playwright.sync_api import expect

from benchmarks.page import chat, words
from tests.support.browser import CHROMIUM, chromium
from tests.support.graphs import writer
from tests.support.needs import need


@pytest.fixture(scope="module")
def browser():
    need(CHROMIUM, "Chromium is not installed.")
    with chromium() as page:
        yield page.context.browser


def test_it_steps_offline_and_keeps_text_as_text(browser, bench, ollama):
    topic = "<!--0--><!--<script></script><img src=x onerror='window.ran = 1'>\n# ![x](missing.png)"
    run = bench.debug(writer(), {"topic": topic}).resume().note(1, topic)
    with browser.new_page() as page:
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(run.to_html("run.html").absolute().as_uri())
        expect(page.locator("g[data-arg=write]")).to_contain_class("visited")
        page.get_by_label("Step").fill("1")
        step = page.locator("[data-step='1']")
        expect(step.get_by_role("heading")).to_be_in_viewport()
        expect(page.locator("g[data-arg=write]")).not_to_contain_class("visited")
        expect(page.locator("g[data-arg=collect]")).to_contain_text("this step")
        step.get_by_text("The prompt that it sent").click()
        expect(step.locator("[open] > [data-list]")).to_contain_text(f"fact 0 on {topic}")
        step.get_by_text("The whole state").click()
        expect(step.locator("[data-board]")).to_contain_text("fact 0")
        expect(step.locator("[data-board]")).not_to_contain_text("fact 1")
        expect(step.locator("blockquote")).to_contain_text(topic)
        assert (page.evaluate("window.ran"), len(fetched)) == (None, 1)


def test_a_node_leads_to_its_code_and_an_edge_to_its_reason(browser, bench, ollama):
    path = bench.debug(writer(), {"topic": "kelp"}).resume().to_html("run.html")
    with browser.new_page() as page:
        page.goto(path.absolute().as_uri())
        page.locator("g[data-arg=write]").click()
        expect(page.get_by_text("def write(")).to_be_in_viewport()
        answer = page.locator("details", has_text="To write").last
        expect(answer).not_to_have_attribute("open", "")
        page.locator("""g[data-arg='["collect", "write"]']""").dispatch_event("click")
        expect(answer).to_have_attribute("open", "")


def test_a_folded_step_of_a_chat_has_its_whole_prompt_and_state(browser, bench, ollama):
    ollama.script = lambda request: "ok"
    path = chat(bench, 8).resume().to_html("run.html")
    with browser.new_page() as page:
        page.goto(path.absolute().as_uri())
        step = page.locator("[data-step='5']")
        expect(step).to_be_hidden()
        page.get_by_label("Step").fill("5")
        step.get_by_text("The prompt that it sent").click()
        expect(step.locator("[data-list] .text")).to_have_text([words(n) for n in range(9)])
        step.get_by_text("The whole state after").click()
        expect(step.locator("[data-board] .text")).to_have_text([words(n) for n in range(10)])


def test_it_fits_a_phone_and_renders_markdown_only_when_asked(browser, bench, ollama):
    typed = "2**10 and 3**4 [here](https://example.com)"
    path = bench.debug(writer(), {"topic": typed}).to_html("run.html")
    with browser.new_page(viewport={"width": 390, "height": 800}) as page:
        page.goto(path.absolute().as_uri())
        board = page.locator("#end")
        assert typed in board.inner_text() and "210" not in board.inner_text()
        assert board.bounding_box()["width"] > 340
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.get_by_role("button", name="Render Markdown").click()
        assert "210 and 34 here" in board.inner_text() and typed not in board.inner_text()
