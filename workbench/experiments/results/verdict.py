"""An experiment's result in plain words."""

import math
from collections.abc import Iterator

import numpy as np

from workbench.experiments.results import statistics
from workbench.experiments.results.analysis import PREFERENCE, Analysis, Comparison
from workbench.experiments.results.judgements import Preference
from workbench.experiments.results.measures import Measures
from workbench.experiments.results.phrases import count
from workbench.experiments.results.problems import problems, reached_few

MOST_WARNINGS = 4  # in the paragraph


def paragraph(analysis: Analysis) -> str:
    warnings = list(problems(analysis))
    if len(warnings) > MOST_WARNINGS:
        shown = warnings[: MOST_WARNINGS - 1]
        warnings = [*shown, f"There are {len(warnings) - len(shown)} more warnings."]
    return " ".join([*warnings, *conclusions(analysis)])


def conclusions(analysis: Analysis) -> Iterator[str]:
    if not analysis.trials:
        return
    if len(analysis.variants) == 1:
        yield from _lone_variant(analysis)
    elif not analysis.scores and not analysis.preference_tests:
        yield "There is no scorer, so quality was not compared."
    for preference, test in zip(analysis.preferences, analysis.preference_tests, strict=False):
        yield _preference(analysis, preference, test)
    for test in analysis.tests:
        if test.cases:
            yield _comparison(analysis, test)
        elif test.metric == "tokens":
            yield f"The tokens of {test.variant!r} and {analysis.baseline!r} cannot be compared."
    yield from caveats(analysis)
    yield from _reach(analysis)


def caveats(analysis: Analysis) -> Iterator[str]:
    """How far the figures can be trusted."""
    yield from _judges(analysis)
    if len(analysis.unseen) == len(analysis.variants):
        yield "No model call was seen."
    if analysis.stopped_early:
        cases = len(analysis.design.cases)
        spared = cases - len({trial.case for trial in analysis.trials})
        yield (
            f"It stopped early: {spared:,} of {cases:,} cases were not needed. The intervals are "
            "widened to allow for that, and the difference may be overstated."
        )


def _lone_variant(analysis: Analysis) -> Iterator[str]:
    summary = analysis.summary.iloc[0]
    for metric in analysis.scores:
        if not (cases := int(analysis.by_evidence(metric)[analysis.baseline].count())):
            continue
        mean, low, high = (
            figure(analysis, metric, summary[f"{metric}{end}"]) for end in ("", "_low", "_high")
        )
        interval = (
            "" if math.isnan(summary[f"{metric}_low"]) else f" (95% interval {low} to {high})"
        )
        yield (
            f"{analysis.baseline!r} scores {mean} on {name_of(analysis, metric)} over "
            f"{count(cases, 'case')}{interval}."
        )
    yield (
        f"{analysis.baseline!r} completed {summary['completed']:.0%} of its runs. "
        "There is no challenger."
    )


def _comparison(analysis: Analysis, test: Comparison) -> str:
    name, cases = name_of(analysis, test.metric), count(test.cases, "case")
    figures = _figures(analysis, test)
    if test.winner is not None:
        claim = "uses fewer tokens" if test.metric == "tokens" else f"wins on {name}"
        return f"{test.winner!r} {claim} over {cases} ({figures}; {_p(test)})."
    if analysis.is_doubted(test.metric):
        return f"No winner is named on {name} over {cases} ({figures})."
    why = ""
    if test.cases < statistics.FEWEST_CASES or _clears_zero(test):
        why = f" {why_no_winner(analysis, test)}"
    if test.metric == "tokens":
        return f"No clear winner on tokens ({figures}).{why}"
    ours, theirs = analysis.pairs(test.metric, test.variant)
    advice = ""
    if test.metric == "marked_right":
        return f"No clear winner on {name} over {cases} ({figures}).{why}"
    if needed := statistics.cases_needed(ours - theirs, _family(analysis, test)):
        advice = f" About {float(f'{needed:.2g}'):,.0f} cases would settle it."
    elif not why:
        advice = " They are level, so no number of cases can be said to settle it."
    return f"No clear winner on {name} over {cases} ({figures}).{why}{advice}"


def _family(analysis: Analysis, test: Comparison) -> int:
    """The number of comparisons that its p-value is adjusted for."""
    scorers = analysis.design.scorers
    return (len(scorers) if test.metric in scorers else 1) * len(analysis.variants[1:])


def _clears_zero(test: Comparison) -> bool:
    return test.low > 0 or test.high < 0


def why_no_winner(analysis: Analysis, test: Comparison) -> str:
    """The test decides, and it can be stricter than the interval."""
    if analysis.is_doubted(test.metric):
        return "The judge is not shown to agree with you more than chance would."
    if test.cases < statistics.FEWEST_CASES:
        return f"No test can name a winner on fewer than {statistics.FEWEST_CASES} cases."
    if not test.difference:
        return "They are level."
    if not _clears_zero(test):
        return "A lead of that size can be luck."
    if test.p_adjusted < statistics.ALPHA:
        reason = "the cheaper one completed fewer runs"
    elif test.p < statistics.ALPHA:
        reason = f"among {_family(analysis, test)} comparisons one such lead can be luck"
    elif analysis.design.stop_early or test.metric in ("marked_right", PREFERENCE):
        reason = "a result that is checked as it comes in needs a larger lead"
    else:
        ours, theirs = analysis.pairs(test.metric, test.variant)
        differing = count(int((ours != theirs).sum()), "differing case")
        reason = f"{differing} are too few to rule out luck"
    return f"The interval clears zero, but {reason}."


def _p(test: Comparison) -> str:
    return "p < 0.001" if test.p_adjusted < 0.001 else f"p = {test.p_adjusted:.3f}"


def _preference(analysis: Analysis, choices: Preference, test: Comparison) -> str:
    tally = f"{test.variant!r} {choices.wins:,}, {analysis.baseline!r} {choices.losses:,}"
    if ties := choices.ties + choices.equal:
        tally += f", {count(ties, 'tie')}"
    if test.winner:
        return f"{test.winner!r} is preferred in blind choice ({tally}; {_p(test)})."
    return f"No clear winner in blind choice ({tally}). {outlook(analysis, choices)}"


def outlook(analysis: Analysis, choices: Preference) -> str:
    """How many more choices would settle it. This names no variant."""
    left = len(choices.left)
    if (more := choices.more_needed(len(analysis.preferences))) is None:
        return f"They are about level, with {count(left, 'case')} left."
    needed = f"About {count(int(float(f'{more:.2g}')), 'more choice')} would settle it"
    if more <= left:
        return f"{needed}."
    return f"{needed}, which takes more cases than the {left:,} left."


def _judges(analysis: Analysis) -> Iterator[str]:
    for name in (name for name, traits in analysis.design.scorers.items() if traits.judge):
        if not (agreements := analysis.agreements(name)):
            yield f"The judge of {name} is unchecked: mark some of its outputs right or wrong."
            continue
        shares = []
        for each in agreements:
            low, high = statistics.wilson(each.agreed, each.of)
            shares.append(
                f"{each.agreed:,} of {count(each.of, each.what)} ({each.agreed / each.of:.0%}; 95% "
                f"interval {low:.0%} to {high:.0%}; {each.chance:.0%} by chance)"
            )
        result = "is not shown to beat" if analysis.is_doubted(name) else "beats"
        yield f"The judge of {name} agrees with you on {' and '.join(shares)}. It {result} chance."


def _figures(analysis: Analysis, test: Comparison) -> str:
    ours, theirs = (
        figure(analysis, test.metric, values.mean())
        for values in analysis.pairs(test.metric, test.variant)
    )
    means = f"{test.variant!r} {ours}, {analysis.baseline!r} {theirs}"
    if math.isnan(test.low):
        return means
    return f"{means}; 95% interval of the difference {interval(analysis, test)}"


def _reach(analysis: Analysis) -> Iterator[str]:
    """The overrides that reached few cases are among the problems."""
    for variant in analysis.variants:
        reaches = analysis.reach(variant)
        if reaches and all(reach.cases == reach.of for reach in reaches):
            each = "Each override" if reaches[1:] else "The override"
            cases = reaches[0].of
            yield f"{each} of {variant!r} reached {cases:,} of {count(cases, 'case')}."
            continue
        for reach in reaches:
            if not reached_few(reach):
                yield (
                    f"{variant!r} used its override {reach.what} in {reach.cases} of "
                    f"{count(reach.of, 'case')}."
                )


def name_of(analysis: Analysis, metric: str) -> str:
    if metric == "marked_right":
        return "your marks"
    if metric == PREFERENCE:
        return "blind choice"
    traits = analysis.design.scorers.get(metric)
    return f"{metric} (judged by a model)" if traits and traits.judge else metric


def figure(measures: Measures, metric: str, value: float) -> str:
    return f"{value:.0%}" if measures.is_rate(metric) else amount(value)


def change(analysis: Analysis, metric: str, difference: float) -> str:
    """Rates differ by points."""
    if metric == PREFERENCE or analysis.is_rate(metric):
        is_slight = 0.0005 <= abs(difference) <= 0.005  # It would read as -0 or +0.
        points = f"{difference * 100:+z.{is_slight:d}f}"
        return f"{points} {'point' if points[1:] == '1' else 'points'}"
    return amount(difference, "+")


def interval(analysis: Analysis, test: Comparison) -> str:
    """Of the difference. It is empty if that is unknown."""
    if math.isnan(test.low):
        return ""
    low, high = (change(analysis, test.metric, end) for end in (test.low, test.high))
    return f"{low.split()[0]} to {high}"


def amount(value: float, sign: str = "") -> str:
    """Three digits or a whole number, and never an exponent."""
    if abs(value) >= 100:
        return f"{value:{sign},.0f}"
    return np.format_float_positional(value, 3, fractional=False, trim="-", sign=bool(sign))
