"""A bench's way to its models: recordings, the cache of replies, the gate and the prices."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from workbench.models import recordings as recorded
from workbench.models.gate import Gate
from workbench.models.wire import Json, Wire, full_name
from workbench.settings import settings
from workbench.store.database import Store
from workbench.store.tables import replies

DIGEST_SECONDS = 5
_REPLY = sa.select(replies.c.response).where(replies.c.key == sa.bindparam("key"))


class Gateway:
    """One per bench."""

    def __init__(self, store: Store, recordings: recorded.Source | None = None) -> None:
        self.store = store
        self.recordings = {} if recordings is None else recorded.load(recordings)
        self.gate = Gate(settings().concurrency)
        self.prices = dict(settings().prices)
        self.drivers: set[Any] = set()  # those with a live graph, to be closed with the bench
        self.digests: dict[str, tuple[float, dict[str, str]]] = {}
        self._in_flight: dict[str, threading.Event] = {}
        self._mutex = threading.Lock()
        self._listing = threading.Lock()

    def cost(self, model: str, input_tokens: int | None, output_tokens: int | None) -> float | None:
        prices = {full_name(name): price for name, price in self.prices.items()}
        price = prices.get(full_name(model))
        if price is None or input_tokens is None or output_tokens is None:
            return None
        return (input_tokens * price[0] + output_tokens * price[1]) / 1_000_000

    def digest(self, wire: Wire, model: str) -> str | None:
        """What tells one set of weights from another under the same name."""
        with self._listing:
            listed, digests = self.digests.get(wire.url, (0, {}))
            if full_name(model) not in digests or time.monotonic() - listed > DIGEST_SECONDS:
                digests = wire.digests()
                self.digests[wire.url] = time.monotonic(), digests
        return digests.get(full_name(model))

    def cached(self, key: str) -> Json | None:
        rows = self.store.rows(_REPLY, {"key": key})
        return rows[0].response if rows else None

    def keep(self, key: str, response: Json) -> None:
        self.store.add(replies, {"key": key, "response": response}, replace=True)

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
