"""The debugger's Prompt tab: change a node's prompt or model, and try it on a fork."""

from typing import TYPE_CHECKING

import ipywidgets as w

from workbench.run import Run
from workbench.store import tables
from workbench.views import markup
from workbench.views.markup import muted, tag, text
from workbench.views.prompt_edit import Attempt
from workbench.views.widgets import Panel, area, box, press

if TYPE_CHECKING:
    from workbench.views.debugger import Debugger


def prompt_form(view: "Debugger") -> w.Widget:
    attempt = Attempt.last(view.run, view.selected, view.at)
    if attempt is None:
        who = repr(view.selected) if view.selected else "No node"
        state = "has not called a model yet" if view.selected else "has called a model yet"
        return Panel(html=muted(f"{who} {state}. Step on, or click another node."))
    areas = {name: area(words) for name, words in attempt.texts.items()}
    model, result, more = w.Text(attempt.model, description="model"), Panel(), box("", across=True)

    def try_it() -> None:
        variant = attempt.variant({name: each.value for name, each in areas.items()}, model.value)
        fork = attempt.fork(variant)
        view.watch(fork)
        result.html, more.children = muted("Running on a fork…"), []
        try:
            fork.step()
        finally:
            view.watch(view.run)
            sides = [_side(attempt, *each) for each in (("original", view.run), ("fork", fork))]
            result.html = tag("div", sides, "sides")
        code = tag("pre", text(f"wb.{variant!r}"))
        more.children = [
            press(
                "Show as code", lambda: setattr(result, "html", tag("div", sides, "sides") + code)
            ),
            press("Open the fork", lambda: view.switch(fork)),
        ]

    parts = [Panel(html=f"{tag('b', text(attempt.node))} {muted(f'as in step {attempt.step}')}")]
    for name, each in areas.items():
        parts += [Panel(html=muted(attempt.hints[name])), each]
    go = press("Run on a fork", lambda: view.start(try_it), "code-fork", button_style="primary")
    return box("", [*parts, box("", [go, model], across=True), result, more])


def _side(attempt: Attempt, name: str, run: Run) -> str:
    calls = run._history.rows(tables.calls, step=attempt.step, node=attempt.node)
    replies = [
        muted(
            f"{markup.number(call.input_tokens)} in · {markup.number(call.output_tokens)} out"
            f" · {call.source}"
        )
        + tag("div", markup.prose(call.error or call.reply))
        for call in calls
    ]
    return tag("div", [tag("div", tag("b", name)), *replies], "card")
