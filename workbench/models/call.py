"""One model call of a run: from a recording, the cache or the server, and into the journal."""

import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing, nullcontext, suppress

from workbench.errors import ModelUnavailableError, StoreError
from workbench.models import volatile
from workbench.models.cache import Asker
from workbench.models.connection import Connection, is_local
from workbench.models.exchange import Exchange
from workbench.models.failures import Busy, Failure, Unreachable, is_outage
from workbench.models.overrides import Varied, varied
from workbench.models.protocols.base import Json, ServerFacts
from workbench.models.queue import Ticket
from workbench.models.request import is_sampled, key_of, text_of
from workbench.models.scope import INSIDE_TOOLS, LiveCall, NodeScope, Outage, Stopped

SAMPLE_TEMPERATURE = 0.8  # Ollama's default, for sampling a request that is made at 0
REPEATS_PER_SAMPLE = 1_000  # A sample is filed as a repeat that no experiment reaches.
Chunks = Generator[Json, None, None]


class Call:
    """`chunks` does the work, in whichever thread reads it. `end` may come from any thread."""

    def __init__(self, scope: NodeScope, connection: Connection, request: Json) -> None:
        self._scope, self._run = scope, scope.run
        self._connection = connection
        self._server = self._run.gateway.servers.at(connection)
        self._varied, self._edited_from = _prepared(scope, request)
        self._request, self._protocol = self._varied.request, self._varied.protocol
        self._key = key_of(self._request)
        self._own_key = None if self._request is request else key_of(request)
        self._asker = Asker(self._request, self._run.group, connection.is_own)
        self._inside_tools = INSIDE_TOOLS.get()
        self._repeat, self._turn, self._has_turn = 0, 0, False
        if self._protocol.generates:
            self._repeat = self._run.repeat + self._run.sample * REPEATS_PER_SAMPLE
        if not self._run.fresh:  # A fresh call takes its turn once the cache can be asked.
            if is_sampled(self._request):
                self._take_turn()
            else:
                self._turn = self._run.turns.unsampled(self._key, scope.task, scope.lane)

        self._received: list[Json] = []
        self._source = "live"
        self._sent: float | None = None
        self._over = threading.Event()
        self._ending = threading.Lock()

        messages, model = self._varied.messages, self._request["model"]
        context = self._protocol.options(self._request).get("num_ctx")
        prompt = "".join(map(text_of, messages))
        self._ticket = Ticket(f"{model} {context}", prompt, scope.priority)
        self._live = LiveCall(scope.step, scope.node, model, messages)
        self._run.streaming.append(self._live)
        self._run.changed()

    @property
    def is_stopped(self) -> bool:
        return self._scope.stopped.is_set()

    def chunks(self) -> Chunks:
        """The last chunks come after the call is stored, since a caller may leave on them."""
        try:
            last = yield from self._find()
        except BaseException as error:
            self.end(error)
            raise
        self.end()
        yield from last

    def _take_turn(self, known: Callable[[int], object] | None = None) -> None:
        scope, turns = self._scope, self._run.turns
        earlier = turns.last(self._key, scope.task) if scope.again else None
        self._has_turn = earlier is None
        if earlier is None:
            self._turn = turns.take(self._key, scope.task, scope.lane, known)
        else:
            self._turn = earlier

    def _find(self) -> Generator[Json, None, list[Json]]:
        run, cache = self._run, self._run.gateway.cache
        if run.replay_only:
            return self._replay(self._earlier_response(), "cache")
        if not run.fresh and (recording := self._recorded(self._turn)):
            return self._replay(recording, "recording")

        digest = self._server.digest(self._connection, self._request["model"])
        weights = digest or [self._connection.server, self._asker.sharing]

        def cache_key(turn: int) -> str:
            return key_of(self._key, self._repeat, turn, self._connection.ending, weights)

        if run.fresh:
            self._take_turn(lambda n: self._recorded(n) or cache.get(cache_key(n), self._asker))
        key = cache_key(self._turn)
        with self._connection.waiting_for(cache.alone(key, self._over)):
            if not run.fresh and (response := cache.get(key, self._asker)):
                return self._replay(response, "cache")
            last = yield from self._ask()
            if last:
                cache.put(key, self._asker, self._protocol.joined(self._received))
            return last

    def _recorded(self, turn: int) -> Json | None:
        recordings = self._run.recordings
        return recordings.get(key_of(self._key, self._repeat, turn)) if recordings else None

    def _earlier_response(self) -> Json:
        if call := self._run.earlier_answers.get((self._key, self._turn)):
            return call.response or {}
        new = f"Node {self._scope.node!r} made a request that it did not make before."
        raise self._run.missing(self._volatile_part() or new, self._key)

    def _volatile_part(self) -> str | None:
        return volatile.explanation(self._scope, self._request, self._own_key or self._key)

    def _replay(self, response: Json, source: str) -> list[Json]:
        self._source, self._sent = source, time.monotonic()
        self._received = self._protocol.split(response)
        return self._received

    def _ask(self) -> Generator[Json, None, list[Json]]:
        if warning := self._volatile_part():
            self._run.warn(warning)
        exchange = self._exchange(self._server.facts(self._connection))
        self._ticket.slots = self._run.slots or self._server.slots
        try:
            if not self._connection.holds_loop and not self._server.queue.enter(self._ticket):
                raise Stopped
            return (yield from self._receive(exchange))
        finally:
            self._server.queue.leave(self._ticket)

    def _exchange(self, facts: ServerFacts) -> Exchange:
        return Exchange(self._connection, self._protocol, facts, self._scope.node, self._run.warn)

    def _receive(self, exchange: Exchange) -> Generator[Json, None, list[Json]]:
        """Yields the reply as it is written, and returns the chunks from its end on."""
        self._check_wanted()
        self._sent, self._live.sent = time.monotonic(), True
        last: list[Json] = []
        with closing(exchange.chunks(self._seeded())) as chunks:
            for chunk in chunks:
                self._check_wanted()  # Leaving closes the connection, which stops the model.
                self._received.append(chunk)
                said = self._protocol.reply(chunk)
                self._live.reply += said.text
                self._live.thinking += said.thinking
                if last or said.finish != "aborted":
                    last.append(chunk)
                else:
                    self._run.changed()
                    yield chunk
        if last:
            exchange.check(self._request, last[-1])
        else:  # The caller keeps the part that came, as with its own client.
            cut_short = ModelUnavailableError("The model server broke off in mid-reply.")
            self._run.outages.append(Outage(cut_short, self._key, self._probe))
        return last

    def _check_wanted(self) -> None:
        if self._over.is_set() or self.is_stopped:
            raise Stopped

    def _seeded(self) -> Json:
        """Repeat 0 is the request itself. Each later one has its own seed."""
        if not self._repeat:
            return self._request
        base = self._protocol.options(self._request).get("seed", self._turn)
        seed = (base + self._repeat * 1_000_003) % 2**31
        return self._protocol.with_option(self._request, "seed", seed) or self._request

    def end(self, error: BaseException | None = None) -> None:
        """The reply is whole, or the call has failed, or the caller has left."""
        with self._ending:
            if self._over.is_set():
                return
            self._over.set()
            self._server.queue.leave(self._ticket)
            try:
                with suppress(StoreError) if error else nullcontext():
                    self._account(error if isinstance(error, Exception) else None)
            finally:
                self._run.streaming.remove(self._live)
                self._run.changed()

    def _account(self, error: Exception | None) -> None:
        scope, now = self._scope, time.monotonic()
        response = self._protocol.joined(list(self._received))
        reply = self._protocol.reply(response)
        scope.queued += (self._sent or now) - self._ticket.since
        if self._has_turn and (error or reply.finish == "aborted"):
            self._run.turns.give_back(self._key, self._turn)
        if error and is_outage(error):
            self._server.went_down()
            self._run.outages.append(Outage(error, self._key, self._probe))

        was_stopped_in_queue = self._sent is None and error is None
        was_counted_before = scope.again and self._source != "live"
        if was_stopped_in_queue or was_counted_before:
            return
        reached_no_model = self._sent is None or isinstance(error, Busy | Unreachable)
        self._run.gateway.store.calls.add(
            scope.place,
            model=self._request["model"],
            key=self._key,
            request=self._request,
            response=response or None,
            reply=reply.text,
            input_tokens=0 if reached_no_model else reply.input_tokens,
            output_tokens=0 if reached_no_model else reply.output_tokens,
            seconds=now - (self._sent or now),
            model_seconds=reply.model_seconds,
            source=self._source,
            finish="error" if error else reply.finish,
            error=str(error) if error else None,
            details=self._details(error),
        )

    def _details(self, error: Exception | None) -> Json:
        always = {
            "repeat": self._repeat,
            "turn": self._turn,
            "lane": self._scope.lane,
            "used": [list(key) for key in (*self._varied.used, *self._scope.used)],
        }
        if_any = {
            "hits": [list(hit) for hit in self._varied.hits],
            "own_key": self._own_key,  # of the request before it was changed
            "edited_from": self._edited_from,
            "inside_tools": list(self._inside_tools),
            "outage": is_outage(error),
            "remote": self._source != "recording" and not is_local(self._connection.url),
        }
        return always | {name: value for name, value in if_any.items() if value}

    def _probe(self) -> bool:
        try:
            return self._exchange(self._server.facts(self._connection)).answers(self._request)
        except Failure:
            return False


def _prepared(scope: NodeScope, request: Json) -> tuple[Varied, str | None]:
    """The request as this run makes it, and its key before a CallEdit, if one changed it."""
    run, edited_from = scope.run, None
    call = varied(request, run.variant, scope.node)
    for edit in run.edits:
        is_here = (edit.step, edit.lane) == (scope.step, scope.lane)
        if is_here and edit.key in (key_of(request), key_of(call.request)):
            call.change_messages(edit.messages, ("edit",))
            edited_from = edit.key
    if run.sample and call.protocol.generates and not is_sampled(call.request):
        warmer = call.protocol.with_option(call.request, "temperature", SAMPLE_TEMPERATURE)
        call.request = warmer or call.request
    for warning in call.warnings:
        run.warn(warning)
    return call, edited_from
