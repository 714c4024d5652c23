"""The calls that wait for one server. A loaded Ollama queues without limit, so we queue."""

import threading
import time
from dataclasses import dataclass, field

from rapidfuzz.distance import Prefix

LONGEST_OVERTAKING = 600  # seconds, after which a call goes first whatever its prompt


@dataclass(eq=False)
class Ticket:
    model: str  # with its context size, since a change of either reloads the model
    prompt: str
    priority: bool = False
    slots: int | None = None  # in place of the server's own number
    reserved_share: float = 0  # of the slots, which only calls with priority may take
    since: float = field(default_factory=time.monotonic)
    decided: threading.Event = field(default_factory=threading.Event)


class CallQueue:
    """Admits a few calls at a time, in the order that spares the server most work."""

    def __init__(self) -> None:
        self.slots = 1  # A call is admitted while fewer than this are under way.
        self._waiting: list[Ticket] = []
        self._inside: set[Ticket] = set()
        self._last = Ticket("", "")
        self._mutex = threading.Lock()

    def enter(self, ticket: Ticket) -> bool:
        """Wait for a slot. False if the ticket was given up first."""
        with self._mutex:
            if not ticket.decided.is_set():
                self._waiting.append(ticket)
                self._admit()
        ticket.decided.wait()
        return ticket in self._inside

    def leave(self, ticket: Ticket) -> None:
        """Free the slot, or give up waiting for one."""
        with self._mutex:
            self._inside.discard(ticket)
            if ticket in self._waiting:
                self._waiting.remove(ticket)
            ticket.decided.set()
            self._admit()

    def _admit(self) -> None:
        while self._waiting:
            ordinary = sum(not each.priority for each in self._inside)
            allowed = [each for each in self._waiting if self._has_room(each, ordinary)]
            if not allowed:
                return
            overdue = time.monotonic() - allowed[0].since > LONGEST_OVERTAKING
            self._last = allowed[0] if overdue else max(allowed, key=self._merit)
            self._waiting.remove(self._last)
            self._inside.add(self._last)
            self._last.decided.set()

    def _has_room(self, ticket: Ticket, ordinary: int) -> bool:
        slots = ticket.slots or self.slots
        unreserved = slots - int(slots * ticket.reserved_share)
        return len(self._inside) < slots and (ticket.priority or ordinary < unreserved)

    def _merit(self, ticket: Ticket) -> tuple[bool, int, bool]:
        # Ollama keeps the last prompt, and reads only what follows the part that is the same.
        shared = Prefix.similarity(ticket.prompt, self._last.prompt)
        return ticket.model == self._last.model, shared // 200, ticket.priority
