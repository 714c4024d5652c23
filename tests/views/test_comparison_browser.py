"""The experiment's page and widget in real Chromium, with no Jupyter."""

import pytest
from playwright.sync_api import expect

from tests.support import sorting
from tests.support.browser import CHROMIUM, chromium
from tests.support.needs import need
from workbench.views.experiment.comparison import Comparison

# What anywidget does for a widget's module: it gives it a model and an element.
MOUNT = """async ([source, html]) => {
  const values = { html, rules: "" }, listeners = {};
  const send = async ({ act, arg }) => {
    values.html = await window.kernel(act, arg);
    listeners["change:html"]();
  };
  const model = { get: (name) => values[name], on: (name, f) => (listeners[name] = f), send };
  const module = await import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  module.default.render({ model, el: document.body.appendChild(document.createElement("div")) });
}"""


@pytest.fixture(scope="module")
def page():
    need(CHROMIUM, "Chromium is not installed.")
    with chromium() as opened:
        yield opened


def test_a_double_click_rates_one_output(bench, page):
    view = Comparison(experiment := sorting.compare(bench))
    view.on_tab("Rate blind")

    def kernel(act, arg):
        view.content.receive(act, arg)
        return view.content.html

    page.expose_function("kernel", kernel)
    page.evaluate(MOUNT, [view.content._esm, view.content.html])
    for rating, left in (("3", "8 left"), ("5", "7 left")):
        page.get_by_role("button", name=rating, exact=True).hover()
        for count in (1, 2):  # The next output is already there when the second click comes.
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
            expect(page.locator("body")).to_contain_text(left)
    assert sorted(experiment.results.rating.dropna()) == [3, 3, 5]


def test_the_exported_page_filters_offline_and_shows_text_as_typed(bench, page):
    path = sorting.compare(bench).export("page.html")
    page.goto(path.absolute().as_uri())
    cards = page.locator("[data-case]:visible")
    expect(cards).to_have_count(6)
    assert "**Twice** charged: 2*3*4" in page.locator('[data-case="0"]').inner_text()
    page.get_by_role("button", name="Render Markdown").click()
    assert "Twice charged" in page.locator('[data-case="0"]').inner_text()

    page.get_by_role("button", name="second: expected billing, gave 配送").click()
    expect(cards).to_have_count(1)
    expect(cards).to_contain_text(sorting.URL)
    assert cards.evaluate("card => card.scrollWidth <= card.clientWidth")
    assert page.evaluate("window.ran") is None
    page.go_back()
    expect(cards).to_have_count(6)
    expect(
        page.get_by_role("button", name="second: expected billing, gave 配送")
    ).to_be_in_viewport()


def test_choices_are_made_and_undone_by_keyboard(bench, page):
    view = Comparison(experiment := sorting.compare(bench))

    def kernel(act, arg):
        view.content.receive(act, arg)
        return view.content.html

    page.goto("about:blank")
    page.expose_function("chooser", kernel)
    page.evaluate(MOUNT.replace("kernel", "chooser"), [view.content._esm, view.content.html])
    page.get_by_role("button", name="Choose blind").click()
    expect(page.locator("body")).to_contain_text("3 choices to make")
    for key, made in (("Left", 1), ("Right", 2), ("Up", 1), ("Down", 2)):
        page.keyboard.press(f"Arrow{key}")
        expect(page.locator("body")).to_contain_text(f"{made} made")
    assert "4 ties" in experiment.verdict
