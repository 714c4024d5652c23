"""One execution of a guarded node: what it and its run have spent, and its notes."""

import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from typing import Any

from langgraph.runtime import get_runtime

from workbench.agents.guards import GuardError, configurable, record_guard, setting
from workbench.errors import WorkbenchError
from workbench.models.scope import CURRENT, record
from workbench.store.events import SpentEvent

REMEMBERED_INVOCATIONS = 2_000


@dataclass
class Usage:
    """What one execution spent."""

    lane: str  # the node, and its subtask where several run side by side
    execution: str  # LangGraph's task id, which is the same after a resume
    tokens: int = 0
    calls: int = 0
    stalled: float = 0  # seconds in tools and in calls that timed out


@dataclass
class _Invocation:
    """What the nodes of one call of a graph share."""

    usages: list[SpentEvent] = field(default_factory=list)
    tool_results: dict[tuple[int, str], Any] = field(default_factory=dict)


_invocations: OrderedDict[object, _Invocation] = OrderedDict()
_remembering = threading.Lock()


def _invocation() -> _Invocation:
    runtime = None
    with suppress(RuntimeError, KeyError):  # outside any graph
        runtime = get_runtime()
    if runtime is None:
        return _Invocation()
    # LangGraph makes one `control` for each invocation, subgraphs included. Older releases have
    # only a `stream_writer` for each, and there a subgraph has its own.
    identity = getattr(runtime, "control", None) or runtime.stream_writer
    with _remembering:
        if len(_invocations) > REMEMBERED_INVOCATIONS:
            _invocations.popitem(last=False)
        return _invocations.setdefault(identity, _Invocation())


class NodeExecution:
    def __init__(self, lane: str) -> None:
        task = configurable().get("checkpoint_ns", "").rpartition(":")[2]
        self.usage = Usage(lane, task)
        self.tool_calls = 0
        self.notes: list[str] = []
        self.in_view: Mapping[str, Any] = {}  # with isolation off, every prompt gets all of this
        self.degraded = False
        self.stopped = ""  # why a guard ended it
        self._invocation = _invocation()
        self.tool_results = self._invocation.tool_results
        self._earlier = self._earlier_usages()

    def _earlier_usages(self) -> list[SpentEvent]:
        scope = CURRENT.get()
        if scope is None:
            return list(self._invocation.usages)
        # From the store, so that the limits hold across a fork or a restart.
        events = scope.run.gateway.store.events.of(scope.run.run, SpentEvent)
        return [each for each in events if each.execution != self.usage.execution]

    @contextmanager
    def as_current(self) -> Iterator[None]:
        token = EXECUTION.set(self)
        try:
            yield
        finally:
            EXECUTION.reset(token)

    def check_budget(self) -> None:
        run: list[SpentEvent | Usage] = [*self._earlier, self.usage]
        stalled = sum(each.stalled for each in run)
        for name, used, what in (
            ("max_tokens", sum(each.tokens for each in run), "tokens in this run"),
            ("max_node_tokens", self.usage.tokens, "tokens in this node"),
            ("max_calls", sum(each.calls for each in run), "model calls in this run"),
            ("task_timeout", stalled, "seconds of tools and timeouts in this run"),
        ):
            if (limit := setting(name)) and used >= limit:
                reason = f"The budget is spent: {used:,.0f} {what}, and {name} is {limit:,}."
                if not self.stopped:
                    record_guard("budget", "spent budget", reason)
                self.stopped = reason
                raise GuardError(reason, "budget")

    def finish(self, fingerprint: str) -> None:
        """Write down what was spent, and see whether this node goes round in circles."""
        usage = SpentEvent(**asdict(self.usage), fingerprint=fingerprint)
        self._invocation.usages.append(usage)
        record(usage)
        repeats = setting("loop_repeats")
        outputs = [each.fingerprint for each in [*self._earlier, usage] if each.lane == usage.lane]
        if repeats and fingerprint and outputs[-repeats:] == [fingerprint] * repeats:
            self.stopped = f"{usage.lane!r} gave the same output {repeats} times running."
            record_guard("loop", "stopped loop", self.stopped)


EXECUTION: ContextVar[NodeExecution | None] = ContextVar("workbench_execution", default=None)


def current() -> NodeExecution:
    if execution := EXECUTION.get():
        return execution
    raise WorkbenchError(
        "This works only inside a guarded node. Put `@node(reads, writes)` on the function."
    )


def note(message: str, *, degraded: bool = True) -> None:
    """Tell the reader of the run's `notes`. By default it also makes the outcome degraded."""
    execution = current()
    if message not in execution.notes:
        execution.notes.append(message)
    execution.degraded |= degraded


def is_degraded() -> bool:
    """Whether the node that is running has had to fall back, or has left a degrading `note`."""
    return current().degraded
