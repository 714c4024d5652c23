"""What is known of each server: its weights, its version and how many calls it takes at once."""

import re
import threading
import time

import httpx

from workbench.models.clients import Sender
from workbench.models.connection import Connection, is_local
from workbench.models.protocols.base import ServerFacts
from workbench.models.queue import CallQueue
from workbench.settings import settings

DIGEST_SECONDS = 5  # for which a list of models is trusted
HOSTED_SLOTS = 8  # for a server elsewhere that is not Ollama and reports no number


class Server:
    def __init__(self) -> None:
        self.queue = CallQueue()
        self.slots = 1  # as last worked out
        self._facts: ServerFacts | None = None
        self._digests: dict[str, str] = {}
        self._listed: float | None = None
        self._mutex = threading.Lock()

    def forget(self) -> None:
        """Ask for the models again. The user may have just replaced one."""
        self._listed = None

    def went_down(self) -> None:
        """What comes up at this address may be another program."""
        self._listed = self._facts = None

    def digest(self, connection: Connection, model: str) -> str | None:
        """What tells one set of weights from another under the same name, if the server says."""
        with connection.waiting_for(self._mutex):
            listed = self._listed
            is_missing = bool(self._digests) and full_name(model) not in self._digests
            lists_none = not self._digests and self._facts and self._facts.program != "ollama"
            is_old = listed is None or time.monotonic() - listed > DIGEST_SECONDS
            if listed is None or is_missing or (is_old and not lists_none):
                self._digests, self._listed = digests_at(connection), time.monotonic()
            return self._digests.get(full_name(model))

    def facts(self, connection: Connection) -> ServerFacts:
        with connection.waiting_for(self._mutex):
            facts = self._facts = self._facts or self._ask_facts(connection)
        current = settings()
        if "concurrency" in current.model_fields_set:
            self.slots = current.concurrency
        else:
            is_hosted = facts.program == "other" and not is_local(connection.url)
            self.slots = facts.slots or (HOSTED_SLOTS if is_hosted else 1)
        return facts

    def _ask_facts(self, connection: Connection) -> ServerFacts:
        if not self._digests and (slots := connection.get("/props").get("total_slots")):
            return ServerFacts("llama.cpp", slots=slots)
        version = connection.get("/api/version").get("version")
        if version is None and not connection.is_ollamas:
            return ServerFacts()
        numbers = tuple(map(int, re.findall(r"\d+", str(version))[:3]))
        return ServerFacts("ollama", numbers if any(numbers) else None)  # A local build is 0.0.0.


class Servers:
    def __init__(self) -> None:
        self._known: dict[str, Server] = {}

    def at(self, connection: Connection) -> Server:
        server = self._known.get(connection.server)
        return server or self._known.setdefault(connection.server, Server())

    def forget(self) -> None:
        for server in list(self._known.values()):
            server.forget()

    def most_slots(self) -> int:
        return max([settings().concurrency, *(each.slots for each in list(self._known.values()))])


def digests_at(connection: Connection) -> dict[str, str]:
    models = connection.get("/api/tags").get("models") or []
    return {
        full_name(each.get("model") or each["name"]): each["digest"]
        for each in models
        if isinstance(each, dict) and each.get("digest")
    }


def list_models(timeout: float) -> dict[str, str]:
    """The digests of the models at the server in the settings, by full name."""
    url, headers = settings().base_url, settings().headers
    with httpx.Client(headers=headers, timeout=timeout, trust_env=not is_local(url)) as client:
        request = client.build_request("GET", f"{url}/api/tags")
        sender = Sender(httpx, client, {"follow_redirects": True})
        return digests_at(Connection(sender, request, "/api/tags"))


def full_name(model: str) -> str:
    return (model if ":" in model.rpartition("/")[2] else f"{model}:latest").lower()
