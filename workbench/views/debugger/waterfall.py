"""The Time tab: when each node, model call and tool ran, and what a call's time went on."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from markupsafe import Markup

from workbench.common.node_path import NodePath
from workbench.history.history import EDIT
from workbench.store.events import ToolEvent
from workbench.store.records import CallRecord
from workbench.views.debugger import middleware
from workbench.views.debugger.panels import Panels
from workbench.views.markup import ROOM, button, join, muted, spaced, tag

MOST_ROWS = 60
PHASES = ("waiting", "loading", "reading", "writing")


@dataclass
class Span:
    kind: str  # node, call or tool
    name: str
    step: int
    end: float
    seconds: float
    phases: dict[str, float] = field(default_factory=dict)  # in seconds
    note: str = ""

    @property
    def start(self) -> float:
        return self.end - self.seconds


def html(panels: Panels, at: int) -> Markup:
    """Up to step `at`. The time for which the run stood still between steps is left out."""
    spans = [span for step in range(panels.reach(at) + 1) for span in _spans(panels, step)]
    if not spans:
        return muted("No node has run yet.")
    shown = spans[-MOST_ROWS * (panels.room // ROOM) :]
    clock, worked_until, starts = 0.0, 0.0, {}
    for span in sorted(shown, key=lambda span: span.start):
        worked_until = max(worked_until, span.start)
        starts[id(span)] = clock - (worked_until - span.start)
        clock += max(0, span.end - worked_until)
        worked_until = max(worked_until, span.end)
    rows = [_row(span, starts[id(span)], clock or 1) for span in shown]
    key = (spaced(tag("span", "", f"bar key {phase}"), muted(phase)) for phase in PHASES)
    parts = [tag("div", spaced(tag("b", _duration(clock)), muted("without pauses ·"), *key))]
    if earlier := len(spans) - len(shown):
        parts.append(
            muted(f"{earlier:,} earlier are left out") + panels.action("Show more", "more")
        )
    return join([*parts, tag("div", rows, "waterfall")])


def _spans(panels: Panels, step: int) -> Iterator[Span]:
    """Each node, followed by its model calls and tools."""
    inner = [(call.task, span_of(call)) for call in panels.calls[step]]
    for event in panels.events[step]:
        if isinstance(event, ToolEvent):
            span = Span("tool", event.tool, step, event.time, event.seconds)
            span.note = "" if event.source == "real" else event.source or ""
            inner.append((event.task, span))
    inner.sort(key=lambda pair: pair[1].start)
    rows = [row for row in panels.executions[step] if row.node != EDIT]
    for row in sorted(rows, key=lambda row: row.time - (row.seconds or 0)):
        own = [span for task, span in inner if task == row.task and span.end <= row.time]
        inner = [(task, span) for task, span in inner if span not in own]
        is_idle_middleware = middleware.is_node(row.node) and not own
        if not is_idle_middleware and not NodePath(row.node).name.startswith("__"):
            note = "" if row.status == "finished" else row.status
            # A node's own seconds leave out the time that its calls spent in the queue.
            seconds = max([row.seconds or 0, *(row.time - span.start for span in own)])
            yield Span("node", row.node, step, row.time, seconds, note=note)
        yield from own
    yield from (span for _, span in inner)  # Their nodes are still under way.


def span_of(call: CallRecord) -> Span:
    seconds = call.seconds + call.details.get("queued", 0)
    span = Span("call", call.model, call.step, call.time, seconds)
    if call.source != "live":
        span.note = "from the cache" if call.source == "cache" else "recorded"
        return span
    response = call.response or {}
    if told := _told(response):  # The rest was spent in our queue, or in the server's.
        span.phases = {"waiting": max(0, seconds - sum(told.values())), **told}
    elif queued := call.details.get("queued"):
        span.phases = {"waiting": queued}
    notes = [f"{name} {_duration(part)}" for name, part in span.phases.items() if part >= 0.001]
    if (cached := _cached_tokens(response)) is not None and call.input_tokens:
        notes.append(f"{cached / call.input_tokens:.0%} of the prompt was cached")
    span.note = " · ".join(notes)
    return span


def _told(response: dict[str, Any]) -> dict[str, float]:
    """Ollama gives nanoseconds, and llama.cpp milliseconds."""
    timings = response.get("timings") or {}
    seconds = {
        "loading": (response.get("load_duration") or 0) / 1e9,
        "reading": (response.get("prompt_eval_duration") or 0) / 1e9
        or (timings.get("prompt_ms") or 0) / 1e3,
        "writing": (response.get("eval_duration") or 0) / 1e9
        or (timings.get("predicted_ms") or 0) / 1e3,
    }
    return {phase: part for phase, part in seconds.items() if part}


def _cached_tokens(response: dict[str, Any]) -> int | None:
    details = (response.get("usage") or {}).get("prompt_tokens_details") or {}
    cached: int | None = details.get(
        "cached_tokens", (response.get("timings") or {}).get("cache_n")
    )
    return cached


def _row(span: Span, start: float, whole: float) -> Markup:
    phases = (
        tag("span", "", f"bar {name}", style=f"width:{part / (span.seconds or 1):.1%}")
        for name, part in span.phases.items()
    )
    place = f"margin-left:{start / whole:.1%};width:{span.seconds / whole:.1%}"
    track = [tag("div", phases, f"span {span.kind}", style=place), muted(span.note)]
    name = button(span.name, "go", span.step) if span.kind == "node" else span.name
    return join(
        [
            tag("div", name, span.kind),
            tag("div", track),
            tag("div", _duration(span.seconds), "took"),
        ]
    )


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"
