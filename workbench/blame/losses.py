"""Blames each case that a challenger lost, or that an experiment's only variant got wrong."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

import pandas as pd

from workbench.blame.budget import Meter
from workbench.blame.conversation import is_edited
from workbench.blame.search import Blame, blame_within
from workbench.errors import WorkbenchError
from workbench.experiments.experiment import Experiment, run_experiment
from workbench.experiments.plan import Plan
from workbench.experiments.records import Trial
from workbench.experiments.results.analysis import Analysis
from workbench.experiments.runner.runner import Options
from workbench.experiments.scores import Scorers
from workbench.history.frames import frame
from workbench.variant.record import Variant

COLUMNS = {"case": "int64", "variant": "str", "turn": "Int64", "step": "Int64", "node": "str"}
COLUMNS |= {"field": "str", "suspect": "str", "cause": "str", "proof": "object"}
COLUMNS |= {"repair": "object", "verdict": "str", "blame": "object"}


class Losses(pd.DataFrame):
    """A DataFrame that shows its causes, the commonest first."""

    def __repr__(self) -> str:
        return summary(self)

    def _ipython_display_(self) -> None:
        import_module("workbench.views.blame.losses").show(self)


@dataclass(frozen=True)
class Loss:
    scorer: str  # the first that it lost on
    lost: Trial
    won: Trial | None = None  # the baseline's


@dataclass(frozen=True)
class Group:
    """The cases of one variant that have the same cause, proven or suspected."""

    rows: pd.DataFrame
    total: int

    def __str__(self) -> str:
        first, share = self.rows.iloc[0], f"{len(self.rows)} of {self.total}"
        if pd.isna(first.cause):
            return f"For {share}, no single step is shown."
        proven = self.rows.node.count()
        proofs = {0: "unproven", len(self.rows): "proven"}.get(proven, f"{proven} proven")
        node = first.suspect if pd.isna(first.node) else first.node
        verb = "starts" if len(self.rows) == 1 else "start"
        return f"{share} {verb} in `{node}`, which {first.cause} ({proofs})."


def groups_of(table: pd.DataFrame) -> dict[str, list[Group]]:
    """By variant, the largest first."""
    found = {}
    for variant, own in pd.DataFrame(table).groupby("variant", sort=False):
        causes = own.groupby([own.node.fillna(own.suspect), own.cause], sort=False, dropna=False)
        groups = [Group(rows, len(own)) for _, rows in causes]
        found[str(variant)] = sorted(groups, key=lambda group: -group.rows.cause.count())
    return found


def summary(table: pd.DataFrame) -> str:
    by_variant = groups_of(table).items()
    lines = [f"{variant!r}: {group}" for variant, groups in by_variant for group in groups]
    return "\n".join(lines) or "There is no lost or wrong case to blame."


def losses_of(experiment: Experiment) -> Iterator[Loss]:
    """Of a case with repeats, the challenger's worst and the baseline's best."""
    analysis = experiment.evidence.analysis()
    for variant in analysis.variants[1:] or analysis.variants:
        found: dict[int, Loss] = {}
        for scorer in analysis.design.scorers:
            for loss in _losses_on(scorer, variant, analysis):
                found.setdefault(loss.lost.case, loss)
        yield from (found[case] for case in sorted(found))


def _losses_on(scorer: str, variant: str, analysis: Analysis) -> Iterator[Loss]:
    repeats = analysis.extremes(scorer)
    if variant != analysis.baseline:
        for case, change in analysis.changed(scorer, variant).items():
            if change == "broken":
                won = repeats[analysis.baseline, case].best
                yield Loss(scorer, repeats[variant, case].worst, won)
        return
    merits, full = analysis.merits(scorer), [1]  # 1 has passed, unless the scale goes higher.
    if analysis.lower_is_better(scorer):
        full = [0] if analysis.is_rate(scorer) else []  # Of a count of errors, the fewest have.
    best = max([*full, *merits.values()], default=0)
    yield from (Loss(scorer, t.worst) for t in repeats.values() if merits[t.worst.key] < best)


def blame_loss(experiment: Experiment, loss: Loss, scorers: Scorers, meter: Meter) -> Blame:
    if loss.scorer not in scorers:
        raise WorkbenchError(
            f"A stored experiment has lost its scorers. Give them again: "
            f"experiment.blame(scorers={{{loss.scorer!r}: ...}})."
        )
    lost = experiment.run(*loss.lost.key)
    won = experiment.run(*loss.won.key) if loss.won else None
    for run, trial in ((lost, loss.lost), (won, loss.won)):
        if run and trial and is_edited(run):
            return Blame(f"The run of {trial.variant!r} was edited since.", lost)
        if run and trial and run.status not in ("finished", "failed"):
            return Blame(f"The run of {trial.variant!r} is {run.status}.", lost)
    if error := loss.lost.result.errors.get(loss.scorer):
        return Blame(f"The scorer failed on this run: {error}", lost)
    case, plan = experiment.evidence.design.cases[loss.lost.case], experiment.plan
    answers = plan.answers if plan else None
    found = blame_within(meter, lost, scorers[loss.scorer], won, case, answers)
    if plan and found.repair:
        retest = partial(_retest, experiment, plan, loss.lost.variant, found.repair)
        return replace(found, retest=retest)
    return found


def _retest(experiment: Experiment, plan: Plan, variant: str, repair: Variant) -> str:
    arm = plan.arms[variant]
    arms = {variant: arm, f"{variant}, repaired": replace(arm, variant=repair)}
    tested = run_experiment(experiment._registry, replace(plan, arms=arms), Options(progress=False))
    return f"{tested.verdict} Open it with bench.experiment({tested.id!r})."


def blame_losses(experiment: Experiment, scorers: Scorers, budget: int | None) -> pd.DataFrame:
    rows = []
    with Meter(budget, "Blame") as meter:
        for loss in losses_of(experiment):
            found = blame_loss(experiment, loss, scorers, meter)
            lead = found.lead
            row = {"case": loss.lost.case, "variant": loss.lost.variant, "blame": found}
            row["suspect"] = lead.node if lead and not found.proof else None
            rows.append(vars(found) | row | {"cause": lead.habit if lead else None})
    return Losses(frame(rows, COLUMNS))
