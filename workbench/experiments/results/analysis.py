"""From an experiment's trials to its tables. Nothing here reads the store."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np
import pandas as pd

from workbench.common.properties import cached_property
from workbench.experiments.keys import pieces_of_evidence
from workbench.experiments.records import (
    JUDGEMENTS,
    Design,
    Result,
    Trial,
    TrialKey,
    Usage,
    known_tokens,
    tokens,
)
from workbench.experiments.results import early_stop, statistics
from workbench.experiments.results.judgements import (
    Agreement,
    Choices,
    Preference,
    beats_chance,
    choice_between,
)
from workbench.history.frames import TOKENS, frame, total
from workbench.variant.record import OverrideKey, each_override

RESULTS = {"variant": "str", "case": "int64", "repeat": "int64", "run": "str", "status": "str"}
RESULTS |= {"tokens": "Int64", "spent_tokens": "Int64", "cost": "Float64", "seconds": "float64"}
COMPARISONS = {"variant": "str", "metric": "str"}
COMPARISONS |= dict.fromkeys(("difference", "low", "high", "p", "p_adjusted"), "float64")
COMPARISONS |= {"winner": "str", "cases": "int64"}
USAGE = {"variant": "str", "node": "str", "calls": "int64", **TOKENS}
USAGE |= {"spent_input_tokens": "Int64", "spent_output_tokens": "Int64"}
USAGE |= {"cost": "Float64", "model_seconds": "Float64"}
Price = Callable[[str, int | None, int | None], float | None]  # of a model's tokens in and out
PREFERENCE = "preference"  # the metric of blind choices
Change = Literal["fixed", "broken"]


@dataclass(frozen=True)
class Reach:
    """How many cases one override of a variant took effect on."""

    key: OverrideKey
    what: str
    cases: int
    of: int


@dataclass
class Comparison:
    """One challenger against the baseline, on one metric."""

    variant: str
    metric: str
    cases: int  # that are different evidence
    difference: float
    low: float
    high: float
    p: float
    p_adjusted: float = 1.0
    winner: str | None = None


class Analysis:
    def __init__(
        self,
        design: Design,
        trials: list[Trial],
        price: Price | None = None,
        choices: Choices | None = None,
    ) -> None:
        self.design, self._price, self.choices = design, price, choices or {}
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

    @property
    def planned(self) -> int:
        """The number of runs if it goes through every case."""
        return len(self.design.cases) * len(self.variants) * self.design.repeats

    @cached_property
    def stopped_early(self) -> bool:
        """Whether it ended with cases left, because the verdict was settled."""
        cases = {trial.case for trial in self.trials}
        whole_cases = len(self.trials) == len(cases) * len(self.variants) * self.design.repeats
        has_cases_left = len(self.trials) < self.planned
        return self.design.stop_early and whole_cases and has_cases_left and self.settled

    @property
    def unfinished(self) -> bool:
        return len(self.trials) < self.planned and not self.stopped_early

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
                self._values[metric] = [self._tokens(trial) for trial in self.trials]
            else:
                self._values[metric] = self._scores(metric)
        return self._values[metric]

    def _is_counted(self, trial: Trial) -> bool:
        return not trial.result.unseen and trial.variant not in self.unseen

    def _tokens(self, trial: Trial) -> int | None:
        return tokens(trial.result.usage) if self._is_counted(trial) else None

    def _spent_tokens(self, trial: Trial) -> int | None:
        """The server gives no count for a call that was cut short, so the waste is a floor."""
        sent = tokens([part for part in trial.result.usage if part.live])
        if sent is None or not self._is_counted(trial):
            return None
        return sent + known_tokens(trial.result.wasted)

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

    def _cost(self, usage: list[Usage]) -> float | None:
        if self._price is None:
            return None
        price = self._price
        cost: float | None = total(price(p.model, p.input_tokens, p.output_tokens) for p in usage)
        return cost

    @cached_property
    def results(self) -> pd.DataFrame:
        records = [
            {
                **trial.key._asdict(),
                "run": trial.run,
                "status": trial.result.status,
                "tokens": self._tokens(trial),
                "spent_tokens": self._spent_tokens(trial),
                "cost": self._cost(trial.result.usage) if self._is_counted(trial) else None,
                "seconds": trial.result.seconds,
            }
            for trial in self.trials
        ]
        table = frame(records, RESULTS)
        for name in self.design.scorers:
            scores = self.values(name)
            yes_or_no = "boolean" if None in scores else "bool"
            table[name] = pd.Series(scores, dtype=yes_or_no if self.is_rate(name) else float)
            reasons = [{"reason": trial.result.reasons.get(name)} for trial in self.trials]
            if any(each["reason"] for each in reasons):
                table[f"{name}_reason"] = frame(reasons, {"reason": "str"}).reason
        for name in self.judged:
            kind = "boolean" if self.is_rate(name) else "Int64"
            table[name] = pd.Series(self.values(name), dtype=kind)
        return table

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

    def _level(self, cases: int) -> float:
        return statistics.anytime_level(cases) if self.stopped_early else statistics.LEVEL

    @cached_property
    def summary(self) -> pd.DataFrame:
        return pd.DataFrame([self._summarise(variant) for variant in self.variants])

    def _summarise(self, variant: str) -> dict[str, object]:
        results, rows = self.of(variant), self.results[self.results.variant == variant]
        record: dict[str, object] = {"variant": variant, "runs": len(rows)}
        for metric in [*self.scores, "tokens"] if results else []:
            values = self.by_evidence(metric)[variant].dropna()
            low, high = statistics.mean_interval(
                values, rate=self.is_rate(metric), level=self._level(len(values))
            )
            record |= {metric: values.mean(), f"{metric}_low": low, f"{metric}_high": high}

        def column(figure: Callable[[Result], float]) -> "pd.Series[float]":
            return pd.Series([figure(result) for result in results], dtype=float)

        seconds = column(lambda result: result.uncached_seconds)
        busy = total(part.model_seconds for result in results for part in result.usage)
        is_timed = results and busy is not None and variant not in self.unseen
        nodes = sum(result.nodes for result in results)
        figures = {
            "spent_tokens": rows.spent_tokens.mean(skipna=False),
            "cost": rows.cost.mean(skipna=False),
            "model_seconds": busy / len(rows) if is_timed else pd.NA,
            "completed": column(lambda result: result.succeeded).mean(),
            "p95_seconds": seconds.quantile(0.95),
            "max_seconds": seconds.max(),
            "tool_calls": column(lambda result: result.tool_calls).mean(),
            "retries": column(lambda result: result.retries).mean(),
            "node_failure_rate": sum(result.failed_nodes for result in results) / max(1, nodes),
        }
        return record | {name: value for name, value in figures.items() if name not in record}

    @cached_property
    def usage(self) -> pd.DataFrame:
        counted: dict[tuple[str, str], list[Usage]] = defaultdict(list)
        wasted: dict[tuple[str, str], list[Usage]] = defaultdict(list)
        for trial in self.trials:
            for part in trial.result.usage:
                counted[trial.variant, part.node].append(part)
            for part in trial.result.wasted:
                wasted[trial.variant, part.node].append(part)
        records = []
        for variant, node in {**counted, **wasted}:
            parts = counted[variant, node]
            record = {"variant": variant, "node": node, "cost": self._cost(parts)}
            for name in ("calls", *TOKENS, "model_seconds"):
                record[name] = total(getattr(part, name) for part in parts)
            for name in TOKENS:
                sent = [getattr(part, name) for part in parts if part.live]
                lost = [getattr(part, name) or 0 for part in wasted[variant, node]]
                record[f"spent_{name}"] = total(sent + lost)
            records.append(record)
        return frame(records, USAGE)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return frame(map(asdict, [*self.tests, *self.preference_tests]), COMPARISONS)

    @cached_property
    def tests(self) -> list[Comparison]:
        """Scorers, ratings, marks and tokens are each adjusted as a family of their own."""
        families = [list(self.design.scorers), *([name] for name in self.judged), ["tokens"]]
        tests = []
        for family in families if self.trials else ():
            members = [self._compare(name, each) for each in self.variants[1:] for name in family]
            tests += self._adjusted(members)
        return tests

    def _adjusted(self, family: list[Comparison]) -> list[Comparison]:
        for test, p in zip(family, statistics.holm([test.p for test in family]), strict=True):
            test.p_adjusted = p
            test.winner = self._winner(test)
        return family

    @cached_property
    def trial_at(self) -> dict[TrialKey, Trial]:
        return {trial.key: trial for trial in self.trials}

    def rivals(self, variant: str) -> dict[int, tuple[Trial, Trial]]:
        """By case, the first repeats of a challenger and of the baseline."""
        firsts = (trial for trial in self.trials if (trial.variant, trial.repeat) == (variant, 0))
        others = ((own, self.trial_at.get(TrialKey(self.baseline, own.case, 0))) for own in firsts)
        return {own.case: (own, theirs) for own, theirs in others if theirs}

    def choice(self, ours: Trial, theirs: Trial) -> int | None:
        outputs = ours.result.output_key, theirs.result.output_key
        return choice_between(self.choices, self.design.input_keys[ours.case], *outputs)

    @cached_property
    def preferences(self) -> list[Preference]:
        """For each challenger."""
        return [self._preference(variant) for variant in self.variants[1:]]

    def _preference(self, variant: str) -> Preference:
        pieces, rivals = defaultdict(list), self.rivals(variant)
        for case in rivals:
            pieces[self.evidence_of[self.design.input_keys[case]]].append(case)
        signs, equal, left = [], 0, []
        for cases in pieces.values():
            differing = [n for n in cases if len({t.result.output_key for t in rivals[n]}) > 1]
            made = [each for n in differing if (each := self.choice(*rivals[n])) is not None]
            if made:
                signs.append(np.sign(sum(made)))
            elif differing:
                left.append(differing[0])
            else:
                equal += 1
        return Preference(variant, signs.count(1), signs.count(-1), signs.count(0), equal, left)

    @cached_property
    def preference_tests(self) -> list[Comparison]:
        """The difference is between the shares of the choices that were no tie."""
        if not any(each.chosen for each in self.preferences):
            return []
        tests = []
        for each in self.preferences:
            lead = (each.wins - each.losses) / max(1, each.wins + each.losses)
            low, high = statistics.choices_interval(each.wins, each.losses)
            tests.append(Comparison(each.variant, PREFERENCE, each.chosen, lead, low, high, each.p))
        return self._adjusted(tests)

    def agreements(self, judge: str) -> list[Agreement]:
        """With the person's marks, or else ratings other than 3, and with their choices."""
        lower, keys = self.lower_is_better(judge), self.design.input_keys
        scores = {trial.key: trial.result.scores.get(judge) for trial in self.trials}
        verdicts, sides = {}, {}
        for trial in self.trials:
            right = trial.rating > 3 if trial.rating and trial.rating != 3 else None
            right = right if trial.marked_right is None else trial.marked_right
            if right is not None and isinstance(score := scores[trial.key], bool):
                verdicts[keys[trial.case], trial.result.output_key] = score != lower, right
        for ours, theirs in (p for each in self.variants[1:] for p in self.rivals(each).values()):
            a, b, choice = scores[ours.key], scores[theirs.key], self.choice(ours, theirs)
            if choice and a is not None and b is not None:
                pair = keys[ours.case], ours.result.output_key, theirs.result.output_key
                sides[pair] = b - a if lower else a - b, choice
        found = [Agreement.on_outputs(list(verdicts.values()))] if verdicts else []
        return found + ([Agreement.on_choices(list(sides.values()))] if sides else [])

    def is_doubted(self, metric: str) -> bool:
        """Whether it is a judge that a person has checked, and not shown to beat chance."""
        traits = self.design.scorers.get(metric)
        agreements = self.agreements(metric) if traits and traits.judge else []
        return bool(agreements) and not beats_chance(agreements)

    def _compare(self, metric: str, variant: str) -> Comparison:
        ours, theirs = self.pairs(metric, variant)
        differences, level = ours - theirs, self._level(len(ours))
        one_pass_or_fail_each = len(ours) and {*ours, *theirs} <= {0, 1}
        if self.is_rate(metric) and one_pass_or_fail_each:
            both, only_ours, only_theirs, neither = (
                int(((ours == a) & (theirs == b)).sum()) for a in (1, 0) for b in (1, 0)
            )
            low, high = statistics.newcombe(both, only_ours, only_theirs, neither, level)
        else:
            low, high = statistics.t_interval(differences, level)
        if metric == "marked_right":  # A person marks some, looks, and marks some more.
            p = statistics.choices_p((differences > 0).sum(), (differences < 0).sum())
        elif self.design.stop_early and metric != "rating":
            p = early_stop.p_value(differences, all_cases=len(self.trials) == self.planned)
        else:
            p = statistics.sign_flip(differences)
        return Comparison(variant, metric, len(ours), differences.mean(), low, high, p)

    def _winner(self, test: Comparison) -> str | None:
        if (
            test.p_adjusted >= statistics.ALPHA
            or not test.difference
            or self.is_doubted(test.metric)
        ):
            return None
        winner, loser = test.variant, self.baseline
        if (test.difference < 0) != self.lower_is_better(test.metric):
            winner, loser = loser, winner
        # A run that breaks off early is not cheap.
        if test.metric == "tokens" and self._broken(winner) > self._broken(loser):
            return None
        return winner

    def _broken(self, variant: str) -> int:
        return sum(not result.succeeded for result in self.of(variant))
