"""Checks on an experiment, and its result in plain words."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

import pandas as pd

from workbench.experiments import statistics
from workbench.experiments.analysis import Analysis
from workbench.variant import unused


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def problems(analysis: Analysis) -> Iterator[str]:
    plan, trials = analysis.plan, analysis.trials
    planned = len(plan["cases"]) * len(plan["variants"]) * plan["repeats"]
    if len(trials) < planned:
        yield (
            f"Only {len(trials):,} of {planned:,} runs are done: it was interrupted or its budget "
            "is spent. The same compare(), with a higher budget if it had one, goes on from there."
        )
    for variant, overrides in plan["variants"].items():
        results = analysis.of(variant)
        used = {tuple(each) for result in results for each in result["used"]}
        for what in unused(overrides, used) if results else ():
            yield f"{variant!r} never used its override {what}, so that changed nothing."
        for status in ("failed", "waiting", "paused"):
            if broken := [result for result in results if result["status"] == status]:
                cause = f" ({broken[0]['message']:.150})" if broken[0]["message"] else ""
                yield (
                    f"{len(broken)} of {count(len(results), 'run')} of {variant!r} ended as "
                    f"{status}{cause}. They get the worst score."
                )
        gave_up = sum(analysis.gave_up(row) for row in trials if row.variant == variant)
        degraded = sum(result["outcome"] == "degraded" for result in results)
        runs = f"of {count(len(results), 'run')} of {variant!r} had the outcome"
        if gave_up:
            yield f"{gave_up} {runs} 'failed': see their `notes`. They get the worst score."
        if degraded:
            yield f"{degraded} {runs} 'degraded': see their `notes`."
        if cut := sum(result["cut"] for result in results):
            yield f"{variant!r} had {cut} of its replies cut off or aborted. See `calls.finish`."
        if unknown := analysis.results.query("variant == @variant").tokens.isna().sum():
            yield f"{variant!r} has {count(unknown, 'run')} whose tokens are unknown and left out."
        sampled = {result["sampled"] for result in results} - {None}
        if plan["repeats"] > 1 and sampled == {False}:
            yield f"{variant!r} runs at temperature 0, so its repeats add no information."
    for a, b in combinations(analysis.variants, 2):
        pairs = list(zip(analysis.of(a), analysis.of(b), strict=False))
        if pairs and all(x[key] == y[key] for x, y in pairs for key in ("requests", "result")):
            yield f"{a!r} and {b!r} are identical: the same requests and outputs on every case."
    for name in plan["scorers"]:
        errors = Counter(
            row.result["errors"][name] for row in trials if name in row.result["errors"]
        )
        if errors:
            yield (
                f"The scorer {name!r} raised on {count(errors.total(), 'run')} "
                f"({errors.most_common(1)[0][0]}). They get the worst score."
            )


def conclusions(analysis: Analysis) -> Iterator[str]:
    table = analysis.comparisons
    if len(analysis.variants) == 1 and analysis.trials:
        done = analysis.summary.completed[0]
        yield f"{analysis.baseline!r} completed {done:.0%} of its runs. There is no challenger."
    elif not analysis.scores:
        yield "There is no scorer, so quality was not compared."
    for test in table.to_dict("records"):
        metric, variant, cases = test["metric"], test["variant"], count(test["cases"], "case")
        if not test["cases"]:
            continue
        ours, theirs = analysis.pairs(metric, variant)
        rate = analysis.is_rate(metric)
        a, b = (f"{x.mean():.0%}" if rate else _amount(x.mean()) for x in (ours, theirs))
        figures = f"{variant!r} {a}, {analysis.baseline!r} {b}"
        if pd.notna(test["low"]):
            ends = [test[end] * (100 if rate else 1) for end in ("low", "high")]
            low, high = (f"{end:+.0f}" if rate else _amount(end, "+") for end in ends)
            figures += f"; 95% interval of the difference {low} to {high}{' points' * rate}"
        judged = analysis.plan["scorers"].get(metric, {}).get("judge")
        name = f"{metric}{' (judged by a model)' if judged else ''}"
        too_few = f" No test can name a winner on fewer than {statistics.FEWEST_CASES} cases."
        too_few *= test["cases"] < statistics.FEWEST_CASES
        if pd.notna(test["winner"]):
            claim = "uses fewer tokens" if metric == "tokens" else f"wins on {name}"
            p = "p < 0.001" if test["p_adjusted"] < 0.001 else f"p = {test['p_adjusted']:.3f}"
            yield f"{test['winner']!r} {claim} over {cases} ({figures}; {p})."
        elif metric == "tokens":
            yield f"No clear winner on tokens ({figures}).{too_few}"
        else:
            tests = int((table.metric != "tokens").sum())
            needed = statistics.cases_needed(ours - theirs, tests)
            advice = (
                f" About {float(f'{needed:.2g}'):,.0f} cases would settle it." if needed else ""
            )
            advice = (
                too_few + advice
                or " They are level, so no number of cases can be said to settle it."
            )
            yield f"No clear winner on {name} over {cases} ({figures}).{advice}"


def _amount(value: float, sign: str = "") -> str:
    return f"{value:{sign},.0f}" if abs(value) >= 100 else f"{value:{sign}.3g}"
