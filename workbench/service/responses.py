"""What a caller is told, as JSON."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

from starlette.responses import JSONResponse

from workbench.agents.products import product_of
from workbench.engine.creation import new_id
from workbench.history import plain
from workbench.history.history import History
from workbench.history.outcome import outcome_of
from workbench.service.lifecycle import ERRORS
from workbench.service.telemetry import log
from workbench.store.database import Store
from workbench.store.encoding import plain_json
from workbench.store.records import RequestRecord


class Report(TypedDict):
    """All that a caller may know of a request."""

    id: str
    status: str
    pipeline: str
    thread_id: str | None
    report: NotRequired[str]
    outcome: NotRequired[str]
    output: NotRequired[Any]
    questions: NotRequired[Any]
    error: NotRequired[str]
    trace_id: NotRequired[str]


class JsonResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        return plain_json.readable(content).encode()


def report(store: Store, request: RequestRecord) -> Report:
    known = Report(
        id=request.run, status=request.state, pipeline=request.pipeline, thread_id=request.thread
    )
    if request.state in ("done", "waiting"):
        history = History(store, request.run)
        position = history.position()
        output, questions = position.output, position.unanswered
        known["report"] = product_of(output) or ""
        known["outcome"] = outcome_of(history) if request.state == "done" else "waiting"
        known["output"] = plain.as_json(output)
        known["questions"] = plain.as_json([{"id": q.id, "value": q.value} for q in questions])
    elif request.error:
        known["error"], known["trace_id"] = ERRORS[request.error], request.run
    return known


def refusal(
    status: int, message: str, trace_id: str = "", headers: Mapping[str, str] | None = None
) -> JsonResponse:
    trace_id = trace_id or new_id()
    log.info("refused", trace_id=trace_id, status=status, reason=message)
    return JsonResponse({"error": message, "trace_id": trace_id}, status, headers)
