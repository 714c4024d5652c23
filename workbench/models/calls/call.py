"""One model call of a run: from a recording, the cache or the server, and into the journal."""

import threading
import time
from collections.abc import Callable, Generator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial

from workbench.errors import StoreError
from workbench.models import finishes
from workbench.models.cache import Asker
from workbench.models.calls import refusals, volatile_values
from workbench.models.calls.exchange import Asked, Exchange, Piece, Relay
from workbench.models.failures import Busy, Unreachable, may_be_the_requests
from workbench.models.overrides import Varied, varied
from workbench.models.protocols.base import ROUTE, Json, Reply
from workbench.models.recordings import any_route
from workbench.models.request import is_sampled, key_of, text_of
from workbench.models.scope import INSIDE_TOOLS, LiveCall, NodeScope, Outage, Stopped
from workbench.models.servers import routes
from workbench.models.servers.connection import Connection, Head, is_local
from workbench.models.servers.queue import Ticket
from workbench.store.encoding.secrets import without_secrets

SAMPLE_TEMPERATURE = 0.8  # Ollama's default, for sampling a request that is made at 0
REPEATS_PER_SAMPLE = 1_000  # A sample is filed as a repeat that no experiment reaches.


@dataclass(frozen=True)
class _TaskOutage(Outage):
    task: str


class Call:
    """`pieces` does the work, in whichever thread reads it. `end` may come from any thread."""

    def __init__(self, scope: NodeScope, connection: Connection, asked: Asked) -> None:
        self._scope, self._run = scope, scope.run
        self._connection, self._asked, request = connection, asked, asked.request
        self._server = self._run.gateway.servers.at(connection)
        self._run.gateway.last_asked[scope.node, request.get("model") or ""] = connection, asked
        self._varied, self._edited_from = _prepared(scope, request)
        self._request, self._protocol = self._varied.request, self._varied.protocol
        refusals.check_address(asked.own, self._request, connection.original.url, scope.node)
        self._key = key_of(self._request)
        self._own_key = None if self._request is request else key_of(request)
        self._inside_tools = INSIDE_TOOLS.get()
        self._repeat, self._turn, self._has_turn = 0, 0, False
        if self._protocol.generates:
            self._repeat = self._run.repeat + self._run.policy.sample * REPEATS_PER_SAMPLE
        if not self._run.fresh:  # A fresh call takes its turn once the cache can be asked.
            if is_sampled(self._request):
                self._take_turn()
            else:
                self._turn = self._run.turns.unsampled(self._key, scope.task, scope.lane)

        self._exchange = self._new_exchange(self._request)
        self._replayed: Json | None = None
        self._gets_past = self._outages_before()
        self._source = "live"
        self._sent: float | None = None
        self._over = threading.Event()
        self._ending = threading.Lock()

        messages, model = self._varied.messages, self._exchange.model
        context = self._protocol.options(self._request).get("num_ctx")
        prompt = "".join(map(text_of, messages))
        slots, reserved = self._run.policy.slots, self._run.gateway.reserved_share
        self._ticket = Ticket(f"{model} {context}", prompt, scope.priority, slots, reserved)
        loaded = partial(self._server.context, connection, model)
        self._asker = Asker(self._request, self._run.group, connection.is_own, loaded)
        self._live = LiveCall(scope.step, scope.node, model, messages)
        self._run.streaming.append(self._live)
        self._run.changed()

    @property
    def is_stopped(self) -> bool:
        return self._scope.stopped.is_set()

    def pieces(self) -> Generator[Piece, None, None]:
        """The last pieces come after the call is stored, since a caller may leave on them."""
        try:
            last = yield from self._find()
        except BaseException as error:
            self.end(error)
            raise
        self.end(self._exchange.failure)
        yield from last

    def _take_turn(self, known: Callable[[int], object] | None = None) -> None:
        scope, turns = self._scope, self._run.turns
        earlier = turns.last(self._key, scope.task) if scope.again else None
        self._has_turn = earlier is None
        if earlier is None:
            self._turn = turns.take(self._key, scope.task, scope.lane, known)
        else:
            self._turn = earlier

    def _find(self) -> Relay:
        run, cache = self._run, self._run.gateway.cache
        if run.policy.replay_only:
            return self._replay(self._earlier_response(), "cache")
        if not run.fresh and (recording := self._recorded(self._turn)):
            return self._replay(recording, "recording")

        connection, manner = self._connection, self._manner()

        def cache_key(turn: int) -> str:
            return key_of(self._key, self._repeat, turn, *manner)

        if run.fresh:
            self._take_turn(lambda n: self._recorded(n) or cache.get(cache_key(n), self._asker))
        key = cache_key(self._turn)
        with connection.waiting_for(cache.alone(key, self._over)):
            if not run.fresh and (response := cache.get(key, self._asker)):
                return self._replay(response, "cache")
            last = yield from self._ask()
            response = self._exchange.transcript.response
            is_whole = finishes.is_whole(self._protocol.reply(response).finish)
            if is_whole and not self._exchange.failure:
                wanted = self._protocol.options(self._request).get("num_ctx")
                context = self._server.context(connection, self._exchange.model, after=(wanted,))
                cache.put(key, self._asker, response, context)
            return last

    def _manner(self) -> list[object]:
        """What can change the reply, beside the stored request."""
        run, connection, asked = self._run, self._connection, self._asked
        weights: object = self._server.digest(connection, self._exchange.model)
        if weights is None:  # A gateway may then choose the model by the key that it is given.
            hidden = [
                value for name, value in asked.body.items() if value != asked.own.get(name, value)
            ]
            keys = routes.credentials_of(connection.original), hidden
            weights = [connection.server, run.group, *keys]
        if is_sampled(self._request) and run.gateway.store.requests.is_callers(run.group):
            weights = [weights, run.group]  # Each caller of the service gets a sample of their own.
        return [connection.ending, weights, *self._protocol.delivery(asked.body)]

    def _recorded(self, turn: int) -> Json | None:
        recordings = self._run.recordings
        if not recordings:
            return None
        keys = [self._key, any_route(self._request)] if ROUTE in self._request else [self._key]
        found = (recordings.get(key_of(key, self._repeat, turn)) for key in keys)
        return next(filter(None, found), None)

    def _earlier_response(self) -> Json:
        if call := self._run.earlier_answers.get((self._key, self._turn)):
            return call.response or {}
        new = f"Node {self._scope.node!r} made a request that it did not make before."
        raise self._run.missing(self._volatile_part() or new, self._key)

    def _volatile_part(self) -> str | None:
        return volatile_values.explanation(self._scope, self._request, self._own_key or self._key)

    def _replay(self, response: Json, source: str) -> list[Piece]:
        protocol, body, node = self._protocol, self._asked.body, self._scope.node
        said = protocol.reply(response)
        refusals.check_reply(self._asked.own, self._request, said, self._server.program, node)
        self._source, self._sent, self._replayed = source, time.monotonic(), response
        kind = protocol.content_type if protocol.is_streamed(body) else "application/json"
        head = Head(200, {"content-type": kind}, self._connection.original)
        return [head, protocol.encoded(response, body)]

    def _ask(self) -> Relay:
        if warning := self._volatile_part():
            self._run.warn(warning, f"a timestamp in {self._scope.node}")
        self._server.size_queue(self._connection)
        self._exchange = self._new_exchange(self._seeded())
        try:
            if not self._connection.holds_loop and not self._server.queue.enter(self._ticket):
                raise Stopped
            if self._over.is_set() or self.is_stopped:
                raise Stopped
            self._sent, self._live.sent = time.monotonic(), True
            last = yield from self._exchange.relay(self._hear)
            self._exchange.check_prompt(self._run.warn)
            return last
        finally:
            self._server.queue.leave(self._ticket)

    def _new_exchange(self, request: Json) -> Exchange:
        return Exchange(self._connection, self._server, self._asked, request, self._scope.node)

    def _hear(self, said: Reply) -> None:
        self._live.reply += said.text
        self._live.thinking += said.thinking
        self._run.changed()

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
            self._exchange.line.hang_up()  # That stops the model.
            self._server.queue.leave(self._ticket)
            try:
                with suppress(StoreError) if error else nullcontext():
                    self._account(error if isinstance(error, Exception) else None)
            finally:
                self._run.streaming.remove(self._live)
                self._run.changed()

    def _account(self, error: Exception | None) -> None:
        scope, now = self._scope, time.monotonic()
        response = self._replayed or self._exchange.transcript.response
        reply = self._protocol.reply(response)
        queued = (self._sent or now) - self._ticket.since
        scope.queued += queued
        is_answered = error is None and finishes.is_whole(reply.finish)
        if self._has_turn and not is_answered:
            self._run.turns.give_back(self._key, self._turn)
        if outage := self._exchange.outage:
            self._note_outage(outage)
        elif is_answered:
            self._note_answer()

        was_stopped_in_queue = self._sent is None and error is None
        was_counted_before = scope.again and self._source != "live"
        if was_stopped_in_queue or was_counted_before:
            return
        reached_no_model = self._sent is None or isinstance(error, Busy | Unreachable)
        self._run.gateway.store.calls.add(
            scope.place,
            model=self._exchange.model,
            key=self._key,
            request=self._request,
            response=response or None,
            reply=reply.text,
            input_tokens=0 if reached_no_model else reply.input_tokens,
            output_tokens=0 if reached_no_model else reply.output_tokens,
            seconds=now - (self._sent or now),
            model_seconds=reply.model_seconds,
            source=self._source,
            finish=finishes.ERROR if error else reply.finish,
            error=without_secrets(str(error)) if error else None,
            details=self._details(is_answered) | {"queued": round(queued, 4)},
        )

    def _details(self, is_answered: bool) -> Json:
        outage = self._exchange.outage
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
            "outage": outage is not None,
            "turned_away": outage and not may_be_the_requests(outage) and _status(outage),
            "retry_after": outage and outage.retry_after,
            "retried": is_answered and bool(self._gets_past),
            "remote": self._source != "recording" and not is_local(self._connection.url),
        }
        return always | {name: value for name, value in if_any.items() if value}

    def _outages_before(self) -> list[Outage]:
        """Those that this call tries again. A sampled request may recur as a second sample."""
        retries = self._connection.original.headers.get("x-stainless-retry-count", "0")
        if retries == "0" and is_sampled(self._request):
            return []
        return [
            each
            for each in list(self._run.outages)
            if isinstance(each, _TaskOutage)
            and (each.task, each.key) == (self._scope.task, self._key)
        ]

    @property
    def _model(self) -> tuple[str, str | None]:
        return self._exchange.model, self._request.get(ROUTE)

    def _note_outage(self, outage: Exception) -> None:
        if isinstance(outage, Unreachable):
            self._server.went_down()
        self._run.outages.append(_TaskOutage(outage, self._key, self._probe, self._scope.task))

    def _note_answer(self) -> None:
        for outage in self._gets_past:
            with suppress(ValueError):  # Another thread's call has got past it too.
                self._run.outages.remove(outage)
        server, size = self._server, len(self._ticket.prompt)
        if self._model not in server.witnesses or size < server.witnesses[self._model][0]:
            again = partial(Exchange, self._connection, server, self._asked, self._request, "")
            server.witnesses[self._model] = size, lambda: again().succeeds()

    def _probe(self) -> bool:
        """Does the model answer other requests? Only Ollama is sent one that no node has made."""
        server, connection = self._server, self._connection
        smallest = self._protocol.smallest(self._request)
        if smallest and (page := connection.ask(connection.ending, smallest)):
            return page.status == 200 and "done" in page.content
        witness = server.witnesses.get(self._model)
        return witness is not None and witness[1]()


def _status(outage: Exception) -> int:
    return int(getattr(outage, "status_code", 503))


def _prepared(scope: NodeScope, request: Json) -> tuple[Varied, str | None]:
    """The request as this run makes it, and its key before a CallEdit, if one changed it."""
    run, edited_from = scope.run, None
    call = varied(request, run.variant, scope.node)
    for edit in run.policy.edits:
        is_here = (edit.step, edit.lane) == (scope.step, scope.lane)
        if is_here and edit.key in (key_of(request), key_of(call.request)):
            call.change_messages(edit.messages, ("edit",))
            edited_from = edit.key
    if run.policy.sample and call.protocol.generates and not is_sampled(call.request):
        warmer = call.protocol.with_option(call.request, "temperature", SAMPLE_TEMPERATURE)
        call.request = warmer or call.request
    refusals.check_varied(call)
    return call, edited_from
