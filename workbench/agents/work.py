"""One execution of a guarded node: its limits, what the run has spent, and what guards did."""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from langgraph.config import get_config

from workbench.errors import WorkbenchError
from workbench.models.scope import CURRENT, record
from workbench.store.tables import events

# Each can be set in `configurable`, and so by `Variant(config=...)`.
DEFAULTS: dict[str, Any] = {
    "isolation": True,
    "condense_over": 2_000,
    "contracts": True,
    "retries": 2,
    "retry_reason": True,
    "backoff_seconds": 0.1,
    "tool_cache": True,
    "max_tool_calls": 5,
    "tool_timeout": 15,
    "side_effects": True,
    "loop_repeats": 3,
    "max_messages": 10,
    "max_calls": 60,
    "max_tokens": 40_000,
    "max_node_tokens": 15_000,
    "model_timeout": None,  # OLLAMA_TIMEOUT
    "task_timeout": 600,
    "clean_documents": True,
    "mask_personal_data": True,
}
REMEMBERED_RUNS = 2_000
_SPENT = sa.select(events.c.data, events.c.step).where(
    events.c.run == sa.bindparam("run"), events.c.kind == "spent"
)


class GuardError(WorkbenchError):
    """A guard stopped a node that has no fallback. `guard` names it."""

    def __init__(self, message: str, guard: str = "") -> None:
        super().__init__(message)
        self.guard = guard


def _config() -> dict[str, Any]:
    with suppress(RuntimeError):  # An Agent can also be called outside any graph.
        return dict(get_config())
    return {}


def setting(name: str, default: Any = None) -> Any:
    """A limit or a switch, from `configurable`. None and False switch a guard's limit off."""
    usual = DEFAULTS.get(name, default)
    value = _config().get("configurable", {}).get(name, usual)
    off = name in DEFAULTS and not value
    if type(usual) in (int, float) and not off and isinstance(value, bool | str | None):
        raise WorkbenchError(f"The setting {name!r} takes a number, not {value!r}.")
    return value


def record_guard(guard: str, action: str, reason: str, **more: Any) -> None:
    record("guard", guard=guard, action=action, reason=reason, **more)


guarded = record_guard


@dataclass
class _Memory:
    spent: list[dict[str, Any]] = field(default_factory=list)
    tool_results: dict[tuple[int, str], Any] = field(default_factory=dict)


_memories: OrderedDict[Any, _Memory] = OrderedDict()
_remembering = threading.Lock()


def _memory(run: Any) -> _Memory:
    with _remembering:
        if len(_memories) > REMEMBERED_RUNS:
            _memories.popitem(last=False)
        return _memories.setdefault(run, _Memory()) if run else _Memory()


class Work:
    def __init__(self, lane: str) -> None:
        """`lane` names the node, and its subtask where several run side by side."""
        configurable, scope = _config().get("configurable", {}), CURRENT.get()
        self.lane, self.task = lane, configurable.get("__pregel_task_id", "")
        self.tokens = self.calls = self.tool_calls = 0
        self.stalled = 0.0  # seconds in tools and in calls that timed out
        self.notes: list[str] = []
        self.in_view: Mapping[str, Any] = {}  # with isolation off, every prompt gets all of this
        self.degraded = False
        self.stopped = ""
        # LangGraph makes one `control` for each invocation, subgraphs included.
        self.memory = _memory(getattr(configurable.get("__pregel_runtime"), "control", None))
        self.earlier = list(self.memory.spent)
        if scope:  # From the journal, so that the limits hold across a fork or a restart.
            rows = scope.run.gateway.store.rows(_SPENT.order_by("id"), {"run": scope.run.run})
            self.earlier = [row.data for row in rows if row.data["task"] != self.task]

    def note(self, message: str, *, degraded: bool = True) -> None:
        self.notes += [message] if message not in self.notes else []
        self.degraded |= degraded

    def check_budget(self) -> None:
        def so_far(name: str) -> float:
            return float(getattr(self, name) + sum(each[name] for each in self.earlier))

        for name, used, what in (
            ("max_tokens", so_far("tokens"), "tokens in this run"),
            ("max_node_tokens", self.tokens, "tokens in this node"),
            ("max_calls", so_far("calls"), "model calls in this run"),
            ("task_timeout", so_far("stalled"), "seconds of tools and timeouts in this run"),
        ):
            if (limit := setting(name)) and used >= limit:
                reason = f"The budget is spent: {used:,.0f} {what}, and {name} is {limit:,}."
                if not self.stopped:
                    guarded("budget", "spent budget", reason)
                self.stopped = reason
                raise GuardError(reason, "budget")

    def close(self, fingerprint: str) -> None:
        """Write down what was spent, and see whether this lane goes round in circles."""
        entry = {
            name: getattr(self, name) for name in ("lane", "task", "tokens", "calls", "stalled")
        }
        entry["fingerprint"] = fingerprint
        self.memory.spent.append(entry)
        record("spent", **entry)
        repeats = setting("loop_repeats")
        made = [each["fingerprint"] for each in [*self.earlier, entry] if each["lane"] == self.lane]
        if repeats and fingerprint and made[-repeats:] == [fingerprint] * repeats:
            self.stopped = f"{self.lane!r} gave the same output {repeats} times running."
            guarded("loop", "stopped loop", self.stopped)


WORK: ContextVar[Work] = ContextVar("workbench_work")


def note(message: str, *, degraded: bool = True) -> None:
    """Tell the reader of the run's `notes`. By default it also makes the outcome degraded."""
    WORK.get().note(message, degraded=degraded)


def is_degraded() -> bool:
    """Whether the node that is running has had to fall back, or has left a degrading `note`."""
    return WORK.get().degraded
