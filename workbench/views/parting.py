"""The node at which a run first does something else than its rival on the same case."""

from dataclasses import dataclass

from markupsafe import Markup

from workbench.history.diff import diff
from workbench.history.frames import with_visits
from workbench.history.history import History
from workbench.store.records import StepRecord
from workbench.views import markup
from workbench.views.marks import as_words, sides
from workbench.views.markup import muted, tag


@dataclass(frozen=True)
class Parting:
    turn: History
    execution: StepRecord
    ours: dict[str, str]  # as text, by field. An empty name holds what happened instead.
    theirs: dict[str, str]

    def html(self, ours: str, theirs: str, is_red: bool) -> Markup:
        """What both wrote there, side by side under these names."""
        rows = []
        for name in self.ours | self.theirs:
            both = sides(self.ours.get(name, ""), self.theirs.get(name, ""), is_red)
            rows.append([muted(name), *both])
        return tag("div", markup.table(["", tag("b", ours), tag("b", theirs)], rows), "parting")


def parting(our_turns: list[History], their_turns: list[History]) -> Parting | None:
    """A node inside a subgraph ends before the node around it, and so is found first."""
    for ours, theirs in zip(our_turns, their_turns, strict=False):
        own, others = _visits(ours), _visits(theirs)
        for row in diff(ours, theirs).to_dict("records"):
            if row["differs"] and (key := (row["node"], row["visit"])) in own:
                wrote = _wrote(ours, own[key], row["changed"])
                return Parting(
                    ours, own[key], wrote, _wrote(theirs, others.get(key), row["changed"])
                )
    return None


def _visits(history: History) -> dict[tuple[str, int], StepRecord]:
    return {(each.node, number): each for each, number in with_visits(history.executions())}


def _wrote(history: History, execution: StepRecord | None, fields: list[str]) -> dict[str, str]:
    if execution is None:
        return {"": "It did not run this node here."}
    if execution.status != "finished":
        return {"": execution.error or execution.status}
    refs = {name: ref for name, ref in execution.writes.items() if name in fields}
    return {name: as_words(item)[: markup.ROOM] for name, item in history.read(refs).items()}
