"""An experiment's blame: its losses on the graph, and each cause with its cases."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd
from markupsafe import Markup

from workbench.blame.losses import Group, groups_of, summary
from workbench.blame.search import Blame
from workbench.experiments.results.phrases import count
from workbench.history.plain import short
from workbench.views import diagram, markup, widgets
from workbench.views.blame.finding import BlameView, both_runs, node_name
from workbench.views.debugger import middleware
from workbench.views.diagram import Layout, Look, Pair
from workbench.views.marks import as_words
from workbench.views.markup import banner, button, join, muted, pill, spaced, tag

PAGE = 10  # cases at first
_STILL_STYLE = "<style>.marked path{fill:#f9d9d7}.suspected path{fill:#fbe9c8}</style>"


class LossesView:
    def __init__(self, losses: pd.DataFrame) -> None:
        self.losses, self.causes = losses, groups_of(losses)
        self.variant = next(iter(self.causes))
        self.cause = 0  # the one whose cases are shown
        self.most = PAGE
        self.debugger: BlameView | None = None
        self.content, self.opened = widgets.Panel(self), widgets.box("")
        self.content.when_gone = self._close_case
        self.widget = widgets.box("wb-frame", [self.content, self.opened])
        self._draw()

    def _draw(self) -> None:
        groups = self.causes[self.variant]
        names = self.causes if len(self.causes) > 1 else ()
        tabs = [button(it, "variant", it, "current" if it == self.variant else "") for it in names]
        picture = _graph(groups, _node(groups[self.cause]))
        causes = [
            button(_title(group), "cause", n, "cause current" if n == self.cause else "cause")
            for n, group in enumerate(groups)
        ]
        columns = [
            tag("div", picture, "wb-graph", style=f"flex-basis:{diagram.column_width(picture)}"),
            tag("div", [*causes, *self._cases(groups[self.cause])], "causes"),
        ]
        body = [_headline(self.variant, groups), tag("div", columns, "losses")]
        self.content.html = join(
            [tag("div", tabs, "wb-tabs") if tabs else "", tag("div", body, "wb-pane")]
        )

    def _cases(self, group: Group) -> Iterator[Markup]:
        for row in group.rows.head(self.most).to_dict("records"):
            action = button("Open in the debugger", "open", row["case"])
            yield _case(row["case"], row["blame"], action)
        if len(group.rows) > self.most:
            yield button(f"{len(group.rows) - self.most:,} more", "more")

    def on_variant(self, variant: str) -> None:
        self.variant, self.cause, self.most = variant, 0, PAGE
        self._draw()

    def on_cause(self, number: str) -> None:
        self.cause, self.most = int(number), PAGE
        self._draw()

    def on_select(self, node: str) -> None:
        """Another click goes on to the node's next cause."""
        own = [n for n, group in enumerate(self.causes[self.variant]) if _node(group) == node]
        if own:
            later = (n for n in own if self.cause in own and n > self.cause)
            self.cause, self.most = next(later, own[0]), PAGE
            self._draw()

    def on_route(self, _: str) -> None:
        """An edge has no cases."""

    def on_more(self, _: str) -> None:
        self.most *= 4
        self._draw()

    def on_open(self, case: str) -> None:
        losses = self.losses
        chosen = losses[(losses.variant == self.variant) & (losses.case == int(case))]
        self._close_case()
        self.debugger = BlameView(chosen.blame.iloc[0])
        back = button("← Back to the causes", "back")
        self.content.html = tag("div", [back, tag("b", self.variant), f" on case {case}"], "event")
        self.opened.children = [self.debugger.widget]

    def on_back(self, _: str) -> None:
        self._close_case()
        self.opened.children = []
        self._draw()

    def _close_case(self) -> None:
        if debugger := self.debugger:
            self.debugger = None
            debugger.close()


def _node(group: Group) -> str:
    lead = group.rows.blame.iloc[0].lead
    return lead.node if lead else ""


def _headline(variant: str, groups: list[Group]) -> Markup:
    total = groups[0].total
    by_node = Counter(node for group in groups for node in group.rows.node.dropna())
    words = f"{count(total, 'failure')} of the variant “{variant}”"
    if not by_node:
        return banner("No step is proven to be at fault", f"{words}.", tone="warning")
    shares = [f"{number:,} in {node_name(node)}" for node, number in by_node.most_common()]
    if unproven := total - by_node.total():
        shares.append(f"{unproven:,} with no proven cause")
    node, proven = by_node.most_common(1)[0]
    title = f"{node_name(node)} is at fault in {proven:,} of {count(total, 'failure')}"
    return banner(title, f"{words}: {', '.join(shares)}.", tone="failed")


def _title(group: Group) -> Markup:
    cases, lead = len(group.rows), group.rows.blame.iloc[0].lead
    size = tag("b", count(cases, "case"))
    if lead is None:
        return spaced(size, "· No single step is shown to be the cause")
    proven = group.rows.node.count()
    proofs = {0: "unproven", cases: "proven"}.get(proven, f"{proven} proven")
    state = pill(proofs, "finished" if proven == cases else "waiting")
    return spaced(size, "·", tag("b", node_name(lead.node)), lead.habit, state)


def _case(case: int, blame: Blame, action: Markup) -> Markup:
    turn = blame.run.turns[len(blame.lead.run.turns) - 1] if blame.lead else blame.run
    given = turn._history.setup("input")
    words = " · ".join(map(as_words, given.values() if isinstance(given, dict) else [given]))
    head = spaced(tag("b", f"Case {case}"), muted(short(words, 160)), action)
    return tag("div", [head, both_runs(blame) or tag("div", blame.verdict)], "case")


def _graph(groups: list[Group], selected: str = "") -> Markup:
    rows = pd.concat([group.rows for group in groups])
    proven, suspected = rows.node.value_counts(), rows.suspect.value_counts()
    looks: dict[str | Pair, Look] = {}
    for node in {*proven.index, *suspected.index}:
        counts = {"proven": proven.get(node, 0), "unproven": suspected.get(node, 0)}
        caption = ", ".join(f"{n:,} {state}" for state, n in counts.items() if n)
        kind = "marked" if counts["proven"] else "suspected"
        looks[node] = Look(f"{kind} selected" if node == selected else kind, caption)

    def is_folded(node: str) -> bool:
        return middleware.is_node(node) and node not in looks

    structure = rows.blame.iloc[0].run._history.structure
    return Layout(structure, live=True, is_folded=is_folded).painted(looks)


def _still(causes: dict[str, list[Group]]) -> Iterator[Markup]:
    for variant, groups in causes.items():
        picture = str(_graph(groups)).replace("<g ", f"{_STILL_STYLE}<g ", 1)
        yield _headline(variant, groups)
        yield markup.image(
            picture.encode(), "image/svg+xml", "The graph, with the losses of each node"
        )
        for group in groups:
            rows = group.rows.head(PAGE).to_dict("records")
            yield markup.fold(
                _title(group), [_case(it["case"], it["blame"], Markup()) for it in rows]
            )


def show(losses: pd.DataFrame) -> None:
    if losses.empty:
        print(summary(losses))
        return
    view = LossesView(losses)
    widgets.present(view.widget, tag("div", _still(view.causes), "wb"), summary(losses))
