"""The parts that the debugger and the experiment view are built from."""

from collections.abc import Callable, Iterable
from pathlib import Path

import anywidget
import ipywidgets as w
import traitlets
from IPython.display import display, update_display
from markupsafe import Markup

from workbench.views.markup import join, tag

STYLE = (Path(__file__).parent / "style.css").read_text(encoding="utf-8")
STYLE_TAG = tag("style", Markup(STYLE))
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_OUTPUT = ".jp-OutputArea-child"


class _Html(traitlets.Unicode[str, str]):
    """Text that is not `Markup` is escaped on its way to the page."""

    def validate(self, obj: object, value: object) -> str:
        return join([value])


class Panel(anywidget.AnyWidget):
    """HTML whose buttons call the methods of `owner` that are named `on_` and their `data-act`.

    Each of `slots` names a `markup.slot` in that HTML, which `fill` draws without the rest.
    """

    _esm = (Path(__file__).parent / "panel.js").read_text(encoding="utf-8")
    _css = STYLE
    html = _Html().tag(sync=True)
    rules = traitlets.Unicode().tag(sync=True)  # CSS that holds for as long as it is shown

    def __init__(
        self, owner: object = None, html: str = "", kind: str = "", slots: Iterable[str] = ()
    ) -> None:
        super().__init__(html=html)
        if traits := {f"slot_{name}": _Html().tag(sync=True) for name in slots}:
            self.add_traits(**traits)
        self.owner = owner
        self.typed: dict[str, str] = {}  # by the name of the input, as of the last click
        self.was_shown = False  # in a browser
        self.when_shown: Callable[[], object] = lambda: None  # for the first time
        self.when_gone: Callable[[], object] = lambda: None  # once no output shows it any more
        self.on_msg(lambda _, message, __: self.receive(**message))
        if kind:
            self.add_class(kind)

    def receive(self, act: str, arg: str = "", typed: dict[str, str] | None = None) -> None:
        self.typed = self.typed if typed is None else typed
        if act == "(shown)":
            if not self.was_shown:
                self.when_shown()
            self.was_shown = True
        elif act == "(gone)":
            self.when_gone()
        else:
            getattr(self.owner, f"on_{act}")(arg)

    def fill(self, **slots: str) -> None:
        with self.hold_sync():
            for name, html in slots.items():
                setattr(self, f"slot_{name}", html)


def box(kind: str, children: Iterable[w.Widget] = (), across: bool = False) -> w.Box:
    made = (w.HBox if across else w.VBox)(list(children))
    for name in kind.split():
        made.add_class(name)
    return made


def close(widget: w.DOMWidget) -> None:
    """With all that is inside it. ipywidgets keeps a widget alive until it is closed."""
    if widget.comm is None:
        return
    widget.close()
    widget.layout.close()
    for child in getattr(widget, "children", ()):
        close(child)
    if isinstance(widget, Panel):
        widget.when_gone()


def bundle_of(widget: w.Widget) -> dict[str, object]:
    return {WIDGET_VIEW: {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}}


def present(widget: w.Box | Panel, still: Markup, plain: str) -> Callable[[Markup, str], None]:
    """Show a widget and, in an output of its own, a picture of it for when there is no kernel.

    JupyterLab ignores a fallback beside a dead widget. Each of the two hides the other.
    The widget is closed when its output is cleared. Returns a function that replaces the picture.
    """
    mark = f"wb-still-{widget.model_id}"
    if isinstance(widget, Panel):
        panel = widget
    else:
        panel = Panel()
        widget.children = [*widget.children, panel]
    panel.rules = f".{mark}, {_OUTPUT}:has(.{mark}) {{ display: none }}"
    tidy = panel.when_gone

    def gone() -> None:
        close(widget)
        tidy()

    panel.when_gone = gone

    def bundle(still: Markup, plain: str) -> dict[str, str]:
        dead = f"{_OUTPUT}:has(+ {_OUTPUT} .{mark}):not(:has(.wb-frame)) {{ display: none }}"
        classes = f"{mark} tex2jax_ignore mathjax_ignore"
        html = tag("div", [tag("style", Markup(dead)), still], classes)
        return {"text/html": str(html), "text/plain": plain}

    def replace(still: Markup, plain: str) -> None:
        update_display(bundle(still, plain), raw=True, display_id=mark)  # type: ignore[no-untyped-call]

    display(bundle_of(widget), raw=True)  # type: ignore[no-untyped-call]
    display(bundle(still, plain), raw=True, display_id=mark)  # type: ignore[no-untyped-call]
    return replace
