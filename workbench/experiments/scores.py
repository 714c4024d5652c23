"""Calling one scorer on one run."""

import asyncio
import inspect
import math
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.cases.case import Case
from workbench.cases.text import plain
from workbench.common import loop
from workbench.errors import StoreError, WorkbenchError
from workbench.experiments.outages import Patience
from workbench.experiments.records import Score, ScorerTraits
from workbench.experiments.scorers import Scorer
from workbench.models.gateway import Gateway
from workbench.models.policy import Policy
from workbench.models.scope import CURRENT, NodeScope, RunScope
from workbench.run import Run
from workbench.store.records import judging
from workbench.variant.record import Variant

Scorers = Mapping[str, Scorer]
LONGEST_ERROR = 300
_UNVARIED = Variant()


def traits_of(scorer: Scorer) -> ScorerTraits:
    return ScorerTraits(
        lower_is_better=bool(getattr(scorer, "lower_is_better", False)),
        judge=bool(getattr(scorer, "judge", False)),
        field=getattr(scorer, "label_field", None),
        expected=getattr(scorer, "answer", None),
        match=getattr(scorer, "match_calls", None),
    )


def check_scorer(name: str, scorer: Scorer) -> None:
    try:
        _arguments(scorer, None, None, None)
    except TypeError as error:
        raise WorkbenchError(
            f"The scorer {name!r} cannot be called ({error}). It takes (output, case), and may "
            "also have a parameter named run."
        ) from None


def _arguments(scorer: Scorer, output: Any, case: Any, run: Run | None) -> inspect.BoundArguments:
    signature = inspect.signature(scorer)
    if "run" not in signature.parameters:
        return signature.bind(output, case)
    others = [name for name in signature.parameters if name != "run"]
    return signature.bind(**dict(zip(others, (output, case), strict=False)), run=run)


def judging_scope(gateway: Gateway, run: str, policy: Policy, repeat: int = 0) -> RunScope:
    """For the model calls that are made about a run, and are no part of it."""
    return RunScope(gateway, judging(run), _UNVARIED, policy, repeat)


def score(scorer: Scorer, run: Run, case: Mapping[str, Any], name: str = "scorer") -> Score:
    """The score of a finished run. If a judge's server stays down, this raises."""
    scope = judging_scope(run._registry.gateway, run.id, Policy())
    return loop.wait(score_patiently(scorer, run, case, name, scope))


async def score_patiently(
    scorer: Scorer, run: Run, case: Mapping[str, Any], name: str, scope: RunScope
) -> Score:
    """An outage of a judge's server is no more a result than one of the variant's."""
    patience = Patience()
    while True:
        scope.outages.clear()
        result = await _call(scorer, run, case, NodeScope(scope, 0, name, name, threading.Event()))
        if not await patience.worth_another_attempt(scope.outages):
            return result


class _WatchedOutput(dict[str, Any]):
    """Notes which of its fields are looked up."""

    def __init__(self, fields: Mapping[str, Any], read: set[str]) -> None:
        super().__init__(fields)
        self._read = read

    def __getitem__(self, name: str) -> Any:
        self._read.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self._read.add(name)
        return super().get(name, default)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class _WatchedCase(_WatchedOutput, Case):
    pass


async def _call(scorer: Scorer, run: Run, case: Mapping[str, Any], scope: NodeScope) -> Score:
    fields: set[str] = set()
    columns: set[str] = set()
    output = run.output  # A copy, so that one scorer cannot change what the next one sees.
    if type(output) is dict:
        output = _WatchedOutput(output, fields)
    token = CURRENT.set(scope)
    try:
        given = _arguments(scorer, output, _WatchedCase(case, columns), run)
        returned = await asyncio.to_thread(scorer, *given.args, **given.kwargs)
        if inspect.isawaitable(returned):
            returned = await returned
    except StoreError:
        raise
    except Exception as error:
        return Score(error=f"{type(error).__name__}: {error}"[:LONGEST_ERROR])
    finally:
        CURRENT.reset(token)
    value, reason = returned, None
    if isinstance(returned, tuple) and len(returned) == 2:
        value, reason = returned
    if isinstance(value, bool | np.bool_):
        value = bool(value)
    elif isinstance(value, int | float | np.integer | np.floating) and _is_finite(value):
        value = float(value)
    elif value is not None:
        expected = "True, False, a number, None or (value, reason)"
        return Score(error=f"it returned {returned!r:.60}, and not {expected}")
    reason = None if reason is None else str(reason)
    return Score(value, reason, None, frozenset(fields), frozenset(map(plain, columns)))


def _is_finite(number: Any) -> bool:
    try:
        return math.isfinite(number)
    except OverflowError:  # a whole number that no float can hold
        return False
