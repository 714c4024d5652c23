"""An experiment as HTML. Its widget and its exported page both show these."""

import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from markupsafe import Markup

from workbench.cases.case import Case, answer_in
from workbench.common.properties import cached_property
from workbench.experiments.experiment import Experiment
from workbench.experiments.records import Trial, TrialKey
from workbench.experiments.results import verdict
from workbench.experiments.results.problems import problems
from workbench.history import failures
from workbench.views import markup
from workbench.views.experiment import answer, plots, scoreboard
from workbench.views.experiment.case_filters import Filters
from workbench.views.experiment.spreadsheets import as_cell
from workbench.views.experiment.tools import tools_table
from workbench.views.experiment.variant_cards import VariantCards, pairs
from workbench.views.marks import Marks, marked_value
from workbench.views.markup import join, muted, pill, spaced, tag

STYLE = tag("style", Markup((Path(__file__).parent / "comparison.css").read_text("utf-8")))
ADDED = "added to "


class Report:
    """`whole` leaves nothing out of a long value, for a page that has no kernel to ask."""

    def __init__(self, experiment: Experiment, whole: bool = False) -> None:
        self.experiment, self.evidence = experiment, experiment.evidence
        self.analysis = self.evidence.analysis()
        self.room = sys.maxsize if whole else markup.ROOM
        self._outputs: dict[TrialKey, Any] = {}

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
        analysis, caveats = self.analysis, list(verdict.caveats(self.analysis))
        parts = [answer.html(analysis, self.filters), *map(markup.notice, problems(analysis))]
        if analysis.trials:
            parts += [tag("p", each) for each in caveats]
            parts.append(scoreboard.html(analysis, self.filters))
        parts += [tag("h2", "Variants"), VariantCards(self.evidence, analysis, self.room).html()]
        parts += [self.filters.mistakes, tools_table(self.evidence, analysis)]
        if analysis.trials:
            method = [
                tag("p", each) for each in verdict.conclusions(analysis) if each not in caveats
            ]
            method.append(tag("div", plots.as_image(plots.experiment_figure(analysis)), "scroll"))
            parts.append(markup.fold(tag("b", "The tests in full, and plots"), join(method)))
        return join(parts)

    def _value(self, item: Any, marked: Markup | None = None) -> Markup:
        """Words are `marked` in the text as typed, so the Markdown switch takes the marks away."""
        drawn = markup.Renderer(self.room).value(item)
        if marked and 'as-markdown">' in drawn:
            return tag("div", marked, "as-typed") + tag("div", drawn, "as-markdown")
        return marked or drawn

    def _fields(self, fields: dict[str, Any], marks: Marks | None = None) -> Markup:
        marks = marks or {}
        return pairs([(name, self._value(item, marks.get(name))) for name, item in fields.items()])

    def given(self, case: int) -> Markup:
        return self._fields(self.evidence.given(case))

    def calls(self, trial: Trial) -> Markup:
        """Its calls of tools, in order."""
        calls = [
            tag("li", [tag("code", str(call)), pill("error", "failed") if call.failed else ""])
            for call in self.evidence.calls_of_tools(trial)
        ]
        return tag("div", [muted("tool calls"), tag("ol", calls)], "calls") if calls else Markup()

    def expected(self, case: int, marks: Marks | None = None) -> Markup:
        """The columns that only scorers see, as a card."""
        if not (columns := self.evidence.expected(case)):
            return Markup()
        has_labels = any(traits.expected for traits in self.analysis.design.scorers.values())
        title = "Expected" if has_labels else "Expected, and other columns"
        head = tag("div", tag("b", title), "head")
        return tag("div", [head, self._fields(columns, marks)], "card key")

    def _written(self, trial: Trial) -> Any:
        if trial.key not in self._outputs:
            self._outputs[trial.key] = self._read_written(trial)
        return self._outputs[trial.key]

    def _read_written(self, trial: Trial) -> Any:
        """Of a list that the case began, such as a chat, only the rest."""
        written = self.evidence.written(trial)
        if not isinstance(written, dict):
            return written
        case = Case(self.analysis.design.cases[trial.case])
        for name, item in list(written.items()):
            if kept := kept_items(case.get(case.column(name) or name), item):
                del written[name]
                written[f"{ADDED}{name}"] = item[kept:]
        return written

    @cached_property
    def _scored_fields(self) -> set[str]:
        names = {traits.field for traits in self.analysis.design.scorers.values() if traits.field}
        names.update(name for trial in self.analysis.trials for name in trial.result.fields_read)
        return names | {f"{ADDED}{name}" for name in names}

    def _main(self, written: dict[str, Any]) -> dict[str, Any]:
        """The fields that were scored, or else the chats, or else all."""
        scored = {name: item for name, item in written.items() if name in self._scored_fields}
        return scored or {name: item for name, item in written.items() if _is_chat(item)} or written

    def output(self, trial: Trial, marks: Marks | None = None) -> Markup:
        """What its nodes wrote, as it was scored."""
        result = trial.result
        if result.status != "finished":
            cause = failures.in_words(result.message or "it did not finish")
            return markup.notice(f"{result.status}: {cause}", "failed")
        written = self._written(trial)
        if not isinstance(written, dict):
            return self._value(written)
        if not written:
            return muted("No node wrote to the output.")
        main = self._main(written)
        shown = self._fields(main, marks)
        if others := {name: item for name, item in written.items() if name not in main}:
            shown += markup.fold(muted("other fields"), self._fields(others))
        return shown

    def rival(self, trial: Trial) -> Trial | None:
        """The baseline's run. For the baseline, the first challenger's with another output."""
        runs = [each for each in self.trials[trial.case] if each.repeat == trial.repeat]
        others = [each for each in runs if each is not trial]
        if trial.variant == self.analysis.baseline:
            others.sort(key=lambda each: each.result.output_key == trial.result.output_key)
        return next(iter(others), None)

    def is_behind(self, trial: Trial, rival: Trial) -> bool:
        """Whether its words are the red ones: it scores worse or, if they tie, is the baseline."""
        for scorer in self.analysis.design.scorers:
            ours, theirs = (self._scores[each.key][scorer] for each in (trial, rival))
            if ours is not None and theirs is not None and ours != theirs:
                return (ours > theirs) == self.analysis.lower_is_better(scorer)
        return trial.variant == self.analysis.baseline

    def _marks(self, trial: Trial) -> tuple[Marks, Marks]:
        """For its fields, and the case's. A label is set against the right one, not the rival's."""
        written, rival = self._written(trial), self.rival(trial)
        if not isinstance(written, dict):
            return {}, {}
        fields, columns = {}, {}
        others = self._written(rival) if rival else None
        is_red = rival is not None and self.is_behind(trial, rival)
        for name, item in self._main(written).items():
            if isinstance(others, dict) and name in others:
                fields[name] = marked_value(item, others[name], is_red, self.room)
        case = Case(self.analysis.design.cases[trial.case])
        for scorer, traits in self.analysis.design.scorers.items():
            if traits.field and traits.expected and traits.field in written:
                fields[traits.field] = None
                if trial.result.scores.get(scorer) is False:
                    given, right = written[traits.field], answer_in(case, traits.expected)
                    fields[traits.field] = marked_value(given, right, True, self.room)
                    column = case.column(traits.expected) or traits.expected
                    columns[column] = marked_value(right, given, False, self.room)
        return fields, columns

    def case(
        self, case: int, actions: Callable[[Trial], str] = lambda trial: "", visit: str = ""
    ) -> Markup:
        """What the graph was given, and under it what was expected beside what each run gave.

        A widget scrolls to a case whose `visit` it has not seen before.
        """
        sides: list[Markup] = []
        expected: Marks = {}
        for trial in self.trials[case]:
            fields, columns = self._marks(trial)
            sides.append(self._side(trial, fields, actions(trial)))
            expected = columns | expected
        inside = tag("b", f"Case {case}") + self.given(case)
        inside += tag("div", [self.expected(case, expected), *sides], "sides")
        return tag("div", inside, "card", data_case=case, data_reveal=visit or None)

    @cached_property
    def _scores(self) -> dict[TrialKey, dict[str, float | None]]:
        metrics = [*self.analysis.scores, "tokens"]
        return {
            trial.key: {metric: self.analysis.values(metric)[at] for metric in metrics}
            for at, trial in enumerate(self.analysis.trials)
        }

    def _side(self, trial: Trial, marks: Marks, actions: str) -> Markup:
        result = trial.result
        head = [tag("b", trial.variant)]
        if self.analysis.design.repeats > 1:
            head.append(muted(f"repeat {trial.repeat}"))
        scores = spaced(*(self._score(trial, metric) for metric in self.analysis.scores))
        if result.status == "finished" and not result.succeeded:
            head.append(pill(result.outcome, "warning"))
        if (tokens := self._scores[trial.key]["tokens"]) is not None:
            head.append(muted(f"{tokens:,} tokens"))
        elif result.usage:
            head.append(muted("tokens unknown"))
        notes = [
            tag("div", [muted(f"{scorer}: "), tag("span", reason, "text")], "reason")
            for scorer, reason in result.reasons.items()
        ]
        notes += [
            markup.notice(f"{scorer} could not score it: {error}")
            for scorer, error in result.errors.items()
        ]
        evidence = [self.output(trial, marks), self.calls(trial)]
        if any(traits.match for traits in self.analysis.design.scorers.values()):
            evidence.reverse()  # The calls are what was scored.
        body = [tag("div", scores, "scores"), *notes, *evidence, tag("div", actions)]
        return markup.card(spaced(*head), body)

    def _score(self, trial: Trial, metric: str) -> Markup:
        score = self._scores[trial.key][metric]
        if score is None:
            return Markup() if metric in self.analysis.judged else pill(f"{metric}: does not apply")
        change = self.filters.scored.get((trial.variant, metric), {}).get(trial.case)
        changed = f" · {change}" if change else ""
        if not isinstance(score, bool):
            return pill(f"{metric}: {verdict.amount(score)}{changed}")
        is_good = score != self.analysis.lower_is_better(metric)
        words = f"{metric}: {'yes' if score else 'no'}{changed}"
        if metric in self.analysis.judged:
            words = f"marked {'right' if score else 'wrong'}"
        return pill(words, "finished" if is_good else "failed")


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
