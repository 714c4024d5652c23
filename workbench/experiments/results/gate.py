"""The gate that a variant must pass before it ships. The change bears the burden of proof."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Real
from statistics import fmean
from typing import NamedTuple

import pandas as pd

from workbench.errors import WorkbenchError, did_you_mean
from workbench.experiments.results import problems, statistics
from workbench.experiments.results.analysis import Analysis
from workbench.experiments.results.baseline import Baseline, BaselineCase
from workbench.experiments.results.phrases import count
from workbench.experiments.results.verdict import figure
from workbench.history.frames import frame

COLUMNS = {"variant": "str", "check": "str", "value": "float64", "limit": "float64"}
COLUMNS |= {"passed": "bool", "reason": "str"}
SUCCESS = 0.92
CASES_NAMED = 5
ROUNDING = 1e-12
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

    success: float = SUCCESS
    tokens: float | None = None
    p95: float | None = None
    scores: Mapping[str, float] = field(default_factory=dict)
    margin: float | Mapping[str, float] = 0

    def __post_init__(self) -> None:
        if not isinstance(self.scores, Mapping):
            raise WorkbenchError('Give the limits by scorer: scores={"right": 0.9}.')
        multiples = {"tokens": self.tokens, "p95": self.p95}
        given = [("success", self.success), *self.scores.items()]
        given += [(name, limit) for name, limit in multiples.items() if limit is not None]
        for name, limit in given:
            if not isinstance(limit, Real) or math.isnan(limit):
                raise WorkbenchError(f"The limit on {name} must be a number, not {limit!r}.")
        for margin in self.margin.values() if isinstance(self.margin, Mapping) else [self.margin]:
            if isinstance(margin, bool) or not isinstance(margin, Real) or not float(margin) >= 0:
                raise WorkbenchError(
                    f"A margin is a number from 0, not {margin!r}. With margin=0.05, a rate may "
                    "fall by 5 points."
                )

    def margin_of(self, scorer: str) -> float:
        return self.margin.get(scorer, 0) if isinstance(self.margin, Mapping) else self.margin


class Check(NamedTuple):
    check: str
    value: float
    limit: float
    passed: bool
    reason: str


def _unchecked(name: str, reason: str) -> Check:
    return Check(name, math.nan, math.nan, False, reason)


def gate(analysis: Analysis, stored: Baseline | None, limits: Limits) -> Gate:
    for name in limits.margin if isinstance(limits.margin, Mapping) else ():
        if name not in analysis.design.scorers:
            hint = did_you_mean(name, analysis.design.scorers)
            raise WorkbenchError(f"margin= names {name!r}, which is no scorer. {hint}")
    for name in filter(analysis.is_rate, analysis.design.scorers):
        if (margin := limits.margin_of(name)) > 1:
            raise WorkbenchError(
                f"{name!r} is a rate, so a margin of {margin:g} would pass any loss. For "
                f"{margin:g} points, give margin={{{name!r}: {margin / 100:g}}}."
            )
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
            runs = analysis.design.runs // len(analysis.variants)
        complete = sum(result.succeeded for result in self.results)
        reason = f"{complete:,} of {count(runs, 'run')} are complete, and {limit:.0%} must be."
        return Check("success", complete / runs, limit, complete / runs >= limit, reason)

    def _soundness(self) -> Iterator[Check]:
        """Whatever makes the scores say nothing of the variant."""
        if self.analysis.unfinished:
            yield _unchecked("finished", "The experiment is unfinished. Run the same compare().")
        elif self.baseline and not self.baseline.finished:
            yield _unchecked("finished", "The baseline is from an unfinished experiment.")
        if self.baseline and self.baseline.refused:
            yield _unchecked(
                "baseline",
                f"A request kept failing in {count(self.baseline.refused, 'run')} of the "
                "baseline, so its scores there are the server's. Run the baseline again.",
            )
        for notice in problems.unused_overrides(self.analysis, self.variant):
            yield _unchecked("override", notice.message)
        for notice in problems.notices_in(self.results):
            yield Check("notice", math.nan, math.nan, True, notice.message)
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

    def _against(self, baseline: Baseline) -> Iterator[Check]:
        if lacking := len(baseline.cases.keys() - self.ours.cases.keys()):
            reason = (
                f"It did not run {lacking:,} of the baseline's "
                f"{count(len(baseline.cases), 'case')}. Run them all, or make the baseline anew."
            )
            yield Check("cases", lacking, 0, False, reason)
        shared = {key: old for key, old in baseline.cases.items() if key in self.ours.cases}
        broken = {key: old for key, old in shared.items() if _fails_more(self.ours.cases[key], old)}
        if broken:
            yield self._new_failures(broken)
        if self.limits.tokens is not None:
            yield self._tokens(baseline, self.limits.tokens)
        if self.limits.p95 is not None:
            yield self._duration(baseline, self.limits.p95)
        for name in {**self.ours.scorers, **baseline.scorers}:
            if name not in self.ours.scorers:
                yield _unchecked(name, "The baseline has this scorer, and the experiment does not.")
            elif name in baseline.scorers:
                yield self._harm(baseline, name)
                yield from self._lost_scores(name, baseline, shared.keys() - broken.keys())
            elif name not in self.limits.scores:
                yield _unchecked(
                    name, "The baseline lacks this scorer. Make it anew, or set a limit in scores=."
                )

    def _new_failures(self, broken: Mapping[str, BaselineCase]) -> Check:
        """No gain elsewhere makes up for one, and no margin."""
        theirs = "and the baseline's did not, or less often."
        if any(old.failed is None for old in broken.values()):
            theirs = "and the baseline does not say whether its own did. Make it anew."
        reason = f"Runs fail on {self._named(broken)}, {theirs}"
        return Check("new failures", len(broken), 0, False, reason)

    def _lost_scores(self, name: str, baseline: Baseline, keys: Collection[str]) -> Iterator[Check]:
        """A mean looks fine if the scorer no longer applies where the variant is wrong."""
        ours, theirs = self.ours.cases, baseline.cases
        if lost := {k for k in keys if _unscored(ours[k], name) > _unscored(theirs[k], name)}:
            reason = f"It lacks a score that the baseline had, on {self._named(lost)}."
            yield Check(f"cases of {name}", len(lost), 0, False, reason)

    def _named(self, inputs: Collection[str]) -> str:
        cases = [str(n) for n, key in enumerate(self.analysis.design.input_keys) if key in inputs]
        more = f" and {len(cases) - CASES_NAMED:,} more" if cases[CASES_NAMED:] else ""
        return f"case{'s' if cases[1:] else ''} {', '.join(cases[:CASES_NAMED])}{more}"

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
        """Any net loss fails, unless it is within the margin."""
        lower = self.ours.scorers[name].lower_is_better
        if lower != baseline.scorers[name].lower_is_better:
            return _unchecked(name, "Lower is better on one side only. Make the baseline anew.")
        if errors := baseline.scorers[name].errors:
            return _unchecked(name, f"It raised on {count(errors, 'run')} of the baseline.")
        if not (pairs := self._pairs(baseline, name)):
            return _unchecked(name, "No input has a score both here and in the baseline.")
        value, theirs = (fmean(side) for side in zip(*pairs, strict=True))
        worse, margin = 1 if lower else -1, self.limits.margin_of(name)
        limit = theirs + worse * margin
        if math.isclose(value, limit, rel_tol=ROUNDING, abs_tol=ROUNDING * margin):
            limit = value
        passed = worse * (value - limit) <= 0
        losses = [worse * (new - old) for new, old in pairs]
        why = f"It is worse on {sum(n > 0 for n in losses):,} and better on "
        why += f"{sum(n < 0 for n in losses):,}"
        if passed and (not margin or worse * (value - theirs) <= 0):
            why = "That is no worse."
        elif margin:
            why += f", which is {'within' if passed else 'beyond'} the margin of {margin:g}."
        else:
            why += "."
        if not passed and (p := statistics.sign_flip(losses)) >= statistics.ALPHA:
            why += f" If the graph samples, chance could explain that (p = {p:.2g}): see margin=."
        new, old = (figure(self.analysis, name, mean) for mean in (value, theirs))
        reason = f"{new}, against the baseline's {old} on {count(len(pairs), 'case')}. {why}"
        return Check(name, value, limit, passed, reason)

    def _pairs(self, baseline: Baseline, name: str) -> list[tuple[float, float]]:
        """Its score and the baseline's, for each piece of evidence that has both."""
        groups = defaultdict(list)
        for key, case in self.ours.cases.items():
            old = baseline.cases[key].scores.get(name) if key in baseline.cases else None
            if old is not None and (new := case.scores[name]) is not None:
                groups[self.analysis.evidence_of[key]].append((new, old))
        return [
            (fmean(new for new, _ in group), fmean(old for _, old in group))
            for group in groups.values()
        ]

    def _limit(self, name: str, limit: float) -> Check:
        analysis, check = self.analysis, f"limit on {name}"
        if name not in analysis.scores:
            return _unchecked(check, f"No such scorer. {did_you_mean(name, analysis.scores)}")
        values = analysis.by_evidence(name)[self.variant].dropna()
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


def _fails_more(new: BaselineCase, old: BaselineCase) -> bool:
    return (new.failed or 0) > (old.failed or 0)


def _unscored(case: BaselineCase, scorer: str) -> float:
    return case.unscored.get(scorer, case.scores.get(scorer) is None)
