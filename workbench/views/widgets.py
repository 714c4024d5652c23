"""The parts that the debugger and the experiment view are built from."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as w
import traitlets
from IPython.display import display

STYLE = (Path(__file__).parent / "style.css").read_text(encoding="utf-8")
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_OUTPUT = ".jp-OutputArea-child"


class Panel(anywidget.AnyWidget):
    """HTML whose buttons call the methods of `owner` that are named `on_` and their `data-act`."""

    _esm = (Path(__file__).parent / "panel.js").read_text(encoding="utf-8")
    _css = STYLE
    html = traitlets.Unicode().tag(sync=True)

    def __init__(self, owner: object = None, html: str = "", kind: str = "") -> None:
        super().__init__(html=html)
        self.on_msg(lambda _, click, __: getattr(owner, f"on_{click['act']}")(click["arg"]))
        if kind:
            self.add_class(kind)


def press(words: str, action: Callable[[], object], icon: str = "", **looks: Any) -> w.Button:
    made = w.Button(description=words, icon=icon, **looks)
    made.on_click(lambda _: action())
    return made


def box(kind: str, children: Iterable[w.Widget] = (), across: bool = False) -> w.Box:
    made = (w.HBox if across else w.VBox)(list(children))
    for name in kind.split():
        made.add_class(name)
    return made


def area(value: str = "", rows: int = 0) -> w.Textarea:
    rows = rows or min(14, 2 + value.count("\n") + len(value) // 70)
    return w.Textarea(value, rows=rows, layout={"width": "auto", "flex": "1 1 auto"})


def visible(widget: w.Widget, shown: object) -> None:
    widget.layout.display = None if shown else "none"


class Tabs:
    """Only the tab that is open needs to be rendered."""

    def __init__(self, names: Iterable[str], changed: Callable[[], object]) -> None:
        self.buttons = {name: press(name, partial(self.open, name)) for name in names}
        self.widget = box("wb-tabs", self.buttons.values(), across=True)
        self.current, self.changed = next(iter(self.buttons)), changed
        self.buttons[self.current].add_class("current")

    def open(self, name: str) -> None:
        self.buttons[self.current].remove_class("current")
        self.buttons[name].add_class("current")
        self.current = name
        self.changed()


def present(widget: w.Box, still: str, plain: str) -> None:
    """Show a widget and, in an output of its own, a picture of it for when there is no kernel.

    JupyterLab ignores a fallback beside a dead widget. Each of the two hides the other.
    """
    mark = f"wb-still-{widget.model_id}"
    hiding = f"<style>.{mark}, {_OUTPUT}:has(.{mark}) {{ display: none }}</style>"
    widget.children = [*widget.children, Panel(html=hiding)]
    dead = f"{_OUTPUT}:has(+ {_OUTPUT} .{mark}):not(:has(.wb-frame)) {{ display: none }}"
    still = f'<div class="{mark} tex2jax_ignore mathjax_ignore"><style>{dead}</style>{still}</div>'
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    for bundle in ({WIDGET_VIEW: view}, {"text/html": still, "text/plain": plain}):
        display(bundle, raw=True)  # type: ignore[no-untyped-call]
