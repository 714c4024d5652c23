"""What the nodes did, as HTML: their model calls, tasks and tokens."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from workbench.engine.tasks import task_records
from workbench.history import frames
from workbench.history.history import Row
from workbench.run import Run
from workbench.store import tables
from workbench.views import markup
from workbench.views.markup import button, fold, muted, number, pill, tag, text
from workbench.views.panels import MOST_CARDS, Panels, call_tokens

_SOURCES = {"live": "live", "cache": "from the cache", "recording": "recorded"}
_FLAWS = {"length": "cut off", "aborted": "aborted", "error": "failed"}


def calls(panels: Panels, at: int) -> str:
    """The model calls, tool calls and guards of one step."""
    steps = sorted({at, panels.reach(at)}, reverse=True)
    cards = [card for step in steps for card in _activity(panels, step)]
    more = muted(f"{len(cards) - MOST_CARDS} more are in run.calls.") * (len(cards) > MOST_CARDS)
    asked = sorted({call.step for call in panels.counts})
    if not set(asked) & set(steps):
        nearest = sorted(sorted(asked, key=lambda step: abs(step - at))[:3])
        links = [button(f"See step {step}", "go", step) for step in nearest]
        more += tag("div", [muted(f"No model was called in step {at}."), *links], "event")
    return "".join(cards[:MOST_CARDS]) + more


def _activity(panels: Panels, step: int) -> Iterator[str]:
    cards = []
    for row in panels.history.rows(tables.calls, step=step):
        call = frames.call_record(row, panels.run._driver.gateway)
        used = f"{number(row.input_tokens)} in · {number(row.output_tokens)} out"
        title = [tag("b", text(row.node)), muted(f"{row.model} · {used} · {row.seconds:.1f} s")]
        title += [pill(_SOURCES[row.source])]
        title += [pill(_FLAWS[row.finish], "failed")] if row.finish in _FLAWS else []
        reply = (row.response or {}).get("message") or {"content": row.reply}
        said = (
            markup.notice(row.error, "failed")
            if row.error
            else markup.message({"role": "assistant", **reply})
        )
        cards.append(
            (row.time, markup.card(" ".join(title), [*map(markup.message, call["messages"]), said]))
        )
    for row in panels.history.rows(tables.events, step=step):
        node, data = tag("b", text(row.node)), row.data
        if row.kind == "tool":
            given = muted(repr(data["arguments"])[:120])
            use = f"{node} {text(data['tool'])} {given} {pill(data['status'])}"
            cards.append(
                (
                    row.time,
                    tag("div", fold(use, markup.prose(data["result"], False)), "event"),
                )
            )
        elif row.kind == "guard":
            words = f"{node} {pill(data['action'], 'waiting')} {text(data['reason'])}"
            cards.append((row.time, tag("div", words, "event")))
    return (card for _, card in sorted(cards))


def tasks(panels: Panels, at: int) -> str:
    cards = []
    for step in sorted({at, panels.reach(at)} - {0}, reverse=True):
        records = task_records(panels.run._driver, step)[:MOST_CARDS]
        nodes = Counter(task["node"] for task in records)
        for task in records:
            title = [
                tag("b", text(task["node"])),
                muted(f"step {step}"),
                pill(task["status"], task["status"]),
            ]
            if task.get("sent") or nodes[task["node"]] > 1:
                title.append(muted(markup.gist(task["input"])))
            if task.get("sent"):
                title.append(panels.action("Edit payload", "edit_task", task["id"]))
            elif task["status"] == "finished" and "/" not in task["node"]:
                title.append(panels.action("Run again on a fork", "rerun", task["id"]))
            body = [tag("pre", text(task["traceback"]))] if task.get("traceback") else []
            body += [
                fold(muted(part), markup.value(task[part]))
                for part in ("input", "writes")
                if task[part]
            ]
            cards.append(markup.card(" ".join(title), body))
    return "".join(cards) or muted("No node has run yet.")


def tokens(panels: Panels) -> str:
    nodes = defaultdict(list)
    for call in panels.counts:
        nodes[call.node].append(call)
    widest = max(
        (sum(call_tokens(call) or 0 for call in calls) for calls in nodes.values()), default=0
    )
    rows, scale = [], 160 / (widest or 1)
    for node, calls in nodes.items():
        bars = "".join(
            f'<span class="bar {side}" style="width:{scale * (count or 0):.0f}px"></span>'
            for side, count in zip(frames.TOKENS, _sums(calls), strict=True)
        )
        rows.append([text(node), *_figures(calls), bars])
    if not rows:
        return muted("No model has been called yet.")
    key = (
        f'<span class="bar {side} key"></span> {side.removesuffix("put_tokens")} '
        for side in frames.TOKENS
    )
    rows.append([tag("b", "all"), *_figures(panels.counts), "".join(key)])
    table = markup.table(["node", "calls", "in", "out", "sent live", ""], rows)
    return table + muted("Tokens that were not sent live came from the cache or a recording.")


def _sums(calls: list[Row]) -> list[int | None]:
    return [frames.total(getattr(call, side) for call in calls) for side in frames.TOKENS]


def _figures(calls: list[Row]) -> list[str]:
    sent = frames.total(call_tokens(call) for call in calls if call.source == "live")
    return [str(len(calls)), *map(number, [*_sums(calls), sent])]


def streaming(run: Run) -> str:
    """The replies that are being written."""
    return "".join(
        markup.card(
            f"{tag('b', text(call.node))} {muted(call.model)} "
            + pill("writing" if call.reply else "reading" if call.sent else "queued", "running"),
            [
                fold(muted("messages sent"), markup.value(call.messages)),
                tag("div", text(call.reply[-markup.FOLD :]), "text stream"),
            ],
        )
        for call in list(run._driver.scope.streaming)[:3]
    )
