"""What an experiment will run, checked before any model is called."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd
from langchain_core.runnables import RunnableConfig

from workbench.engine import creation
from workbench.engine.isolate import isolate
from workbench.engine.tasks import input_refs
from workbench.errors import WorkbenchError
from workbench.experiments import cases as case_files
from workbench.experiments.cases import Case, Cases
from workbench.experiments.inputs import inputs_for, typed_cases
from workbench.history.structure import Graph, GraphStructure
from workbench.models.request import key_of
from workbench.run import Run
from workbench.settings import settings
from workbench.store.codec import Codec
from workbench.variant import Variant

Scorers = Mapping[str, Callable[[Any, Any], Any]]
RESULTS = {"variant": "str", "case": "int64", "repeat": "int64", "run": "str", "status": "str"}
RESULTS |= {"tokens": "Int64", "spent_tokens": "Int64", "cost": "Float64", "seconds": "float64"}


@dataclasses.dataclass
class Plan:
    graphs: dict[str, Graph]
    variants: dict[str, Variant]
    cases: list[Case]
    inputs: dict[str, list[Any]]  # by variant, for each case
    scorers: Scorers
    repeats: int
    config: RunnableConfig
    context: Any
    node: str | None

    @staticmethod
    def of(
        graph: Graph,
        cases: Cases | Iterable[Run],
        variants: Mapping[str, Variant | Graph],
        scorers: Scorers,
        repeats: int,
        node: str | None,
        config: RunnableConfig | None,
        context: Any,
    ) -> "Plan":
        _check(variants, scorers, repeats)
        graphs = {name: graph if isinstance(v, Variant) else v for name, v in variants.items()}
        graphs = {name: isolate(each, node) if node else each for name, each in graphs.items()}
        known = {field for each in graphs.values() for field in GraphStructure.of(each).fields}
        given: Any = cases
        if isinstance(cases, Iterable) and not isinstance(cases, str | Mapping | pd.DataFrame):
            given = list(cases)
        config = config or {}
        if isinstance(given, list) and given and all(isinstance(each, Run) for each in given):
            stored = [_given_to(run, node) for run in given]
            rows = [Case(each if isinstance(each, dict) else {"input": each}) for each in stored]
            inputs = dict.fromkeys(graphs, stored)
            config = {
                **config,
                "configurable": {**config.get("configurable", {}), "side_effects": False},
            }
        else:
            rows = case_files.load(given, known)
            answers = {getattr(scorer, "answer", None) for scorer in scorers.values()}
            inputs = {name: inputs_for(each, rows, answers) for name, each in graphs.items()}
            rows = typed_cases(rows, next(iter(inputs.values())))
        overrides = {k: v if isinstance(v, Variant) else Variant() for k, v in variants.items()}
        return Plan(graphs, overrides, rows, inputs, scorers, repeats, config, context, node)

    def as_data(self) -> dict[str, Any]:
        return {
            "cases": [dict(case) for case in self.cases],
            "variants": {name: variant.overrides() for name, variant in self.variants.items()},
            "scorers": {
                name: {mark: bool(getattr(f, mark, False)) for mark in ("lower_is_better", "judge")}
                for name, f in self.scorers.items()
            },
            "repeats": self.repeats,
            "node": self.node,
        }

    def fingerprint(self, name: str | None) -> str:
        """The same for the same call. With the code, so that old and new results never mix."""
        code: list[Any] = [*self.scorers.values(), *self.graphs.values()]
        structures = [GraphStructure.of(each).as_data for each in self.graphs.values()]
        data = Codec().dumps(
            [self.as_data(), structures, self.config.get("configurable"), self.context]
        )
        data = re.sub(r'("live","v":\["\w+"),"\w+"', r"\1", data)  # A client counts by its type.
        return key_of(name, data, settings().model, list(_sources(code, set())))


def _check(variants: Mapping[str, Any], scorers: Scorers, repeats: int) -> None:
    if not (isinstance(variants, Mapping) and variants and all(type(k) is str for k in variants)):
        raise WorkbenchError(
            'Name the variants: {"current": wb.Variant(), "new": wb.Variant(...)}.'
        )
    if not isinstance(scorers, Mapping) or not all(map(callable, scorers.values())):
        raise WorkbenchError('Name the scorers: {"short": lambda output, case: ...}.')
    for name in scorers.keys() & {*RESULTS, "rating", "runs", "completed", "p95_seconds"}:
        raise WorkbenchError(f"{name!r} is a column of the results. Give the scorer another name.")
    if type(repeats) is not int or repeats < 1:
        raise WorkbenchError(f"repeats is a whole number from 1, not {repeats!r}.")


def _given_to(run: Run, node: str | None) -> Any:
    history = run._history
    if node is None:
        return history.setup("input")
    step, task = creation.find_task(history, node, None, inner=True)
    return history.read(input_refs(history, history.executions(step=step, task=task)[-1]))


def _sources(things: Iterable[Any], seen: set[int], depth: int = 0) -> Iterator[str]:
    """The code of functions and nodes, and the text that they refer to."""
    for thing in things:
        if isinstance(thing, str | float):
            yield str(thing)
        if id(thing) in seen or depth > 5:
            continue
        seen.add(id(thing))
        if inspect.iscode(thing):
            yield thing.co_code.hex() + repr([c for c in thing.co_consts if type(c) is int])
            inner = list(thing.co_consts)
        elif inspect.isfunction(thing) and "site-packages" not in thing.__code__.co_filename:
            inner = [thing.__code__, *(thing.__globals__.get(n) for n in thing.__code__.co_names)]
            with suppress(ValueError):  # an empty cell
                inner += [cell.cell_contents for cell in thing.__closure__ or ()]
            # Such as PROMPTS["write"]. The rest of a dict may be a memo that nodes fill.
            keys = [each for each in thing.__code__.co_consts if isinstance(each, str)]
            inner += [each.get(key) for each in inner if type(each) is dict for key in keys]
        elif hasattr(thing, "channels") and hasattr(thing, "nodes"):
            inner = [node.bound for node in thing.nodes.values()]
        else:
            parts = ("func", "afunc", "prompt", "model", "temperature")
            inner = [getattr(thing, "__dict__", {}).get(part) for part in parts]
        yield from _sources(inner, seen, depth + 1)
