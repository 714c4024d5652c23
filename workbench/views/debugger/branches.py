"""The list of branches, and two of them side by side."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from markupsafe import Markup

from workbench.engine import policies
from workbench.experiments.results import phrases
from workbench.history.history import EDIT, History
from workbench.history.plain import short
from workbench.run import Run
from workbench.store.records import RunRecord
from workbench.views import side_by_side
from workbench.views.debugger import middleware
from workbench.views.debugger.panels import Mark
from workbench.views.markup import button, choice, join, muted, pill, spaced, tag

SIDE_BY_SIDE = "Side by side"
MOST_VISITS = 200  # of nodes, side by side


class Side(NamedTuple):
    """A run that a debugger was opened to show. It stays in the list, and is never changed."""

    name: str
    newest: Run  # the last turn of its conversation
    turn: Run  # the one to show first
    mark: Mark | None = None


class BranchList:
    """Each branch says where it forked, what changed and how it ended."""

    def __init__(self, sides: Sequence[Side]) -> None:
        self._sides = {side.newest.id: side for side in sides}
        self._words: dict[tuple[str, int, str], str] = {}  # by run, revision and status
        self.options: dict[str, str] = {}  # by run, as last drawn

    def html(self, history: History) -> Markup:
        known, self._words, self.options = self._words, {}, {}
        records = [side.newest._history.row() for side in self._sides.values()]
        for run in [*records, *(branch.run for branch in history.branches())]:
            key = run.id, run.revision, run.status
            words = known.get(key) or self._described(History(history.store, run.id), run)
            self.options[run.id] = self._words[key] = words
        has_others = len(self.options) > 1
        both = button(SIDE_BY_SIDE, "tab", SIDE_BY_SIDE) if has_others else ""
        return spaced(
            both, muted("branch"), choice("", self.options, history.id, "branch", "branch")
        )

    def switch(self, shown: Run) -> Markup:
        """Says which of the sides is on screen."""
        if not self._sides:
            return Markup()
        chips = [
            button(side.name, "branch", id, "chip current" if id == shown.id else "chip")
            for id, side in self._sides.items()
        ]
        if shown.id not in self._sides:
            chips.append(tag("span", self.options[shown.id].partition(" · ")[0], "chip current"))
        return spaced(muted("On screen:"), *chips)

    def side_by_side(self, ours: History, chosen: str) -> Markup:
        """Beside the `chosen` branch, or else the one that it came from, or else the first."""
        others = {id: words for id, words in self.options.items() if id != ours.id}
        wanted = (chosen, _first_turn(ours).origin.parent or "", *others)
        if (other := next((id for id in wanted if id in others), None)) is None:
            return muted("There is no other branch. Fork makes one.")
        theirs = History(ours.store, other)
        heads = (
            choice("", self.options, ours.id, "left branch", "left"),
            choice("", others, other, "right branch", "right"),
        )
        # As in a diff, the older is red.
        is_red = ours.origin.created < theirs.origin.created
        last = side_by_side.last_written(ours) + side_by_side.last_written(theirs)
        endings = side_by_side.cells(*side_by_side.endings(ours, theirs, last), is_red)
        rows = [
            side_by_side.row(*heads, "heads"),
            side_by_side.caption(tag("b", "How they end" if any(endings) else "They end the same")),
            side_by_side.row(
                *(_cost(each) + end for each, end in zip((ours, theirs), endings, strict=True))
            ),
            *_steps(ours.turns(), theirs.turns(), is_red),
        ]
        return tag("div", side_by_side.table(rows), "wb-wide")

    def _described(self, newest: History, record: RunRecord) -> str:
        side = self._sides.get(record.id)
        parts = [side.name if side else _name(newest)]
        first = _first_turn(newest)
        origin = first.origin
        if policies.REAL in origin.setup:
            parts.append("real")
        is_fork = origin.forked_at is not None and not side
        if is_fork and origin.parent and first.store.runs.find(origin.parent):
            parent = History(first.store, origin.parent)
            source = self._sides[parent.id].name if parent.id in self._sides else _name(parent)
            parts.append(f"from {source} at step {origin.forked_at}")
            parts.append(", ".join(_changes(first, parent)))
        parts.append(_ending(newest))
        return " · ".join(filter(None, [*parts, newest.id]))


def _cost(history: History) -> Markup:
    turns = history.turns()
    calls = [call for turn in turns for call in turn.calls()]
    tokens = phrases.count(sum(call.known_tokens for call in calls), "token")
    at_least = "at least " if any(call.tokens is None for call in calls) else ""
    over = f" in {len(turns)} turns" if len(turns) > 1 else ""
    return tag("div", muted(f"{_ending(history)} · {at_least}{tokens}{over}"))


def _steps(ours: list[History], theirs: list[History], is_red: bool) -> Iterator[Markup]:
    """Nodes that did the same in both share one line."""
    first = pill("first difference", "waiting")
    every = side_by_side.visits(ours, theirs)
    telling = (each for each in every if each.changed or not middleware.is_node(each.node))
    for differs, group in groupby(islice(telling, MOST_VISITS), lambda visit: visit.differs):
        if not differs:
            nodes = short(", ".join(visit.node for visit in group), 120)
            yield side_by_side.caption(muted(f"The same in both: {nodes}"))
            continue
        for visit in group:
            place = f"turn {visit.turn}, step" if len(ours) > 1 else "step"
            node = "An edit" if visit.node == EDIT else visit.node
            yield side_by_side.caption(
                join([tag("b", node), muted(f" · {place} {visit.step} "), first])
            )
            first = Markup()
            yield side_by_side.row(*visit.cells(is_red))
    if next(telling, None):
        yield side_by_side.caption(muted("Later steps are left out."))
    if len(ours) != len(theirs):
        lengths = (muted(phrases.count(len(each), "turn")) for each in (ours, theirs))
        yield side_by_side.caption(tag("b", "One goes on for longer")) + side_by_side.row(*lengths)


def _first_turn(newest: History) -> History:
    """The turn with which a branch began is the first that has its number."""
    return next(turn for turn in newest.turns() if _number(turn) == _number(newest))


def _number(history: History) -> int:
    return int(history.setup("branch") or 0)


def _name(history: History) -> str:
    if history.origin.owner and history.origin.forked_at is not None:
        return "fork"  # A search made it, and it has no number.
    return f"fork {number}" if (number := _number(history)) else "main"


def _changes(fork: History, parent: History) -> Iterator[str]:
    own, theirs = fork.origin, parent.origin
    edits = (row for row in fork.executions(node=EDIT) if not row.inherited)
    if fields := ", ".join(dict.fromkeys(name for row in edits for name in row.writes)):
        yield f"edited {short(fields, 40)}"
    if own.setup.get(policies.EDITS) != theirs.setup.get(policies.EDITS):
        yield "edited a call"
    if own.variant != theirs.variant:
        yield "another variant"
    if policies.REAL in own.setup:
        yield "reloaded"
    elif own.shape != theirs.shape:
        yield "another graph"


def _ending(history: History) -> str:
    names = ("middleware" if middleware.is_node(it) else it for it in history.standing().next)
    status, nodes = history.status(), short(", ".join(dict.fromkeys(names)), 30)
    joint = {"paused": "before", "failed": "at", "waiting": "in"}.get(status)
    return f"{status} {joint} {nodes}" if joint and nodes else status
