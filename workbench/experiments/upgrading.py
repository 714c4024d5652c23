"""Completes an experiment from store format 0002, where only its runs had its outputs."""

from dataclasses import replace

from workbench.experiments import trial
from workbench.experiments.keys import value_key
from workbench.experiments.records import Design, Result
from workbench.history.history import History
from workbench.store.database import Store
from workbench.store.values import Values


def upgrade(store: Store, experiment: str, design: Design) -> None:
    """Fills in `design.input_keys`. Its ratings then hold in other experiments too."""
    values, keys = Values(store), dict[int, str]()
    with values.writing():
        ratings = store.ratings.all()
        for record in store.trials.of(experiment):
            history = History(store, record.run)
            given, position = history.setup("input"), history.position()
            keys.setdefault(record.case, value_key(given))
            if record.result is None:
                continue
            result = Result.model_validate(record.result)
            result.output_key, result.last_step = value_key(position.output), position.step
            result.echoed, _ = trial.echoes(given, position.output, history.executions())
            output = history.values.put(position.output)
            store.trials.put(replace(record, result=result.as_data(), output=output))
            if record.rating and (keys[record.case], result.output_key) not in ratings:
                store.ratings.put(keys[record.case], result.output_key, record.rating)
        design.input_keys = [keys.get(case, f"case {case}") for case in range(len(design.cases))]
        store.experiments.set_plan(experiment, values.put(design.as_data()))
