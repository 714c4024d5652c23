"""The debugger in real JupyterLab, in a window of 1,280 by 720."""

import shutil

from playwright.sync_api import expect

from tests.support.needs import eventually
from tests.support.ollama import Reply

PRELUDE = """
import workbench as wb
from tests.support.graphs import chain, writer
bench = globals().get("bench") or wb.Bench()
"""
WRITER = f"""{PRELUDE}
run = bench.debug(writer(), {{"topic": "煤炭 <img src=x onerror='window.ran = 1'>"}})
run"""
LARGE = f"""{PRELUDE}
graph = chain(*((f"node{{n}}", lambda s: {{}}) for n in range(30)))
given = {{"topic": "煤炭", "facts": [f"fact {{n}}" for n in range(50)], "report": "报告" * 600}}
bench.debug(graph, given).resume(until="node20")"""
APPROVAL = f"""{PRELUDE}
from tests.support.views import bank
bench.debug(bank([50], paid := []), {{"messages": ["Pay."]}}).resume()"""
COUNT = "\nimport ipywidgets; print('widgets:', len(ipywidgets.widgets.widget._instances))"


def click(view, name):
    view.get_by_role("button", name=name, exact=True).first.click()


def test_step_edit_fork_stop_and_try_a_prompt(lab):
    view = lab.show(WRITER)
    click(view, "Step")
    expect(view).to_contain_text("About fact 0 on 煤炭 <img")
    expect(view.get_by_role("button", name="Step", exact=True)).to_be_focused()

    view.locator("[data-act=edit][data-arg=facts]").click()
    expect(view.locator("textarea")).to_be_focused()
    click(view, "Edit as JSON")
    facts = view.get_by_label("facts", exact=True)
    facts.fill("[1]")
    expect(view).to_contain_text("Field 'facts' takes list[str]")
    facts.fill('["one", "two"]')
    expect(view).to_contain_text("Next: write")
    facts.press("Shift+Enter")
    expect(view).to_contain_text("before write")

    view.get_by_role("button", name="Fork", exact=True).dblclick(delay=150)
    expect(view.locator("select option:checked")).to_contain_text("fork 1")
    plain = lab.ollama.script
    lab.ollama.script = lambda request: Reply("endless " * 9999, pace=0.02)
    click(view, "Continue")
    expect(view.locator(".stream")).to_contain_text("endless endless")
    view.get_by_label("branch").select_option(index=0)
    expect(view).to_contain_text("on another branch")
    click(view, "Stop")
    assert lab.ollama.hung_up.wait(20)

    lab.ollama.script = plain
    click(view, "Continue")
    expect(view.locator(".pill.finished")).to_be_visible()
    view.locator("g[data-arg=write]").press("Enter")
    click(view, "Prompt")
    view.get_by_label("A system message").fill("用中文回答。")
    click(view, "start")
    expect(view).to_contain_text("has not called a model yet")
    click(view, "2 write")
    expect(view.get_by_label("A system message")).to_have_value("用中文回答。")
    click(view, "Run on a fork")
    expect(view).to_contain_text("wb.Variant(system={'write': '用中文回答。'})")
    expect(view.locator(".sides")).to_be_in_viewport()
    assert lab.page.evaluate("window.ran") is None


def test_a_large_run_fits_the_window_and_everything_in_it_can_be_reached(lab):
    view = lab.show(LARGE)
    view.scroll_into_view_if_needed()
    for part in ("[data-act=step]", ".chip.current", ".wb-diagram .next", ".wb-map svg"):
        expect(view.locator(part)).to_be_in_viewport(ratio=0.95)
    name = view.locator(".wb-diagram .next .name")
    assert name.evaluate("text => text.getScreenCTM().a * text.getAttribute('font-size')") >= 10.9

    expect(view.get_by_text("fact 25")).to_be_hidden()
    view.get_by_text("… 20 more …").click()
    expect(view.get_by_text("fact 25")).to_be_visible()
    view.locator("[data-act=origin][data-arg=report]").click()
    expect(view.get_by_text("came from")).to_be_in_viewport()


def test_a_tool_call_is_edited_and_approved(lab):
    view = lab.show(APPROVAL)
    view.get_by_label("pay['amount']", exact=True).fill("40")
    click(view, "Approve")
    expect(view).to_contain_text("paid 40")


def test_a_view_is_closed_with_its_output_and_outlasts_its_kernel_as_a_picture(lab):
    lab.open("restart.ipynb", WRITER, COUNT)
    view, still = lab.page.locator(".wb-frame"), lab.page.get_by_alt_text("The graph, with the")
    for _ in range(3):
        lab.run(0)
        click(view, "Step")
        expect(view).to_contain_text("step 1")

    def only_one_is_left():
        lab.run(1)
        return lab.page.get_by_text("widgets: 2").count()  # itself, and its layout

    eventually(only_one_is_left)
    expect(still).to_be_hidden()
    expect(view.get_by_text("last picture")).to_be_hidden()

    lab.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(view.get_by_text("last picture")).to_be_visible()
    expect(view).to_contain_text("About fact 0")
    expect(view.locator("[data-act=step]")).to_have_css("pointer-events", "none")
    expect(lab.page.locator(".jupyter-widgets-disconnected")).to_have_count(0)  # broken links

    lab.command("docmanager:save")
    shutil.copy(lab.folder / "restart.ipynb", lab.folder / "saved.ipynb")
    lab.open("saved.ipynb")  # in a kernel that has never had the widget
    expect(still).to_be_visible()
    expect(lab.page.get_by_text("before collect · step 1").first).to_be_visible()
    expect(lab.page.get_by_text("last picture")).to_be_visible()
    expect(lab.page.get_by_text("model not found").first).to_be_hidden()


def test_jupyterlab_does_not_ask_about_news(lab):
    lab.show(
        "import workbench as wb; from tests.support.graphs import writer\n"
        "wb.Bench().debug(writer(), {'topic': 'coal'})"
    )
    news = "@jupyterlab/apputils-extension:announcements"
    assert not lab.page.evaluate("name => jupyterapp.hasPlugin(name)", news)
