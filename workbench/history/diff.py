"""Where two runs part ways."""

from typing import Any

import pandas as pd
from langchain_core.messages import BaseMessage

from workbench.history.frames import TOKENS, frame, step_records, total
from workbench.history.history import History

COLUMNS = {"node": "str", "visit": "int64", "step": "Int64", "other_step": "Int64"}
COLUMNS |= {"first_divergence": "bool", "differs": "bool", "changed": "object"}
COLUMNS |= {"tokens": "Int64", "other_tokens": "Int64", "token_difference": "Int64"}


def diff(ours: History, theirs: History) -> pd.DataFrame:
    sides = [_visits(each) for each in (ours, theirs)]
    for side, history in zip(sides, (ours, theirs), strict=True):
        side["(input)", 1] = {"step": 0, "id": 0, "writes": _input(history), "status": ""}
    keys = sorted(
        sides[0] | sides[1],
        key=lambda key: min(
            (side[key]["step"], side[key]["id"] > 0) for side in sides if key in side
        ),
    )
    records, diverged = [], False
    for key in keys:
        a, b = (side.get(key, {}) for side in sides)
        wrote = a.get("writes", {}), b.get("writes", {})
        changed = tuple(
            name
            for name in wrote[0] | wrote[1]
            if not _same(ours, wrote[0].get(name), theirs, wrote[1].get(name))
        )
        differs = bool(changed) or a.get("status") != b.get("status")
        if key[0] == "(input)" and not differs:
            continue
        tokens = [total(row.get(name, 0) for name in TOKENS) for row in (a, b)]
        records.append(
            {
                "node": key[0],
                "visit": key[1],
                "step": a.get("step"),
                "other_step": b.get("step"),
                "first_divergence": differs and not diverged,
                "differs": differs,
                "changed": changed,
                "tokens": tokens[0] if a else None,
                "other_tokens": tokens[1] if b else None,
                "token_difference": None if None in tokens else tokens[1] - tokens[0],
            }
        )
        diverged |= differs
    return frame(records, COLUMNS)


def _visits(history: History) -> dict[tuple[str, int], dict[str, Any]]:
    """Each visit as its last attempt ended, with the tokens of all its attempts."""
    visits: dict[tuple[str, int], dict[str, Any]] = {}
    for row in step_records(history):
        earlier = visits.get(key := (row["node"], row["visit"]), {})
        visits[key] = row | {name: total([row[name], earlier.get(name, 0)]) for name in TOKENS}
    return visits


def _input(history: History) -> dict[str, str]:
    given = history.setup("input")
    given = given if isinstance(given, dict) else getattr(given, "__dict__", {"input": given})
    return {name: history.values.codec.dumps(value) for name, value in given.items()}


def _same(ours: History, a: str | None, theirs: History, b: str | None) -> bool:
    if a == b or a is None or b is None:
        return a == b
    dumps = ours.values.codec.dumps
    return dumps(comparable(ours.values.get(a))) == dumps(comparable(theirs.values.get(b)))


def comparable(value: Any) -> Any:
    """A value without the ids and timings that make any two messages differ."""
    if isinstance(value, BaseMessage):
        calls = [[call["name"], call["args"]] for call in getattr(value, "tool_calls", ())]
        return [value.type, value.name, value.content, calls]
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    return [comparable(item) for item in value] if isinstance(value, list | tuple) else value
