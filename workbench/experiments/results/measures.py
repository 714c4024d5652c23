"""The figure of each trial on each metric, and their means. Nothing here reads the store."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from workbench.common.properties import cached_property
from workbench.experiments.keys import pieces_of_evidence
from workbench.experiments.records import JUDGEMENTS, Design, Result, Trial, TrialKey, tokens
from workbench.experiments.results import early_stop, statistics
from workbench.variant.record import OverrideKey, each_override

# By an input's key and two outputs' keys in order: 1 for the first, -1 for the second, 0 for a tie.
Choices = Mapping[tuple[str, ...], int]
Change = Literal["fixed", "broken"]


@dataclass(frozen=True)
class Reach:
    """How many cases one override of a variant took effect on."""

    key: OverrideKey
    what: str
    cases: int
    of: int


class Extremes(NamedTuple):
    """Among the repeats of one variant on one case."""

    worst: Trial
    best: Trial


class Measures:
    def __init__(self, design: Design, trials: list[Trial], choices: Choices | None = None) -> None:
        self.design, self.choices = design, choices or {}
        self.variants = list(design.variants)
        self.baseline = self.variants[0]
        self.trials = sorted(
            trials, key=lambda trial: (self.variants.index(trial.variant), trial.case, trial.repeat)
        )
        self.judged = [n for n in JUDGEMENTS if any(getattr(t, n) is not None for t in trials)]
        self.scores = [*design.scorers, *self.judged]
        self._values: dict[str, list[float | None]] = {}

    def of(self, variant: str) -> list[Result]:
        return [trial.result for trial in self.trials if trial.variant == variant]

    @cached_property
    def stopped_early(self) -> bool:
        """Whether it ended with cases left, because the verdict was settled."""
        cases = {trial.case for trial in self.trials}
        whole_cases = len(self.trials) == len(cases) * len(self.variants) * self.design.repeats
        has_cases_left = len(self.trials) < self.design.runs
        return self.design.stop_early and whole_cases and has_cases_left and self.settled

    @property
    def unfinished(self) -> bool:
        return len(self.trials) < self.design.runs and not self.stopped_early

    @property
    def settled(self) -> bool:
        """Whether each challenger has won or lost on the first scorer, whatever else is tested."""
        tests = len(self.design.scorers) * len(self.variants[1:])
        pairs = (self.pairs(self.scores[0], variant) for variant in self.variants[1:])
        return all(early_stop.is_settled(ours - theirs, tests) for ours, theirs in pairs)

    def gave_up(self, trial: Trial) -> bool:
        """An empty report is short, but that is no merit unless the case expects a failure."""
        cells = self.design.cases[trial.case].values()
        return trial.result.outcome == "failed" and not any(
            type(cell) is str and cell == "failed" for cell in cells
        )

    def lower_is_better(self, metric: str) -> bool:
        traits = self.design.scorers.get(metric)
        return traits.lower_is_better if traits else metric == "tokens"

    def is_rate(self, metric: str) -> bool:
        scores = (value for value in self.values(metric) if value is not None)
        return metric in self.scores and all(type(score) is bool for score in scores)

    @cached_property
    def unseen(self) -> list[str]:
        """The variants of which no model call was seen. That is no proof that they made none."""
        seen = {trial.variant for trial in self.trials if trial.result.usage}
        return [variant for variant in self.variants if variant not in seen and self.of(variant)]

    def values(self, metric: str) -> list[float | None]:
        """For each trial. None where it is unknown or does not apply."""
        if metric not in self._values:
            if metric in self.judged:
                self._values[metric] = [getattr(trial, metric) for trial in self.trials]
            elif metric == "tokens":
                self._values[metric] = [
                    tokens(trial.result.usage) if self.is_counted(trial) else None
                    for trial in self.trials
                ]
            else:
                self._values[metric] = self._scores(metric)
        return self._values[metric]

    def is_counted(self, trial: Trial) -> bool:
        return not trial.result.unseen and trial.variant not in self.unseen

    def _scores(self, scorer: str) -> list[float | None]:
        """A run that could not be scored gets the worst score of any run, and no credit."""
        given = {
            trial.key: trial.result.scores[scorer]
            for trial in self.trials
            if scorer in trial.result.scores and not self.gave_up(trial)
        }
        seen = [score for score in given.values() if score is not None]
        lower = self.lower_is_better(scorer)
        if all(type(score) is bool for score in seen):
            worst: float = lower
        else:
            worst = max(seen) if lower else min(0, *seen)
        return [given.get(trial.key, worst) for trial in self.trials]

    def by_case(self, metric: str) -> pd.DataFrame:
        """A row per case and a column per variant, with repeats averaged."""
        cases = sorted({trial.case for trial in self.trials})
        return self._means(metric, cases, lambda trial: trial.case).rename_axis("case")

    def by_input(self, metric: str) -> pd.DataFrame:
        """The same with a row per input. By that, a case is known in another experiment."""
        keys = self.design.input_keys
        return self._means(metric, list(dict.fromkeys(keys)), lambda trial: keys[trial.case])

    def by_evidence(self, metric: str) -> pd.DataFrame:
        """The same with a row per piece of evidence, which is what the statistics count."""
        keys, pieces = self.design.input_keys, self.evidence_of
        order = early_stop.shuffled(keys) if self.design.stop_early else keys
        rows = list(dict.fromkeys(pieces[key] for key in order))
        return self._means(metric, rows, lambda trial: pieces[keys[trial.case]])

    @cached_property
    def evidence_of(self) -> dict[str, str]:
        """By input. Those that cause the same requests in every variant are one piece."""
        asked = defaultdict(list)
        for trial in self.trials:
            if trial.repeat == 0:
                asked[trial.case].append(trial.result.asked)
        return pieces_of_evidence(self.design.input_keys, asked)

    def _means(
        self, metric: str, rows: list[int] | list[str], row_of: Callable[[Trial], int | str]
    ) -> pd.DataFrame:
        cells: dict[tuple[int | str, str], list[float]] = defaultdict(list)
        for trial, value in zip(self.trials, self.values(metric), strict=True):
            if value is not None:
                cells[row_of(trial), trial.variant].append(value)
            elif metric == "tokens":  # One unknown count makes the mean unknown.
                cells[row_of(trial), trial.variant].append(np.nan)
        means = {cell: sum(values) / len(values) for cell, values in cells.items()}
        table = [[means.get((row, variant), np.nan) for variant in self.variants] for row in rows]
        return pd.DataFrame(table, index=rows, columns=self.variants, dtype=float)

    def pairs(self, metric: str, variant: str) -> tuple["pd.Series[float]", "pd.Series[float]"]:
        """A challenger's values and the baseline's, wherever both have one."""
        both = self.by_evidence(metric)[[variant, self.baseline]].dropna()
        return both[variant], both[self.baseline]

    def changed(self, metric: str, variant: str) -> dict[int, Change]:
        """The cases on which a challenger scores better or worse than the baseline."""
        scores = self.by_case(metric)
        ours, theirs = scores[variant], scores[self.baseline]
        differs = ours.notna() & theirs.notna() & ~np.isclose(ours, theirs, rtol=1e-12, atol=0)
        better = ours < theirs if self.lower_is_better(metric) else ours > theirs
        return {case: "fixed" if better[case] else "broken" for case in scores.index[differs]}

    def merits(self, metric: str) -> dict[TrialKey, float]:
        """Of the trials that have a value. Higher is better."""
        sign = -1 if self.lower_is_better(metric) else 1
        values = zip(self.trials, self.values(metric), strict=True)
        return {trial.key: sign * value for trial, value in values if value is not None}

    def extremes(self, metric: str) -> dict[tuple[str, int], Extremes]:
        """By variant and case."""
        merits, found = self.merits(metric), {}
        for place, group in groupby(merits, lambda key: key[:2]):
            repeats = list(group)
            worst, best = (end(repeats, key=merits.__getitem__) for end in (min, max))
            found[place] = Extremes(self.trial_at[worst], self.trial_at[best])
        return found

    def is_wrong(self, trial: Trial) -> bool:
        """Whether it fails any scorer that gives a yes or a no."""
        return trial.key in self._wrong

    @cached_property
    def _wrong(self) -> set[tuple[str, int, int]]:
        return {
            trial.key
            for name in filter(self.is_rate, self.design.scorers)
            for trial, score in zip(self.trials, self.values(name), strict=True)
            if score is self.lower_is_better(name)
        }

    def reach(self, variant: str) -> list[Reach]:
        """Each override of a variant whose effect can be observed."""
        trials = [trial for trial in self.trials if trial.variant == variant]
        overrides = self.design.variants[variant]
        named = [(each.key, each.words) for each in each_override(overrides)]
        # A node may read its config unobserved. Only `setting()` tells what it asked for.
        if any(trial.result.settings for trial in trials):
            named += [(("config", k), f"of the setting {k!r}") for k in overrides.get("config", {})]
        reached: dict[OverrideKey, set[int]] = defaultdict(set)
        for trial in trials:
            for key in [*trial.result.used, *(("config", k) for k in trial.result.settings)]:
                reached[key].add(trial.case)
        cases = len({trial.case for trial in trials})
        return [Reach(key, what, len(reached[key]), cases) for key, what in named if cases]

    def level(self, cases: int) -> float:
        return statistics.anytime_level(cases) if self.stopped_early else statistics.LEVEL

    @cached_property
    def trial_at(self) -> dict[TrialKey, Trial]:
        return {trial.key: trial for trial in self.trials}

    def rivals(self, variant: str) -> dict[int, tuple[Trial, Trial]]:
        """By case, the first repeats of a challenger and of the baseline."""
        firsts = (trial for trial in self.trials if (trial.variant, trial.repeat) == (variant, 0))
        others = ((own, self.trial_at.get(TrialKey(self.baseline, own.case, 0))) for own in firsts)
        return {own.case: (own, theirs) for own, theirs in others if theirs}

    def choice(self, ours: Trial, theirs: Trial) -> int | None:
        """1 for our output and -1 for theirs. Equal outputs are a tie. None is no choice yet."""
        a, b = ours.result.output_key, theirs.result.output_key
        if a == b:
            return 0
        choice = self.choices.get((self.design.input_keys[ours.case], *sorted([a, b])))
        return choice if a < b else choice and -choice
