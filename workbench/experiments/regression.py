"""The gate that a variant must pass before it ships. What cannot be checked fails."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from statistics import fmean
from typing import NamedTuple

import pandas as pd

from workbench.errors import WorkbenchError, did_you_mean
from workbench.experiments import problems, statistics
from workbench.experiments.analysis import Analysis
from workbench.experiments.baseline import Baseline
from workbench.experiments.verdict import figure
from workbench.experiments.wording import count
from workbench.history.frames import frame

COLUMNS = {"variant": "str", "check": "str", "value": "float64", "limit": "float64"}
COLUMNS |= {"passed": "bool", "reason": "str"}
NOISE_SECONDS = 1  # A run of milliseconds can double by chance.


@dataclass(frozen=True)
class Gate:
    """True if every check passed. `checks` has a row for each, with its reason."""

    checks: pd.DataFrame

    def __bool__(self) -> bool:
        return bool(self.checks.passed.all())

    def __repr__(self) -> str:
        lines = [f"The gate {'passed' if self else 'FAILED'}."]
        for row in self.checks.to_dict("records"):
            result = "passed" if row["passed"] else "FAILED"
            reason = f" {row['reason']}" if "reason" in row else ""
            lines.append(f"{result}  {row['variant']}, {row['check']}:{reason}")
        return "\n".join(lines)


@dataclass(frozen=True)
class Limits:
    """The arguments of `Experiment.gate`."""

    success: float
    tokens: float | None
    p95: float | None
    scores: Mapping[str, float]

    def __post_init__(self) -> None:
        if not isinstance(self.scores, Mapping):
            raise WorkbenchError('Give the limits by scorer: scores={"right": 0.9}.')
        multiples = {"tokens": self.tokens, "p95": self.p95}
        given = [("success", self.success), *self.scores.items()]
        given += [(name, limit) for name, limit in multiples.items() if limit is not None]
        for name, limit in given:
            if not isinstance(limit, Real) or math.isnan(limit):
                raise WorkbenchError(f"The limit on {name} must be a number, not {limit!r}.")


class Check(NamedTuple):
    check: str
    value: float
    limit: float
    passed: bool
    reason: str


def _unchecked(name: str, reason: str) -> Check:
    return Check(name, math.nan, math.nan, False, reason)


def gate(analysis: Analysis, stored: Baseline | None, limits: Limits) -> Gate:
    baseline, judged = stored, analysis.variants
    if stored is None and len(analysis.variants) > 1:
        baseline, judged = Baseline.of(analysis, analysis.baseline), analysis.variants[1:]
    rows = [
        {"variant": variant, **check._asdict()}
        for variant in judged
        for check in _Checks(analysis, variant, baseline, limits).all()
    ]
    return Gate(frame(rows, COLUMNS))


class _Checks:
    """Those of one variant."""

    def __init__(
        self, analysis: Analysis, variant: str, baseline: Baseline | None, limits: Limits
    ) -> None:
        self.analysis, self.variant, self.limits = analysis, variant, limits
        self.results = analysis.of(variant)
        self.ours, self.baseline = Baseline.of(analysis, variant), baseline

    def all(self) -> Iterator[Check]:
        yield self._success()
        yield from self._soundness()
        if self.baseline:
            yield from self._against(self.baseline)
        for name, limit in self.limits.scores.items():
            yield self._limit(name, limit)
        can_compare = self.baseline and (self.ours.scorers or self.baseline.scorers)
        if not can_compare and not self.limits.scores:
            cause = "no baseline and no limit in scores=" if self.ours.scorers else "no scorer"
            yield Check("scores", math.nan, math.nan, True, f"No score was checked: {cause}.")

    def _success(self) -> Check:
        analysis, limit = self.analysis, self.limits.success
        runs = len(self.results)
        if not analysis.stopped_early:
            runs = analysis.planned // len(analysis.variants)
        complete = sum(result.succeeded for result in self.results)
        reason = f"{complete:,} of {count(runs, 'run')} are complete, and {limit:.0%} must be."
        return Check("success", complete / runs, limit, complete / runs >= limit, reason)

    def _soundness(self) -> Iterator[Check]:
        """Whatever makes the scores say nothing of the variant."""
        if self.analysis.unfinished:
            yield _unchecked("finished", "The experiment is unfinished. Run the same compare().")
        elif self.baseline and not self.baseline.finished:
            yield _unchecked("finished", "The baseline is from an unfinished experiment.")
        for reach in self.analysis.reach(self.variant):
            if not reach.cases:
                yield _unchecked("override", f"Its override {reach.what} was never used.")
        yield from self._shared_tools()
        caches = {node: cache for result in self.results for node, cache in result.stale.items()}
        for node, cache in caches.items():
            yield _unchecked("cache", f"Node {node!r} uses {cache}, so its results may be stale.")
        for name, scorer in self.ours.scorers.items():
            if scorer.errors:
                reason = f"The scorer raised on {count(scorer.errors, 'run')}."
                yield Check(f"errors of {name}", scorer.errors, 0, False, reason)
            if leaks := [result.leaks[name] for result in self.results if name in result.leaks]:
                reason = (
                    f"In {count(len(leaks), 'run')} it scored {leaks[0][0]!r}, which the case "
                    "supplied and no node wrote."
                )
                yield Check(f"leaks of {name}", len(leaks), 0, False, reason)

    def _shared_tools(self) -> Iterator[Check]:
        """If nothing else tells the two apart, the change may be all in a tool."""
        for pair, tools in problems.shared_tools(self.analysis).items():
            if self.variant in pair:
                has_other_change = pair not in problems.identical_pairs(self.analysis)
                reason = (
                    f"No change in {', '.join(map(repr, tools))} was checked: {pair[0]!r} and "
                    f"{pair[1]!r} shared its results. For that, compare without replay_tools."
                )
                yield Check("tools", math.nan, math.nan, has_other_change, reason)

    def _against(self, baseline: Baseline) -> Iterator[Check]:
        if self.limits.tokens is not None:
            yield self._tokens(baseline, self.limits.tokens)
        if self.limits.p95 is not None:
            yield self._duration(baseline, self.limits.p95)
        for name in {**self.ours.scorers, **baseline.scorers}:
            if name not in self.ours.scorers:
                yield _unchecked(name, "The baseline has this scorer, and the experiment does not.")
            elif name in baseline.scorers:
                yield self._harm(baseline, name)
            elif name not in self.limits.scores:
                yield _unchecked(
                    name, "The baseline lacks this scorer. Make it anew, or set a limit in scores=."
                )

    def _tokens(self, baseline: Baseline, multiple: float) -> Check:
        if self.results and not self.ours.saw_calls and not baseline.saw_calls:
            reason = "No model call was seen, here or in the baseline."
            return Check("tokens", math.nan, math.nan, True, reason)
        shared = [key for key in self.ours.cases if key in baseline.cases]
        counts = [(self.ours.cases[key].tokens, baseline.cases[key].tokens) for key in shared]
        pairs = [(new, old) for new, old in counts if new is not None and old is not None]
        if not shared:
            return _unchecked("tokens", "It has no input in common with the baseline.")
        # A run that failed may have no count, and `success` answers for that.
        excused = sum(not result.succeeded or result.refused for result in self.results)
        uncounted = sum(new is None for new, _ in counts)
        if not pairs or uncounted > excused:
            return _unchecked(
                "tokens",
                f"They are unknown on {len(counts) - len(pairs)} of {count(len(counts), 'case')}. "
                "Pass tokens=None to do without this check.",
            )
        value, theirs = (fmean(side) for side in zip(*pairs, strict=True))
        reason = (
            f"{value:,.1f} a run, against a limit of {theirs * multiple:,.1f}: {multiple:g} times "
            f"the baseline's {theirs:,.1f}."
        )
        return Check("tokens", value, theirs * multiple, value <= theirs * multiple, reason)

    def _duration(self, baseline: Baseline, multiple: float) -> Check:
        value, theirs = self.ours.p95_seconds, baseline.p95_seconds
        if value is None or theirs is None:
            return _unchecked("p95_seconds", "There are no runs to time.")
        limit = max(theirs * multiple, theirs + NOISE_SECONDS)
        reason = (
            f"{value:.2f} s, against a limit of {limit:.2f}: {multiple:g} times the baseline's "
            f"{theirs:.2f}, or {NOISE_SECONDS} s more if that is higher."
        )
        return Check("p95_seconds", value, limit, value <= limit, reason)

    def _harm(self, baseline: Baseline, name: str) -> Check:
        """One-sided and unadjusted, so that another scorer never helps this one to pass."""
        lower = self.ours.scorers[name].lower_is_better
        if lower != baseline.scorers[name].lower_is_better:
            return _unchecked(name, "Lower is better on one side only. Make the baseline anew.")
        if errors := baseline.scorers[name].errors:
            return _unchecked(name, f"It raised on {count(errors, 'run')} of the baseline.")
        scores = [
            (case.scores[name], baseline.cases[key].scores.get(name))
            for key, case in self.ours.cases.items()
            if key in baseline.cases
        ]
        pairs = [(new, old) for new, old in scores if new is not None and old is not None]
        if not pairs:
            return _unchecked(name, "No input has a score both here and in the baseline.")
        value, theirs = (fmean(side) for side in zip(*pairs, strict=True))
        worse = 1 if lower else -1
        losses = statistics.SignFlips([worse * (new - old) for new, old in pairs])
        # On so few cases nothing is ever clear, and a gate that cannot fail is no gate.
        too_few = len(pairs) < statistics.FEWEST_CASES
        tolerated = 0 if too_few else losses.largest_by_chance()
        limit = theirs + worse * tolerated / len(pairs)
        p = losses.chance_of(losses.observed)
        if losses.observed <= 0 or math.isclose(value, theirs):
            passed, why = True, "That is no worse."
        elif too_few:
            passed, why = False, f"On fewer than {statistics.FEWEST_CASES} cases any loss fails."
        elif p < statistics.ALPHA:
            passed, why = False, f"That is worse than chance explains (p = {p:.2g})."
        else:
            passed, why = True, f"A loss of that size may be chance (p = {p:.2g})."
        if passed:  # Rounding must not leave the value on the wrong side of its limit.
            limit = max(limit, value) if lower else min(limit, value)
        new, old = (figure(self.analysis, name, mean) for mean in (value, theirs))
        cases = count(len(pairs), "case")
        if len(pairs) < len(baseline.cases):
            cases = f"{len(pairs):,} of its {count(len(baseline.cases), 'case')}"
        reason = f"{new}, against the baseline's {old} on {cases}. {why}"
        return Check(name, value, limit, passed, reason)

    def _limit(self, name: str, limit: float) -> Check:
        analysis, check = self.analysis, f"limit on {name}"
        if name not in analysis.scores:
            return _unchecked(check, f"No such scorer. {did_you_mean(name, analysis.scores)}")
        values = analysis.by_input(name)[self.variant].dropna()
        if values.empty:
            return _unchecked(check, "No run has this score.")
        mean, lower = float(values.mean()), analysis.lower_is_better(name)
        if math.isclose(mean, limit):
            mean = limit
        reason = (
            f"{mean:.4g} on {count(len(values), 'case')}, and it must be at "
            f"{'most' if lower else 'least'} {limit:g}."
        )
        return Check(check, mean, limit, mean <= limit if lower else mean >= limit, reason)
