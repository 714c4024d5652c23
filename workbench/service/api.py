"""The HTTP routes."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated, Any, Literal

import limits
import sqlalchemy as sa
import uvicorn
from fastapi import Depends, FastAPI, Header, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.sse import EventSourceResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from workbench import loop
from workbench.engine.creation import new_id
from workbench.errors import WorkbenchError
from workbench.history import plain
from workbench.history.history import History, Row
from workbench.service import desk as records
from workbench.service.desk import ERRORS, OPEN, Desk, find
from workbench.service.door import Door, refusal
from workbench.service.executor import Executor
from workbench.service.metrics import exposition
from workbench.service.monitor import Monitor
from workbench.service.queue import Sender
from workbench.service.telemetry import keep_going, log, start_log
from workbench.settings import settings

POLL_SECONDS = 0.1
_STATUSES: dict[type[Exception], int] = {
    records.Unknown: 404,
    records.Conflict: 409,
    records.Invalid: 422,
}


class Turn(BaseModel):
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


class Answer(BaseModel):
    value: Any
    id: str | None = None


class _Here:
    """With no Redis, the server executes what it accepts."""

    def __init__(self, desk: Desk, timeout: float) -> None:
        self.executor, self.connected = Executor(desk, timeout), dict[str, bool]()

    def send(self, row: Row) -> None:
        loop.submit(self.executor.execute(row.run))

    async def run(self) -> None:
        await keep_going(self._sweep)

    async def _sweep(self) -> None:
        """Takes up what a restart cut off, and what was answered from a notebook."""
        desk = self.executor.desk
        for row in await asyncio.to_thread(list, desk.unfinished(2)):
            if not desk.store.locks.taken(f"Request {row.run}"):
                self.send(row)


def application(desk: Desk, redis: str | None, rate_limit: str, timeout: float) -> FastAPI:
    runner = Sender(redis, desk.lines) if redis else _Here(desk, timeout)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        background = asyncio.create_task(runner.run())
        yield
        background.cancel()

    # The interactive pages would load scripts from the internet.
    app = FastAPI(title="LangGraph workbench", lifespan=lifespan, docs_url=None, redoc_url=None)
    try:
        app.add_middleware(Door, rate=limits.parse(rate_limit))
    except ValueError:
        raise WorkbenchError(
            f"Write the rate limit as 100/minute, not as {rate_limit!r}."
        ) from None
    for kind in (*_STATUSES, RequestValidationError, Exception):
        app.add_exception_handler(kind, _explain)

    async def started(accept: Any, *arguments: Any) -> Row:
        row: Row = await asyncio.to_thread(accept, *arguments)
        if row.state == "queued":
            runner.send(row)
        return row

    async def turn(body: Turn) -> Row:
        return await started(desk.accept_turn, body.topic, body.thread_id, body.pipeline)

    @app.post("/agent/run")
    async def run(row: Annotated[Row, Depends(turn)]) -> Response:
        while (row := await asyncio.to_thread(find, desk.store, row.run)).state in OPEN:
            await asyncio.sleep(POLL_SECONDS)
        if row.state == "dead":
            return refusal(503 if row.error == "unavailable" else 500, ERRORS[row.error], row.run)
        return JSONResponse(await asyncio.to_thread(desk.report, row))

    @app.post("/agent/stream", response_class=EventSourceResponse)
    async def stream(row: Annotated[Row, Depends(turn)]) -> AsyncIterator[dict[str, Any]]:
        label = {"environment": settings().environment}
        yield {"event": "start", "thread_id": row.thread, "id": row.run, **label}
        updates = partial(_updates, History(desk.store, row.run), set())
        while row.state in OPEN:
            await asyncio.sleep(POLL_SECONDS)
            row = await asyncio.to_thread(find, desk.store, row.run)
            for update in await asyncio.to_thread(updates):
                yield {"event": "node_update", **update, **label}
        ending = await asyncio.to_thread(desk.report, row)
        yield {"event": "error" if row.state == "dead" else "done", **ending, **label}

    @app.get("/agent/threads/{thread_id:path}")
    def thread(thread_id: str) -> dict[str, Any]:
        if not (turns := desk.turns(thread_id)):
            raise records.Unknown("There is no such thread.")
        return desk.report(turns[-1])

    @app.post("/tasks", status_code=202)
    async def submit(
        body: Task, idempotency_key: Annotated[str | None, Header(max_length=200)] = None
    ) -> Any:
        if not redis:
            return refusal(503, "Tasks need Redis. Start the server with --redis or --cluster.")
        key = body.idempotency_key or idempotency_key
        row = await started(
            desk.accept_task, body.input, body.pipeline, body.priority, body.line, key
        )
        return {"id": row.run, "status": row.state}

    @app.get("/tasks")
    def tasks(
        status: Literal["queued", "running", "waiting", "dead"] = "dead",
    ) -> list[dict[str, Any]]:
        return [desk.report(row) for row in desk.listed(status)]

    @app.get("/tasks/{id}")
    def task(id: str) -> dict[str, Any]:
        return desk.report(find(desk.store, id))

    @app.post("/tasks/{id}/answer")
    async def answer(id: str, body: Answer) -> dict[str, Any]:
        return {"id": id, "status": (await started(desk.answer, id, body.value, body.id)).state}

    @app.post("/tasks/{id}/retry")
    async def retry(id: str) -> dict[str, Any]:
        return {"id": id, "status": (await started(desk.retry, id)).state}

    @app.get("/health")
    def health() -> Response:
        desk.store.rows(sa.select(1))
        if not all(runner.connected.values()):
            return refusal(503, "Redis does not answer.")
        return JSONResponse({"status": "ok"})

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(exposition(Monitor(desk.bench)), media_type=CONTENT_TYPE_LATEST)

    return app


def _updates(history: History, told: set[int]) -> list[dict[str, Any]]:
    new = [row for row in history.executions(status="finished") if row.id not in told]
    told.update(row.id for row in new)
    return [{"node": row.node, "data": plain.as_json(history.read(row.writes))} for row in new]


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"][1:])) or "body"
        return refusal(422, f"{where!a:.80}: {fault['msg']}.")
    if status := _STATUSES.get(type(error)):
        return refusal(status, str(error).encode(errors="replace").decode())
    log.error("crashed", trace_id=(trace_id := new_id()), exc_info=error)
    return refusal(500, "The server failed.", trace_id)


def serve(app: FastAPI, host: str, port: int) -> None:
    start_log()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that what we started is stopped
    uvicorn.run(app, host=host, port=port, log_config=None, timeout_graceful_shutdown=5)
