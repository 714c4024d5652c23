"""The gate that a variant must pass before it ships."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from workbench.experiments import statistics
from workbench.experiments.analysis import Analysis
from workbench.runs.frames import frame

COLUMNS = {
    "variant": "str",
    "check": "str",
    "value": "float64",
    "limit": "float64",
    "passed": "bool",
}
NOISE_SECONDS = 1  # A run of milliseconds can double by chance.


@dataclass(frozen=True)
class Gate:
    """True if every check passed. `checks` has a row for each."""

    checks: pd.DataFrame

    def __bool__(self) -> bool:
        return bool(self.checks.passed.all())

    def __repr__(self) -> str:
        table = self.checks.round(2).to_string(index=False)
        return f"The gate {'passed' if self else 'FAILED'}.\n{table}"


def gate(
    ours: Analysis, stored: Analysis | None, success: float, tokens: float, p95: float
) -> Gate:
    reference = (stored or ours).summary.iloc[0]
    judged = ours.variants if stored else ours.variants[1:] or ours.variants

    def checks(row: Any) -> Iterator[tuple[str, float, float, bool]]:
        planned = len(ours.plan["cases"]) * ours.plan["repeats"]
        rate = row["completed"] * row["runs"] / planned if row["runs"] else 0
        yield "success", rate, success, rate >= success
        limits = {
            "tokens": reference.get("tokens", float("nan")) * tokens,
            "p95_seconds": max(reference.p95_seconds * p95, reference.p95_seconds + NOISE_SECONDS),
        }
        for name, limit in limits.items():
            value = row.get(name, float("nan"))
            yield name, value, limit, value <= limit  # What is unknown does not pass.
        for metric in ours.plan["scorers"]:
            if lost := _loss(ours, stored, row["variant"], metric):
                yield metric, *lost
            if raised := sum(metric in result["errors"] for result in ours.of(row["variant"])):
                yield f"errors of {metric}", raised, 0, False

    return Gate(
        frame(
            (
                dict(zip(COLUMNS, (row["variant"], *check), strict=True))
                for row in ours.summary.to_dict("records")
                if row["variant"] in judged
                for check in checks(row)
            ),
            COLUMNS,
        )
    )


def _loss(
    ours: Analysis, stored: Analysis | None, variant: str, metric: str
) -> tuple[float, float, bool] | None:
    """A scorer fails the gate only when the baseline is clearly better, not by chance."""
    if not ours.trials or (stored and metric not in stored.scores):
        return None
    value = ours.summary.set_index("variant")[metric][variant]
    if stored:
        new, old = (
            {repr(sorted(each.plan["cases"][n].items())): x for n, x in scores.dropna().items()}
            for each, name in ((ours, variant), (stored, stored.baseline))
            for scores in [each.by_case(metric)[name]]
        )
        sign = -1 if ours.lower_is_better(metric) else 1
        gains = [sign * (new[case] - old[case]) for case in new if case in old]
        worse = sum(gains) < 0 and statistics.sign_flip(gains) < statistics.ALPHA
        return value, stored.summary[metric][0], bool(gains) and not worse
    test = ours.comparisons.query("variant == @variant and metric == @metric")
    return value, ours.summary[metric][0], not (test.winner == ours.baseline).any()
