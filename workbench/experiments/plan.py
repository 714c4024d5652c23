"""What an experiment will run, checked before any model is called."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from langchain_core.runnables import RunnableConfig
from langgraph.store.base import BaseStore
from langgraph.types import Interrupt

from workbench.cases.case import Case, Cases, load
from workbench.cases.inputs import typed_cases
from workbench.cases.text import TURNS
from workbench.cases.turns import as_case, conversations, turns_of
from workbench.common.properties import cached_property
from workbench.engine.tasks.isolation import isolate
from workbench.errors import WorkbenchError
from workbench.experiments import tool_calls
from workbench.experiments.records import JUDGEMENTS, Design
from workbench.experiments.results.tables import RESULTS
from workbench.experiments.scores import Scorers, check_scorer, traits_of
from workbench.experiments.shadow_runs import Shadowed
from workbench.experiments.trial import merged
from workbench.history.structure import Graph, GraphStructure
from workbench.models.request import key_of
from workbench.run import Run
from workbench.store.encoding.codec import Codec
from workbench.store.encoding.fingerprint import value_key
from workbench.variant.record import Variant

Answers = Callable[[Interrupt, Any], Any]
User = Callable[[Any, Any], Any]
Setup = Callable[[Any], Any]
_COLUMNS = {*RESULTS, *JUDGEMENTS, "runs", "completed", "p95_seconds"}
_EXAMPLES = {
    "answers": "lambda interrupt, case: True",
    "setup": "lambda case: reset_database()",
    "user": "lambda output, case: None",
}


@dataclass(frozen=True)
class Arm:
    """One entry of `variants`: a graph, and the overrides that it runs under."""

    graph: Graph
    variant: Variant

    @property
    def settings(self) -> tuple[object, object]:
        """The overrides that reach a tool's own code."""
        return self.variant.context, self.variant.config


def arms_of(
    graph: Graph, variants: Mapping[str, Variant | Graph], node: str | None = None
) -> dict[str, Arm]:
    is_named = isinstance(variants, Mapping) and all(type(name) is str for name in variants)
    if not is_named or not variants:
        raise WorkbenchError(
            'Name the variants: {"current": wb.Variant(), "new": wb.Variant(...)}.'
        )
    given = {
        name: Arm(graph, each) if isinstance(each, Variant) else Arm(each, Variant())
        for name, each in variants.items()
    }
    if not node:
        return given
    isolated = {arm.graph: isolate(arm.graph, node) for arm in given.values()}
    return {name: Arm(isolated[arm.graph], arm.variant) for name, arm in given.items()}


@dataclass(frozen=True)
class CaseSet:
    """The `cases` argument, read and typed for some graphs."""

    cases: list[Case]  # as scorers get them
    inputs: dict[Graph, list[Any]]  # what each graph is given first, for each case
    later: dict[Graph, list[list[Any]]]  # and at each later turn
    keys: list[str]  # equal where the inputs are equal
    shadowed: list[Shadowed]  # if the cases are stored runs
    user: User | None = None  # goes on with each conversation where its turns end

    @classmethod
    def of(
        cls,
        cases: Cases | Iterable[Run],
        graphs: Iterable[Graph],
        scorers: Scorers,
        node: str | None = None,
        user: User | None = None,
    ) -> "CaseSet":
        check_functions(user=user)
        graphs = list(dict.fromkeys(graphs))
        given: Any = cases
        if isinstance(cases, Iterable) and not isinstance(cases, str | Mapping | pd.DataFrame):
            given = list(cases)
        if isinstance(given, list) and given and all(isinstance(each, Run) for each in given):
            found = cls._of_runs([Shadowed.of(run, node) for run in given], graphs)
        else:
            found = cls._of_rows(given, graphs, scorers)
        if user is None:
            return found
        # Any column may decide what the user says next.
        pairs = zip(found.keys, found.cases, strict=True)
        return replace(found, user=user, keys=[value_key([key, dict(case)]) for key, case in pairs])

    @classmethod
    def _of_runs(cls, shadowed: list[Shadowed], graphs: list[Graph]) -> "CaseSet":
        return cls(
            [each.case for each in shadowed],
            {graph: [each.input for each in shadowed] for graph in graphs},
            {graph: [[] for _ in shadowed] for graph in graphs},
            [each.key for each in shadowed],
            shadowed,
        )

    @classmethod
    def _of_rows(cls, given: Any, graphs: list[Graph], scorers: Scorers) -> "CaseSet":
        known = {name for graph in graphs for name in GraphStructure.of(graph).fields}
        if isinstance(given, list) and all(isinstance(each, str) for each in given):
            given = [as_case(graphs[0], text, n) for n, text in enumerate(given)]
        rows = load(given, {*known, TURNS})
        turns = [[] if TURNS in known else turns_of(row, n) for n, row in enumerate(rows)]
        withheld = {column for each in scorers.values() if (column := traits_of(each).expected)}
        inputs = {graph: conversations(graph, rows, turns, withheld) for graph in graphs}
        for traits in map(traits_of, scorers.values()):
            if traits.match:
                tool_calls.check_cases(rows, str(traits.expected))
        columns = [
            {TURNS: said} if said else first
            for said, (first, *_) in zip(turns, inputs[graphs[0]], strict=True)
        ]
        return cls(
            typed_cases(rows, columns),
            {graph: [each[0] for each in inputs[graph]] for graph in graphs},
            {graph: [each[1:] for each in inputs[graph]] for graph in graphs},
            [_key_of(given) for given in zip(*inputs.values(), strict=True)],
            [],
        )

    def subset(self, positions: Sequence[int]) -> "CaseSet":
        return CaseSet(
            [self.cases[n] for n in positions],
            {graph: [inputs[n] for n in positions] for graph, inputs in self.inputs.items()},
            {graph: [later[n] for n in positions] for graph, later in self.later.items()},
            [self.keys[n] for n in positions],
            [self.shadowed[n] for n in positions] if self.shadowed else [],
            self.user,
        )


def _key_of(by_graph: Sequence[list[Any]]) -> str:
    """Of all that any of the graphs is given on one case."""
    turns = [merged(reversed(given)) for given in zip(*by_graph, strict=True)]
    return value_key(turns if turns[1:] else turns[0])


def check_scorers(scorers: Scorers) -> None:
    is_named = isinstance(scorers, Mapping) and all(type(name) is str for name in scorers)
    if not is_named or not all(map(callable, scorers.values())):
        raise WorkbenchError('Name the scorers: {"short": lambda output, case: ...}.')
    taken = _COLUMNS | {f"{name}_{end}" for name in scorers for end in ("reason", "low", "high")}
    for name, scorer in scorers.items():
        if name in taken:
            raise WorkbenchError(
                f"{name!r} is a column of the results. Give the scorer another name."
            )
        check_scorer(name, scorer)


def check_functions(**given: object) -> None:
    for name, function in given.items():
        if function is not None and not callable(function):
            raise WorkbenchError(f"{name} is a function, such as {_EXAMPLES[name]}.")


def check_count(name: str, value: object) -> None:
    if type(value) is not int or value < 1:
        raise WorkbenchError(f"{name} is a whole number from 1, not {value!r}.")


@dataclass(frozen=True)
class Plan:
    """All that decides an experiment's results."""

    arms: dict[str, Arm]  # The first is the baseline.
    cases: CaseSet
    scorers: Scorers
    repeats: int = 1
    node: str | None = None
    config: RunnableConfig = field(default_factory=RunnableConfig)
    context: Any = None
    store: BaseStore | None = None
    answers: Answers | None = None
    stop_early: bool = False
    setup: Setup | None = None

    def __post_init__(self) -> None:
        check_count("repeats", self.repeats)
        check_functions(answers=self.answers, setup=self.setup)
        if self.stop_early and (not self.scorers or len(self.arms) < 2):
            raise WorkbenchError("stop_early needs a scorer, and two variants to tell apart.")

    @cached_property
    def has_node_timeout(self) -> bool:
        nodes = [node for arm in self.arms.values() for node in arm.graph.nodes.values()]
        return any(getattr(node, "timeout", None) for node in nodes)

    @cached_property
    def design(self) -> Design:
        return Design(
            cases=[dict(case) for case in self.cases.cases],
            variants={name: arm.variant.overrides() for name, arm in self.arms.items()},
            scorers={name: traits_of(scorer) for name, scorer in self.scorers.items()},
            repeats=self.repeats,
            node=self.node,
            input_keys=self.cases.keys,
            stop_early=self.stop_early,
        )

    def call_key(self, name: str | None, owner: str | None) -> str:
        """The same for the same arguments. Whether the code is the same is found by replay."""
        arguments = [
            self.design.as_data() | {"input_keys": None},
            [GraphStructure.of(arm.graph).as_data for arm in self.arms.values()],
            self.config.get("configurable"),
            self.context,
            bool(self.cases.shadowed),
            *(["user"] if self.cases.user else []),
        ]
        # What cannot be stored, such as a client, counts by its type.
        data = re.sub(r'("live","v":\["\w+"),"\w+"', r"\1", Codec().dumps(arguments))
        return key_of(name, owner, data)
