"""A run at one step, as HTML. The debugger and the exported page both show these."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from langgraph.constants import END
from markupsafe import Markup

from workbench.common.node_path import NodePath
from workbench.common.properties import cached_property
from workbench.engine.task_table import Task
from workbench.experiments.results import phrases
from workbench.history import failures
from workbench.history.findings import Finding, findings_of
from workbench.history.glance import Glance
from workbench.history.history import EDIT
from workbench.history.plain import short
from workbench.history.structure import Node
from workbench.run import Run
from workbench.store.events import Event, GuardEvent
from workbench.store.records import CallRecord, Entry, StepRecord
from workbench.views import markup, snippets
from workbench.views.debugger import middleware
from workbench.views.diagram import Layout, Look, Pair
from workbench.views.markup import Renderer, button, fold, join, muted, pill, spaced, tag
from workbench.views.values import as_json, spelt

CORRECTED = "corrected here"  # What the marked node wrote is a proof's, and not its own.
_CAUGHT = ("failed_call", "tool_error")  # findings of failures that the graph went on after
_E = TypeVar("_E", bound=Entry)


class Mark(NamedTuple):
    """A step to point out, and a node that ran in it."""

    step: int
    node: str
    caption: str = ""  # under the node's name
    kind: str = "marked"  # in red. "suspected" is amber, and "corrected" green.


class Stored(NamedTuple):
    value: Any
    items: list[str]  # of a list, a text for each item that is equal where the items are


class Panels:
    """Reads the journals once. Make a new one when the run has moved."""

    def __init__(
        self,
        run: Run,
        buttons: bool = False,
        mark: Mark | None = None,
        earlier: "Panels | None" = None,
    ) -> None:
        self.run, self.driver = run, run._driver
        self.history: Glance = Glance(run._history, earlier.history if earlier else None)
        self.buttons, self.mark = buttons, mark
        self.room = markup.ROOM  # for each value
        self.position, self.status = self.history.standing(), run.status
        self.last = self.position.step
        self.executions = _by_step(self.history.executions(with_start=True))
        self.calls = _by_step(self.history.calls())
        self.events = _by_step(self.history.events(Event))
        self._messages: dict[object, Markup] = {}
        # A step is compared with the one before it, which was read just now.
        self.read = lru_cache(maxsize=2 * len(self.history.structure.fields) + 8)(self._read)

    def _read(self, ref: str | None) -> Stored:
        """The items of a list are decoded once, however many of its versions are read."""
        if ref is None:
            return Stored(None, [])
        if (items := self.history.items(ref)) is not None:
            return Stored(list(map(self.history.item, items)), items)
        value = self.history.read({ref: ref})[ref]
        return Stored(value, list(map(spelt, value)) if isinstance(value, list) else [])

    def action(self, words: str, act: str, arg: object = "") -> Markup:
        return button(words, act, arg) if self.buttons else Markup()

    def renderer(self) -> Renderer:
        return Renderer(self.room, more=self.action("Show more", "more"), drawn=self._messages)

    def reach(self, at: int) -> int:
        """The last step shown: at the head, also the one that failed or is under way."""
        return at + 1 if at == self.last else at

    def calls_until(self, at: int) -> list[CallRecord]:
        return [call for step in range(self.reach(at) + 1) for call in self.calls[step]]

    def results(self, step: int) -> list[StepRecord]:
        """The edits of a step, and its finished nodes outside any subgraph."""
        return [
            row
            for row in self.executions[step]
            if row.status in ("finished", "edited")
            and not NodePath(row.node).is_nested
            and not row.node.startswith("__")
        ]

    def nodes(self, step: int) -> list[str]:
        return [row.node for row in self.results(step) if row.node != EDIT]

    def writer(self, step: int, node: str) -> str:
        mark = self.mark
        is_marked = mark and mark.step == step and NodePath(mark.node).top == NodePath(node).top
        if mark and mark.caption == CORRECTED and is_marked:
            return f"the proof, in place of {mark.node}"
        return "an edit" if node == EDIT else node

    def before_middleware(self, at: int) -> int:
        """The latest step up to `at` in which more than the middleware ran."""
        while at > 1 and (nodes := self.nodes(at)) and all(map(middleware.is_node, nodes)):
            at -= 1
        return at

    @cached_property
    def found(self) -> list[Finding]:
        return [] if self.status == "running" else findings_of(self.history)

    def headline(self, at: int) -> Markup:
        past = pill(f"looking back at step {at}", "waiting") if at < self.last else ""
        status = pill(self.status, self.status)
        if self.status == "finished" and any(each.kind in _CAUGHT for each in self.found):
            status = pill("finished, with errors", "warning")
        return spaced(status, self._standing, past)

    @cached_property
    def _standing(self) -> str:
        names = ("middleware" if middleware.is_node(it) else it for it in self.position.next)
        upcoming = short(", ".join(dict.fromkeys(names)), 60)
        joint = {"paused": "before", "failed": "at", "waiting": "in"}.get(self.status, "")
        calls = self.calls_until(self.last)
        known = sum(call.known_tokens for call in calls)
        total = phrases.count(known, "token")
        if any(call.tokens is None for call in calls):
            total = f"at least {total}" if known else "tokens unknown"
        step = self.last + (self.status == "failed")
        parts = [f"{joint} {upcoming}" if upcoming else "", f"step {step}", total]
        return " · ".join(filter(None, parts))

    @cached_property
    def layout(self) -> Layout:
        rows = (row for rows in self.executions.values() for row in rows)
        seen = {pair for row in rows for pair in transitions(row)}
        return Layout(self.history.structure, seen, live=True, is_folded=middleware.is_node)

    def looks(self) -> Iterator[dict[str | Pair, Look]]:
        """For each step in turn, what looks different on the diagram from the step before."""
        visits, spent = Counter[str](), Counter[str]()
        outcomes: dict[str, str] = {}
        guarded: set[str] = set()
        lasting = {
            "breakpoint": set(self.driver.breakpoints),
            "flagged": {finding.node for finding in self.found},
        }
        if self.mark:
            lasting[self.mark.kind] = {self.mark.node}
        upcoming = set[str]().union(*lasting.values())  # so that they are painted in step 0
        for at in range(self.last + 1):
            changed: dict[str | Pair, Look] = {}
            touched = set(upcoming)
            for step in range(at, self.reach(at) + 1):
                for row in self.executions[step]:
                    changed |= dict.fromkeys(transitions(row), Look("taken"))
                    if row.status in ("finished", "failed"):
                        outcomes[row.node] = "visited" if row.status == "finished" else "failed"
                        visits[row.node] += row.status == "finished"
                for call in self.calls[step]:
                    spent[call.node] += call.known_tokens
                guarded |= {
                    event.node for event in self.events[step] if isinstance(event, GuardEvent)
                }
                entries = (*self.executions[step], *self.calls[step], *self.events[step])
                touched |= {entry.node for entry in entries}
            upcoming = set(self.position.next if at == self.last else self.nodes(at + 1))
            marks = {**lasting, "guarded": guarded, "next": upcoming}
            for node in touched | upcoming:
                classes = [name for name, nodes in marks.items() if node in nodes]
                caption = "next" if node in upcoming else ""
                if node in upcoming and outcomes.get(node) == "failed":
                    caption = "failed"
                elif visits[node]:
                    cost = f" · {spent[node]:,} tokens" if spent[node] else ""
                    caption = f"×{visits[node]}{cost}"
                changed[node] = Look(" ".join([outcomes.get(node, ""), *classes]), caption)
            yield changed

    def diagram(self, at: int, selected: str = "") -> Markup:
        looks: dict[str | Pair, Look] = {}
        for _, changed in zip(range(at + 1), self.looks(), strict=False):
            looks |= changed
        if self.mark and self.mark.caption:
            looks[self.mark.node] = looks[self.mark.node]._replace(caption=self.mark.caption)
        look = looks.get(selected, Look())
        looks[selected] = look._replace(classes=f"{look.classes} selected")
        return self.layout.painted(looks)

    @cached_property
    def described(self) -> dict[NodePath, Node]:
        return {NodePath(name): node for name, node in self.history.structure.walk()}

    def node(self, name: str) -> Markup:
        node = self.described.get(NodePath(name))
        if node is None:
            return spaced(
                muted("Click a node or an edge."),
                self.action("Flow of data", "flow"),
                self.action("Switch width", "widen"),
            )
        switch = "Remove breakpoint" if name in self.driver.breakpoints else "Set breakpoint"
        lines = [spaced(tag("b", name), self.action(switch, "toggle_break", name))]
        for verb, fields in (("reads", node.reads), ("writes", node.writes)):
            if fields:
                lines.append(spaced(muted(verb), ", ".join(fields)))
        events = (event for events in self.events.values() for event in events)
        guards = [event for event in events if isinstance(event, GuardEvent) and event.node == name]
        for event in guards[-3:]:
            when = button(f"◆ step {event.step}", "go", event.step)
            lines.append(spaced(when, event.reason))
        return join(tag("div", line) for line in lines)

    def trouble(self) -> Markup:
        """Why the run failed or paused, and anything else that the user must be told."""
        notices = [markup.notice(each) for each in self.history.notices()[-3:]]
        if self.status == "failed":
            notices.insert(0, self._failure())
        elif self.position.message and not self.position.held:  # A hold has a card.
            notices.insert(0, markup.notice(self.position.message, "info"))
        if self.buttons and self.driver.graph is None and self.status != "finished":
            cure = f"To go on, give it in a cell: {snippets.opening(self.run)}"
            notices.append(
                markup.notice(f"This branch was opened without its graph. {cure}", "info")
            )
        if self.position.answers and self.status in ("paused", "waiting"):
            given = short(", ".join(map(as_json, self.position.answers.values())), 200)
            then = "Step or Continue delivers it." if self.status == "paused" else "More are open."
            notices.append(markup.notice(f"Answered {given}. {then}", "info"))
        return join(notices)

    @cached_property
    def failures(self) -> list[Task]:
        """The tasks that raised. A node that only holds one of them is left out."""
        if self.status != "failed" or failures.is_outage(self.position.message or ""):
            return []
        tasks = self.driver.tasks(self.last + 1)
        failed = [task for task in tasks if task.traceback]
        around = {node for task in failed for node in task.node.ancestors}
        return [task for task in failed if task.node not in around]

    def _failure(self) -> Markup:
        message = self.position.message or ""
        parts: list[object] = [failures.in_words(message)]
        if self.buttons:
            parts.append(button("Traceback", "tab", "Traceback") if self.failures else "")
            line = tag("code", f"{snippets.bench_of(self.run)}.open({self.run.id!r}).reload()")
            cure = ["Mend the code and press Reload, or run ", line]
            if failures.is_outage(message):
                cure = ["Once the server answers, press Continue."]
            parts.append(tag("div", muted(cure)))
        for task in [] if self.buttons else self.failures[:3]:
            details = tag("pre", task.traceback) + self.renderer().value(task.input)
            parts.append(fold(muted(f"Traceback and input of {task.node}"), details))
        return tag("div", parts, "notice failed")

    def findings(self) -> Markup:
        cards = []
        for each in self.found:
            wasted = muted(f"{each.wasted_tokens:,} tokens wasted") if each.wasted_tokens else ""
            go = button(f"Go to step {each.step}", "go", each.step)
            title = spaced(
                pill(each.kind.replace("_", " "), "waiting"), tag("b", each.node), wasted, go
            )
            cards.append(markup.card(title, [tag("div", each.message), muted(each.cure)]))
        if len(cards) > 1:
            cards.append(muted("One fault can cause several findings, whose tokens then overlap."))
        if cards:
            return join(cards)
        if self.status == "failed":
            cause = failures.in_words(self.position.message or "")
            return markup.notice(f"The run failed: {cause}", "failed")
        if self.status == "running":
            return muted("The run is checked when it pauses.")
        return muted("Nothing looks wrong so far.")


def _by_step(entries: Iterable[_E]) -> defaultdict[int, list[_E]]:
    by_step = defaultdict(list)
    for entry in entries:
        by_step[entry.step].append(entry)
    return by_step


def transitions(row: StepRecord) -> list[Pair]:
    if row.status != "finished":
        return []
    return [(row.node, NodePath(row.node).parent.child(target)) for target in row.routes or [END]]
