"""Which of an experiment's cases to read: the broken, fixed, wrong or failed, or one mistake."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import pandas as pd
from markupsafe import Markup

from workbench.common.properties import cached_property
from workbench.experiments.evidence import Evidence
from workbench.experiments.results.analysis import Analysis
from workbench.experiments.results.phrases import count
from workbench.experiments.results.verdict import name_of
from workbench.history.plain import short
from workbench.models.request import key_of
from workbench.views import markup
from workbench.views.markup import button, join, muted, tag

ALL = "all"
KINDS = ("fixed", "broken", "wrong")
MOST_MISTAKES = 6  # before a fold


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
        self._add_by_variant_and_metric()
        self.mistakes = join(self._mistakes(evidence))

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
        return tag("div", chips, "choices")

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
            title = f"A variant scores {how} than {analysis.baseline}"
            self.by_key[kind] = Filter(title, frozenset(cases))
        if any(map(analysis.is_rate, analysis.design.scorers)):
            wrong = frozenset(trial.case for trial in trials if analysis.is_wrong(trial))
            self.by_key["wrong"] = Filter("A variant fails a yes-or-no scorer", wrong)
        failed = frozenset(trial.case for trial in trials if not trial.result.succeeded)
        self.by_key["failed"] = Filter("A run did not complete", failed)
        return list(self.by_key)

    def _add_by_variant_and_metric(self) -> None:
        for variant, metric in product(self.analysis.variants, self.analysis.scores):
            changes = self.changes.get((variant, metric), {})
            found = {kind: [n for n in changes if changes[n] == kind] for kind in KINDS}
            found["wrong"] = self._wrong(variant, metric)
            for kind, cases in found.items():
                if cases:
                    title = f"{variant}: {kind} on {name_of(self.analysis, metric)}"
                    self.by_key[_key(kind, variant, metric)] = Filter(title, frozenset(cases))

    def link(self, kind: str, variant: str, metric: str) -> Markup:
        """Such as "3 fixed", as a button that leads to those cases."""
        if (key := _key(kind, variant, metric)) not in self.by_key:
            return muted(f"0 {kind}")
        words = "wrong in all" if kind == "wrong" else kind
        return button(f"{len(self.by_key[key].cases):,} {words}", "filter", key)

    def links(self, variant: str, metric: str) -> list[Markup]:
        kinds = (kind for kind in KINDS if _key(kind, variant, metric) in self.by_key)
        return [self.link(kind, variant, metric) for kind in kinds]

    def _wrong(self, variant: str, metric: str) -> list[int]:
        analysis = self.analysis
        if not analysis.is_rate(metric):
            return []
        bad = analysis.lower_is_better(metric)
        scored = zip(analysis.trials, analysis.values(metric), strict=True)
        return [trial.case for trial, score in scored if trial.variant == variant and score is bad]

    def _mistakes(self, evidence: Evidence) -> Iterator[Markup]:
        for metric, traits in self.analysis.design.scorers.items():
            if traits.field is None or not self.analysis.trials:
                continue
            made: dict[tuple[str, str], dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
            for row in evidence.labels(metric).to_dict("records"):
                if row["expected"] != row["given"]:
                    made[row["expected"], row["given"]][row["variant"]].add(row["case"])
            commonest = sorted(made, key=lambda pair: (-sum(map(len, made[pair].values())), pair))
            rows = [self._mistake(metric, *pair, made[pair]) for pair in commonest]
            header = ["expected → gave", *self.analysis.variants]
            table = markup.table(header, rows[:MOST_MISTAKES])
            if rest := rows[MOST_MISTAKES:]:
                table += markup.fold(muted(f"{len(rest):,} more"), markup.table(header, rest))
            yield tag("h2", f"Commonest mistakes on {metric}")
            yield tag("div", table, "mistakes") if rows else muted("Every label is right.")

    def _mistake(
        self, metric: str, expected: str, given: str, cases: dict[str, set[int]]
    ) -> list[Markup]:
        row = [join([_brief(expected), muted(" → "), _brief(given)])]
        for variant in self.analysis.variants:
            if not (own := frozenset(cases[variant])):
                row.append(muted("·"))
                continue
            key = _key(variant, metric, expected, given)
            title = f"{variant}: expected {_brief(expected)}, gave {_brief(given)}"
            self.by_key[key] = Filter(title, own)
            row.append(button(count(len(own), "case"), "filter", key, "count failed", title))
        return row


def _key(*parts: str) -> str:
    return key_of(parts)[:16]


def _brief(label: str) -> str:
    return short(label, 60) or "(empty)"
