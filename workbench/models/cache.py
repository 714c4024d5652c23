"""Finished replies, kept under all that could have changed them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from workbench.models.protocols import protocol_of
from workbench.models.protocols.base import Json

if TYPE_CHECKING:
    from workbench.store.database import Store

# Kept with a reply that does not hold for everybody who makes its request.
_SHARING, _CONTEXT, _OWN = "workbench_sharing", "workbench_context", "workbench_own"


@dataclass(frozen=True)
class Asker:
    """What a cached reply must fit, beside its key."""

    request: Json
    sharing: str  # its experiment, or its run's family
    is_own: bool  # from `chat_model`, whose thinking is set as it is sent
    context: Callable[[], int | None]  # the size with which the model is loaded now, if known


class ReplyCache:
    def __init__(self, store: "Store") -> None:
        self._store = store
        self._in_flight: dict[str, threading.Event] = {}
        self._mutex = threading.Lock()

    def get(self, key: str, asker: Asker) -> Json | None:
        response = self._store.replies.get(key)
        if response is None:
            return None
        sharing, was_own = response.pop(_SHARING, None), response.pop(_OWN, False)
        context = response.pop(_CONTEXT, None)
        if sharing != asker.sharing and not _holds_now(asker, response, context):
            return None
        # Where the model did not think even when left alone, our setting changes nothing.
        fits_both = not was_own and not protocol_of(asker.request).reply(response).thinking
        return response if was_own == asker.is_own or fits_both else None

    def put(self, key: str, asker: Asker, response: Json, context: int | None) -> None:
        notes: Json = {_OWN: True} if asker.is_own else {}
        if _reaches_context(asker.request, response, context):
            notes |= {_SHARING: asker.sharing, _CONTEXT: context}
        self._store.replies.put(key, response | notes)

    @contextmanager
    def alone(self, key: str, over: threading.Event) -> Iterator[None]:
        """Wait while the same request is under way. Its reply will then be in the cache."""
        while (first := self._in_flight.setdefault(key, over)) is not over:
            first.wait()
            self._forget(key, first)
        try:
            yield
        finally:
            self._forget(key, over)

    def _forget(self, key: str, flight: threading.Event) -> None:
        with self._mutex:
            if self._in_flight.get(key) is flight:
                del self._in_flight[key]


def _holds_now(asker: Asker, response: Json, context: int | None) -> bool:
    """A reply that filled a context holds for that size. Any other, for each that it fits in."""
    now = asker.context()
    if context is not None:
        return now == context
    return not _reaches_context(asker.request, response, now)


def _reaches_context(request: Json, response: Json, context: int | None) -> bool:
    """Whether it meets a limit that is the server's, which may be another tomorrow."""
    protocol = protocol_of(request)
    reply, options = protocol.reply(response), protocol.options(request)
    if options.get("num_ctx") or not protocol.generates:
        return False
    written = reply.output_tokens or 0
    if context and (reply.input_tokens or 0) + written > context:
        return True
    reached_own_limit = 0 < (options.get("num_predict") or 0) <= written
    return reply.finish == "length" and not reached_own_limit
