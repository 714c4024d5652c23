"""Where two runs part ways."""

from dataclasses import dataclass, field

import pandas as pd

from workbench.history.frames import calls_by_execution, frame, total, with_visits
from workbench.history.history import History
from workbench.store.encoding.fingerprint import value_key

COLUMNS = {"node": "str", "visit": "int64", "step": "Int64", "other_step": "Int64"}
COLUMNS |= {"first_divergence": "bool", "differs": "bool", "changed": "object"}
COLUMNS |= {"tokens": "Int64", "other_tokens": "Int64", "token_difference": "Int64"}
_INPUT = ("(input)", 1)


@dataclass(frozen=True)
class _Visit:
    """One visit of a node, as its last attempt ended. By default, one that a run did not make."""

    step: int | None = None
    status: str | None = None
    writes: dict[str, str] = field(default_factory=dict)
    tokens: int | None = 0  # of all its attempts


def diff(ours: History, theirs: History) -> pd.DataFrame:
    our_visits, their_visits = _visits(ours), _visits(theirs)

    def first_step(key: tuple[str, int]) -> int:
        return min(side[key].step or 0 for side in (our_visits, their_visits) if key in side)

    records, diverged = [], False
    for key in sorted(our_visits | their_visits, key=first_step):
        our, their = our_visits.get(key, _Visit()), their_visits.get(key, _Visit())
        changed = tuple(
            name
            for name in our.writes | their.writes
            if not _same(ours, our.writes.get(name), theirs, their.writes.get(name))
        )
        differs = bool(changed) or our.status != their.status
        if key == _INPUT and not differs:
            continue
        difference = None
        if our.tokens is not None and their.tokens is not None:
            difference = their.tokens - our.tokens
        records.append(
            {
                "node": key[0],
                "visit": key[1],
                "step": our.step,
                "other_step": their.step,
                "first_divergence": differs and not diverged,
                "differs": differs,
                "changed": changed,
                "tokens": our.tokens if key in our_visits else None,
                "other_tokens": their.tokens if key in their_visits else None,
                "token_difference": difference,
            }
        )
        diverged |= differs
    return frame(records, COLUMNS)


def _visits(history: History) -> dict[tuple[str, int], _Visit]:
    """By node and number. An attempt that was stopped is no part of what a node costs."""
    executions = history.executions()
    calls = calls_by_execution(executions, history.calls())
    visits = {_INPUT: _Visit(0, "", _input(history))}
    for execution, number in with_visits(executions):
        key = (execution.node, number)
        counts = [visits.get(key, _Visit()).tokens]
        for call in calls[execution.id] if execution.status != "stopped" else ():
            counts += [call.input_tokens, call.output_tokens]
        visits[key] = _Visit(execution.step, execution.status, execution.writes, total(counts))
    return visits


def _input(history: History) -> dict[str, str]:
    given = history.setup("input")
    given = given if isinstance(given, dict) else getattr(given, "__dict__", {"input": given})
    return {name: history.values.codec.dumps(value) for name, value in given.items()}


def _same(ours: History, a: str | None, theirs: History, b: str | None) -> bool:
    if a == b or a is None or b is None:
        return a == b
    codec = ours.values.codec
    return value_key(ours.values.get(a), codec) == value_key(theirs.values.get(b), codec)
