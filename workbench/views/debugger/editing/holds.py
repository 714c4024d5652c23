"""The card on which the user decides what a held fork does."""

from typing import Any

from markupsafe import Markup

from workbench.errors import WorkbenchError
from workbench.models.policy import Hold, Stub
from workbench.models.request import key_of
from workbench.run import Run
from workbench.views import snippets
from workbench.views.debugger.editing import parts
from workbench.views.debugger.editing.editors import Typed
from workbench.views.markup import button, choice, fold, muted, tag, text_box


def _held(run: Run) -> Hold | None:
    return run._history.position().held if run.status == "paused" else None


def _id(run: Run, hold: Hold) -> str:
    return f"hold{key_of(run.id, hold.place)[:8]}"


def card(run: Run) -> Markup:
    hold = _held(run)
    if hold is None:
        return Markup()
    id, is_tool = _id(run, hold), hold.kind == "tool"
    hint = "what the tool returns" if is_tool else 'what the node writes: {"field": "value"}'
    formats = choice(f"{id} format", {"text": "as text", "json": "as JSON"}, "text", "Format")
    give = [
        text_box(id, "", "Result", hint),
        formats if is_tool else "",
        button("Give a result", "decide", f"{id} give", "primary once"),
        button("Run it for real", "decide", f"{id} real", "plain once"),
    ]
    body = [
        tag("b", f"Held: {hold}"),
        tag("div", muted("A fork is a rehearsal, so this has not happened.")),
        tag("div", give, "wb-actions"),
        fold(
            "Decide for every such call",
            [
                snippets.code(snippets.bench_of(run) + line.removeprefix("bench"))
                for line in hold.advice().splitlines()
            ],
        ),
    ]
    return tag("div", body, "wb-form", data_reveal=id)


def decision(run: Run, pressed: str, typed: Typed) -> tuple[str, Stub | None]:
    """The hold's place, and what is to stand in for it. A click on an outdated card is refused."""
    id, choice = pressed.split()
    hold = _held(run)
    if hold is None or _id(run, hold) != id:
        raise WorkbenchError("That is no longer held. Nothing was done.")
    if choice == "real":
        return hold.place, None
    words = typed.get(id, "")
    if not words.strip():
        raise WorkbenchError("Type the result first.")
    is_json = hold.kind == "node" or typed.get(f"{id} format") == "json"
    result = parts.from_json(words) if is_json else words
    if hold.kind == "node" and not isinstance(result, dict):
        raise WorkbenchError('A node writes fields. Give them as {"field": "value"}.')

    def given(*args: Any, **kwargs: Any) -> Any:
        return result

    return hold.place, given
