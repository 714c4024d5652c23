"""Uses a debugger as its page would, with no browser."""

from bs4 import BeautifulSoup
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from tests.support.needs import eventually
from workbench.views.debugger.debugger import Debugger
from workbench.views.debugger.painter import PAINTER


class _Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def bank(amounts, paid, allowed=("approve", "edit", "reject"), **mode):
    """An agent that asks to pay each of `amounts`, and adds those that it pays to `paid`."""

    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return f"paid {amount}"

    calls = [{"name": "pay", "args": {"amount": n}, "id": f"call{n}"} for n in amounts]
    llm = _Scripted(messages=iter([AIMessage("", tool_calls=calls), AIMessage("done")]))
    approval = HumanInTheLoopMiddleware({"pay": {"allowed_decisions": list(allowed)}}, **mode)
    return create_agent(llm, [pay], middleware=[approval])


def parsed(html):
    return BeautifulSoup(html, "html.parser")


def words_of(page, selector):
    return [" ".join(each.get_text().split()) for each in page.select(selector)]


class Screen:
    def __init__(self, run, *arguments, **options):
        """`run` may be a debugger already."""
        self.view = run if isinstance(run, Debugger) else Debugger(run, *arguments, **options)
        self.typed = {}
        assert self.view.widget.slot_buttons, self.view.widget.slot_notices

    @property
    def run(self):
        return self.view.run

    def settle(self):
        eventually(lambda: not self.view.is_busy and PAINTER.is_idle)

    def select(self, selector):
        return self._drawn(self.view.widget.html).select(selector)

    def _drawn(self, html):
        page = parsed(html)
        for slot in page.select("[data-slot]"):
            slot.append(self._drawn(getattr(self.view.widget, f"slot_{slot['data-slot']}")))
        return page

    def text(self, slot=None):
        parts = self.select(f"[data-slot={slot}]" if slot else ".wb-bar, .wb-notices, .wb-columns")
        return " ".join(" ".join(part.get_text(" ") for part in parts).split())

    def click(self, name, nth=0, wait=True):
        """`name` is a button's words or label, or a node's name."""
        target = [
            each
            for each in self.select("[data-act]")
            if name in (each.text, each.get("aria-label"))
            or (each.name == "g" and name == each["data-arg"])
        ][nth]
        assert target.get("aria-disabled") != "true", f"{name} is disabled"
        self.send(target["data-act"], target["data-arg"], wait)

    def send(self, act, arg="", wait=True):
        self.view.widget.receive(act, arg, dict(self.typed))
        if wait:
            self.settle()

    def _input(self, label, nth):
        return [each for each in self.select("[name]") if each["aria-label"] == label][nth]

    def type(self, label, words, nth=0):
        self.typed[self._input(label, nth)["name"]] = words

    def value(self, label, nth=0):
        box = self._input(label, nth)
        return self.typed.get(box["name"], box.text.removeprefix("\n"))
