"""What an experiment opens on: who won, by how much, at what cost, and what it fixed and broke."""

import math

from markupsafe import Markup

from workbench.experiments.results import verdict
from workbench.experiments.results.analysis import PREFERENCE, Analysis, Comparison
from workbench.experiments.results.phrases import count
from workbench.views.experiment.case_filters import Filters
from workbench.views.markup import banner, join, spaced, tile

NOTABLE = 0.2  # A change in tokens of this share belongs in the headline.


def html(analysis: Analysis, filters: Filters) -> Markup:
    if not analysis.trials:
        return banner("No run has ended", "")
    if len(analysis.variants) == 1:
        return _alone(analysis)
    tests = [test for test in [*analysis.tests, *analysis.preference_tests] if test.cases]
    quality = [test for test in tests if test.metric != "tokens"]
    if not quality:
        tiles = [tokens_tile(analysis, test.variant) for test in tests]
        return banner("Quality was not compared", "Add a scorer, or choose blind.", tiles)
    test = _deciding(analysis, quality)
    tiles = [
        score_tile(analysis, test),
        tokens_tile(analysis, test.variant),
        _changes(filters, test),
    ]
    name = verdict.name_of(analysis, test.metric)
    if test.winner is None:
        why = verdict.why_no_winner(analysis, test)
        is_rivalled = any(each.winner not in (None, analysis.baseline) for each in tests)
        keep = "" if is_rivalled else f"So far there is no reason to replace “{analysis.baseline}”."
        return banner("No clear winner", spaced(_lead(analysis, test), why, keep), tiles)
    loser = analysis.baseline if test.winner == test.variant else test.variant
    title = f"“{test.winner}” wins by {_margin(analysis, test)}"
    words = [f"It beats “{loser}” on the score “{name}”, over {count(test.cases, 'case')}."]
    losses = [
        f"“{verdict.name_of(analysis, each.metric)}”"
        for each in quality
        if (each.variant, each.winner) == (test.variant, loser)
    ]
    if losses:
        title += f" on “{name}”, but loses on {', '.join(losses)}"
    elif test.winner == analysis.baseline:
        title = f"Keep “{test.winner}”: “{loser}” is worse by {_margin(analysis, test)}"
        scope = f"That is on the score “{name}”, over {count(test.cases, 'case')}."
        return banner(title, scope, tiles, "warning")
    else:
        title += cost(analysis, test.variant, least=NOTABLE)
    others = [each for each in quality if each.metric == test.metric and each is not test]
    if also := [f"“{each.variant}”" for each in others if each.winner == each.variant]:
        words.append(f"So does {', and '.join(also)}, which was not tested against it.")
    return banner(title, " ".join(words), tiles, "warning" if losses else "finished")


def _deciding(analysis: Analysis, tests: list[Comparison]) -> Comparison:
    """The best challenger of the first metric that has a winner, or else of the first metric."""

    def rank(test: Comparison) -> tuple[bool, bool, float]:
        return test.winner == test.variant, test.winner is None, _gain(analysis, test)

    best = [
        max((test for test in tests if test.metric == metric), key=rank)
        for metric in dict.fromkeys(test.metric for test in tests)
    ]
    return next((test for test in best if test.winner), best[0])


def _gain(analysis: Analysis, test: Comparison) -> float:
    return -test.difference if analysis.lower_is_better(test.metric) else test.difference


def _margin(analysis: Analysis, test: Comparison) -> str:
    return verdict.change(analysis, test.metric, abs(test.difference)).lstrip("+")


def _lead(analysis: Analysis, test: Comparison) -> str:
    if not test.difference:
        return ""
    leader = test.variant if _gain(analysis, test) > 0 else analysis.baseline
    return f"“{leader}” leads by {_margin(analysis, test)} over {count(test.cases, 'case')}."


def _alone(analysis: Analysis) -> Markup:
    means = {name: analysis.by_evidence(name)[analysis.baseline].mean() for name in analysis.scores}
    title = f"“{analysis.baseline}” has no score"
    for metric, mean in means.items():
        if not math.isnan(mean):
            score, name = verdict.figure(analysis, metric, mean), verdict.name_of(analysis, metric)
            title = f"“{analysis.baseline}” scores {score} on “{name}”"
            break
    cases = count(len({trial.case for trial in analysis.trials}), "case")
    return banner(title, f"It ran on {cases}, with no challenger.")


def _before_and_after(analysis: Analysis, metric: str, variant: str) -> str:
    ours, theirs = analysis.pairs(metric, variant)
    return " → ".join(verdict.figure(analysis, metric, each.mean()) for each in (theirs, ours))


def score_tile(analysis: Analysis, test: Comparison) -> Markup:
    label = f"{verdict.name_of(analysis, test.metric)}: {analysis.baseline} → {test.variant}"
    if test.metric == PREFERENCE:
        choices = next(each for each in analysis.preferences if each.variant == test.variant)
        figures = f"{choices.losses:,} → {choices.wins:,} chosen"
    else:
        figures = _before_and_after(analysis, test.metric, test.variant)
    interval = verdict.interval(analysis, test)
    return tile(label, figures, interval and f"95% interval of the change {interval}")


def tokens_tile(analysis: Analysis, variant: str) -> Markup:
    ours, theirs = analysis.pairs("tokens", variant)
    if not theirs.sum():
        why = "no model call was seen" if analysis.unseen else "some calls were not counted"
        return tile("tokens per run", "unknown", why)
    note = f"“{variant}” uses {_more_or_fewer(ours.sum() / theirs.sum())}"
    return tile("tokens per run", _before_and_after(analysis, "tokens", variant), note)


def cost(analysis: Analysis, variant: str, least: float = 0) -> str:
    """The end of a headline."""
    ours, theirs = analysis.pairs("tokens", variant)
    if not theirs.sum() or abs((ratio := ours.sum() / theirs.sum()) - 1) < least:
        return ""
    return f", for {_more_or_fewer(ratio)} tokens"


def _more_or_fewer(ratio: float) -> str:
    """Words that "tokens" may follow."""
    if ratio >= 2:
        return f"{round(ratio, 1 if ratio < 10 else 0):,g} times as many"
    if not round(ratio - 1, 2):
        return "about as many"
    return f"{abs(ratio - 1):.0%} {'more' if ratio > 1 else 'fewer'}"


def _changes(filters: Filters, test: Comparison) -> Markup:
    if (test.variant, test.metric) not in filters.scored:
        return Markup()
    links = (filters.link(kind, test.variant, test.metric) for kind in ("fixed", "broken"))
    return tile(f"cases that “{test.variant}” changed", join(links, " · "), "")
