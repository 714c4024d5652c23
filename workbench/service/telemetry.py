"""One structured log, and OpenTelemetry spans. Spans go nowhere unless an exporter is set up."""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable
from typing import Any, Self

import structlog
from opentelemetry import trace

from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.settings import settings
from workbench.store.encoding.secrets import without_secrets
from workbench.store.events import Event, GuardEvent, ToolEvent
from workbench.store.records import CallRecord, RequestRecord, StepRecord

log = structlog.stdlib.get_logger("workbench")
_tracer = trace.get_tracer("workbench")


def start_log() -> None:
    """Every library's lines too, as JSON in UTF-8 on standard error."""
    environment = settings().environment
    shared: list[Any] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
        lambda _, __, line: {**without_secrets(line), "environment": environment},
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        [*shared, formatter.wrap_for_formatter], logger_factory=structlog.stdlib.LoggerFactory()
    )
    sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    handler = logging.StreamHandler()
    as_json = structlog.processors.JSONRenderer(ensure_ascii=False)
    handler.setFormatter(formatter(as_json, foreign_pre_chain=shared))
    if (level := settings().log_level.upper()) not in logging.getLevelNamesMapping():
        raise WorkbenchError(f"LOG_LEVEL is DEBUG, INFO, WARNING or ERROR, and not {level!r}.")
    logging.basicConfig(handlers=[handler], level=level, force=True)
    logging.captureWarnings(True)
    for chatty in ("httpx", "alembic", "streaq", "bm25s"):
        logging.getLogger(chatty).setLevel(logging.WARNING)


async def keep_going(work: Callable[[], Awaitable[None]]) -> None:
    """Do `work` again a second after each time that it ends, and log why if it failed."""
    while True:
        try:
            await work()
        except Exception as error:
            log.warning("interrupted", error=repr(error), reason="Trying again in a second.")
        await asyncio.sleep(1)


class Trace:
    """Logs and traces one attempt at a request, from its run's journal."""

    def __init__(self, history: History, request: RequestRecord) -> None:
        self.history, self.step = history, -1
        self.reported = {execution.id for execution in history.executions()}
        self.about = {"trace_id": request.run, "pipeline": request.pipeline, "arm": request.arm}

    def __enter__(self) -> Self:
        self.span = _tracer.start_span(
            "task", attributes={**self.about, "environment": settings().environment}
        )
        return self

    def __exit__(self, *error: object) -> None:
        self.span.end()

    def follow(self, step: int | None) -> None:
        """Look at the journal if the run is no longer in the same step."""
        if step == self.step:
            return
        self.step = step if step is not None else -1
        for execution in self.history.executions():
            if execution.id not in self.reported:
                self.reported.add(execution.id)
                self._node(execution)

    def _node(self, row: StepRecord) -> None:
        store = self.history.store
        calls = store.calls.of(row.run, step=row.step, task=row.task)
        events = store.events.of(row.run, Event, step=row.step, task=row.task)
        span = _span("node", row, self.span, node=row.node, status=row.status)
        for call in calls:
            tokens = {side: getattr(call, side) for side in ("input_tokens", "output_tokens")}
            _span("call", call, span, model=call.model, source=call.source, **tokens)
        reasons = [event.reason for event in events if isinstance(event, GuardEvent)]
        log.info(
            "node",
            **self.about,
            node=row.node,
            duration=row.seconds,
            tokens=sum(call.known_tokens for call in calls),
            tools=[event.tool for event in events if isinstance(event, ToolEvent)],
            error=row.error,
            next=row.routes,
            reason=" ".join(reasons) or None,
        )

    def end(self, state: str, error: object) -> None:
        self.follow(None)
        self.span.set_attribute("state", state)
        write = log.warning if error else log.info
        write("task", **self.about, state=state, error=error and str(error))


def _span(
    name: str, row: StepRecord | CallRecord, parent: trace.Span, **attributes: Any
) -> trace.Span:
    known = {key: value for key, value in attributes.items() if value is not None}
    started = int((row.time - (row.seconds or 0)) * 1e9)
    span = _tracer.start_span(
        name, trace.set_span_in_context(parent), attributes=known, start_time=started
    )
    span.end(int(row.time * 1e9))
    return span
