"""A Blame in the notebook: the verdict, and the debugger at the step that it names."""

import threading
from typing import Any

import pandas as pd
from markupsafe import Markup

from workbench.blame.losses import Group, groups_of, summary
from workbench.blame.search import Blame
from workbench.experiments.results import phrases
from workbench.views import markup, widgets
from workbench.views.debugger.debugger import Debugger
from workbench.views.debugger.slots import Slots
from workbench.views.markup import button, card, fold, join, muted, notice, pill, spaced, tag

RETEST = button("Test the repair on all the cases", "retest")


class BlameView(Debugger):
    """On the proof if there is one. An edit there goes to a fork, so the evidence stays."""

    def __init__(self, blame: Blame) -> None:
        self._blame = blame
        self._mark = (blame.step, blame.node) if blame.step and blame.node else None
        self._retesting = threading.Lock()
        run, step = (blame.lead.run, blame.lead.step) if blame.lead else (blame.run, None)
        super().__init__(run, step, protected=True, mark=self._mark, aside=findings(blame, RETEST))

    def on_retest(self, _: str) -> None:
        if self._retesting.acquire(blocking=False):
            self._show_retest(muted("Testing the repair on all the cases…"))
            threading.Thread(target=self._retest, daemon=True).start()

    def _retest(self) -> None:
        assert self._blame.retest
        try:
            self._show_retest(tag("p", self._blame.retest()))
        except Exception as error:  # In a thread it would appear nowhere.
            self._show_retest(join([notice(error, "failed"), RETEST]))
        finally:
            self._retesting.release()

    def _show_retest(self, state: Markup) -> None:
        mark = self._mark if self.run is self._protected else None
        self._slots = Slots(self.showing, self.widget.model_id, mark, findings(self._blame, state))
        self.paint()


def findings(blame: Blame, retest: Markup | None = None) -> Markup:
    """The cause and the verdict, what to change, and then the suspects and the forks tried."""
    parts = [_headline(blame), tag("p", blame.verdict)]
    if blame.repair:
        parts.append(_repair(blame, retest))
    for field, wrote, proof_wrote in blame.values:
        sides = [
            card(f"{blame.node} wrote {field}", _value(wrote)),
            card(f"The proof wrote {field}", _value(proof_wrote)),
        ]
        parts.append(tag("div", sides, "sides"))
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
    return BlameView(blame)


def show(blame: Blame) -> None:
    widgets.present(debugger_for(blame).widget, tag("div", findings(blame), "wb"), blame.verdict)


def _headline(blame: Blame) -> Markup:
    if blame.lead is None:
        return Markup()
    state = pill("proven", "finished") if blame.proof else pill("unproven", "waiting")
    return tag("p", spaced(state, tag("b", f"{blame.lead.node} {blame.lead.habit}")))


def _repair(blame: Blame, retest: Markup | None) -> Markup:
    """Only an experiment knows the other cases. Without one, there is a line to paste."""
    if not (blame.retest and retest):
        variants = '{"current": blame.run.variant, "repaired": blame.repair}'
        line = f"bench.compare(graph, cases, variants={variants}, scorers=scorers)"
        retest = join([muted("To test it on all the cases:"), tag("pre", line)])
    return card("The repair", [tag("pre", f"wb.{blame.repair!r}"), retest])


def _group(group: Group) -> Markup:
    words = str(group).split("`")
    title = join(tag("code", each) if n % 2 else each for n, each in enumerate(words))
    cases = []
    for row in group.rows.itertuples():
        repair = tag("code", f"wb.{row.repair!r}") if row.repair else ""
        cases.append(tag("p", spaced(tag("b", f"Case {row.case}."), row.verdict, repair)))
    return fold(tag("b", title), cases)


def _table(rows: pd.DataFrame) -> Markup:
    """A run with one turn needs no column for it."""
    return markup.frame(rows.drop(columns="turn") if (rows.turn == 1).all() else rows)


def _value(item: Any) -> Markup:
    return muted("nothing") if item is ... else markup.value(item, markdown=False)
