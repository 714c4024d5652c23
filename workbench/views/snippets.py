"""Code that a view offers. It uses the notebook's own names, so that it runs as pasted."""

import json
import sys
from collections.abc import Callable
from types import ModuleType

from markupsafe import Markup

from workbench.bench import Bench
from workbench.run import Run
from workbench.variant.record import Variant
from workbench.views.markup import tag

_LINES = {"+++": "file", "---": "file", "diff ": "file", "@@": "muted", "+": "plus", "-": "minus"}


def name_of(value: object) -> str | None:
    return _name(lambda each: each is value)


def bench_of(run: Run) -> str:
    return _name(lambda each: type(each) is Bench and each._registry is run._registry) or "bench"


def opening(run: Run) -> str:
    """The call that opens it, with its graph."""
    graph = run._driver.graph
    return f"{bench_of(run)}.open({run.id!r}, {(graph and name_of(graph)) or 'graph'})"


def _name(is_wanted: Callable[[object], bool]) -> str | None:
    """A variable, or else one of a module that was imported, or else a cell's result: `_7`."""
    variables = vars(sys.modules["__main__"]).copy()
    own = {name: item for name, item in variables.items() if not name.startswith("_")}
    modules = (
        (f"{name}.{inner}", item)
        for name, module in own.items()
        if type(module) is ModuleType
        for inner, item in vars(module).copy().items()
    )
    results = ((name, item) for name, item in variables.items() if name[1:].isdigit())
    places = (own.items(), modules, results)
    return next((name for place in places for name, item in place if is_wanted(item)), None)


def code(lines: str) -> Markup:
    return tag("div", [copy_button(lines), tag("pre", lines)], "snippet")


def variant(name: str, overrides: Variant) -> Markup:
    return code(f"import workbench as wb\n\n{name} = wb.{overrides!r}")


def copy_button(words: str) -> Markup:
    """As JSON, since HTML would change its line ends."""
    return tag("button", "Copy", "plain", data_copy=json.dumps(words))


def coloured(diff: str) -> Markup:
    def line(words: str) -> Markup:
        kind = next((kind for start, kind in _LINES.items() if words.startswith(start)), "")
        return tag("span", f"{words}\n", kind)

    return tag("pre", map(line, diff.splitlines()), "diff")
