"""The tools that a conversation called, and how those calls differ from what a case expects."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import scipy

from workbench.cases.case import Case, answer_in
from workbench.cases.values import data_in
from workbench.errors import WorkbenchError
from workbench.experiments import labels
from workbench.history.history import History
from workbench.history.plain import as_data, short
from workbench.store.events import ToolEvent

MATCHES = ("unordered", "strict", "subset", "superset")
LONGEST_ARGUMENT = 60


@dataclass(frozen=True)
class Call:
    name: str
    args: Any
    failed: bool = False
    batch: int = 0  # Calls that were asked for together have no order, and share this number.

    def fits(self, wanted: "Call") -> bool:
        """Arguments that `wanted` leaves out may be anything."""
        if self.name != wanted.name:
            return False
        if not isinstance(wanted.args, dict) or not isinstance(self.args, dict):
            return wanted.args == {} or labels.equal(self.args, wanted.args)
        given = self.args
        return all(n in given and labels.equal(given[n], arg) for n, arg in wanted.args.items())

    def __str__(self) -> str:
        def spelt(value: Any) -> str:
            return short(json.dumps(value, ensure_ascii=False, default=str), LONGEST_ARGUMENT)

        if not isinstance(self.args, dict):
            return f"{self.name}({spelt(self.args)})"
        return f"{self.name}({', '.join(f'{n}={spelt(arg)}' for n, arg in self.args.items())})"


def made_in(turns: Iterable[History]) -> list[Call]:
    """In order. A call counts once however often its node ran, and not if a tool made it."""
    calls: list[Call] = []
    batches: dict[tuple[str, int, int], int] = {}
    for turn in turns:
        events = [event for event in turn.events(ToolEvent) if not event.inside_tools]
        replies = [call.time for call in turn.calls() if not call.details.get("inside_tools")]
        for event in {(e.step, e.slot or e.id, e.call): e for e in events}.values():
            moment = turn.id, event.step, sum(time < event.time for time in replies)
            batch = batches.setdefault(moment, len(batches))
            failed = event.status in ("error", "refused")
            calls.append(Call(event.tool, as_data(event.arguments), failed, batch))
    return calls


def wanted_in(cell: Any) -> list[Call]:
    """Raises ValueError if the cell is no list of calls."""
    cure = 'Write the calls as [{"name": "refund", "args": {"order": 7}}]'
    try:
        listed = as_data(data_in(cell) if isinstance(cell, str) else cell)
    except ValueError:
        raise ValueError(f"{cure}, not as {cell!r:.60}.") from None
    calls = []
    for item in listed if isinstance(listed, list) else [listed]:
        item = {"name": item} if isinstance(item, str) else item
        is_call = isinstance(item, Mapping) and isinstance(item.get("name"), str)
        if not is_call or item.keys() - {"name", "args", "id", "type"}:
            raise ValueError(f"{cure}, not with {item!r:.60}.")
        calls.append(Call(item["name"], item.get("args") or {}))
    return calls


def check_cases(cases: Iterable[Case], column: str) -> None:
    for position, case in enumerate(cases):
        try:
            if not labels.is_blank(cell := answer_in(case, column)):
                wanted_in(cell)
        except ValueError as error:
            raise WorkbenchError(f"Cannot read {column!r} of case {position}. {error}") from None


def mistakes(wanted: list[Call], made: list[Call], match: str) -> tuple[list[Call], list[Call]]:
    """The calls that are missing and those that are too many, as far as `match` minds them."""
    fits = np.zeros((len(wanted), len(made)), dtype=bool)
    for row, column in np.ndindex(fits.shape):
        in_place = row < len(made) and made[row].batch == made[column].batch
        fits[row, column] = made[column].fits(wanted[row]) and (in_place or match != "strict")
    # A wanted call that leaves out an argument must not use up the only call that fits another.
    rows, columns = scipy.optimize.linear_sum_assignment(fits, maximize=True)
    paired = {row: column for row, column in zip(rows, columns, strict=True) if fits[row, column]}
    missing = [call for row, call in enumerate(wanted) if row not in paired]
    extra = [call for column, call in enumerate(made) if column not in paired.values()]
    return [] if match == "subset" else missing, [] if match == "superset" else extra


def misses(wanted: list[Call], made: list[Call], match: str) -> tuple[list[Call], list[Call]]:
    """As `mistakes`, with the calls that were probably meant to be the missing ones."""
    if match != "superset":
        return mistakes(wanted, made, match)
    missing, others = mistakes(wanted, made, "unordered")
    return missing, [call for call in others if any(call.name == each.name for each in missing)]


def reason(wanted: list[Call], made: list[Call], match: str) -> str | None:
    """What is wrong with the calls, or None if they match."""
    missing, extra = misses(wanted, made, match)
    if not missing and not extra:
        return None
    if match == "strict" and not any(mistakes(wanted, made, "unordered")):
        return f"wanted {' then '.join(map(str, wanted))}, got {' then '.join(map(str, made))}"
    parts = []
    for want, got in zip_longest(sorted(missing, key=str), sorted(extra, key=str)):
        parts.append(f"wanted {want}, got {got or 'no such call'}" if want else f"unwanted {got}")
    return "; ".join(parts)
