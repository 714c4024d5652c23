"""The cards on which the user answers an `interrupt()`."""

import re
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from langgraph.types import Interrupt
from markupsafe import Markup

from workbench.errors import WorkbenchError
from workbench.run import Run
from workbench.views import markup
from workbench.views.debugger.editing import parts
from workbench.views.debugger.editing.editors import Editor, Typed
from workbench.views.markup import button, choice, join, muted, pill, spaced, tag, text_box
from workbench.views.values import as_json, spelt

_DECISIONS = ("approve", "edit", "reject", "respond")
_YES_OR_NO: list[tuple[str, Any]] = [("Yes", True), ("No", False)]
_NAMED_ANSWERS = re.compile(r"\b(yes|y)\W{0,2}(?:/| or )\W{0,2}(no|n)\b", re.IGNORECASE)


class Resumption(NamedTuple):
    """The value with which an `interrupt()` returns."""

    question_id: str
    value: Any


class Questions:
    """A card is kept, with what was typed in it, for as long as its question is the same."""

    def __init__(self) -> None:
        self._cards: dict[tuple[str, str], Card] = {}
        self._ids = count()

    @property
    def editors(self) -> list[Editor]:
        return [editor for card in self._cards.values() for editor in card.editors]

    def html(self, run: Run) -> Markup:
        self._cards = {
            key: self._cards.get(key) or _card_for(question, f"card{next(self._ids)}")
            for key, question in _open_questions(run).items()
        }
        return join(card.html() for card in self._cards.values())

    def answer(self, run: Run, button: str, typed: Typed) -> Resumption | None:
        """None while the card needs more clicks. A click on an outdated card is refused."""
        id, *details = button.split()
        for key in _open_questions(run):
            if (card := self._cards.get(key)) and card.id == id:
                return card.answer(details, typed)
        raise WorkbenchError("That question is no longer open. Nothing was answered.")


def _open_questions(run: Run) -> dict[tuple[str, str], Interrupt]:
    asked = run.interrupts if run.status == "waiting" else ()
    return {(run.id, spelt(question)): question for question in asked}


class Card:
    """A question of any kind, answered in text or JSON. `id` is unique among a view's cards."""

    def __init__(self, question: Interrupt, id: str) -> None:
        self.question, self.id = question, id
        self.editors: list[Editor] = []
        self.schema = getattr(question, "response_schema", None)  # Older LangGraphs have none.

    @property
    def options(self) -> list[tuple[str, Any]]:
        """The answers that take one click, each with its button's words."""
        match self.schema:
            case {"enum": [*values]}:
                return [(each if isinstance(each, str) else as_json(each), each) for each in values]
            case None if named := _NAMED_ANSWERS.search(as_json(self.question.value)):
                return [("Yes", named[1].lower()), ("No", named[2].lower())]
            case None | {"type": "boolean"}:
                return _YES_OR_NO
        return []

    def html(self) -> Markup:
        formats = choice(
            f"{self.id} format", {"text": "as text", "json": "as JSON"}, "text", "Format"
        )
        send = button("Answer", "answer", self.id, "primary")
        row = tag("div", [text_box(self.id, "", "Answer"), formats, send], "wb-actions")
        picks = [
            button(words, "answer", f"{self.id} {n}", "plain")
            for n, (words, _) in enumerate(self.options)
        ]
        if self.schema is None and self.options == _YES_OR_NO:
            picks.append(muted("answer with true or false"))
        asked = [tag("b", "The graph asks"), tag("div", markup.value(self.question.value))]
        chosen = tag("div", picks, "wb-actions") if picks else Markup()
        return self._framed([*asked, chosen, Markup() if picks and self.schema else row])

    def _framed(self, body: list[Markup]) -> Markup:
        return tag("div", body, "wb-form", data_reveal=self.id)

    def answer(self, pressed: list[str], typed: Typed) -> Resumption | None:
        if pressed:
            return Resumption(self.question.id, self.options[int(pressed[0])][1])
        words = typed.get(self.id, "")
        if not words.strip():
            raise WorkbenchError('Type an answer first. For an empty one, give "" as JSON.')
        is_json = typed.get(f"{self.id} format") == "json"
        return Resumption(self.question.id, parts.from_json(words) if is_json else words)


@dataclass
class _Action:
    """A tool call that waits for approval."""

    name: str
    arguments: dict[str, Any]
    allowed: list[str]
    description: str
    decision: dict[str, Any] | None = None


class ApprovalCard(Card):
    """The request of LangChain's HumanInTheLoopMiddleware, for several calls at once or for one."""

    def __init__(self, question: Interrupt, id: str, actions: list[_Action], batched: bool) -> None:
        super().__init__(question, id)
        self.actions, self.batched = actions, batched
        self.editors = [Editor(action.arguments, action.name) for action in actions]

    def html(self) -> Markup:
        return self._framed([self._action(n) for n in range(len(self.actions))])

    def _action(self, n: int) -> Markup:
        action, name = self.actions[n], f"{self.id} {n}"
        title = ["May", tag("b", action.name), "run?"]
        if action.decision:
            title.append(pill(action.decision["type"], "finished"))
        editable = "edit" in action.allowed
        arguments = self.editors[n].html() if editable else markup.value(action.arguments)
        row = []
        if editable or "approve" in action.allowed:
            row.append(button("Approve", "answer", f"{name} approve", "primary once"))
        for kind, words in (("reject", "Reject"), ("respond", "Reply in its place")):
            if kind in action.allowed:
                row.append(button(words, "answer", f"{name} {kind}", "plain once"))
        if {"reject", "respond"} & set(action.allowed):
            row.append(text_box(name, "", f"Message about {action.name}", "what to tell the model"))
        # By default LangChain ends it with the call, which is shown anyway.
        about = action.description.removesuffix(f"Tool: {action.name}\nArgs: {action.arguments}")
        why = tag("div", muted(" ".join(about.split())))
        return tag("div", [spaced(*title), why, arguments, tag("div", row, "wb-actions")])

    def answer(self, pressed: list[str], typed: Typed) -> Resumption | None:
        n, kind = int(pressed[0]), pressed[1]
        self.actions[n].decision = self._decision(n, kind, typed)
        if not all(action.decision for action in self.actions):
            return None
        # Read again, since the arguments of an earlier call may have been changed after its click.
        kinds = [action.decision["type"] for action in self.actions if action.decision]
        decisions = [self._decision(n, kind, typed) for n, kind in enumerate(kinds)]
        return Resumption(
            self.question.id, {"decisions": decisions} if self.batched else decisions[0]
        )

    def _decision(self, n: int, kind: str, typed: Typed) -> dict[str, Any]:
        action, message = self.actions[n], typed.get(f"{self.id} {n}", "")
        if kind in ("approve", "edit"):
            arguments = self.editors[n].read(typed)
            if arguments is action.arguments and "approve" in action.allowed:
                return {"type": "approve"}
            return {"type": "edit", "edited_action": {"name": action.name, "args": arguments}}
        if kind == "respond" and not message.strip():
            raise WorkbenchError("Type the reply that the model should get in place of the result.")
        return {"type": kind, "message": message} if message.strip() else {"type": kind}


def _card_for(question: Interrupt, id: str) -> Card:
    match question.value:
        case {"action_requests": [*requests], "review_configs": [*configs]} if (
            requests and len(requests) == len(configs) and all(map(_is_call, requests))
        ):
            actions = [
                _action(request, config["allowed_decisions"])
                for request, config in zip(requests, configs, strict=True)
            ]
            return ApprovalCard(question, id, actions, batched=True)
        case {"type": "tool_approval"} if _is_call(question.value):
            action = _action(
                question.value, _allowed_by(getattr(question, "response_schema", None))
            )
            return ApprovalCard(question, id, [action], batched=False)
    return Card(question, id)


def _is_call(request: Any) -> bool:
    return isinstance(request, dict) and "name" in request and isinstance(request.get("args"), dict)


def _action(request: dict[str, Any], allowed: list[str]) -> _Action:
    return _Action(request["name"], request["args"], allowed, request.get("description", ""))


def _allowed_by(schema: Any) -> list[str]:
    """A request for one call gives its decisions only in the JSON Schema of the answer."""
    if not isinstance(schema, dict):
        return list(_DECISIONS)
    if "discriminator" in schema:
        return list(schema["discriminator"]["mapping"])
    return [schema["properties"]["type"]["const"]]
