"""A run's journals as DataFrames, one for each grain."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from workbench.history.history import EDIT, History, Row
from workbench.models.gateway import Gateway
from workbench.models.request import messages_of
from workbench.store import tables

PLACE = {"step": "int64", "node": "str"}
TOKENS = {"input_tokens": "Int64", "output_tokens": "Int64"}
STEPS = {**PLACE, "visit": "int64", "status": "str", "wrote": "object", "seconds": "float64"}
STEPS |= {**TOKENS, "error": "str"}
CALLS = {**PLACE, "model": "str", "messages": "object", "reply": "str", **TOKENS}
CALLS |= {"cost": "Float64", "seconds": "float64", "source": "str", "finish": "str"}
CALLS |= {"model_seconds": "Float64", "error": "str"}
TOOLS = {**PLACE, "tool": "str", "arguments": "object", "result": "str", "status": "str"}
TOOLS |= {"seconds": "float64"}
GUARDS = {**PLACE, "guard": "str", "action": "str", "reason": "str"}


def frame(rows: Iterable[Mapping[str, Any]], columns: Mapping[str, str]) -> pd.DataFrame:
    """The columns and their types are the same whether or not there are rows."""
    rows = list(rows)
    return pd.DataFrame(
        {
            name: pd.Series([row.get(name) for row in rows], dtype=kind)
            for name, kind in columns.items()
        }
    )


def total(counts: Iterable[Any]) -> Any:
    """A sum that is unknown if any part is."""
    counts = list(counts)
    return None if None in counts else sum(counts)


def with_visits(rows: list[Row]) -> list[tuple[Row, int]]:
    """Each execution, with the number of its visit. A task that runs again keeps its number."""
    tasks: dict[str, dict[Any, int]] = defaultdict(dict)
    return [
        (row, tasks[row.node].setdefault(row.task or row.id, len(tasks[row.node]) + 1))
        for row in rows
    ]


def calls_by_execution(rows: list[Row], calls: list[Row]) -> dict[int, list[Row]]:
    """An execution is written down when it ends, so a call's is the next after it was sent."""
    attempts = defaultdict(list)
    for row in rows:
        attempts[row.step, row.task].append(row)
    found = defaultdict(list)
    for call in calls:
        if theirs := attempts.get((call.step, call.task)):
            sent = call.time - call.seconds
            found[next((r for r in theirs if r.time >= sent), theirs[-1]).id].append(call)
    return found


def parents_calls(fork: History) -> Iterator[Row]:
    """The calls after the fork that made its ancestors' results, without attempts that failed."""
    family = {row.id: row for row in fork.family()} if fork.origin.forked_at is not None else {}
    child = fork.origin
    while child := family.get(child.parent):  # type: ignore[assignment]
        parent = History(fork.store, child.id)
        rows = [row for row in parent.executions() if row.step > fork.origin.forked_at]
        calls = parent.rows(tables.calls, "step", "task", "time", "seconds", "key", "details")
        theirs = calls_by_execution(rows, calls)
        counted = [row for row in rows if row.status in ("finished", "waiting")]
        yield from (call for row in counted for call in theirs[row.id] if call.key)


def step_records(history: History) -> list[dict[str, Any]]:
    rows = history.executions()
    counted = history.rows(tables.calls, "step", "task", "time", "seconds", *TOKENS)
    calls = calls_by_execution(rows, counted)
    return [
        {
            **row._asdict(),
            "visit": visit,
            "wrote": tuple(row.writes),
            **{name: total(getattr(call, name) for call in calls[row.id]) for name in TOKENS},
        }
        for row, visit in with_visits(rows)
    ]


def snapshot_records(history: History) -> list[dict[str, Any]]:
    nodes = defaultdict(list)
    for row in history.results():
        if "/" not in row.node and row.node != EDIT:
            nodes[row.step].append(row.node)
    read: dict[str, Any] = {}  # A value that did not change is read once, and shared by the rows.
    records = []
    for step in range(history.step + 1):
        refs = history.refs(step)
        read |= history.read({ref: ref for ref in refs.values() if ref not in read})
        state = {column_name(name): read[ref] for name, ref in refs.items()}
        records.append({"step": step, "nodes": tuple(nodes[step]), **state})
    return records


def column_name(field: str, taken: Iterable[str] = ("step", "nodes")) -> str:
    return f"state.{field}" if field in taken else field


def snapshots(history: History) -> pd.DataFrame:
    fields = dict.fromkeys(map(column_name, history.structure.fields), "object")
    columns = {"step": "int64", "nodes": "object", **fields}
    return frame(snapshot_records(history), columns).infer_objects()


def call_record(row: Row, gateway: Gateway) -> dict[str, Any]:
    cost = gateway.cost(row.model, row.input_tokens, row.output_tokens)
    return {**row._asdict(), "messages": messages_of(row.request), "cost": cost}


def event_records(history: History, kind: str, **where: Any) -> list[dict[str, Any]]:
    rows = history.rows(tables.events, kind=kind, **where)
    return [{**row.data, "step": row.step, "node": row.node, "task": row.task} for row in rows]


def overrides_used(calls: list[Row], events: list[Row]) -> set[tuple[str, ...]]:
    used = {tuple(each) for call in calls for each in (call.details or {}).get("used", ())}
    return used | {("prompts", event.data["name"]) for event in events if event.kind == "prompt"}


def origin(history: History, field: str) -> pd.DataFrame:
    history.structure.check_field(field)
    records = [
        {**row._asdict(), "visit": visit, "value": history.values.get(row.writes[field])}
        for row, visit in with_visits(history.results())
        if field in row.writes
    ]
    given = history.setup("input")
    given = given if isinstance(given, dict) else getattr(given, "__dict__", {})
    if field in given:
        records.insert(0, {"step": 0, "node": "(input)", "visit": 1, "value": given[field]})
    for record in records:
        merged = field in history.structure.merged and record["node"] != EDIT
        record["how"] = "merged" if merged else "replaced"
    return frame(records, {**PLACE, "visit": "int64", "how": "str", "value": "object"})
