"""The debugger's frame, with its buttons and tabs."""

import re
from typing import NamedTuple

from markupsafe import Markup

from workbench.common.node_path import NodePath
from workbench.views.debugger.panels import Panels
from workbench.views.diagram import column_width
from workbench.views.markup import button, join, slot, tag

TABS = ("Blackboard", "Model calls", "Tasks", "Prompt", "Source", "Time", "Tokens", "Findings")
_PICTURE = tag("div", [slot("diagram", "wb-diagram"), tag("div", "", "wb-map")], "wb-picture")
_PANE = tag("div", map(slot, ("questions", "form", "notes", "live", "content")), "wb-pane")
_NOTE = button("Add a note", "note", "open")
FRAME = join(
    [
        slot("dead", "wb-dead notice warning"),
        tag("div", [slot("buttons", "wb-buttons"), slot("sides"), slot("headline")], "wb-bar top"),
        slot("notices", "wb-notices"),
        slot("width"),
        tag(
            "div",
            [
                tag("div", [_PICTURE, slot("about", "wb-about")], "wb-left"),
                tag("div", [slot("tabs", "wb-tabs"), _PANE, slot("composer")], "wb-right"),
            ],
            "wb-columns",
        ),
        tag("div", [slot("timeline", "wb-timeline"), _NOTE, slot("branches")], "wb-bar bottom"),
    ]
)
# The last two are inside a form and inside the Prompt tab.
SLOTS = (*re.findall(r'data-slot="(\w+)"', FRAME), "verdict", "tried")


class _Button(NamedTuple):
    words: str
    icon: str
    tip: str
    act: str
    arg: str = ""

    def html(self, usable: bool) -> Markup:
        # A disabled button would lose the keyboard's focus, so it is only said to be disabled.
        kind = {"Step": "primary", "Reload": "primary reload"}.get(self.words, "plain")
        inside = [tag("i", "", f"fa fa-{self.icon}", aria_hidden="true"), self.words]
        about = {"title": self.tip, "aria_disabled": "false" if usable else "true"}
        return tag("button", inside, kind, data_act=self.act, data_arg=self.arg, **about)


_STEP = _Button("Step", "step-forward", "Run the next step", "step")
_INTO = _Button("Into", "level-down", "Step into a subgraph", "step", "into")
_CONTINUE = _Button("Continue", "forward", "Run to the end or a breakpoint", "resume")
_STOP = _Button("Stop", "stop", "Cancel the work under way", "stop")
_FORK = _Button("Fork", "code-fork", "Branch off here", "fork")
_AGAIN = _Button("Ask again", "refresh", "Repeat this step on a fork, with no cache", "ask_again")
_KEEP = _Button("Keep as a case", "bookmark", "Add this run to a file of cases", "keep")
_RELOAD = _Button("Reload", "bolt", "The code has changed. Go on with it as it is now", "reload")


def buttons(panels: Panels, at: int, running: bool, is_outdated: bool) -> Markup:
    """`running` is whether any branch that the view has shown is."""
    can_run = panels.driver.graph is not None and not running
    can_go = can_run and (at < panels.last or panels.status in ("paused", "failed"))
    usable = {
        _STEP: can_go,
        _INTO: can_go,
        _CONTINUE: can_go,
        _STOP: running,
        _FORK: not running,
        _AGAIN: can_run and at > 0,
        _KEEP: not running,
    }
    if not any(NodePath(name).is_nested for name, _ in panels.history.structure.walk()):
        del usable[_INTO]
    if is_outdated:
        usable[_RELOAD] = can_run
    return join(each.html(state) for each, state in usable.items())


def tabs(names: list[str], current: str, findings: int) -> Markup:
    def tab(name: str) -> Markup:
        words = f"{name} ({findings})" if name == "Findings" and findings else name
        return button(words, "tab", name, "tab current" if name == current else "tab")

    return join(map(tab, names))


def width(widget: str, diagram: str, wide: bool) -> Markup:
    """A rule for the width of one debugger's diagram."""
    room = "75%" if wide else column_width(diagram)
    rule = f'div:has(> [data-width="{widget}"]) + .wb-columns {{ --left: {room} }}'
    return tag("style", Markup(rule), data_width=widget)
