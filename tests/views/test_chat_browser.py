"""A chat in real JupyterLab that outlasts a bug: look at it in pdb, mend the file, and go on."""

import shutil
from pathlib import Path

from playwright.sync_api import expect

from tests.support.shops import clerk

START = """import workbench as wb
bench = wb.Bench()
bench.debug(wb.load_graph("shop"), {"messages": [{"role": "user", "content": "Hello."}]})"""


def chat_through_a_bug(lab):
    """Three turns, of which the second fails in tools.py. Returns the view."""
    shutil.copytree(Path(__file__).parents[1] / "support/shop", lab.folder / "shop")
    tools = lab.folder / "shop/tools.py"
    mended = tools.read_text()
    tools.write_text(mended.replace("row[1]", "row[2]"))
    lab.open("chat.ipynb", START, "", "%debug")
    lab.run(0)
    view = lab.page.locator(".wb-frame")
    messages, reload = view.locator(".wb-chat .message"), view.locator("[data-act=reload]")

    def say(words):
        expect(view.locator("[data-act=send]")).to_have_attribute("aria-disabled", "false")
        view.get_by_label("Message", exact=True).fill(words)
        view.get_by_label("Message", exact=True).press("Enter")
        expect(messages.filter(has_text=words)).to_be_visible()

    view.get_by_role("button", name="Continue").click()
    say("Look up order 101.")
    expect(view.locator(".notice.failed")).to_contain_text("IndexError")
    view.get_by_role("button", name="Traceback").first.click()
    expect(view.locator(".traceback")).to_contain_text("row[2]")
    expect(reload).to_be_hidden()

    lab.write(1, view.locator(".snippet pre").inner_text())
    lab.run(1)
    lab.run(2, wait=False)
    lab.answer_prompt("p row")
    expect(lab.page.get_by_text("('lamp', 10)")).to_be_visible()
    lab.answer_prompt("q")

    view.get_by_role("button", name="Chat").click()
    tools.write_text(mended)
    reload.click()
    expect(view).to_contain_text("Order 101 is a lamp for $10.")
    expect(reload).to_be_hidden()
    say("Refund order 101.")
    view.get_by_role("button", name="Approve").dblclick(delay=100)
    expect(view.locator(".wb-bar .pill.finished")).to_be_visible()
    expect(messages.filter(has_text="tool · refund")).to_contain_text("Refunded order 101.")
    expect(messages.last).to_be_in_viewport(ratio=0.9)
    expect(view.locator(".chip.turn")).to_have_count(3)
    return view


def test_a_chat_goes_on_after_its_bug_is_mended_and_no_call_is_repeated(lab):
    lab.ollama.script = clerk
    view = chat_through_a_bug(lab)
    assert len(lab.ollama.requests) == 5  # one for the greeting, and two for each tool
    expect(view.get_by_label("Message", exact=True)).to_be_empty()
