"""The debugger's Prompt tab: change a node's prompt or model, and try it on a fork."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from markupsafe import Markup

from workbench.errors import WorkbenchError
from workbench.history import failures
from workbench.run import Run
from workbench.views import markup, snippets
from workbench.views.debugger import activity
from workbench.views.debugger.editing.editors import Typed
from workbench.views.debugger.editing.prompt_edit import Attempt, Text, siblings
from workbench.views.debugger.panels import Panels
from workbench.views.markup import button, fold, join, muted, pill, spaced, tag, text_box

OPEN_TEXTS = 3  # at the end of a long chat. Those between them and the first start folded.
_REACH = {
    "template": "An edit applies wherever it is used.",
    "system": "An edit applies to every call of this node.",
    "call": "An edit applies to this call alone.",
}


@dataclass
class Tried:
    """A fork on which an edited prompt runs."""

    attempt: Attempt
    fork: Run
    one_call: bool
    edits: dict[Text, str]
    draft: int
    done: bool = False

    def run(self) -> None:
        """Its step is run to the end, although the fork has the breakpoints of its original."""
        breakpoints = dict(self.fork._driver.breakpoints)
        for node in breakpoints:
            self.fork.clear_break(node)
        try:
            with suppress(Exception):  # The fork has then failed, and its card says why.
                self.fork.step()
        finally:
            for node, when in breakpoints.items():
                self.fork.break_at(node, when)
            self.done = True


class PromptTab:
    def __init__(self) -> None:
        self.attempt: Attempt | None = None
        self.chosen: int | None = None  # the id of one of a node's several calls in a step
        self.tried: Tried | None = None
        # What is typed belongs to a draft. Once that has gone to a fork, the boxes start another.
        self.draft, self._drafts = 0, count(1)

    def html(self, panels: Panels, at: int, node: str) -> Markup:
        """For the latest call of `node`, or of any node, up to step `at`."""
        calls = [call for call in panels.calls_until(at) if node in ("", call.node)]
        if not calls:
            self.attempt = None
            nobody = f"{node!r} has not called" if node else "No node has called"
            return muted(f"{nobody} a model yet. Step on, or click another node.")
        others = siblings(panels.history, calls[-1])
        call = next((each for each in others if each.id == self.chosen), others[-1])
        if not self.attempt or (self.attempt.run, self.attempt.call) != (panels.run, call):
            self.attempt = Attempt(panels.run, call)
        title = [tag("b", call.node), muted(f"as in step {call.step}")]
        for n, each in enumerate(others if len(others) > 1 else [], start=1):
            kind = "chip current" if each is call else "chip"
            title.append(button(f"call {n}", "choose_call", each.id, kind))
        if not self.attempt.texts:
            return tag("div", spaced(*title)) + muted(
                "This call has no prompt that can be changed."
            )
        boxes = [self._box(self.attempt, each) for each in self.attempt.texts]
        if len(earlier := boxes[1:-OPEN_TEXTS]) > 1:
            boxes[1:-OPEN_TEXTS] = [fold(muted(f"{len(earlier)} earlier"), join(earlier))]
        model = text_box(_model_name(self.attempt, self.draft), call.model, "model")
        go = button("Run on a fork", "try_prompt", kind="primary")
        actions = tag("div", [go, muted("model"), model], "wb-actions")
        form = tag("div", [tag("div", spaced(*title)), *boxes, actions], "wb-form bare")
        return form + markup.slot("tried")

    def _box(self, attempt: Attempt, each: Text) -> Markup:
        hint = tag("div", muted(f"{each.title}. {_REACH[each.reach]}"))
        return hint + text_box(_name(attempt, each, self.draft), each.words, each.title)

    def fork(self, typed: Typed) -> Tried:
        if (attempt := self.attempt) is None:
            raise WorkbenchError("There is no prompt to try.")
        edits = {
            each: new
            for each in attempt.texts
            if (new := typed.get(_name(attempt, each, self.draft), each.words)) != each.words
        }
        model = typed.get(_model_name(attempt, self.draft), "").strip()
        fork = attempt.fork(edits, model)
        self.tried = Tried(attempt, fork, attempt.edits_one_call(edits), edits, self.draft)
        self.draft = next(self._drafts)
        return self.tried

    def result(self) -> Markup:
        tried = self.tried
        if not tried or not self.attempt or tried.attempt.call != self.attempt.call:
            return Markup()
        if not tried.done:
            return muted("Running on a fork…")
        runs = {"original": tried.attempt.run, "fork": tried.fork}
        sides = tag("div", (_side(tried.attempt, *each) for each in runs.items()), "sides")
        sent = (
            muted(f"On the fork: {each.title}") + tag("pre", new)
            for each, new in tried.edits.items()
        )
        parts = [*sent, sides, button("Open the fork", "branch", tried.fork.id, "plain")]
        parts += [button("Go on editing that text", "redraft", tried.draft), *_remarks(tried)]
        return tag("div", parts, data_reveal=tried.fork.id)


def _name(attempt: Attempt, each: Text, draft: int) -> str:
    """The same text of the same node keeps what was typed over it, in any step."""
    identity = ascii((attempt.call.node, each.template, each.message, each.part, each.words))
    return f"prompt {draft} {hashlib.sha256(identity.encode()).hexdigest()[:16]}"


def _model_name(attempt: Attempt, draft: int) -> str:
    return f"model {draft} {attempt.call.node} {attempt.call.model}"


def _side(attempt: Attempt, name: str, run: Run) -> Markup:
    parts = [tag("div", tag("b", name))]
    for call in siblings(run._history, attempt.call):
        kept = name == "fork" and call.inherited
        parts.append(pill("kept from the original") if kept else activity.facts(call))
        parts.append(activity.reply(call, call.request))
    if name == "fork" and run._history.step < attempt.call.step:
        how = "has failed" if run.status == "failed" else f"is {run.status}"
        why = failures.in_words(run.message or "It has not finished the step.")
        parts.append(markup.notice(f"The fork {how}. {why}", run.status))
    return tag("div", parts, "card")


def _remarks(tried: Tried) -> list[Markup]:
    remarks = []
    calls = [
        call for call in siblings(tried.fork._history, tried.attempt.call) if not call.inherited
    ]
    if tried.one_call and any(call.details.get("edited_from") for call in calls):
        words = "The edited message went to this one call. Later calls send what the graph builds."
        remarks.append(tag("div", muted(words)))
    elif tried.one_call and calls:
        words = "The node sent a different request this time, so the edited message was not used."
        remarks.append(markup.notice(words))
    if tried.fork.variant.overrides():
        remarks.append(fold(muted("Show as code"), snippets.variant("variant", tried.fork.variant)))
    return remarks
