"""From a prompt that was edited by hand to a fork on which that edit, and no other, is made."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from workbench.history.history import History
from workbench.models.overrides import system_position
from workbench.models.policy import CallEdit
from workbench.models.request import messages_of
from workbench.run import Run, fork_before
from workbench.store.events import PromptEvent
from workbench.store.records import CallRecord
from workbench.variant.record import Variant, for_node
from workbench.views.messages import Message


@dataclass(frozen=True)
class Text:
    """One text of a prompt, which can be edited."""

    title: str
    words: str
    # What an edit reaches: a template wherever it is used, a node's system message, or one call.
    reach: Literal["template", "system", "call"]
    template: str = ""
    message: int | None = None  # its position, unless it is a template or has yet to be added
    part: int | None = None  # in a message whose content is a list


class Attempt:
    """One model call, and the texts that made its prompt."""

    def __init__(self, run: Run, call: CallRecord) -> None:
        self.run, self.call, self.history = run, call, run._history
        self.messages = messages_of(call.request)
        self.was_edited = bool(call.details.get("edited_from"))
        self.texts = list(self._templates()) or list(self._messages())

    def _templates(self) -> Iterator[Text]:
        events = self.history.events(PromptEvent, step=self.call.step)
        prompts = {each.name: each for each in events if each.task == self.call.task}
        for name, prompt in prompts.items():
            title = f"Template {name!r}, which may use {', '.join(prompt.values)}"
            yield Text(title, prompt.template, "template", template=name)

    def _messages(self) -> Iterator[Text]:
        if self.call.key is None or not self.messages:  # Its request was never ours to change.
            return
        system, carries = system_position(self.messages), self._system_carries()
        if system is None and carries:
            yield Text("A system message to add", "", "system")
        for n, message in enumerate(self.messages):
            title, content = f"The {message.get('role')} message", message.get("content")
            if isinstance(content, list):
                for at, part in enumerate(content):
                    if part.get("type") == "text":
                        yield Text(title, part["text"], "call", message=n, part=at)
            elif content or not message.get("tool_calls"):
                reach: Literal["system", "call"] = "system" if n == system and carries else "call"
                yield Text(title, content or "", reach, message=n)

    def _system_carries(self) -> bool:
        """Whether `Variant.system` would replace this text alone, by all that the run has shown."""
        node = self.call.node
        reached = [call for call in self.history.calls() if for_node({node: ""}, call.node)]
        ours = _system_text(self.messages)
        return not self.was_edited and all(
            call.node == node and _system_text(messages) == ours
            for call in reached
            if (messages := messages_of(call.request))
        )

    def variant(self, edits: Mapping[Text, str], model: str) -> Variant:
        """The run's own, with those of the edits that other calls get too."""
        overrides, node = self.run.variant.overrides(), self.call.node
        for text, new in edits.items():
            if text.reach == "template":
                overrides.setdefault("prompts", {})[text.template] = new
            elif text.reach == "system":
                overrides.setdefault("system", {})[node] = new
        if model not in ("", self.call.model):
            models = overrides.get("model") or {}
            if isinstance(models, str):
                models = dict.fromkeys(self.history.structure.nodes, models)
            overrides["model"] = {**models, node: model}
        return Variant(**overrides)

    def edits_one_call(self, edits: Mapping[Text, str]) -> bool:
        return self.was_edited or any(text.reach == "call" for text in edits)

    def fork(self, edits: Mapping[Text, str], model: str) -> Run:
        """Paused before the tasks that the edits reach. Their siblings keep their results."""
        variant, call = self.variant(edits, model), self.call
        reached = [call] if variant == self.run.variant else siblings(self.history, call)
        tasks = list(dict.fromkeys(each.task for each in reached))
        own = (
            (CallEdit.of(call, self._edited_messages(edits)),) if self.edits_one_call(edits) else ()
        )
        return fork_before(self.run, tasks, call.step, variant=variant, edits=own)

    def _edited_messages(self, edits: Mapping[Text, str]) -> list[dict[str, Any]]:
        messages, added = list(self.messages), []
        for text, new in edits.items():
            if text.message is None:
                added.append({"role": "system", "content": new})
                continue
            content: Any = new
            if text.part is not None:
                content = list(messages[text.message]["content"])
                content[text.part] = {**content[text.part], "text": new}
            messages[text.message] = {**messages[text.message], "content": content}
        return [*added, *messages]


def siblings(history: History, call: CallRecord) -> list[CallRecord]:
    """The calls that its node made in its step."""
    return [
        each
        for each in history.store.calls.of(history.id, step=call.step)
        if each.node == call.node
    ]


def _system_text(messages: list[dict[str, Any]]) -> str | None:
    position = system_position(messages)
    return None if position is None else Message.of(messages[position]).text
