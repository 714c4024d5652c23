"""The HTTP routes."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any, Literal

import limits
import uvicorn
from fastapi import Depends, FastAPI, Header, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, ConfigDict, Field, StringConstraints
from starlette.exceptions import HTTPException

from workbench.common import loop
from workbench.engine.creation import new_id
from workbench.errors import WorkbenchError, in_words
from workbench.history import plain
from workbench.history.history import History
from workbench.service.admission import AdmissionMiddleware
from workbench.service.executor import Executor
from workbench.service.intake import Intake
from workbench.service.lifecycle import ERRORS, OPEN, Conflict, Invalid, Unknown, find, lock_of
from workbench.service.metrics import exposition
from workbench.service.monitor import Monitor
from workbench.service.queue import Sender
from workbench.service.responses import JsonResponse, refusal, report
from workbench.service.telemetry import keep_going, log, start_log
from workbench.settings import settings
from workbench.store.encoding import plain_json
from workbench.store.records import RequestRecord

POLL_SECONDS = 0.1
MOST_LISTED = 200
_STATUSES: dict[type[Exception], int] = {Unknown: 404, Conflict: 409, Invalid: 422}


class ThreadMessage(BaseModel):
    model_config = ConfigDict(extra="forbid")
    topic: Annotated[str, StringConstraints(strip_whitespace=True, min_length=2, max_length=200)]
    thread_id: str | None = Field(None, min_length=1, max_length=64)
    pipeline: str | None = Field(None, max_length=100)


class Task(BaseModel):
    model_config = ConfigDict(extra="forbid")
    input: dict[str, Any]
    pipeline: str | None = Field(None, max_length=100)
    priority: Literal["low", "normal", "high"] = "normal"
    line: str | None = Field(None, max_length=100)
    idempotency_key: str | None = Field(None, min_length=1, max_length=200)


class AnswerBody(BaseModel):
    value: Any
    id: str | None = None


class _InProcess:
    """With no Redis, the server executes what it accepts."""

    def __init__(self, intake: Intake, timeout: float) -> None:
        self.intake, self.executor = intake, Executor(intake, timeout)
        self.connected: dict[str, bool] = {}

    def send(self, request: RequestRecord) -> None:
        loop.submit(self.executor.execute(request.run))

    async def run(self) -> None:
        await keep_going(self._sweep)

    async def _sweep(self) -> None:
        """Takes up what a restart cut off, and what was answered from a notebook."""
        for request in await asyncio.to_thread(self.intake.unfinished, idle=2):
            if not self.intake.store.locks.taken(lock_of(request.run)):
                self.send(request)


def application(intake: Intake, redis: str | None, rate_limit: str, timeout: float) -> FastAPI:
    store = intake.store
    sender = Sender(redis, intake.queues) if redis else _InProcess(intake, timeout)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        background = asyncio.create_task(sender.run())
        yield
        background.cancel()

    # The interactive pages would load scripts from the internet.
    app = FastAPI(title="LangGraph workbench", lifespan=lifespan, docs_url=None, redoc_url=None)
    app.add_middleware(AdmissionMiddleware, rate=_rate(rate_limit))
    for kind in (*_STATUSES, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _explain)

    async def started(accept: Callable[..., RequestRecord], *arguments: Any) -> RequestRecord:
        request = await asyncio.to_thread(accept, *arguments)
        if request.state == "queued":
            sender.send(request)
        return request

    async def message(body: ThreadMessage) -> RequestRecord:
        return await started(intake.accept_message, body.topic, body.thread_id, body.pipeline)

    async def polled(request: RequestRecord) -> RequestRecord:
        await asyncio.sleep(POLL_SECONDS)
        return await asyncio.to_thread(find, store, request.run)

    @app.post("/agent/run")
    async def run(request: Annotated[RequestRecord, Depends(message)]) -> Response:
        while request.state in OPEN:
            request = await polled(request)
        if request.state == "dead":
            status = 503 if request.error == "unavailable" else 500
            return refusal(status, ERRORS[request.error or "failed"], request.run)
        return JsonResponse(await asyncio.to_thread(report, store, request))

    @app.post("/agent/stream", response_class=EventSourceResponse)
    async def stream(
        request: Annotated[RequestRecord, Depends(message)],
    ) -> AsyncIterator[ServerSentEvent]:
        yield _event("start", thread_id=request.thread, id=request.run)
        history, sent = History(store, request.run), set[int]()
        while request.state in OPEN:
            request = await polled(request)
            for update in await asyncio.to_thread(_updates, history, sent):
                yield update
        ending = await asyncio.to_thread(report, store, request)
        yield _event("error" if request.state == "dead" else "done", **ending)

    @app.get("/agent/threads/{thread_id:path}")
    def thread(thread_id: str) -> Response:
        if not (requests := store.requests.of_thread(thread_id)):
            raise Unknown("There is no such thread.")
        return JsonResponse(report(store, requests[-1]))

    @app.post("/tasks", status_code=202)
    async def submit(
        body: Task, idempotency_key: Annotated[str | None, Header(max_length=200)] = None
    ) -> Response:
        if not redis:
            return refusal(503, "Tasks need Redis. Start the server with --redis or --cluster.")
        key = body.idempotency_key or idempotency_key
        given = (body.input, body.pipeline, body.priority, body.line, key)
        return _receipt(await started(intake.accept_task, *given), 202)

    @app.get("/tasks")
    def tasks(status: Literal["queued", "running", "waiting", "dead"] = "dead") -> Response:
        requests = store.requests.latest(status, MOST_LISTED)
        return JsonResponse([report(store, request) for request in requests])

    @app.get("/tasks/{id}")
    def task(id: str) -> Response:
        return JsonResponse(report(store, find(store, id)))

    @app.post("/tasks/{id}/answer")
    async def answer(id: str, body: AnswerBody) -> Response:
        return _receipt(await started(intake.answer, id, body.value, body.id))

    @app.post("/tasks/{id}/retry")
    async def retry(id: str) -> Response:
        return _receipt(await started(intake.retry, id))

    @app.get("/health")
    def health() -> Response:
        store.ping()
        if not all(sender.connected.values()):
            return refusal(503, "Redis does not answer.")
        return JsonResponse({"status": "ok"})

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(exposition(Monitor(intake.bench)), media_type=CONTENT_TYPE_LATEST)

    return app


def _rate(limit: str) -> limits.RateLimitItem:
    try:
        return limits.parse(limit)
    except ValueError:
        raise WorkbenchError(f"Write the rate limit as 100/minute, not as {limit!r}.") from None


def _receipt(request: RequestRecord, status: int = 200) -> Response:
    return JsonResponse({"id": request.run, "status": request.state}, status)


def _event(name: str, **fields: Any) -> ServerSentEvent:
    event = {"event": name, **fields, "environment": settings().environment}
    return ServerSentEvent(raw_data=plain_json.dumps(event))


def _updates(history: History, sent: set[int]) -> list[ServerSentEvent]:
    """An event for each node that has finished and is not in `sent`, which is added to."""
    new = [step for step in history.executions(status="finished") if step.id not in sent]
    sent.update(step.id for step in new)
    return [
        _event("node_update", node=step.node, data=plain.as_json(history.read(step.writes)))
        for step in new
    ]


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return refusal(422, in_words(error.errors()[:1], skip=1)[:200])  # It may quote the caller.
    if isinstance(error, HTTPException):
        # Its cause says why a body could not be parsed, such as a number of too many digits.
        reason = f"{error.detail}: {error.__cause__}" if error.__cause__ else error.detail
        return refusal(error.status_code, f"{reason}.", headers=error.headers)
    if status := _STATUSES.get(type(error)):
        return refusal(status, str(error))
    trace_id = new_id()
    log.error("crashed", trace_id=trace_id, exc_info=error)
    return refusal(500, "The server failed.", trace_id)


def serve(app: FastAPI, host: str, port: int) -> None:
    start_log()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that what we started is stopped
    uvicorn.run(app, host=host, port=port, log_config=None, timeout_graceful_shutdown=5)
