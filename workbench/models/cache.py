"""Finished replies, kept under all that could have changed them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from workbench.models.protocols import protocol_of
from workbench.models.protocols.base import Json
from workbench.store.database import Store

# Kept with a reply that does not hold for everybody who makes its request.
_SHARING, _OWN = "workbench_sharing", "workbench_own"


@dataclass(frozen=True)
class Asker:
    """What a cached reply must fit, beside its key."""

    request: Json
    sharing: str  # its experiment, or its run's family
    is_own: bool  # from `chat_model`, whose thinking is set as it is sent


class ReplyCache:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._in_flight: dict[str, threading.Event] = {}
        self._mutex = threading.Lock()

    def get(self, key: str, asker: Asker) -> Json | None:
        response = self._store.replies.get(key)
        if response is None:
            return None
        sharing, was_own = response.pop(_SHARING, None), response.pop(_OWN, False)
        if _is_cut_by_unknown_context(asker.request, response) and sharing != asker.sharing:
            return None
        # Where the model did not think even when left alone, our setting changes nothing.
        fits_both = not was_own and not protocol_of(asker.request).reply(response).thinking
        return response if was_own == asker.is_own or fits_both else None

    def put(self, key: str, asker: Asker, response: Json) -> None:
        notes: Json = {_OWN: True} if asker.is_own else {}
        if _is_cut_by_unknown_context(asker.request, response):
            notes[_SHARING] = asker.sharing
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


def _is_cut_by_unknown_context(request: Json, response: Json) -> bool:
    """Whether it ended at a limit that is the server's, which may be another tomorrow."""
    protocol = protocol_of(request)
    reply, options = protocol.reply(response), protocol.options(request)
    if reply.finish != "length" or "num_ctx" in options:
        return False
    reached_own_limit = 0 < options.get("num_predict", 0) <= (reply.output_tokens or 0)
    return not reached_own_limit
