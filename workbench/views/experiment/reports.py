"""An experiment as HTML. Its widget and its exported page both show these."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from markupsafe import Markup

from workbench.cases.case import Case
from workbench.common.properties import cached_property
from workbench.experiments.experiment import Experiment
from workbench.experiments.records import Trial, TrialKey
from workbench.experiments.results import verdict
from workbench.experiments.results.problems import problems
from workbench.history.structure import GraphStructure
from workbench.views import markup
from workbench.views.experiment import plots
from workbench.views.experiment.case_filters import Filters
from workbench.views.experiment.spreadsheets import as_cell
from workbench.views.experiment.tools import tools_table
from workbench.views.markup import button, join, muted, pill, spaced, tag

STYLE = tag("style", Markup((Path(__file__).parent / "comparison.css").read_text("utf-8")))
MOST_SCORES_ACROSS = 5  # With more, the summary has a row for each.


class Report:
    """`whole` leaves nothing out of a long value, for a page that has no kernel to ask."""

    def __init__(self, experiment: Experiment, whole: bool = False) -> None:
        self.experiment, self.evidence = experiment, experiment.evidence
        self.analysis = self.evidence.analysis()
        self.room = sys.maxsize if whole else markup.ROOM

    @cached_property
    def filters(self) -> Filters:
        return Filters(self.evidence, self.analysis)

    @cached_property
    def trials(self) -> dict[int, list[Trial]]:
        """By case."""
        by_case = defaultdict(list)
        for trial in self.analysis.trials:
            by_case[trial.case].append(trial)
        return by_case

    @cached_property
    def overview(self) -> Markup:
        analysis = self.analysis
        parts = [markup.notice(each) for each in problems(analysis)]
        parts += [tag("p", each) for each in verdict.conclusions(analysis)]
        if analysis.trials:
            parts += [self._summary(), muted("Means per run.")]
            parts += [tag("div", plots.as_image(plots.experiment_figure(analysis)), "scroll")]
            parts += [tools_table(self.evidence, analysis)]
        return join([*parts, tag("h2", "Variants"), self._variants(), self.filters.confusions])

    def _summary(self) -> Markup:
        scores = self.analysis.scores
        costs = ["tokens", "spent_tokens", "cost", "model_seconds"]
        names = list(dict.fromkeys(["runs", *scores, "completed", *costs]))
        table = self.analysis.summary.set_index("variant")[names].copy()
        table = table.drop(columns=[name for name in costs[1:] if table[name].isna().all()])
        for name in [*filter(self.analysis.is_rate, scores), "completed"]:
            table[name] = table[name].map("{:.0%}".format, na_action="ignore")
        table = table.rename(columns={"marked_right": "marked right"})
        if len(scores) > MOST_SCORES_ACROSS:
            table = table.astype(object).T
        return markup.Renderer(sys.maxsize, markdown=False).frame(table, index=True)

    def _variants(self) -> Markup:
        design, cards = self.analysis.design, []
        for name, overrides in design.variants.items():
            role = " " + pill("baseline") if name == self.analysis.baseline else ""
            rows = [[what, self._as_typed(item)] for what, item in override_rows(overrides)]
            body = [_pairs(rows) if rows else muted("No overrides."), *self._observed(name)]
            cards.append(markup.card(tag("b", name) + role, body))
        only = tag("p", f"Only the node {design.node!r} ran.") if design.node else ""
        return only + tag("div", cards, "sides")

    def _observed(self, variant: str) -> Iterator[Markup]:
        """What its runs tell of a variant, which may be another graph and have no overrides."""
        models = {part.model for result in self.analysis.of(variant) for part in result.usage}
        if models:
            yield tag("div", muted(f"Called {', '.join(sorted(models))}."))
        ours, baseline = self._structure(variant), self._structure(self.analysis.baseline)
        if ours and baseline and (differences := baseline.differences(ours)):
            yield tag("div", f"Another graph: {'; '.join(differences)}.")

    def _structure(self, variant: str) -> GraphStructure | None:
        trial = next((each for each in self.analysis.trials if each.variant == variant), None)
        return self.experiment.run(*trial.key)._history.structure if trial else None

    def _as_typed(self, item: Any) -> Markup:
        return markup.Renderer(self.room, markdown=False).value(item)

    def _value(self, item: Any) -> Markup:
        """As typed and, where that differs, as Markdown. The style sheet shows one of the two."""
        typed, rendered = self._as_typed(item), markup.Renderer(self.room).value(item)
        if typed == rendered:
            return typed
        return tag("div", typed, "as-typed") + tag("div", rendered, "as-markdown")

    def _fields(self, fields: dict[str, Any]) -> Markup:
        return _pairs([name, self._value(item)] for name, item in fields.items())

    def given(self, case: int) -> Markup:
        return self._fields(self.evidence.given(case))

    def calls(self, trial: Trial) -> Markup:
        """Its calls of tools, in order."""
        calls = [
            tag("li", [tag("code", str(call)), pill("error", "failed") if call.failed else ""])
            for call in self.evidence.calls_of_tools(trial)
        ]
        return tag("div", [muted("tool calls"), tag("ol", calls)], "calls") if calls else Markup()

    def expected(self, case: int) -> Markup:
        """The columns that only scorers see, as a card."""
        if not (columns := self.evidence.expected(case)):
            return Markup()
        has_labels = any(traits.expected for traits in self.analysis.design.scorers.values())
        title = "Expected" if has_labels else "Expected, and other columns"
        return tag("div", [tag("div", tag("b", title), "head"), self._fields(columns)], "card key")

    def output(self, trial: Trial) -> Markup:
        """What its nodes wrote, as it was scored."""
        result = trial.result
        if result.status != "finished":
            cause = result.message or "it did not finish"
            return markup.notice(f"{result.status}: {cause}", "failed")
        written = self.evidence.written(trial)
        if not isinstance(written, dict):
            return self._value(written)
        if not written:
            return muted("No node wrote to the output.")
        case = Case(self.analysis.design.cases[trial.case])
        for name, item in list(written.items()):
            if kept := kept_items(case.get(case.column(name) or name), item):
                del written[name]
                written[f"added to {name}"] = item[kept:]
        labels = [traits.field for traits in self.analysis.design.scorers.values()]
        main = {name: item for name, item in written.items() if name in labels}
        main = main or {name: item for name, item in written.items() if _is_chat(item)}
        others = {name: item for name, item in written.items() if name not in main}
        if main and others:
            return self._fields(main) + markup.fold(muted("other fields"), self._fields(others))
        return self._fields(written)

    def case(self, case: int, actions: Callable[[Trial], str] = lambda trial: "") -> Markup:
        """What the graph was given, and under it what was expected beside what each run gave."""
        sides = [self._side(trial, actions(trial)) for trial in self.trials[case]]
        inside = tag("b", f"Case {case}") + self.given(case)
        inside += tag("div", [self.expected(case), *sides], "sides")
        return tag("div", inside, "card", data_case=case)

    @cached_property
    def _scores(self) -> dict[TrialKey, dict[str, float | None]]:
        metrics = [*self.analysis.scores, "tokens"]
        return {
            trial.key: {metric: self.analysis.values(metric)[at] for metric in metrics}
            for at, trial in enumerate(self.analysis.trials)
        }

    def _side(self, trial: Trial, actions: str) -> Markup:
        result = trial.result
        head = [tag("b", trial.variant)]
        if self.analysis.design.repeats > 1:
            head.append(muted(f"repeat {trial.repeat}"))
        scores = spaced(*(self._score(trial, metric) for metric in self.analysis.scores))
        if result.status == "finished" and not result.succeeded:
            head.append(pill(result.outcome, "warning"))
        head.append(muted(f"{markup.number(self._scores[trial.key]['tokens'])} tokens"))
        notes = [
            tag("div", [muted(f"{scorer}: "), tag("span", reason, "text")], "reason")
            for scorer, reason in result.reasons.items()
        ]
        notes += [
            markup.notice(f"{scorer} could not score it: {error}")
            for scorer, error in result.errors.items()
        ]
        body = [tag("div", scores, "scores"), *notes, self.output(trial), self.calls(trial)]
        body.append(tag("div", actions))
        return markup.card(spaced(*head), body)

    def _score(self, trial: Trial, metric: str) -> Markup:
        score = self._scores[trial.key][metric]
        if score is None:
            return Markup() if metric in self.analysis.judged else pill(f"{metric}: does not apply")
        change = self.filters.scored.get((trial.variant, metric), {}).get(trial.case)
        changed = f" · {change}" if change else ""
        if not isinstance(score, bool):
            return pill(f"{metric}: {score:.6g}{changed}")
        is_good = score != self.analysis.lower_is_better(metric)
        words = f"{metric}: {'yes' if score else 'no'}{changed}"
        if metric in self.analysis.judged:
            words = f"marked {'right' if score else 'wrong'}"
        return pill(words, "finished" if is_good else "failed")


def override_rows(overrides: dict[Any, Any], within: str = "") -> Iterator[tuple[str, Any]]:
    """Each override of a variant with its place, such as "system > write"."""
    for name, item in overrides.items():
        place = f"{within} > {name}" if within else str(name)
        if place == "replace":
            for node, swaps in item.items():
                for old, new in swaps.items():
                    yield f"replace > {node}", {"old": old, "new": new}
        elif isinstance(item, dict) and item:
            yield from override_rows(item, place)
        else:
            yield place, item


def _is_chat(item: Any) -> bool:
    return isinstance(item, list) and any(map(markup.is_message, item))


def kept_items(given: Any, items: Any) -> int:
    """The length of a case's list, such as a chat, if the output's begins with it. Otherwise 0."""
    if not (isinstance(given, list) and isinstance(items, list) and items):
        return 0
    if isinstance(items[0], BaseMessage):
        try:
            given = convert_to_messages(given)
        except (ValueError, KeyError, TypeError, NotImplementedError):
            return 0
    return len(given) if as_cell(items[: len(given)]) == as_cell(given) else 0


def markdown_switch(is_on: bool) -> Markup:
    return button("Render Markdown", "markdown", kind=f"chip switch {'current' if is_on else ''}")


def _pairs(rows: Iterable[Iterable[object]]) -> Markup:
    """Every row, however many there are."""
    cells = (tag("tr", [tag("th", name), tag("td", item)]) for name, item in rows)
    return tag("table", cells, "pairs")
