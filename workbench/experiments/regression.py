"""The gate that a variant must pass before it ships."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from workbench.experiments import statistics
from workbench.experiments.analysis import Analysis
from workbench.history.frames import frame
from workbench.history.history import History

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
    """A scorer fails the gate when the baseline is clearly better, and not by chance."""
    if not ours.trials or (stored and metric not in stored.scores):
        return None
    reference = stored or ours
    if stored:
        new, old = _by_input(ours, variant, metric), _by_input(stored, stored.baseline, metric)
        changes = [new[given] - old[given] for given in new if given in old]
        clear = statistics.sign_flip(changes) < statistics.ALPHA
    else:
        scores = ours.by_case(metric)
        changes = list((scores[variant] - scores[ours.baseline]).dropna())
        test = ours.comparisons.query("variant == @variant and metric == @metric")
        clear = bool(test.winner.notna().any())
    worse = sum(changes) > 0 if ours.lower_is_better(metric) else sum(changes) < 0
    # On so few cases nothing is ever clear, and a gate that cannot fail is no gate.
    lost = worse and (clear or len(changes) < statistics.FEWEST_CASES)
    value = ours.summary.set_index("variant")[metric][variant]
    return value, reference.summary[metric][0], bool(changes) and not lost


def _by_input(analysis: Analysis, variant: str, metric: str) -> dict[str, float]:
    """Two experiments have a case in common if the graph was given the same."""
    scores, store = analysis.by_case(metric)[variant], analysis.gateway.store
    own = (row for row in analysis.trials if row.variant == variant)
    return {History(store, row.run).origin.setup["input"]: scores[row.case] for row in own}
