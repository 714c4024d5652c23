"""Each challenger against the baseline: the tests, and who wins them."""

from dataclasses import asdict, dataclass

import pandas as pd

from workbench.common.properties import cached_property
from workbench.experiments.records import Design, Trial
from workbench.experiments.results import early_stop, judgements, statistics, tables
from workbench.experiments.results.judgements import Agreement, Preference
from workbench.experiments.results.measures import Choices, Measures
from workbench.history.frames import frame

COMPARISONS = {"variant": "str", "metric": "str"}
COMPARISONS |= dict.fromkeys(("difference", "low", "high", "p", "p_adjusted"), "float64")
COMPARISONS |= {"winner": "str", "cases": "int64"}
PREFERENCE = "preference"  # the metric of blind choices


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


class Analysis(Measures):
    def __init__(
        self,
        design: Design,
        trials: list[Trial],
        price: tables.Price | None = None,
        choices: Choices | None = None,
    ) -> None:
        super().__init__(design, trials, choices)
        self._price = price

    @cached_property
    def results(self) -> pd.DataFrame:
        return tables.results(self, self._price)

    @cached_property
    def summary(self) -> pd.DataFrame:
        return pd.DataFrame([tables.summary_of(self, each, self.results) for each in self.variants])

    @cached_property
    def usage(self) -> pd.DataFrame:
        return tables.usage(self, self._price)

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
    def preferences(self) -> list[Preference]:
        """For each challenger."""
        return [judgements.preference(self, each) for each in self.variants[1:]]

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
        return judgements.agreements(self, judge)

    def is_doubted(self, metric: str) -> bool:
        """Whether it is a judge that a person has checked, and not shown to beat chance."""
        traits = self.design.scorers.get(metric)
        agreements = self.agreements(metric) if traits and traits.judge else []
        return bool(agreements) and not judgements.beats_chance(agreements)

    def _compare(self, metric: str, variant: str) -> Comparison:
        ours, theirs = self.pairs(metric, variant)
        differences, level = ours - theirs, self.level(len(ours))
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
            p = early_stop.p_value(differences, all_cases=len(self.trials) == self.design.runs)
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
