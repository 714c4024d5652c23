"""The ways in which a model call fails.

Each is also what Ollama's client would have raised, for the node that catches or retries that.
"""

from typing import NamedTuple

import httpx
from ollama import ResponseError

from workbench.errors import ModelError, ModelUnavailableError, WorkbenchError
from workbench.models.protocols.base import Json


class Answer(NamedTuple):
    """A server's own answer to a request that failed."""

    status: int
    headers: list[tuple[bytes, bytes]]
    content: bytes


class Failure(ModelError):
    """Another client than Ollama's has errors of its own, so it is given `original` instead."""

    original: Exception | Answer | None = None


class Refused(Failure, ResponseError):
    def __str__(self) -> str:
        return str(self.error)


class PromptTooLong(Refused):
    pass


class Busy(ModelUnavailableError, Refused):
    def __init__(self, message: str, status: int) -> None:
        ResponseError.__init__(self, message, status)


class Unreachable(Failure, ModelUnavailableError):
    """Nothing listens there, so every other call would fail too."""


class UnreachableStream(Unreachable, httpx.ConnectError):
    """Only for a stream. Elsewhere Ollama's client would swap a ConnectError for its own words."""


class Broken(Failure, ModelUnavailableError, httpx.RemoteProtocolError):
    pass


class TimedOut(Failure, httpx.ReadTimeout):
    """It is no TimeoutError, since LangGraph's RetryPolicy does not retry an OSError."""


class NotStored(ModelError):
    """A run that may only replay made a call that its earlier runs did not."""

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key  # of the request or the tool call; None if it cannot be read


class OverrideRefused(WorkbenchError):
    """A call cannot be made as its Variant says, so it gives no result."""


MID_REPLY = -1  # the status of an error that comes in a stream
LINK = "workbench_failure"  # Under this name, a client's error or response holds our failure.


def refusal(cause: str, status: int, request: Json, node: str, server: str) -> Refused:
    """What a server's error means for the user."""
    model, cause = request.get("model"), cause[:300]
    is_ollama = not request.get("protocol", "").startswith("openai")
    name = "Ollama" if is_ollama else "The server"
    if status == 404 and is_ollama:
        return Refused(
            f"Ollama has no model {model!r}. Get it with `workbench model get {model}`, or set "
            "OLLAMA_MODEL. If `workbench lab` is still downloading it, wait for that.",
            status,
        )
    if status in (401, 403):
        return Refused(
            f"{name} at {server} did not accept the credentials of node {node!r} ({cause}). "
            "Check the API key, or the user and password in the address.",
            status,
        )
    if status in (429, 502, 503):
        return Busy(f"{name} at {server} is busy ({cause}). Try again soon.", status)
    if "context" in cause and "exceed" in cause:
        return too_long(request, node, status)
    return Refused(f"{name} could not answer node {node!r} with {model}: {cause}", status)


def too_long(request: Json, node: str, status: int = 400) -> PromptTooLong:
    size = (request.get("options") or {}).get("num_ctx")
    context = f"{size:,}-token context" if size else "context"
    setting = "the server's context size" if "protocol" in request else "num_ctx"
    return PromptTooLong(
        f"Node {node!r} sent more than fits in the {context} of {request['model']}. "
        f"Raise {setting} or pass it fewer fields.",
        status,
    )


def is_outage(error: BaseException | None) -> bool:
    """Whether the server was down, hung or broke, so that the same request may yet succeed."""
    while error is not None:
        if isinstance(error, ModelUnavailableError | TimedOut):
            return True
        if isinstance(error, Refused):
            return error.status_code >= 500 or error.status_code == MID_REPLY
        # Another client's error has ours as its cause, or with its response.
        extensions = getattr(getattr(error, "response", None), "extensions", {})
        error = extensions.get("workbench_failure") or error.__cause__
    return False


def explained(error: Exception) -> Exception:
    """What a run raises for the error that ended it. Its node got the client's own.

    The error of Ollama's client becomes ours, which is of the same class and says what to do.
    """
    ours = _behind(error) or _behind(error.__cause__ or error.__context__)
    is_clients = type(error) in (ResponseError, ConnectionError) or isinstance(
        error, httpx.TransportError
    )
    if isinstance(ours, OverrideRefused) or (is_clients and isinstance(ours, type(error))):
        return ours.with_traceback(error.__traceback__)
    return error


def _behind(error: BaseException | None) -> Exception | None:
    extensions = getattr(getattr(error, "response", None), "extensions", {})
    found: Exception | None = getattr(error, LINK, None) or extensions.get(LINK)
    return found
