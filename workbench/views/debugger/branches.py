"""The list of branches. Each says where it forked, what changed and how it ended."""

from collections.abc import Iterator

from markupsafe import Markup

from workbench.engine import policies
from workbench.history.history import EDIT, Branch, History
from workbench.history.plain import short
from workbench.views.markup import choice, muted, spaced


class BranchList:
    def __init__(self) -> None:
        self._words: dict[tuple[str, int, str], str] = {}  # by run, revision and status

    def html(self, history: History) -> Markup:
        known, self._words, options = self._words, {}, {}
        for branch in history.branches():
            key = branch.run.id, branch.run.revision, branch.run.status
            words = known.get(key) or _described(History(history.store, branch.run.id), branch)
            options[branch.run.id] = self._words[key] = words
        return spaced(muted("branch"), choice("", options, history.id, "branch", act="branch"))


def _described(newest: History, branch: Branch) -> str:
    parts = [_name(newest)]
    # The turn with which the branch began is the first that has its number.
    first = next(turn for turn in newest.turns() if _number(turn) == branch.number)
    origin = first.origin
    if policies.REAL in origin.setup:
        parts.append("real")
    if origin.forked_at is not None and origin.parent and first.store.runs.find(origin.parent):
        parent = History(first.store, origin.parent)
        parts.append(f"from {_name(parent)} at step {origin.forked_at}")
        parts.append(", ".join(_changes(first, parent)))
    parts.append(_ending(newest))
    return " · ".join(filter(None, [*parts, newest.id]))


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
    status, nodes = history.status(), short(", ".join(dict.fromkeys(history.position().next)), 30)
    joint = {"paused": "before", "failed": "at", "waiting": "in"}.get(status)
    return f"{status} {joint} {nodes}" if joint and nodes else status
