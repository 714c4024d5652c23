"""A request's states. Its record lives in the store, so what is accepted survives any restart."""

from dataclasses import replace

from workbench.errors import WorkbenchError
from workbench.store.database import Store
from workbench.store.records import RequestRecord, RequestState

OPEN: tuple[RequestState, ...] = ("queued", "running")
# All that a caller is told of a failure, by its kind.
ERRORS = {
    "unavailable": "The model is not available. Try again later.",
    "timeout": "The task ran out of time.",
    "declined": "It was not approved, and did not go on.",
    "failed": "The run failed.",
}


class Unknown(WorkbenchError):
    """There is no such task or thread."""


class Invalid(WorkbenchError):
    """The caller asked for something that cannot be served."""


class Conflict(WorkbenchError):
    """The task or thread is not in a state for that."""


def find(store: Store, run: str) -> RequestRecord:
    if run.isalnum() and (request := store.requests.find(run)):
        return request
    raise Unknown("There is no such task.")


def requeue(store: Store, request: RequestRecord) -> RequestRecord | None:
    """Queue it for another round. None if someone else has moved it since it was read."""
    queued = replace(request, state="queued", round=request.round + 1)
    if request.state == "dead":
        queued = replace(queued, failures=0, seconds=0, error=None)
    return store.requests.move(request, queued)


def lock_of(run: str) -> str:
    """The name of the lock that a request's executor holds."""
    return f"Request {run}"
