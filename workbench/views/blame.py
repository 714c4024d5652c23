"""A Blame in the notebook: the verdict, and the debugger at the step that it names."""

import threading
from collections.abc import Callable
from typing import Any

import pandas as pd
from markupsafe import Markup

from workbench.blame.losses import Group, groups_of, summary
from workbench.blame.search import Blame
from workbench.experiments.results import phrases
from workbench.views import markup, widgets
from workbench.views.debugger.debugger import Debugger
from workbench.views.markup import button, card, fold, join, muted, notice, pill, spaced, tag


class Retest:
    """The button that tests a repair on all the cases of its experiment, in a thread."""

    def __init__(self, retest: Callable[[], str]) -> None:
        self.thread = threading.Thread(target=self._run, args=[retest], daemon=True)
        self.panel = widgets.Panel(self)
        self._show(button("Test the repair on all the cases", "test"))

    def on_test(self, _: str) -> None:
        if self.thread.ident is None:
            self._show(muted("Testing the repair on all the cases…"))
            self.thread.start()

    def _run(self, retest: Callable[[], str]) -> None:
        try:
            self._show(tag("p", retest()))
        except Exception as error:  # In a thread it would appear nowhere.
            self._show(notice(error, "failed"))

    def _show(self, body: Markup) -> None:
        self.panel.html = tag("div", body, "wb-pane")


def findings(blame: Blame) -> Markup:
    """The cause and the verdict, what to change, and then the suspects and the forks tried."""
    parts = [_headline(blame), tag("p", blame.verdict)]
    for field, wrote, proof_wrote in blame.values:
        sides = [
            card(f"{blame.node} wrote {field}", _value(wrote)),
            card(f"The proof wrote {field}", _value(proof_wrote)),
        ]
        parts.append(tag("div", sides, "sides"))
    if blame.repair:
        parts.append(card("The repair", _repair(blame)))
    suspects = f"{phrases.count(len(blame.suspects), 'suspect')} from the record, unproven"
    evidence = blame.evidence.drop(columns="run")
    parts.append(fold(muted(suspects), _table(blame.suspects)))
    parts.append(fold(muted(f"{phrases.count(len(evidence), 'fork')} tried"), _table(evidence)))
    return join(parts)


def causes(losses: pd.DataFrame) -> Markup:
    """Many failures, by cause. Each opens to its cases."""
    parts = []
    for variant, groups in groups_of(losses).items():
        parts += [tag("h4", variant), *map(_group, groups)]
    return tag("div", parts or summary(losses), "wb")


def debugger_for(blame: Blame) -> Debugger:
    """On the proof if there is one. An edit there goes to a fork, so the evidence stays."""
    run, step = (blame.lead.run, blame.lead.step) if blame.lead else (blame.run, None)
    mark = (blame.step, blame.node) if blame.step and blame.node else None
    debugger = Debugger(run, step, protected=True, mark=mark, aside=findings(blame))
    if blame.retest:
        debugger.widget.children = [Retest(blame.retest).panel, *debugger.widget.children]
    return debugger


def show(blame: Blame) -> None:
    widgets.present(debugger_for(blame).widget, tag("div", findings(blame), "wb"), blame.verdict)


def _headline(blame: Blame) -> Markup:
    if blame.lead is None:
        return Markup()
    state = pill("proven", "finished") if blame.proof else pill("unproven", "waiting")
    return tag("p", spaced(state, tag("b", f"{blame.lead.node} {blame.lead.habit}")))


def _repair(blame: Blame) -> list[Markup]:
    parts = [tag("pre", f"wb.{blame.repair!r}")]
    if not blame.retest:
        variants = '{"current": blame.run.variant, "repaired": blame.repair}'
        line = f"bench.compare(graph, cases, variants={variants}, scorers=scorers)"
        parts += [muted("It passes this one input. To test it on all the cases:"), tag("pre", line)]
    return parts


def _group(group: Group) -> Markup:
    words = str(group).split("`")
    title = join(tag("code", each) if n % 2 else each for n, each in enumerate(words))
    rows = [(row.case, row.verdict, row.repair or "") for row in group.rows.itertuples()]
    return fold(tag("b", title), markup.table(["Case", "Verdict", "Repair"], rows))


def _table(rows: pd.DataFrame) -> Markup:
    """A run with one turn needs no column for it."""
    return markup.frame(rows.drop(columns="turn") if (rows.turn == 1).all() else rows)


def _value(item: Any) -> Markup:
    return muted("nothing") if item is ... else markup.value(item, markdown=False)
