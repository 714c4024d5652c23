"""The Chat tab: the conversation, the box that goes on with it, and editing an earlier message."""

from typing import Any

from langchain_core.messages import BaseMessage
from markupsafe import Markup

from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.run import Run, run_of
from workbench.views.debugger.editing.editors import Editor
from workbench.views.debugger.editing.forms import Form, Shown
from workbench.views.debugger.panels import Panels
from workbench.views.markup import ROOM, button, is_message, muted, spaced, tag, text_box
from workbench.views.messages import Message

NEWEST = 40  # messages that are shown before "Show more"
_NOT_YET = {
    "running": "The reply is under way.",
    "paused": "Continue finishes this turn.",
    "waiting": "Answer the question first.",
    "failed": "This turn has failed. Mend it, or edit your message.",
}


def field_of(history: History) -> str | None:
    """The field that holds the conversation: the first that the run began with messages in."""
    chats = (
        name
        for name, value in history.state(0).items()
        if isinstance(value, list) and value and all(map(is_message, value))
    )
    return next(chats, None)


def conversation(panels: Panels, at: int, field: str) -> Markup:
    """As it stood at step `at`."""
    messages = panels.read(panels.history.refs(at).get(field)).value or []
    first = max(0, len(messages) - NEWEST * (panels.room // ROOM))
    rows = [muted(f"{first:,} earlier") + panels.action("Show more", "more")] if first else []
    for n, message in enumerate(messages[first:], start=first):
        edit = button("Edit", "edit_message", n, label=f"Edit message {n + 1}")
        drawn = panels.renderer().value(message)
        rows.append(tag("div", [drawn, edit], "said"))
    return tag("div", rows, "wb-chat")


def box(name: str, status: str) -> Markup:
    """What is typed while a turn is under way is kept until it can be sent."""
    words = text_box(name, "", "Message", _NOT_YET.get(status, "Send a message"))
    disabled = "false" if status == "finished" else "true"
    send = tag("button", "Send", "primary", data_act="send", data_arg=name, aria_disabled=disabled)
    return tag("div", [words, send], "wb-composer")


class MessageForm(Form):
    """Forks at the step that added a message, with the new one in its place."""

    goes_on = True

    def __init__(self, run: Run, at: int, field: str, position: int) -> None:
        self.field, self.position = field, position
        self.message = run._history.state(at)[field][position]
        title = spaced(
            tag("b", f"Message {position + 1}"), muted("Apply forks there, and goes on.")
        )
        super().__init__(title, Editor(self.message, "message"))

    def preview(self, shown: Shown, value: Any) -> str:
        return ""

    def apply(self, shown: Shown, value: Any) -> Run:
        turn, step, messages, position = self._origin(shown.run._history)
        # The results of parallel tool calls are added together, and belong together.
        later = messages[position + 1 :] if Message.of(self.message).role == "tool" else []
        values = {self.field: [*messages[:position], value, *later]}
        run = run_of(shown.run._registry, turn)
        run._driver.preview_edit(values, reroute=False)  # A refused edit leaves no fork behind.
        return run.fork(at=step).edit(values)

    def _origin(self, history: History) -> tuple[History, int, list[Any], int]:
        """The first turn and step that have the message, with their messages and its position."""
        for turn in history.turns():
            for step in range(turn.step + 1):
                messages = turn.state(step).get(self.field) or []
                for position, message in enumerate(messages):
                    # Only LangChain's messages have ids, which tell two equal ones apart.
                    has_id = isinstance(message, BaseMessage) and message.id
                    if message == self.message and (has_id or position == self.position):
                        return turn, step, messages, position
        raise WorkbenchError("The branch on screen does not have this message.")
