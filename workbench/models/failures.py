"""The ways in which a model call fails.

A `chat_model` raises these. Any other client gets its own error, and the call is stored with ours.
Each is also what Ollama's client would have raised, for the code that catches or retries that.
"""

import json
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx
from ollama import ResponseError

from workbench.errors import ModelError, ModelUnavailableError, WorkbenchError
from workbench.models.protocols.base import Json


class Failure(ModelError):
    retry_after: float | None = None  # seconds, if the server said how long to wait


class Refused(Failure, ResponseError):
    def __str__(self) -> str:
        return str(self.error)


class PromptCut(Refused):
    """The server answered, but had dropped a part of the prompt."""


class Busy(ModelUnavailableError, Refused):
    """The request was turned away, for no fault of its own."""

    def __init__(self, message: str, status: int) -> None:
        ResponseError.__init__(self, message, status)


class Unreachable(Failure, ModelUnavailableError, httpx.ConnectError):
    """Nothing listens there, so every other call would fail too."""


class Broken(Failure, ModelUnavailableError, httpx.RemoteProtocolError, httpx.ReadError):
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
RATE_LIMITED = 429
_NOT_THE_REQUESTS = (401, 402, 407, 408, RATE_LIMITED, 502, 503, 529)
_IN_PLAIN_TEXT = (400, 413, 422, 500)  # A web framework words these for its model server.


def refusal(text: str, status: int, request: Json, node: str, server: str) -> Refused:
    """What it means for the user that this text came in place of a reply."""
    is_ollama = not request.get("protocol", "").startswith("openai")
    model, name = request["model"], "Ollama" if is_ollama else "The server"
    cause, code = _error_in(text, status)
    if cause is None:
        return Busy(
            f"What answered at {server} is not {'Ollama' if is_ollama else 'a model server'}: it "
            f"sent {' '.join(text.split())[:80]!r}. Check the address and any proxy on the way. "
            "Then try again.",
            status,
        )
    if code == 404 and is_ollama:
        return Refused(
            f"Ollama has no model {model!r}. Get it with `workbench model get {model}`, or set "
            "OLLAMA_MODEL. If `workbench lab` is still downloading it, wait for that.",
            code,
        )
    if code in (401, 403):
        return Refused(
            f"{name} at {server} did not accept the credentials of node {node!r} ({cause}). "
            "Check the API key, or the user and password in the address.",
            code,
        )
    if code in _NOT_THE_REQUESTS:
        return Busy(f"{name} at {server} is busy ({cause}). Try again soon.", code)
    if is_about_length(cause):
        return Refused(too_long(request, node, (request.get("options") or {}).get("num_ctx")), code)
    return Refused(f"{name} could not answer node {node!r} with {model}: {cause}", code)


def _error_in(text: str, status: int) -> tuple[str | None, int]:
    """A model server's own words, or None if they are not one's, and the status that they mean."""
    try:
        content = json.loads(text)
    except ValueError:
        is_page = text.lstrip().startswith("<")
        return (None if is_page or status not in _IN_PLAIN_TEXT else text[:300]), status
    error = content.get("error") if isinstance(content, dict) else None
    if not error:
        return (text[:300] if status >= 400 else None), status
    if not isinstance(error, dict):
        return str(error)[:300], status
    code = error.get("code") if status == MID_REPLY else None  # A stream has sent its 200.
    return str(error.get("message", error))[:300], code if isinstance(code, int) else status


def unreachable(name: str, server: str) -> Unreachable:
    advice = "Start it, or check the address."
    if name == "Ollama":
        advice = "Start it with `ollama serve` or `workbench lab`, or set OLLAMA_BASE_URL."
    return Unreachable(
        f"{name} does not answer at {server}, and this request needs it. {advice} Then try again."
    )


def is_about_length(cause: str) -> bool:
    return "context" in cause and ("exceed" in cause or "longer" in cause)


def too_long(request: Json, node: str, size: int | None) -> str:
    context = f"{size:,}-token context" if size else "context"
    setting = "the server's context size" if "protocol" in request else "num_ctx"
    return (
        f"Node {node!r} sent more than fits in the {context} of {request['model']}. "
        f"Raise {setting} or pass it fewer fields."
    )


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks us to wait."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(number := float(headers[name])):
                return number * unit
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


def is_outage(failure: BaseException | None) -> bool:
    """Whether the server was down, hung, busy or broke, so that the request may yet succeed."""
    if isinstance(failure, ModelUnavailableError | TimedOut):
        return True
    if isinstance(failure, Refused):
        status = failure.status_code
        return status >= 500 or status in (MID_REPLY, *_NOT_THE_REQUESTS)
    return False


def may_be_the_requests(outage: BaseException) -> bool:
    """Whether a request can cause it, as one can crash or stall a model."""
    if isinstance(outage, Busy | Unreachable):
        return False
    return getattr(outage, "status_code", None) not in _NOT_THE_REQUESTS


def explained(error: Exception) -> Exception:
    """What a run raises for the error that ended it. Its node got the client's own.

    The error of Ollama's client becomes ours, which is of the same class and says what to do.
    """
    ours = _behind(error) or _behind(error.__cause__ or error.__context__)
    is_clients = type(error) in (ResponseError, ConnectionError) or isinstance(
        error, httpx.TransportError
    )
    is_unknown_to_client = isinstance(ours, OverrideRefused | PromptCut)
    if ours and (is_unknown_to_client or (is_clients and isinstance(ours, type(error)))):
        return ours.with_traceback(error.__traceback__)
    if outage := outage_behind(error):
        vars(error)["_render_traceback_"] = lambda: [str(outage)]  # IPython shows just this.
    return error


def outage_behind(error: BaseException | None) -> Exception | None:
    """What OpenAI's client means by "Connection error.", and by its other words for an outage."""
    if not error or not any(kind.__module__.startswith("openai") for kind in type(error).__mro__):
        return None
    ours = _behind(error) or _behind(error.__cause__) or outage_behind(error.__cause__)
    return ours if isinstance(ours, ModelUnavailableError | TimedOut) else None


def _behind(error: BaseException | None) -> Exception | None:
    extensions = getattr(getattr(error, "response", None), "extensions", {})
    found: Exception | None = getattr(error, LINK, None) or extensions.get(LINK)
    return found
