"""The candidates of a search, as a table with a bar for each score."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from workbench.experiments.results.verdict import amount
from workbench.views import markup
from workbench.views.markup import muted, pill, spaced, tag

BAR = 120  # pixels


class Row(NamedTuple):
    """The columns of `Improvement.candidates`."""

    candidate: str
    cases: int
    score: float
    tokens: float
    best: bool


def figure(score: float, is_rate: bool) -> str:
    if math.isnan(score):
        return "no score"
    return f"{score:.0%}" if is_rate else amount(score)


def table(rows: Sequence[Row], aim: str, is_rate: bool) -> Markup:
    known = [abs(row.score) for row in rows if math.isfinite(row.score)]
    full = 1 if is_rate else max(known, default=0) or 1

    def cells(row: Row) -> list[object]:
        width = abs(row.score) / full * BAR if math.isfinite(row.score) else 0
        bar = tag("span", "", "bar best" if row.best else "bar", style=f"width:{width:.0f}px")
        name = (
            spaced(tag("b", row.candidate), pill("best", "finished")) if row.best else row.candidate
        )
        tokens = muted("unknown") if math.isnan(row.tokens) else amount(row.tokens)
        score = tag("span", spaced(bar, figure(row.score, is_rate)), "unbroken")
        return [name, score, tokens, f"{row.cases:,}"]

    return markup.table(["candidate", aim, "tokens per run", "cases tried"], map(cells, rows))
