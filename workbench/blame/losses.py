"""Blames each case that a challenger lost, against the baseline's run of that case."""

import html
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from workbench.blame.budget import Meter
from workbench.blame.forks import is_edited
from workbench.blame.search import Blame, blame_within, not_searched
from workbench.errors import WorkbenchError
from workbench.experiments.experiment import Experiment
from workbench.experiments.records import Trial
from workbench.experiments.scores import Scorers
from workbench.history.frames import frame

COLUMNS = {"case": "int64", "variant": "str", "step": "Int64", "node": "str", "field": "str"}
COLUMNS |= {"proof": "object", "verdict": "str"}


class Losses(pd.DataFrame):
    """A DataFrame that shows its count by node above its rows."""

    def __repr__(self) -> str:
        return f"{summary(self)}\n{pd.DataFrame(self)!r}" if len(self) else summary(self)

    def _repr_html_(self) -> Any:
        table: Any = pd.DataFrame(self).drop(columns="verdict")
        return f"<p>{html.escape(summary(self))}</p>{table._repr_html_() if len(self) else ''}"


@dataclass(frozen=True)
class Loss:
    scorer: str  # the first that it lost on
    lost: Trial
    won: Trial  # the baseline's


def summary(table: pd.DataFrame) -> str:
    sentences = []
    for variant, rows in table.groupby("variant", sort=False):
        counts = Counter(rows.node.dropna())
        parts = [f"{n} of {len(rows)} losses start in `{node}`" for node, n in counts.most_common()]
        if unexplained := len(rows) - counts.total():
            parts.append(f"for {unexplained} of {len(rows)} no single step is shown")
        sentences.append(f"{variant!r}: {'; '.join(parts)}.")
    return " ".join(sentences) or "No challenger lost a case."


def losses_of(experiment: Experiment) -> Iterator[Loss]:
    """Of a case with repeats, the challenger's worst and the baseline's best."""
    analysis = experiment.evidence.analysis()
    for variant in analysis.variants[1:]:
        found: dict[int, Loss] = {}
        for scorer in analysis.design.scorers:
            sign = -1 if analysis.lower_is_better(scorer) else 1
            scores = zip(analysis.trials, analysis.values(scorer), strict=True)
            scored = [(trial, sign * score) for trial, score in scores if score is not None]
            worst_first = [trial for trial, _ in sorted(scored, key=lambda pair: pair[1])]
            for case, change in analysis.changed(scorer, variant).items():
                if change == "broken" and case not in found:
                    own = [trial for trial in worst_first if trial.case == case]
                    lost = next(each for each in own if each.variant == variant)
                    won = next(each for each in own[::-1] if each.variant == analysis.baseline)
                    found[case] = Loss(scorer, lost, won)
        yield from (found[case] for case in sorted(found))


def blame_loss(experiment: Experiment, loss: Loss, scorers: Scorers, meter: Meter) -> Blame:
    if loss.scorer not in scorers:
        raise WorkbenchError(
            f"A stored experiment has lost its scorers. Give them again: "
            f"experiment.blame(scorers={{{loss.scorer!r}: ...}})."
        )
    runs = [experiment.run(*trial.key) for trial in (loss.lost, loss.won)]
    for run, trial in zip(runs, (loss.lost, loss.won), strict=True):
        if is_edited(run):
            return not_searched(runs[0], f"The run of {trial.variant!r} was edited since.")
        if run.status not in ("finished", "failed"):
            return not_searched(runs[0], f"The run of {trial.variant!r} is {run.status}.")
    case = experiment.evidence.design.cases[loss.lost.case]
    return blame_within(meter, runs[0], scorers[loss.scorer], runs[1], case)


def blame_losses(experiment: Experiment, scorers: Scorers, budget: int | None) -> pd.DataFrame:
    rows = []
    with Meter(budget, "Blame") as meter:
        for loss in losses_of(experiment):
            found = blame_loss(experiment, loss, scorers, meter)
            rows.append(vars(found) | {"case": loss.lost.case, "variant": loss.lost.variant})
    return Losses(frame(rows, COLUMNS))
