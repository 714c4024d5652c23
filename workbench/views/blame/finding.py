"""A Blame in the notebook: the step at fault, in a debugger that has both runs."""

import threading

import pandas as pd
from langgraph.constants import START
from markupsafe import Markup

from workbench.blame.conversation import turns_of
from workbench.blame.search import Blame
from workbench.experiments.results import phrases, verdict
from workbench.views import markup, side_by_side, snippets, widgets
from workbench.views.debugger.branches import Side
from workbench.views.debugger.debugger import Debugger
from workbench.views.debugger.panels import CORRECTED, Mark
from workbench.views.markup import banner, button, fold, join, muted, notice, pill, tag

FAILED, PROOF = "✗ the run that went wrong", "✓ the proof"
RETEST = button("Test the repair on all the cases", "retest", kind="plain")


class BlameView(Debugger):
    """It opens on the proof, if there is one."""

    def __init__(self, blame: Blame) -> None:
        self._blame = blame
        self._retesting = threading.Lock()
        lead, sides = blame.lead, [Side(FAILED, blame.run, blame.run)]
        if lead and blame.proof and blame.turn:
            mark = Mark(lead.step, lead.node, "at fault")
            caption = CORRECTED if blame.values else "changed here"
            sides = [
                Side(FAILED, blame.run, turns_of(blame.run)[blame.turn - 1], mark),
                Side(
                    PROOF, blame.proof, lead.run, mark._replace(caption=caption, kind="corrected")
                ),
            ]
        elif lead:
            mark = Mark(lead.step, lead.node, "suspect, unproven", "suspected")
            sides = [Side(FAILED, blame.run, lead.run, mark)]
        run, step = (lead.run, lead.step) if lead else (blame.run, None)
        super().__init__(run, step, sides=sides, blame=findings(blame, RETEST))

    def on_retest(self, _: str) -> None:
        if self._retesting.acquire(blocking=False):
            self._show_retest(muted("Testing the repair on all the cases…"))
            threading.Thread(target=self._retest, daemon=True).start()

    def _retest(self) -> None:
        assert self._blame.retest
        try:
            bench = snippets.bench_of(self.run)
            words = self._blame.retest().replace("bench.experiment(", f"{bench}.experiment(")
            self._show_retest(tag("p", words))
        except Exception as error:  # In a thread it would appear nowhere.
            self._show_retest(join([notice(error, "failed"), RETEST]))
        finally:
            self._retesting.release()

    def _show_retest(self, state: Markup) -> None:
        self.showing.blame = findings(self._blame, state)
        self.paint()


def findings(blame: Blame, retest: Markup | None = None) -> Markup:
    """The cause, what to change, and then the verdict, the suspects and the forks tried."""
    parts = [_headline(blame), both_runs(blame)]
    if len(blame.suspects) and not blame.proof:
        parts += [tag("h2", "Suspects"), _suspects(blame)]
    if blame.repair:
        parts += [tag("h2", "The repair"), snippets.variant("repair", blame.repair)]
        parts.append(retest if blame.retest and retest else Markup())
    parts.append(tag("p", muted(blame.verdict) if blame.proof else blame.verdict))
    if len(blame.suspects) and blame.proof:
        parts.append(fold(muted("The suspects, before the proof"), _suspects(blame)))
    if len(blame.evidence):
        parts.append(
            fold(muted(f"{phrases.count(len(blame.evidence), 'fork')} tried"), _forks(blame))
        )
    return join(parts)


def show(blame: Blame) -> None:
    widgets.present(BlameView(blame).widget, tag("div", findings(blame), "wb"), blame.verdict)


def node_name(node: str) -> str:
    return "the start" if node == START else f"“{node}”"


def _headline(blame: Blame) -> Markup:
    if (lead := blame.lead) is None:
        return banner("No single step is shown to be at fault", "", tone="warning")
    node, place = node_name(lead.node), _place(blame, len(lead.run.turns), lead.step)
    if blame.proof is None:
        words = [
            pill("unproven", "waiting"),
            f" The best lead is {node} in {place}, which {lead.habit}.",
        ]
        return banner("No step is proven to be at fault", join(words), tone="warning")
    words = [
        pill("proven", "finished"),
        f" It {lead.habit}. A fork that differs only there passes: that is the proof.",
    ]
    return banner(f"The fault is in {place}: {node}", join(words), tone="failed")


def _place(blame: Blame, turn: int, step: int) -> str:
    return f"turn {turn}, step {step}" if len(blame.run.turns) > 1 else f"step {step}"


def both_runs(blame: Blame) -> Markup:
    """What the node wrote beside what it should have, and under each how the run ends."""
    if blame.proof is None or blame.node is None:
        return Markup()
    rows = []
    if blame.values:
        ours = {each.field: each.wrote for each in blame.values if each.wrote is not ...}
        theirs = {it.field: it.proof_wrote for it in blame.values if it.proof_wrote is not ...}
        both = side_by_side.cells(
            *side_by_side.texts(ours, theirs, [each.field for each in blame.values])
        )
        titles = f"What {node_name(blame.node)} wrote", "What it should have written"
        rows.append(side_by_side.titles(*titles))
        rows.append(side_by_side.row(*(cell or muted("nothing") for cell in both)))
    endings = side_by_side.endings(blame.run._history, blame.proof._history, blame.scored)
    rows.append(side_by_side.titles("✗ So the run ends wrong", "✓ With that, it ends right"))
    rows.append(
        side_by_side.row(
            *(cell or muted("the same output") for cell in side_by_side.cells(*endings))
        )
    )
    return side_by_side.table(rows)


def _suspects(blame: Blame) -> Markup:
    rows = []
    for row in blame.suspects.to_dict("records"):
        place = tag("div", _place(blame, row["turn"], row["step"]), "muted unbroken")
        rows.append([tag("b", row["node"]) + place, row["evidence"], pill("unproven", "waiting")])
    return markup.table(["node", "what the record shows", ""], rows)


def _forks(blame: Blame) -> Markup:
    def result(score: object, passed: bool) -> Markup:
        words = "passes" if passed else "fails"
        if isinstance(score, float) and pd.notna(score):
            words += f", with {verdict.amount(score)}"
        return pill(words, "finished" if passed else "failed")

    rows = (
        [
            row["change"],
            _place(blame, row["turn"], row["step"]),
            result(row["score"], row["passed"]),
        ]
        for row in blame.evidence.to_dict("records")
    )
    return markup.table(["what was changed", "from", ""], rows)
