"""The forms that edit a field of the blackboard, or the payload of a Send."""

from abc import ABC, abstractmethod
from typing import Any

from markupsafe import Markup

from workbench.errors import WorkbenchError
from workbench.run import Run
from workbench.views import markup
from workbench.views.debugger.editors import Editor, has_orphans
from workbench.views.markup import button, muted, spaced, tag
from workbench.views.values import gist


class Form(ABC):
    """It keeps to the run and the step at which it was opened, whatever is shown meanwhile."""

    def __init__(self, run: Run, title: Markup, editor: Editor, protected: bool) -> None:
        self.run, self.title, self.editor, self.protected = run, title, editor, protected
        self.id = editor.id

    @abstractmethod
    def preview(self, value: Any) -> str:
        """Check `value`, and say what applying it would do."""

    @abstractmethod
    def apply(self, value: Any) -> Run:
        """Returns the run that was changed."""

    def html(self) -> Markup:
        actions = [
            button("Apply", "apply", kind="primary"),
            button("Cancel", "cancel", kind="cancel"),
        ]
        foot = tag("div", [*actions, markup.slot("verdict")], "wb-actions")
        parts = [tag("div", self.title), self.editor.html(), foot]
        return tag("div", parts, "wb-form", data_typing="check", data_reveal=self.id)


class FieldForm(Form):
    """Editing the past forks, and so does editing a protected run."""

    def __init__(self, run: Run, at: int, field: str, protected: bool) -> None:
        self.history, self.at, self.field = run._history, at, field
        self.past = at < self.history.step
        self.ref = self.history.refs(at).get(field)
        kind = self.history.structure.fields[field]
        title = spaced(tag("b", field), muted(f"{kind} · at step {at}"))
        editor = Editor(self.history.state(at).get(field), field, kind)
        super().__init__(run, title, editor, protected)

    def preview(self, value: Any) -> str:
        now = self.history.step, self.history.refs(self.at).get(self.field)
        if not self.past and now != (self.at, self.ref):
            raise WorkbenchError(
                "The run has moved on since this form was opened, so it shows an old value. "
                "Copy what you need, and click Edit again."
            )
        upcoming = self.run._driver.preview_edit({self.field: value}, reroute=not self.past)
        if self.past or self.protected:
            words = f"This will fork the run at step {self.at}."
        else:
            words = f"Next: {', '.join(dict.fromkeys(upcoming)) or 'the end'}."
        if has_orphans(value):
            words += " A tool's result has lost its call, which most models refuse."
        return words

    def apply(self, value: Any) -> Run:
        self.preview(value)
        if self.past:
            return self.run.fork(at=self.at).edit({self.field: value})
        return (self.run.fork() if self.protected else self.run).edit({self.field: value})


class PayloadForm(Form):
    def __init__(self, run: Run, task_id: str, protected: bool) -> None:
        tasks = run._driver.tasks(run._history.step + 1)
        self.task = next(task for task in tasks if task.id == task_id)
        given = self.task.input
        title = spaced("Payload of the Send to", tag("b", self.task.node), muted(gist(given)))
        super().__init__(run, title, Editor(given.get("__root__", given), "payload"), protected)

    def preview(self, value: Any) -> str:
        return "This will fork the run." if self.protected else ""

    def apply(self, value: Any) -> Run:
        return (self.run.fork() if self.protected else self.run).edit_task(self.task.id, value)
