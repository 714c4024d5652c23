"""Choosing blind between two outputs of a case. Nothing that is drawn here names a variant."""

import random

from markupsafe import Markup

from workbench.experiments.records import Trial
from workbench.experiments.results import verdict
from workbench.experiments.results.phrases import count
from workbench.views.experiment.reports import Report
from workbench.views.markup import button, muted, tag

Pair = tuple[Trial, Trial]  # left and right
_BUTTONS = (("← Left", 1, "ArrowLeft"), ("↓ Tie", 0, "ArrowDown"), ("Right →", -1, "ArrowRight"))


def waiting(report: Report) -> list[Pair]:
    """In a random order, so that a sorted file cannot mislead whoever stops early."""
    analysis, pairs = report.analysis, []
    for preference in analysis.preferences:
        rivals = analysis.rivals(preference.variant)
        for case in preference.left:
            chance = random.Random(rivals[case][0].run)
            left, right = chance.sample(rivals[case], 2)
            pairs.append((chance.random(), (left, right)))
    return [pair for _, pair in sorted(pairs, key=lambda each: each[0])]


def html(report: Report, can_undo: bool) -> Markup:
    pairs = waiting(report)
    undo = tag("button", "↑ Undo", "link once", data_act="undo", data_key="ArrowUp")
    status = [muted(_status(report, len(pairs))), undo if can_undo else ""]
    if not pairs:
        return tag("div", [*status, button("See the verdict", "tab", "Verdict")], "choices")
    left, right = pair = pairs[0]
    ask: list[object] = [tag("b", "Which is better?")]
    for words, choice, key in _BUTTONS:
        arg = f"{left.run} {right.run} {choice}"
        ask.append(tag("button", words, "chip once", data_act="choose", data_arg=arg, data_key=key))
    sides = [tag("div", [report.output(each), report.calls(each)], "card") for each in pair]
    case = [report.given(left.case), tag("div", sides, "sides pair"), report.expected(left.case)]
    return tag("div", [*ask, *status], "choices pinned") + tag("div", case, "card")


def _status(report: Report, left: int) -> str:
    analysis = report.analysis
    if not analysis.preference_tests:
        if left:
            return f"{count(left, 'choice')} to make. The arrow keys work too."
        return "The variants gave equal outputs, so there is nothing to choose."
    made = f"{sum(each.chosen for each in analysis.preferences):,} made, {left:,} left."
    for preference, test in zip(analysis.preferences, analysis.preference_tests, strict=True):
        if not test.winner:
            return f"{made} {verdict.outlook(analysis, preference)}"
    return f"{made} That settles it."
