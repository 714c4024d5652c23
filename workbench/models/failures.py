"""The ways in which a model call fails."""

import httpx
from ollama import ResponseError

from workbench.errors import ModelError, ModelUnavailableError


# Each is also what Ollama's client would have raised, for the node that catches or retries that.
class Refused(ModelError, ResponseError):
    def __str__(self) -> str:
        return str(self.error)


class PromptTooLong(Refused):
    pass


class Busy(ModelUnavailableError, Refused):
    def __init__(self, message: str, status: int) -> None:
        ResponseError.__init__(self, message, status)


class Down(ModelUnavailableError, httpx.ConnectError):
    pass


class Unreachable(Down):
    """Nothing listens there, so every other call would fail too."""


class TimedOut(ModelError, TimeoutError, httpx.ReadTimeout):
    pass


class NotStored(ModelError):
    """A run that may only replay made a call that its earlier runs did not."""


def is_outage(error: BaseException | None) -> bool:
    """Whether the server was down, hung or broke, so that the same request may yet succeed."""
    while error is not None:
        if isinstance(error, ModelUnavailableError | TimedOut):
            return True
        if isinstance(error, Refused):  # -1 is an error in the middle of a reply.
            return error.status_code >= 500 or error.status_code == -1
        error = error.__cause__
    return False
