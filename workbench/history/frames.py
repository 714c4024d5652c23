"""A run's journals as DataFrames, one for each grain."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from workbench.common.node_path import NodePath
from workbench.history.channels import field_value
from workbench.history.history import EDIT, History
from workbench.models.gateway import Gateway
from workbench.models.request import messages_of, reply_of
from workbench.store.events import Event, PromptEvent, ToolEvent
from workbench.store.records import CallRecord, StepRecord
from workbench.store.values import SharedValues

PLACE = {"step": "int64", "node": "str"}
TOKENS = {"input_tokens": "Int64", "output_tokens": "Int64"}
STEPS = {**PLACE, "visit": "int64", "status": "str", "wrote": "object", "seconds": "float64"}
STEPS |= {**TOKENS, "error": "str"}
CALLS = {**PLACE, "model": "str", "messages": "object", "reply": "str", **TOKENS}
CALLS |= {"cost": "Float64", "seconds": "float64", "source": "str", "finish": "str"}
CALLS |= {"model_seconds": "Float64", "error": "str", "thinking": "str"}
TOOLS = {**PLACE, "tool": "str", "arguments": "object", "result": "str", "status": "str"}
TOOLS |= {"seconds": "float64", "source": "str"}
READS = {**PLACE, "fields": "object", "whole": "bool", "complete": "bool"}
ROUTES = {**PLACE, "router": "str", "to": "str", "read": "object"}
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


def with_visits(executions: list[StepRecord]) -> list[tuple[StepRecord, int]]:
    """Each execution, with the number of its visit. A task that runs again keeps its number."""
    visits: dict[str, dict[str | int, int]] = defaultdict(dict)  # by node, then by task
    numbered = []
    for execution in executions:
        of_node = visits[execution.node]
        visit = of_node.setdefault(execution.task or execution.id, len(of_node) + 1)
        numbered.append((execution, visit))
    return numbered


def calls_by_execution(
    executions: list[StepRecord], calls: list[CallRecord]
) -> dict[int, list[CallRecord]]:
    """An execution is written down when it ends, so a call's is the next after it was sent."""
    attempts = defaultdict(list)
    for execution in executions:
        attempts[execution.step, execution.task].append(execution)
    found = defaultdict(list)
    for call in calls:
        if theirs := attempts.get((call.step, call.task)):
            sent = call.time - call.seconds
            attempt = next((each for each in theirs if each.time >= sent), theirs[-1])
            found[attempt.id].append(call)
    return found


def parents_calls(fork: History) -> Iterator[CallRecord]:
    """The calls after the fork that made its ancestors' results, without attempts that failed."""
    forked_at = fork.origin.forked_at or 0
    for run in fork.ancestors():
        ancestor = History(fork.store, run)
        later = [each for each in ancestor.executions() if each.step > forked_at]
        calls = calls_by_execution(later, ancestor.calls())
        for execution in later:
            if execution.status in ("finished", "waiting"):
                yield from (call for call in calls[execution.id] if call.key)


def step_records(history: History) -> list[dict[str, Any]]:
    executions = history.executions()
    calls = calls_by_execution(executions, history.calls())
    return [
        {
            **vars(execution),
            "visit": visit,
            "wrote": tuple(execution.writes),
            "input_tokens": total(call.input_tokens for call in calls[execution.id]),
            "output_tokens": total(call.output_tokens for call in calls[execution.id]),
        }
        for execution, visit in with_visits(executions)
    ]


def snapshot_records(history: History) -> list[dict[str, Any]]:
    nodes = defaultdict(list)
    for row in history.results():
        if not NodePath(row.node).is_nested and row.node != EDIT:
            nodes[row.step].append(row.node)
    shared = SharedValues(history.values)
    records = []
    for step in range(history.step + 1):
        refs = history.refs(step)
        state = {column_name(name): field_value(shared.get(ref)) for name, ref in refs.items()}
        records.append({"step": step, "nodes": tuple(sorted(nodes[step])), **state})
    return records


def column_name(field: str, taken: Iterable[str] = ("step", "nodes")) -> str:
    return f"state.{field}" if field in taken else field


def snapshots(history: History) -> pd.DataFrame:
    fields = dict.fromkeys(map(column_name, history.structure.fields), "object")
    columns = {"step": "int64", "nodes": "object", **fields}
    return frame(snapshot_records(history), columns).infer_objects()


def call_record(call: CallRecord, gateway: Gateway) -> dict[str, Any]:
    """A row of `Run.calls`."""
    request = call.request
    return {
        **{name: getattr(call, name) for name in CALLS if hasattr(call, name)},
        "messages": messages_of(request),
        "thinking": reply_of(request, call.response).thinking,
        "cost": gateway.cost(call.model, call.input_tokens, call.output_tokens),
    }


def tools(history: History) -> pd.DataFrame:
    return frame(map(vars, history.events(ToolEvent)), TOOLS)


def overrides_used(calls: list[CallRecord], events: Iterable[Event]) -> set[tuple[str, ...]]:
    used = {tuple(each) for call in calls for each in call.details.get("used", ())}
    return used | {("prompts", event.name) for event in events if isinstance(event, PromptEvent)}


def origin(history: History, field: str) -> pd.DataFrame:
    history.structure.check_field(field)
    records = [
        {**vars(row), "visit": visit, "value": history.values.get(row.writes[field])}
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
