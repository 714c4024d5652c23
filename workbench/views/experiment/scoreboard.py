"""Every figure of an experiment in one table, with a column for each variant."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd
from markupsafe import Markup

from workbench.experiments.results import verdict
from workbench.experiments.results.analysis import PREFERENCE, Analysis, Comparison
from workbench.experiments.results.phrases import count
from workbench.views import markup
from workbench.views.experiment.case_filters import Filters
from workbench.views.markup import join, muted, pill, spaced, tag

# By their column in the summary. One that is unknown for every variant is left out.
_COSTS: dict[str, tuple[str, Callable[[float], str]]] = {
    "spent_tokens": ("of those, sent and not read from the cache", verdict.amount),
    "cost": ("cost of 1,000 runs, at your prices", lambda mean: verdict.amount(mean * 1_000)),
    "model_seconds": ("model time per run", lambda mean: f"{verdict.amount(round(mean, 3))} s"),
}


def html(analysis: Analysis, filters: Filters) -> Markup:
    header = [tag("b", name) for name in analysis.variants]
    note = ""
    if analysis.tests:
        header[0] = spaced(header[0], pill("baseline"))
        note = muted("A difference is from the baseline, with its 95% interval in brackets.")
    return tag("div", [markup.table(["", *header], _rows(analysis, filters)), note], "scoreboard")


def _rows(analysis: Analysis, filters: Filters) -> Iterator[list[object]]:
    summary = {row["variant"]: row for row in analysis.summary.to_dict("records")}
    tests = {(t.variant, t.metric): t for t in [*analysis.tests, *analysis.preference_tests]}
    for metric in [
        *analysis.scores,
        *([PREFERENCE] if analysis.preference_tests else []),
        "tokens",
    ]:
        cells = (
            [
                tag("b", _mean(analysis, metric, variant, row.get(metric))),
                _difference(analysis, tests.get((variant, metric))),
                tag("div", join(filters.links(variant, metric), " · ")),
            ]
            for variant, row in summary.items()
        )
        name = "tokens per run" if metric == "tokens" else verdict.name_of(analysis, metric)
        yield [name, *map(join, cells)]
    for column, (name, spell) in _COSTS.items():
        means = [row[column] for row in summary.values()]
        is_news = column != "spent_tokens" or not _all_were_sent(analysis)
        if is_news and not all(map(pd.isna, means)):
            yield [name, *(muted("unknown") if pd.isna(mean) else spell(mean) for mean in means)]
    runs = map(analysis.of, analysis.variants)
    done = (f"{sum(r.succeeded for r in each):,} of {count(len(each), 'run')}" for each in runs)
    yield ["completed", *done]


def _all_were_sent(analysis: Analysis) -> bool:
    return analysis.results.tokens.equals(analysis.results.spent_tokens)


def _mean(analysis: Analysis, metric: str, variant: str, mean: Any) -> str:
    if metric == PREFERENCE:
        wins = (each.wins for each in analysis.preferences if each.variant == variant)
        return next((f"chosen {count(each, 'time')}" for each in wins), "")
    if pd.isna(mean):
        return muted("unknown" if metric == "tokens" else "not scored")
    return verdict.figure(analysis, metric, mean)


def _difference(analysis: Analysis, test: Comparison | None) -> Markup:
    if test is None or not test.cases:
        return Markup()
    words = verdict.change(analysis, test.metric, test.difference)
    if test.low < test.high:
        words += f" ({verdict.interval(analysis, test).removesuffix(' points')})"
    if test.winner is None:
        result = pill("unclear" if test.difference else "level")
    else:
        better, worse = ("fewer", "more") if test.metric == "tokens" else ("better", "worse")
        result = pill(better, "finished") if test.winner == test.variant else pill(worse, "failed")
    return spaced("", muted(words), result)
