"""The debugger's forms: editing a value, and answering a question."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import ipywidgets as w
from langgraph.types import Interrupt

from workbench import loop
from workbench.errors import WorkbenchError
from workbench.views import editors, markup
from workbench.views.markup import muted, tag, text
from workbench.views.widgets import Panel, area, box, press

if TYPE_CHECKING:
    from workbench.views.debugger import Debugger


def edit_form(view: "Debugger", field: str) -> w.Box:
    """Edits a field at the step that is shown. Editing the past forks."""
    run, at = view.run, view.at
    past, kind = at < run._history.step, run._history.structure.fields[field]

    opened = run._history.step, run._history.refs(at).get(field)

    def preview(value: Any) -> str:
        if not past and opened != (run._history.step, run._history.refs(at).get(field)):
            raise WorkbenchError(
                "The run has moved on since this form was opened, so it shows an old value. "
                "Copy what you need, and click Edit again."
            )
        upcoming = loop.wait(run._driver.edit({field: value}, reroute=not past, apply=False))
        then = f"Next: {', '.join(dict.fromkeys(upcoming)) or 'the end'}."
        return (f"This will fork the run at step {at}." if past else then) + editors.orphans(value)

    def apply(value: Any) -> None:
        preview(value)
        view.switch((run.fork(at=at) if past else run).edit({field: value}))

    title = f"{tag('b', text(field))} {muted(kind)}"
    return _form(view, title, run._history.state(at).get(field), kind, preview, apply)


def payload_form(view: "Debugger", task: str) -> w.Box:
    run = view.run
    row = run.tasks().set_index("id").loc[task]
    given: Any = row["input"]
    title = f"Payload of the Send to {tag('b', text(row['node']))} {muted(markup.gist(given))}"
    value = given.get("__root__", given)
    return _form(view, title, value, "", lambda value: "", lambda value: run.edit_task(task, value))


def _form(
    view: "Debugger",
    title: str,
    value: Any,
    kind: str,
    preview: Callable[[Any], str],
    apply: Callable[[Any], object],
) -> w.Box:
    def attempt(work: Callable[[], str]) -> None:
        try:
            verdict.html = muted(work())
        except WorkbenchError as error:
            verdict.html = markup.notice(error, "failed")

    def applied() -> str:
        apply(read())
        view.close_form()
        return ""

    def check() -> None:
        view.start(lambda: attempt(lambda: preview(read())), queue=True)

    verdict = Panel()
    widget, read = editors.editor(value, kind, check)
    ok = press(
        "Apply", lambda: view.start(lambda: attempt(applied), queue=True), button_style="primary"
    )
    actions = box("", [ok, press("Cancel", view.close_form)], across=True)
    return box("wb-form", [Panel(html=tag("div", title, "form-title")), widget, verdict, actions])


def answer_form(view: "Debugger", question: Interrupt) -> w.Box:
    run, reply = view.run, area(rows=1)
    as_json = w.Checkbox(description="as JSON", indent=False, layout={"width": "auto"})

    def answer() -> None:
        if not reply.value.strip():
            raise WorkbenchError('Type an answer first. For an empty one, give "" as JSON.')
        run.answer(editors.parsed(reply.value) if as_json.value else reply.value, question.id)

    asked = Panel(html=tag("b", "The graph asks") + tag("div", markup.value(question.value)))
    send = press("Answer", lambda: view.start(answer), button_style="primary")
    return box("wb-form", [asked, box("", [reply, as_json, send], across=True)])
