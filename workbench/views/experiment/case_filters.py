"""Which of an experiment's cases to read: the broken, fixed, wrong or failed, or one confusion."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pandas as pd
from markupsafe import Markup

from workbench.common.properties import cached_property
from workbench.experiments.evidence import Evidence
from workbench.experiments.results.analysis import Analysis
from workbench.history.plain import short
from workbench.views import markup
from workbench.views.markup import button, join, muted, tag

ALL = "all"
MOST_LABELS = 12  # in a confusion table. With more, only the mistakes are listed.
MOST_MISTAKES = 15  # in that list, before a fold


@dataclass(frozen=True)
class Filter:
    title: str
    cases: frozenset[int]


class Filters:
    """Draws the buttons that choose cases. Each sends a key of `by_key`."""

    def __init__(self, evidence: Evidence, analysis: Analysis) -> None:
        self.analysis = analysis
        self.by_key: dict[str, Filter] = {}
        self.changes = {
            (variant, metric): analysis.changed(metric, variant)
            for variant in analysis.variants[1:]
            for metric in analysis.scores
        }
        # A person's judgements are metrics of their own, and break or fix no case.
        self.scored = {
            key: cases for key, cases in self.changes.items() if key[1] not in analysis.judged
        }
        self._kinds = self._add_kinds()
        self._breakdown = self._by_variant_and_scorer()
        self.confusions = join(self._confusions(evidence))

    def bar(self, chosen: str) -> Markup:
        chips = [
            button(
                f"{kind.capitalize()} {len(self.by_key[kind].cases)}",
                "filter",
                kind,
                "chip current" if kind == chosen else "chip",
            )
            for kind in self._kinds
        ]
        return tag("div", chips, "choices") + self._breakdown

    def in_order(self, key: str) -> list[int]:
        """Cases on which the variants' scores differ most, then those with different outputs."""
        return [case for case in self._by_disagreement if case in self.by_key[key].cases]

    @cached_property
    def _by_disagreement(self) -> list[int]:
        outputs: dict[int, set[str]] = defaultdict(set)
        for trial in self.analysis.trials:
            outputs[trial.case].add(trial.result.output_key)
        gaps = pd.Series(0.0, index=list(outputs))
        for metric in self.analysis.design.scorers if outputs else ():
            scores = self.analysis.by_case(metric)
            gap = scores.max(axis=1) - scores.min(axis=1)
            gaps = gaps.add((gap / (gap.max() or 1)).fillna(0), fill_value=0)
        return sorted(outputs, key=lambda case: (-gaps[case], len(outputs[case]) == 1, case))

    def _add_kinds(self) -> list[str]:
        analysis, trials = self.analysis, self.analysis.trials
        self.by_key[ALL] = Filter("All cases", frozenset(trial.case for trial in trials))
        for kind, how in {"broken": "worse", "fixed": "better"}.items() if self.scored else ():
            cases = (case for each in self.scored.values() for case in each if each[case] == kind)
            title = f"A variant scores {how} than {analysis.baseline!r}"
            self.by_key[kind] = Filter(title, frozenset(cases))
        if any(map(analysis.is_rate, analysis.design.scorers)):
            wrong = frozenset(trial.case for trial in trials if analysis.is_wrong(trial))
            self.by_key["wrong"] = Filter("A variant fails a yes-or-no scorer", wrong)
        failed = frozenset(trial.case for trial in trials if not trial.result.succeeded)
        self.by_key["failed"] = Filter("A run did not complete", failed)
        return list(self.by_key)

    def _count(self, key: str, title: str, cases: Iterable[int], kind: str = "link") -> Markup:
        """The number of cases, as a button that leads to them."""
        if not (chosen := frozenset(cases)):
            return muted("·")
        self.by_key[key] = Filter(title, chosen)
        return button(len(chosen), "filter", key, kind, label=title)

    def _by_variant_and_scorer(self) -> Markup:
        analysis, rows = self.analysis, []
        for v, variant in enumerate(analysis.variants):
            for m, metric in enumerate(analysis.scores):
                changes = self.changes.get((variant, metric), {})
                cases = {
                    kind: [case for case in changes if changes[case] == kind]
                    for kind in ("broken", "fixed")
                }
                cases["wrong"] = self._wrong(variant, metric)
                counts = [
                    self._count(f"{kind} {v} {m}", f"{variant}: {kind} on {metric}", found)
                    for kind, found in cases.items()
                ]
                rows.append([variant, metric, *counts])
        table = markup.table(["variant", "scorer", "broken", "fixed", "wrong"], rows)
        return markup.fold(muted("By variant and scorer"), table) if len(rows) > 1 else Markup()

    def _wrong(self, variant: str, metric: str) -> list[int]:
        analysis = self.analysis
        if not analysis.is_rate(metric):
            return []
        bad = analysis.lower_is_better(metric)
        scored = zip(analysis.trials, analysis.values(metric), strict=True)
        return [trial.case for trial, score in scored if trial.variant == variant and score is bad]

    def _confusions(self, evidence: Evidence) -> Iterator[Markup]:
        for m, (metric, traits) in enumerate(self.analysis.design.scorers.items()):
            if traits.field is None or not self.analysis.trials:
                continue
            labels = evidence.labels(metric)
            tables = []
            for v, variant in enumerate(self.analysis.variants):
                own = labels[labels.variant == variant]
                cells: dict[tuple[str, str], set[int]] = defaultdict(set)
                for case, expected, given in zip(own.case, own.expected, own.given, strict=True):
                    cells[expected, given].add(int(case))
                table = self._confusion(f"labels {v} {m}", variant, cells)
                tables.append(markup.card(tag("b", variant), table))
            repeats = self.analysis.design.repeats > 1
            note = " A case counts once under each label that its repeats gave." if repeats else ""
            yield tag("h2", f"Labels: {metric}")
            yield muted(f"Click a count to read those cases.{note}")
            yield tag("div", tables, "sides confusion")

    def _confusion(self, key: str, variant: str, cells: dict[tuple[str, str], set[int]]) -> Markup:
        rows = sorted({expected for expected, _ in cells})
        columns = rows + sorted({given for _, given in cells}.difference(rows))

        def count(expected: str, given: str) -> Markup:
            return self._count(
                f"{key} {columns.index(expected)} {columns.index(given)}",
                f"{variant}: expected {_brief(expected)}, gave {_brief(given)}",
                cells.get((expected, given), ()),
                "count finished" if expected == given else "count failed",
            )

        if len(columns) <= MOST_LABELS:
            grid = ([_brief(row), *(count(row, each) for each in columns)] for row in rows)
            return markup.table(["expected ↓ gave →", *map(_brief, columns)], grid)
        mistakes = sorted((p for p in cells if p[0] != p[1]), key=lambda p: (-len(cells[p]), p))
        if not mistakes:
            return muted("Every label is right.")
        listed = [[*(_brief(label) for label in pair), count(*pair)] for pair in mistakes]
        header = ["expected", "gave", "cases"]
        table, rest = markup.table(header, listed[:MOST_MISTAKES]), listed[MOST_MISTAKES:]
        if rest:
            table += markup.fold(muted(f"{len(rest)} more mistakes"), markup.table(header, rest))
        return table


def _brief(label: str) -> str:
    return short(label, 60) or "(empty)"
