"""What the nodes did, as HTML: their model calls, tasks and tokens."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from markupsafe import Markup

from workbench.engine.task_table import Task
from workbench.experiments.results import phrases
from workbench.models.finishes import is_complete
from workbench.models.request import messages_of, reply_of
from workbench.models.scope import LiveCall
from workbench.store.events import GuardEvent, StubEvent, ToolEvent
from workbench.store.records import CallRecord
from workbench.views import markup
from workbench.views.debugger.panels import Panels
from workbench.views.markup import Renderer, button, fold, join, muted, number, pill, spaced, tag
from workbench.views.values import gist

MOST_CARDS = 30
MOST_STREAMS = 3
BAR = 160  # pixels, for the node with most tokens
Shown = ToolEvent | GuardEvent | StubEvent
_SOURCES = {"live": "live", "cache": "from the cache", "recording": "recorded"}
_FLAWS = {"length": "cut off", "aborted": "aborted", "error": "failed"}


def calls(panels: Panels, at: int) -> Markup:
    """The model calls, tool calls and guards of one step."""
    steps = range(panels.reach(at), panels.before_middleware(at) - 1, -1)
    entries: list[CallRecord | Shown] = []
    for step in steps:
        events = [event for event in panels.events[step] if isinstance(event, Shown)]
        theirs: list[CallRecord | Shown] = [*panels.calls[step], *events]
        entries += sorted(theirs, key=lambda entry: entry.time)
    cards = [
        _call(panels, entry) if isinstance(entry, CallRecord) else _event(panels, entry)
        for entry in entries[: _most_cards(panels)]
    ]
    cards.append(_left_out(panels, len(entries)))
    if not any(panels.calls[step] for step in steps):
        links = [button(f"See step {step}", "go", step) for step in _nearest_calls(panels, at)]
        cards.append(tag("div", [muted(f"No model was called in step {at}."), *links], "event"))
    return join(cards)


def _most_cards(panels: Panels) -> int:
    return MOST_CARDS * max(1, panels.room // markup.ROOM)


def _left_out(panels: Panels, count: int) -> Markup:
    rest = count - _most_cards(panels)
    if rest <= 0:
        return Markup()
    return muted(f"… and {rest:,} more") + panels.action("Show more", "more")


def _nearest_calls(panels: Panels, at: int) -> list[int]:
    """The step before and the step after in which a model was called, where there is one."""
    directions = range(at - 1, -1, -1), range(at + 1, panels.last + 2)
    found = (next(filter(panels.calls.get, steps), None) for steps in directions)
    return [step for step in found if step is not None]


def _call(panels: Panels, call: CallRecord) -> Markup:
    request, renderer = call.request, panels.renderer()
    title = spaced(tag("b", call.node), muted(f"{call.model} ·"), facts(call))
    return markup.card(title, [renderer.messages(messages_of(request)), reply(call, request)])


def facts(call: CallRecord) -> Markup:
    used = f"{number(call.input_tokens)} in · {number(call.output_tokens)} out"
    parts = [muted(f"{used} · {call.seconds:.1f} s"), pill(_SOURCES.get(call.source, call.source))]
    if not is_complete(call.finish):
        parts.append(pill(_FLAWS.get(call.finish, call.finish), "failed"))
    return spaced(*parts)


def reply(call: CallRecord, request: dict[str, Any]) -> Markup:
    """What the model said, thought and called."""
    if call.error:
        return markup.notice(call.error, "failed")
    said = reply_of(request, call.response)
    tool_calls = [{"name": each.name, "args": each.arguments} for each in said.tool_calls]
    message = {"role": "assistant", "content": said.text or call.reply, "thinking": said.thinking}
    return Renderer().message({**message, "tool_calls": tool_calls})


def _event(panels: Panels, event: Shown) -> Markup:
    node = tag("b", event.node)
    if isinstance(event, StubEvent):
        return tag("div", spaced(node, pill("stubbed")), "event")
    if isinstance(event, GuardEvent):
        return tag("div", spaced(node, pill(event.action, "guarded"), event.reason), "event")
    given = muted(gist(event.arguments, 120))
    labels = dict.fromkeys([event.source, event.status])
    pills = [pill(each) for each in labels if each not in (None, "ok", "cached")]
    use = spaced(node, event.tool, given, *pills)
    return tag("div", fold(use, panels.renderer().prose(event.result, markdown=False)), "event")


def tasks(panels: Panels, at: int) -> Markup:
    cards = []
    for step in range(panels.reach(at), max(0, at - 1), -1):
        theirs = panels.driver.tasks(step)
        nodes = Counter(task.node for task in theirs)
        cards += [_task(panels, task, nodes[task.node]) for task in theirs[: _most_cards(panels)]]
        cards.append(_left_out(panels, len(theirs)))
    return join(cards) or muted("No node has run yet.")


def again(task: Task) -> Markup:
    return button("Run again on a fork", "rerun", task.id, "link once")


def _task(panels: Panels, task: Task, siblings: int) -> Markup:
    title = [tag("b", task.node), muted(f"step {task.step}"), pill(task.status, task.status)]
    if task.sent or siblings > 1:
        title.append(muted(gist(task.input)))
    if task.sent:
        title.append(panels.action("Edit payload", "edit_task", task.id))
    elif task.status == "finished":
        title.append(again(task))
    body = [tag("pre", task.traceback)] if task.traceback else []
    for name, part in (("input", task.input), ("writes", task.writes)):
        if part:
            body.append(fold(muted(name), panels.renderer().value(part)))
    return markup.card(spaced(*title), body)


def tokens(panels: Panels, at: int) -> Markup:
    """Of the calls that had been made by step `at`."""
    made, nodes = panels.calls_until(at), defaultdict(list)
    if not made:
        return muted("No model has been called yet.")
    for call in made:
        nodes[call.node].append(call)
    widest = max(_known(_inputs(calls) + _outputs(calls)) for calls in nodes.values())
    rows = []
    for node, calls in nodes.items():
        bars = (
            tag("span", "", f"bar {side}", style=f"width:{BAR * _known(counts) // (widest or 1)}px")
            for side, counts in (("in", _inputs(calls)), ("out", _outputs(calls)))
        )
        rows.append([node, *_figures(calls), join(bars)])
    key = spaced(tag("span", "", "bar in key"), "in", tag("span", "", "bar out key"), "out")
    rows.append([tag("b", "all"), *_figures(made), key])
    notes = ["Tokens that were not sent live came from the cache or a recording."]
    if unknown := sum(call.tokens is None for call in made):
        notes.append(
            f"The server gave no count for {phrases.count(unknown, 'call')}, as after a Stop."
        )
    return markup.table(["node", "calls", "in", "out", "sent live", ""], rows) + muted(
        " ".join(notes)
    )


def _inputs(calls: list[CallRecord]) -> list[int | None]:
    return [call.input_tokens for call in calls]


def _outputs(calls: list[CallRecord]) -> list[int | None]:
    return [call.output_tokens for call in calls]


def _known(counts: Iterable[int | None]) -> int:
    return sum(filter(None, counts))


def _total(counts: list[int | None]) -> str:
    if None not in counts:
        return number(_known(counts))
    return f"at least {_known(counts):,}" if any(counts) else "unknown"


def _figures(calls: list[CallRecord]) -> list[str]:
    live = [call for call in calls if call.source == "live"]
    columns = _inputs(calls), _outputs(calls), _inputs(live) + _outputs(live)
    return [str(len(calls)), *map(_total, columns)]


def streaming(live: list[LiveCall], elsewhere: bool) -> Markup:
    """The replies that are being written."""
    where = "on another branch" if elsewhere else ""
    return join(_stream(call, where) for call in live[:MOST_STREAMS])


def _stream(call: LiveCall, where: str) -> Markup:
    if call.reply or call.thinking:
        doing = "writing" if call.reply else "thinking"
    else:
        doing = "reading" if call.sent else "queued"
    title = [tag("b", call.node), muted(f"{call.model} {where}"), pill(doing, "running")]
    body = [
        fold(muted("messages sent"), Renderer(room=0).messages(call.messages)),
        tag("div", tag("div", call.thinking[-markup.FOLD :], "thinking"), "tail"),
        tag("div", tag("div", call.reply[-markup.FOLD :], "text stream"), "tail"),
    ]
    return markup.card(spaced(*title), body)
