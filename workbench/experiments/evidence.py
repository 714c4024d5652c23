"""Reads a stored experiment: what was asked, what was scored, and what people made of it."""

from contextlib import suppress
from typing import Any

import pandas as pd

from workbench.cases.case import answer_in
from workbench.cases.text import TURNS, plain
from workbench.common.properties import cached_property
from workbench.errors import WorkbenchError, did_you_mean
from workbench.experiments import labels, tool_calls
from workbench.experiments.records import Design, Result, Trial, TrialKey
from workbench.experiments.results.analysis import Analysis
from workbench.history.frames import column_name, frame, snapshots
from workbench.history.history import EDIT, History
from workbench.history.overview import dated
from workbench.models.gateway import Gateway
from workbench.store.database import Store
from workbench.store.records import TrialRecord
from workbench.store.values import Values

CHANGES = {"variant": "str", "metric": "str", "case": "int64", "change": "str"}
CHANGES |= {"baseline_score": "float64", "score": "float64"}
CHANGES |= {"baseline_output": "object", "output": "object"}
LABELS = {"variant": "str", "case": "int64", "repeat": "int64", "expected": "str", "given": "str"}
LISTING = {"id": "str", "name": "str", "created": "float64", "status": "str", "runs": "int64"}
NO_LABEL = "(none)"


def listing(store: Store) -> pd.DataFrame:
    ended = store.trials.ended()
    records = [{**vars(each), "runs": ended.get(each.id, 0)} for each in store.experiments.listed()]
    return dated(frame(records, LISTING))


class Evidence:
    def __init__(self, gateway: Gateway, id_or_name: str) -> None:
        self._gateway, self._store = gateway, gateway.store
        record = self._store.experiments.get(id_or_name)
        self.id, self.name = record.id, record.name
        self.design = Design.model_validate(Values(self._store).get(record.plan))
        self._calls: dict[TrialKey, list[tool_calls.Call]] = {}
        self._records = {TrialKey.of(t): t for t in self._store.trials.of(self.id) if t.result}

    @cached_property
    def _first_runs(self) -> dict[int, str]:
        return {key.case: record.run for key, record in reversed(self._records.items())}

    @cached_property
    def _results(self) -> dict[TrialKey, Result]:
        return {key: Result.model_validate(each.result) for key, each in self._records.items()}

    def analysis(self) -> Analysis:
        """With a person's judgements and the prices as they are now."""
        ratings, marks, choices = map(self._store.judgements.of, ("rating", "mark", "choice"))
        trials = []
        for key, record in self._records.items():
            judged = self._judged(key)
            is_right = bool(marks[judged]) if judged in marks else None
            result = self._results[key]
            trials.append(Trial(*key, record.run, result, ratings.get(judged), is_right))
        price = self._gateway.cost if self._gateway.prices else None
        return Analysis(self.design, trials, price, choices)

    def _judged(self, key: TrialKey) -> tuple[str, str]:
        """What a judgement belongs to."""
        self.record(key)
        return self.design.input_keys[key.case], self._results[key].output_key

    def judge(self, kind: str, key: TrialKey, value: int | None) -> None:
        """Store a "rating" or a "mark". None takes it back."""
        self._store.judgements.put(kind, *self._judged(key), value=value)

    def choose(self, ours: TrialKey, theirs: TrialKey, choice: int | None) -> None:
        """1 for ours, -1 for theirs and 0 for a tie. None takes it back."""
        (case, a), (_, b) = self._judged(ours), self._judged(theirs)
        if a != b:
            value = choice if a < b else choice and -choice
            self._store.judgements.put("choice", case, *sorted([a, b]), value=value)

    def check_variant(self, variant: str) -> None:
        if variant not in self.design.variants:
            hint = did_you_mean(variant, self.design.variants)
            raise WorkbenchError(f"There is no variant {variant!r}. {hint}")

    def record(self, key: TrialKey) -> TrialRecord:
        self.check_variant(key.variant)
        if key not in self._records:
            raise WorkbenchError(
                f"{key.variant!r} has no run for case {key.case!r}, repeat {key.repeat!r}. Cases "
                f"go from 0 to {len(self.design.cases) - 1}, and repeats from 0 to "
                f"{self.design.repeats - 1}."
            )
        return self._records[key]

    def output(self, trial: Trial) -> Any:
        """As it was scored, whatever has been done to the run since."""
        ref = self._records[trial.key].output
        return ref and History(self._store, trial.run).values.get(ref)

    def written(self, trial: Trial) -> Any:
        """The output, without the fields that only repeat the input."""
        output = self.output(trial)
        if not isinstance(output, dict):
            return output
        return {name: value for name, value in output.items() if name not in trial.result.echoed}

    def turns(self, trial: Trial) -> list[History]:
        return History(self._store, trial.run).turns()

    def snapshots(self, trial: Trial) -> pd.DataFrame:
        """Of its last turn as it was scored: later steps are left out, and later edits undone."""
        history, last = History(self._store, trial.run), trial.result.last_step
        table = snapshots(history).head(last + 1)
        for edit in reversed(history.executions(step=last, node=EDIT)):
            before = history.read(edit.input or {})
            for name in edit.writes:
                if (column := column_name(name)) in table:
                    table = table.assign(**{column: [*table[column][:last], before.get(name)]})
        return table

    def given(self, case: int) -> dict[str, Any]:
        """The columns of a case that the graph got."""
        columns = self.design.cases[case]
        run = self._first_runs.get(case)
        got = run and History(self._store, run).turns()[0].setup("input")
        if not isinstance(got, dict):
            return dict(columns)
        names = {TURNS, *map(plain, got)}
        return {name: value for name, value in columns.items() if plain(name) in names}

    def expected(self, case: int) -> dict[str, Any]:
        """The columns that only the scorers got, and those that a label scorer expects."""
        given, traits = self.given(case), self.design.scorers.values()
        answers = {plain(each.expected) for each in traits if each.expected}
        return {
            name: value
            for name, value in self.design.cases[case].items()
            if name not in given or plain(name) in answers
        }

    def labels(self, metric: str) -> pd.DataFrame:
        """For a label scorer, a row per trial with a label. Both are one text if they match."""
        traits, rows = self.design.scorers[metric], []
        for trial in self.analysis().trials if traits.field and traits.expected else ():
            right = answer_in(self.design.cases[trial.case], str(traits.expected))
            if not labels.is_blank(right):
                given = _label_in(self.output(trial), traits.field, right)
                rows.append(trial.key._asdict() | {"expected": labels.label(right), "given": given})
        return frame(rows, LABELS)

    def calls_of_tools(self, trial: Trial) -> list[tool_calls.Call]:
        if trial.key not in self._calls:
            made = tool_calls.made_in(self.turns(trial)) if trial.result.tool_calls else []
            self._calls[trial.key] = made
        return self._calls[trial.key]

    def wrong_calls(self, trial: Trial, metric: str) -> list[str]:
        """For a scorer of tool calls: the calls that were too many, or else the missing."""
        traits = self.design.scorers[metric]
        if not traits.match or trial.result.scores.get(metric) is not False:
            return []
        cell = answer_in(self.design.cases[trial.case], str(traits.expected))
        made = self.calls_of_tools(trial)
        missing, extra = tool_calls.mistakes(tool_calls.wanted_in(cell), made, traits.match)
        return list(map(str, extra)) or [f"no call of {call.name}" for call in missing]

    def changes(self) -> pd.DataFrame:
        analysis, rows = self.analysis(), []
        for metric in self.design.scorers:
            means, repeats = analysis.by_case(metric), analysis.extremes(metric)
            for variant in analysis.variants[1:]:
                for case, change in analysis.changed(metric, variant).items():
                    ours, theirs = repeats[variant, case], repeats[analysis.baseline, case]
                    old, new = (
                        (theirs.worst, ours.best)
                        if change == "fixed"
                        else (theirs.best, ours.worst)
                    )
                    rows.append(
                        {
                            "variant": variant,
                            "metric": metric,
                            "case": case,
                            "change": change,
                            "baseline_score": means[analysis.baseline][case],
                            "score": means[variant][case],
                            "baseline_output": self.output(old),
                            "output": self.output(new),
                        }
                    )
        return frame(rows, CHANGES)


def _label_in(output: Any, field: str | None, right: Any) -> str:
    try:
        given = output[field]
    except (KeyError, TypeError):
        return NO_LABEL
    with suppress(ValueError, WorkbenchError):  # The scorer has reported it.
        given = right if labels.matches(given, right) else given
    return labels.label(given)
