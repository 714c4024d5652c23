"""What is known of each server: its weights, its version and how many calls it takes at once.

Only Ollama and llama-server are asked, and only once something has said that it is one of them.
"""

import math
import re
import threading
import time
from collections.abc import Callable, Hashable, Mapping

from workbench.models.protocols.base import Json, Program, ServerFacts
from workbench.models.servers.connection import Connection, is_local
from workbench.models.servers.queue import CallQueue
from workbench.settings import settings

TRUSTED_SECONDS = 5  # for which a list of models is trusted
SLOW_PAGE_FACTOR = 5
HOSTED_SLOTS = 8  # for a server elsewhere that is not Ollama and reports no number


class Server:
    def __init__(self) -> None:
        self.queue = CallQueue()
        self.program: Program = "other"
        # By model, the length of the shortest request that it has answered, and a way to repeat it.
        self.witnesses: dict[Hashable, tuple[int, Callable[[], bool]]] = {}
        self._facts: ServerFacts | None = None
        self._pages: dict[Hashable, tuple[float, Json | None]] = {}  # each with its time
        self._mutex = threading.Lock()

    def forget(self) -> None:
        """Ask for the models again. The user may have just replaced one."""
        self._pages = {}

    def went_down(self) -> None:
        """What comes up at this address may be another program."""
        self._pages, self._facts, self.program = {}, None, "other"

    def notice(self, headers: Mapping[str, str], chunk: Json) -> bool:
        """A reply in OpenAI's protocol may show which program gave it. True if that is news."""
        before = self.program
        if chunk.get("system_fingerprint") == "fp_ollama":
            self.program = "ollama"
        elif headers.get("server") == "llama.cpp":
            self.program = "llama.cpp"
        if self.program != before:
            self._facts = None
        return self.program != before

    def digest(self, connection: Connection, model: str) -> str | None:
        """What tells one set of weights from another under the same name, if the server says."""
        if not connection.expects_ollama:
            return None
        asked = time.monotonic()
        digests = by_model(self._page(connection, "/api/tags"), "digest")
        if digests and full_name(model) not in digests:  # It may have just been pulled.
            digests = by_model(self._page(connection, "/api/tags", since=asked), "digest")
        return digests.get(full_name(model))

    def context(self, connection: Connection, model: str, after: Hashable = None) -> int | None:
        """With which Ollama has loaded the model. `after` names what may just have reloaded it."""
        if self.facts(connection).program != "ollama":
            return None
        page = self._page(connection, "/api/ps", about=(model, after))
        size = by_model(page, "context_length").get(full_name(model))
        return size if isinstance(size, int) else None

    def facts(self, connection: Connection) -> ServerFacts:
        if self._facts is None and (self.program != "other" or connection.expects_ollama):
            self._facts = self._ask_facts(connection)
        facts = self._facts or ServerFacts("ollama" if connection.is_ollamas else self.program)
        self.program = facts.program
        return facts

    def size_queue(self, connection: Connection) -> None:
        facts, current = self.facts(connection), settings()
        if "concurrency" in current.model_fields_set:
            self.queue.slots = current.concurrency
        else:
            is_hosted = facts.program == "other" and not is_local(connection.url)
            self.queue.slots = facts.slots or (HOSTED_SLOTS if is_hosted else 1)

    def _ask_facts(self, connection: Connection) -> ServerFacts | None:
        page = {} if self.program == "llama.cpp" else self._page(connection, "/api/version")
        if page is not None and "version" in page:
            numbers = tuple(map(int, re.findall(r"\d+", str(page["version"]))[:3]))
            return ServerFacts("ollama", numbers if any(numbers) else None)  # A local build is 0.
        if page is None or (page := self._page(connection, "/props")) is None:
            return None
        if isinstance(slots := page.get("total_slots"), int):
            return ServerFacts("llama.cpp", slots=slots)
        return ServerFacts("ollama" if connection.is_ollamas else self.program)

    def _page(
        self, connection: Connection, path: str, about: Hashable = None, since: float | None = None
    ) -> Json | None:
        now = time.monotonic()
        with connection.waiting_for(self._mutex):
            read_at, page = self._pages.get((path, about), (-math.inf, None))
            if read_at < (now if page is None else since or now - TRUSTED_SECONDS):
                started, page = time.monotonic(), connection.page(path)
                read_at = time.monotonic()
                if page is None:  # The longer it kept us waiting, the later it is asked again.
                    read_at += SLOW_PAGE_FACTOR * (read_at - started)
                self._pages[path, about] = read_at, page
            return page


class Servers:
    def __init__(self) -> None:
        self._known: dict[str, Server] = {}

    def at(self, connection: Connection) -> Server:
        server = self._known.get(connection.server)
        return server or self._known.setdefault(connection.server, Server())

    def forget(self) -> None:
        for server in list(self._known.values()):
            server.forget()

    def clear(self) -> None:
        self._known = {}

    def most_slots(self) -> int:
        slots = [each.queue.slots for each in list(self._known.values())]
        return max([settings().concurrency, *slots])


def by_model(page: Json | None, field: str) -> Json:
    return {
        full_name(each.get("model") or each.get("name", "")): each[field]
        for each in (page or {}).get("models") or []
        if isinstance(each, dict) and each.get(field)
    }


def full_name(model: str) -> str:
    return (model if ":" in model.rpartition("/")[2] else f"{model}:latest").lower()
