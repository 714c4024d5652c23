"""A run at one step, as HTML. The debugger and the exported page both show these."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import Any

from langgraph.constants import END

from workbench.engine.tasks import task_records
from workbench.experiments import verdict
from workbench.history import frames
from workbench.history.findings import finding_records
from workbench.history.history import EDIT, Row
from workbench.history.plain import short
from workbench.run import Run
from workbench.store import tables
from workbench.views import markup
from workbench.views.diagram import Layout
from workbench.views.markup import button, fold, muted, pill, tag, text

TIMELINE_REACH = 8  # steps on either side of the one shown
MOST_CARDS = 30
_EMPTY = ("", '""', "[]", "{}", "null", "false")  # Fields with these refs come last.


class Panels:
    """Reads the journals once. Make a new one when the run has moved."""

    def __init__(self, run: Run, buttons: bool = False) -> None:
        self.run, self.history, self.buttons = run, run._history, buttons
        self.position, self.status = self.history.position(), run.status
        self.last = self.position.step
        self.rows = self.history.rows(tables.steps, "step", "node", "status", "routes", "writes")
        self.counts = self.history.rows(tables.calls, "step", "node", "source", *frames.TOKENS)

    def action(self, words: str, act: str, arg: object = "") -> str:
        return button(words, act, arg) if self.buttons else ""

    def reach(self, at: int) -> int:
        """The last step shown: at the head, also the one that failed or is under way."""
        return at + (at == self.last)

    @cached_property
    def found(self) -> list[dict[str, Any]]:
        return [] if self.status == "running" else finding_records(self.history)

    @cached_property
    def _top(self) -> dict[int, list[Row]]:
        by_step = defaultdict(list)
        for row in self.rows:
            if (
                "/" not in row.node
                and row.node[:2] != "__"
                and row.status in ("finished", "edited")
            ):
                by_step[row.step].append(row)
        return by_step

    def _nodes(self, step: int) -> list[str]:
        return [row.node for row in self._top[step] if row.node != EDIT]

    def headline(self, at: int) -> str:
        upcoming = ", ".join(dict.fromkeys(self.position.next))
        joint = {"paused": "before", "failed": "at", "waiting": "in"}.get(self.status, "")
        tokens = [call_tokens(call) for call in self.counts]
        total = (
            f"{'at least ' * (None in tokens)}{verdict.count(sum(filter(None, tokens)), 'token')}"
        )
        parts = [f"{joint} {upcoming}" if upcoming else "", f"step {self.last}", total]
        past = pill(f"looking back at step {at}", "waiting") if at < self.last else ""
        return f"{pill(self.status, self.status)} {text(' · '.join(filter(None, parts)))} {past}"

    def diagram(self, at: int, selected: str = "") -> str:
        classes: dict[Any, list[str]] = defaultdict(list)
        visits, seen, spent = Counter[str](), set(), Counter[str]()
        for row in self.rows:
            shown, prefix = row.step <= self.reach(at), row.node[: row.node.rfind("/") + 1]
            if row.status == "finished":
                pairs = {(row.node, prefix + target) for target in row.routes or [END]}
                seen |= pairs
                visits[row.node] += shown
                classes |= {pair: ["taken"] for pair in pairs if shown}
            if shown and row.status in ("finished", "failed"):
                classes[row.node] = ["visited" if row.status == "finished" else "failed"]
        for call in self.counts:
            spent[call.node] += (call_tokens(call) or 0) * (call.step <= self.reach(at))
        marks = {
            "next": self.position.next if at == self.last else self._nodes(at + 1),
            "breakpoint": list(self.run._driver.breakpoints),
            "flagged": [finding["node"] for finding in self.found],
            "selected": [selected],
        }
        for mark, nodes in marks.items():
            for node in set(nodes):
                classes[node].append(mark)
        captions = {
            node: f"×{count}" + f" · {spent[node]:,} tokens" * bool(spent[node])
            for node, count in visits.items()
            if count
        }
        failed = {node: "failed" for node in marks["next"] if "failed" in classes[node]}
        captions = dict.fromkeys(marks["next"], "next") | captions | failed
        return Layout(self.history.structure, seen, live=True).painted(classes, captions)

    def node(self, name: str) -> str:
        node = dict(self.history.structure.walk()).get(name)
        if node is None:
            hint = muted("Click a node to see what it does, or to set a breakpoint.")
            return hint + self.action("Switch width", "widen")
        switch = "Remove breakpoint" if name in self.run._driver.breakpoints else "Set breakpoint"
        lines = [
            f"{tag('b', text(name))} {self.action(switch, 'toggle_break', name)}",
            text(node.doc),
        ]
        for verb, fields in (("reads", node.reads), ("writes", node.writes)):
            lines += [f"{muted(verb)} {text(', '.join(fields))}"] if fields else []
        return "".join(tag("div", line) for line in lines)

    def timeline(self, at: int) -> str:
        near = range(max(0, at - TIMELINE_REACH), min(self.last, at + TIMELINE_REACH) + 1)
        far = (step for jump in (25, 250) for step in (at - jump, at + jump))
        chips, previous = [], -1
        for step in sorted({0, *near, *(s for s in far if 0 < s < self.last), self.last}):
            words = ", ".join(n + f" ×{k}" * (k > 1) for n, k in Counter(self._nodes(step)).items())
            words = short(f"{step} {words}", 40) if step else "start"
            words += " ✎" * any(row.node == EDIT for row in self._top[step])
            chips += [muted("…")] * (step > previous + 1)
            chips.append(button(words, "go", step, "chip current" if step == at else "chip"))
            previous = step
        if at == self.last:  # Inside a subgraph the step stays the same, so show what has run.
            inner = [r.node for r in self.rows if r.step > at and r.status == "finished"]
            chips += [muted(f"› {node}") for node in inner if "/" in node and node[-2:] != "__"][
                -6:
            ]
        return tag("div", chips, "timeline")

    def blackboard(self, at: int) -> list[str]:
        """A piece for each field, with what the step did to it."""
        history = self.history
        now, before = history.refs(at), history.refs(at - 1) if at else {}
        pieces = []
        for name in sorted(history.structure.fields, key=lambda name: now.get(name, "") in _EMPTY):
            value = history.read({name: now[name]})[name] if name in now else None
            change, added_from, was = "", None, ""
            if at and now.get(name) != before.get(name):
                old = history.read({name: before[name]})[name] if name in before else None
                who = [r.node.replace(EDIT, "an edit") for r in self._top[at] if name in r.writes]
                change, added_from, was = self._change(old, value, name in before, name in now)
                change = pill(
                    f"{change} by {', '.join(dict.fromkeys(who))}" if who else change, "new"
                )
            size = (
                muted(verdict.count(len(value), "item"))
                if isinstance(value, list) and value
                else ""
            )
            actions = self.action("Edit", "edit", name) + self.action("History", "origin", name)
            head = [tag("b", text(name)), size, change, tag("span", actions, "actions")]
            body = (
                markup.value(value, added_from=added_from)
                if name in now
                else muted("not written yet")
            )
            size_class = "" if len(body) > 160 or "<ul" in body else " short"
            pieces.append(
                tag(
                    "div",
                    [tag("div", " ".join(head), "head"), tag("div", body + was, "body")],
                    f"field{size_class}",
                )
            )
        return pieces

    def _change(self, old: Any, new: Any, had: bool, has: bool) -> tuple[str, int | None, str]:
        """In words; where added items start; and what was lost."""
        if isinstance(new, list) and isinstance(old, list | None):
            old = old or []
            if repr(new[: len(old)]) == repr(old) and len(new) > len(old):
                return f"+{len(new) - len(old):,}", len(old), ""
            kept = set(map(repr, new))
            if gone := [item for item in old if repr(item) not in kept]:
                return (
                    "changed",
                    None,
                    fold(muted(f"{len(gone):,} removed or replaced"), markup.value(gone)),
                )
        was = fold(muted("before"), markup.value(old)) if had else ""
        if had and isinstance(old, int | float | str) and len(str(old)) < 30:
            was = muted(f" (was {old!r})")
        return "removed" if not has else "changed" if had else "written", None, was

    def inside(self) -> str:
        """The state of each subgraph that is paused before one of its nodes."""
        if not any("/" in node for node in self.position.next) or self.status == "running":
            return ""
        return "".join(
            markup.card(
                f"Inside, before {tag('b', text(task['node']))}", markup.value(task["input"])
            )
            for task in task_records(self.run._driver, self.last + 1)
            if "/" in task["node"] and task["status"] == "pending"
        )

    def origin(self, field: str) -> str:
        rows = [
            [
                button(f"step {row['step']}", "go", row["step"]),
                text(row["node"]),
                row["how"],
                markup.value(row["value"], depth=1),
            ]
            for row in self.run.origin(field).tail(MOST_CARDS).to_dict("records")
        ]
        title = f"Where {tag('b', text(field))} came from {button('Close', 'origin')}"
        return markup.card(title, markup.table(["", "node", "how", "value"], rows))

    def trouble(self) -> str:
        """Why the run failed or paused, and anything else that the user must be told."""
        notices = [markup.notice(each) for each in self.history.notices()[-3:]]
        if self.status == "failed":
            failed = [
                task
                for task in task_records(self.run._driver, self.last + 1)
                if task.get("traceback")
            ]
            details = "".join(
                fold(
                    muted(f"Traceback and input of {task['node']}"),
                    tag("pre", text(task["traceback"])) + markup.value(task["input"]),
                )
                for task in failed[:3]
            )
            notices.append(tag("div", text(self.position.message) + details, "notice failed"))
        elif self.position.message:
            notices.append(markup.notice(self.position.message, "info"))
        if self.position.answers and self.status in ("paused", "waiting"):
            given = short(", ".join(map(repr, self.position.answers.values())), 200)
            then = "Step or Continue delivers it." if self.status == "paused" else "More are open."
            notices.append(markup.notice(f"Answered {given}. {then}", "info"))
        return "".join(notices)

    def findings(self) -> str:
        cards = []
        for each in self.found:
            wasted = (
                muted(f"{each['wasted_tokens']:,} tokens wasted") if each["wasted_tokens"] else ""
            )
            go = button(f"Go to step {each['step']}", "go", each["step"])
            title = f"{pill(each['kind'], 'waiting')} {tag('b', text(each['node']))} {wasted} {go}"
            cards.append(
                markup.card(title, [tag("div", text(each["message"])), muted(each["cure"])])
            )
        if len(cards) > 1:
            cards.append(muted("One fault can cause several findings, whose tokens then overlap."))
        return "".join(cards) or muted("Nothing looks wrong so far.")


def call_tokens(call: Row) -> int | None:
    count: int | None = frames.total([call.input_tokens, call.output_tokens])
    return count
