"""The forms that edit a field of the blackboard, or the payload of a Send."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from markupsafe import Markup

from workbench.engine.task_table import Task
from workbench.errors import WorkbenchError
from workbench.run import Run
from workbench.views import markup
from workbench.views.debugger.editing.editors import Editor, has_orphans
from workbench.views.markup import button, is_message, muted, spaced, tag
from workbench.views.messages import Message
from workbench.views.values import gist, spelt

_OUTDATED = (
    "The run on screen has moved on since this form was opened, so it shows an old value. "
    "Copy what you need, and click Edit again."
)


class Shown(NamedTuple):
    """The run on screen. If it is `protected`, an edit goes to a fork."""

    run: Run
    protected: bool

    def editable(self) -> Run:
        return self.run.fork() if self.protected else self.run


class Form(ABC):
    """It acts on the branch that is on screen, provided that it has the value that was opened."""

    action = "Apply"  # the words of its button
    done = ""  # what to tell the user once it has been applied
    goes_on = False  # whether the run that `apply` returns is to be run at once

    def __init__(self, title: Markup, editor: Editor) -> None:
        self.title, self.editor, self.id = title, editor, editor.id

    @abstractmethod
    def preview(self, shown: Shown, value: Any) -> str:
        """Check `value`, and say what applying it would do."""

    @abstractmethod
    def apply(self, shown: Shown, value: Any) -> Run:
        """Returns the run that was changed."""

    def html(self) -> Markup:
        actions = [
            button(self.action, "apply", kind="primary"),
            button("Cancel", "cancel", kind="cancel"),
        ]
        foot = tag("div", [*actions, markup.slot("verdict")], "wb-actions")
        parts = [tag("div", self.title), self.editor.html(), foot]
        return tag("div", parts, "wb-form", data_typing="check", data_reveal=self.id)


class FieldForm(Form):
    """Editing the past forks. A user's message added to a finished chat is its next turn."""

    def __init__(self, run: Run, at: int, field: str) -> None:
        history, graph = run._history, run._driver.graph
        self.at, self.field, self.was_past = at, field, at < history.step
        self.ref, self.old = history.refs(at).get(field), history.state(at).get(field)
        kind = history.structure.fields[field]
        declared = graph.channels[field].ValueType if graph else Any  # type: ignore[union-attr]
        title = spaced(tag("b", field), muted(f"{kind} · at step {at}"))
        super().__init__(title, Editor(self.old, field, kind, declared))

    def preview(self, shown: Shown, value: Any) -> str:
        history = shown.run._history
        is_past = self.at < history.step
        is_there = self.at <= history.step and history.refs(self.at).get(self.field) == self.ref
        if not is_there or (is_past and not self.was_past):
            raise WorkbenchError(_OUTDATED)
        upcoming = shown.run._driver.preview_edit({self.field: value}, reroute=not is_past)
        self.goes_on = not is_past and shown.run.status == "finished" and self._asks(value)
        if self.goes_on:
            words = "This will send the new message."
        elif is_past or shown.protected:
            words = f"This will fork the run at step {self.at}."
        else:
            words = f"Next: {', '.join(dict.fromkeys(upcoming)) or 'the end'}."
        if has_orphans(value):
            words += " A tool's result has lost its call, which most models refuse."
        return words

    def _asks(self, value: Any) -> bool:
        if not (isinstance(value, list) and value and is_message(value[-1])):
            return False
        return Message.of(value[-1]).is_the_users and value[:-1] == self.old

    def apply(self, shown: Shown, value: Any) -> Run:
        self.preview(shown, value)
        if self.goes_on:
            return shown.run.send(Message.of(value[-1]).text)
        is_past = self.at < shown.run._history.step
        run = shown.run.fork(at=self.at) if is_past else shown.editable()
        return run.edit({self.field: value})


class TaskForm(Form):
    """Edits the input of a task that has yet to finish."""

    def __init__(self, run: Run, task_id: str, title: Markup, editor: Editor) -> None:
        super().__init__(title, editor)
        tasks = _upcoming(run)
        self.place = [task.id for task in tasks].index(task_id)  # A fork's tasks have other ids.
        self.opened = _identity(tasks[self.place])

    def task(self, run: Run) -> Task:
        for task in _upcoming(run)[self.place : self.place + 1]:
            if _identity(task) == self.opened:
                return task
        raise WorkbenchError(_OUTDATED)

    def preview(self, shown: Shown, value: Any) -> str:
        self.task(shown.run)
        return "This will fork the run." if shown.protected else ""


class PayloadForm(TaskForm):
    def __init__(self, run: Run, task_id: str) -> None:
        task = _task(run, task_id)
        title = spaced("Payload of the Send to", tag("b", task.node), muted(gist(task.input)))
        editor = Editor(task.input.get("__root__", task.input), "payload")
        super().__init__(run, task_id, title, editor)

    def apply(self, shown: Shown, value: Any) -> Run:
        self.preview(shown, value)
        run = shown.editable()
        return run.edit_task(self.task(run).id, value)


class InnerFieldForm(TaskForm):
    """A field of the subgraph in which the run stands."""

    def __init__(self, run: Run, task_id: str, field: str) -> None:
        task, self.field = _task(run, task_id), field
        title = spaced(tag("b", field), muted(f"inside {task.node.parent}"))
        super().__init__(run, task_id, title, Editor(task.input[field], field))

    def apply(self, shown: Shown, value: Any) -> Run:
        self.preview(shown, value)
        return shown.editable().edit({self.field: value})


def _upcoming(run: Run) -> list[Task]:
    tasks = run._driver.tasks(run._history.step + 1)
    return [task for task in tasks if task.status != "finished"]


def _task(run: Run, id: str) -> Task:
    for task in _upcoming(run):
        if task.id == id:
            return task
    raise WorkbenchError("That task has finished. To change it, run it again on a fork.")


def _identity(task: Task) -> tuple[int, str, str]:
    return task.step, task.node, spelt(task.input)
