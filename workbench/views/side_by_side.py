"""Two runs side by side: the nodes at which they do different things, and how they end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from markupsafe import Markup

from workbench.history import failures
from workbench.history.diff import diff
from workbench.history.frames import with_visits
from workbench.history.history import EDIT, History
from workbench.store.records import StepRecord
from workbench.views import markup
from workbench.views.marks import as_words, sides, unshared
from workbench.views.markup import join, muted, tag

Texts = dict[str, str]  # by field. An empty name holds what happened instead.


class Half(NamedTuple):
    """What one of the two runs did at a node."""

    turn: History
    execution: StepRecord | None

    def wrote(self, fields: Sequence[str]) -> Texts:
        if self.execution is None:
            return {}
        if self.execution.status != "finished":
            return {"": failures.in_words(self.execution.error or self.execution.status)}
        refs = {name: ref for name, ref in self.execution.writes.items() if name in fields}
        return {name: as_words(item) for name, item in self.turn.read(refs).items()}


@dataclass(frozen=True)
class Visit:
    """One visit of a node, by both runs or by one."""

    turn: int  # from 1
    node: str
    ours: Half
    theirs: Half
    differs: bool
    changed: Sequence[str]

    @property
    def step(self) -> int:
        return next(half.execution.step for half in (self.ours, self.theirs) if half.execution)

    def cells(self, is_red: bool) -> tuple[Markup, Markup]:
        if self.node == EDIT:  # It is set against what the other run had there.
            turns = self.ours.turn, self.theirs.turn
            own, other = (turn.state(min(self.step, turn.step)) for turn in turns)
            return cells(*texts(own, other, self.changed), is_red)
        both = cells(self.ours.wrote(self.changed), self.theirs.wrote(self.changed), is_red)
        ours, theirs = (
            cell or muted("It wrote none of that." if half.execution else "This did not happen.")
            for cell, half in zip(both, (self.ours, self.theirs), strict=True)
        )
        return ours, theirs


def visits(our_turns: list[History], their_turns: list[History]) -> Iterator[Visit]:
    """A node inside a subgraph ends before the node around it, and so comes first."""
    for turn, (ours, theirs) in enumerate(zip(our_turns, their_turns, strict=False), start=1):
        if ours.id == theirs.id:
            continue
        own, others = _executions(ours), _executions(theirs)
        for row in diff(ours, theirs).to_dict("records"):
            key = row["node"], row["visit"]
            if key in own or key in others:
                halves = Half(ours, own.get(key)), Half(theirs, others.get(key))
                yield Visit(turn, row["node"], *halves, row["differs"], row["changed"])


def _executions(history: History) -> dict[tuple[str, int], StepRecord]:
    return {(each.node, number): each for each, number in with_visits(history.executions())}


def endings(ours: History, theirs: History, fields: Sequence[str] = ()) -> tuple[Texts, Texts]:
    """The `fields` of their states, or else those that differ. Of a chat, the last message."""
    own, other = (_state(each) for each in (ours, theirs))
    differing = [
        name for name in own | other if as_words(own.get(name)) != as_words(other.get(name))
    ]
    wanted = [name for name in differing if name in fields] or differing
    endings = texts(own, other, wanted, last=True)
    for ending, history in zip(endings, (ours, theirs), strict=True):
        if history.status() == "failed":
            ending.clear()
            ending[""] = failures.in_words(history.position().message or "It failed.")
    return endings


def texts(
    ours: dict[str, Any], theirs: dict[str, Any], fields: Sequence[str], last: bool = False
) -> tuple[Texts, Texts]:
    """Those of the `fields` that each has."""
    pairs = {name: unshared(ours.get(name), theirs.get(name), last) for name in fields}
    return (
        {name: words for name, (words, _) in pairs.items() if name in ours},
        {name: words for name, (_, words) in pairs.items() if name in theirs},
    )


def last_written(history: History) -> list[str]:
    return next((list(each.writes) for each in reversed(history.executions()) if each.writes), [])


def _state(history: History) -> dict[str, Any]:
    """Its output, if it has one, since that leaves out what is private to the graph."""
    output = history.position().output
    return output if isinstance(output, dict) else history.state(history.step)


def cells(ours: Texts, theirs: Texts, is_red: bool = True) -> tuple[Markup, Markup]:
    """Each with its fields, and the words marked that the other lacks."""
    drawn: tuple[list[Markup], list[Markup]] = [], []
    for name in ours | theirs:
        left, right = (each.get(name, "")[: markup.ROOM] for each in (ours, theirs))
        for cell, own, words in zip(drawn, (ours, theirs), sides(left, right, is_red), strict=True):
            if name in own:
                label = muted(f"{name}: ") if name else ""
                cell.append(tag("div", [label, words if own[name] else muted("empty")]))
    return join(drawn[0]), join(drawn[1])


def row(left: object, right: object, kind: str = "") -> Markup:
    return tag("tr", (tag("td", tag("div", cell)) for cell in (left, right)), kind)


def titles(left: str, right: str) -> Markup:
    return row(tag("b", left), tag("b", right), "caption")


def caption(words: object) -> Markup:
    return tag("tr", tag("td", words, colspan=2), "caption")


def table(rows: Sequence[Markup]) -> Markup:
    return tag("table", list(rows), "two-runs")
