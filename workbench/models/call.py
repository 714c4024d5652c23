"""One model call: from a recording, the cache or the server, and into the run's journal."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from workbench.errors import StoreError
from workbench.loop import THREADS
from workbench.models import request as body
from workbench.models.failures import NotStored, is_outage
from workbench.models.gate import Ticket
from workbench.models.overrides import varied
from workbench.models.scope import SEEN, LiveCall, NodeScope
from workbench.models.wire import Busy, Json, Unreachable, Wire
from workbench.store import tables

# A chunk, an error, or None for the end.
Item = Json | Exception | None


class Call:
    """Fetches in a thread of its own, so that sync and async callers can both leave at once.

    With no `scope` it only forbids truncation, times out and explains failures.
    """

    def __init__(self, wire: Wire, path: str, request: Json, scope: NodeScope | None, node: str):
        self.wire, self.path, self.scope, self.node = wire, path, scope, node
        self.request = {key: value for key, value in request.items() if key != "stream"}
        self.chunks: list[Json] = []
        self.source, self.turn = "live", 0
        self.sent: float | None = None
        self._over = threading.Event()
        self._logged = self._has_turn = False
        if scope:
            self.varied = varied(self.request, scope.variant, node)
            self.request, self.edited_from = self.varied.request, None
            self.key = body.key_of(self.request)
            for edit in scope.run.edits:
                if (edit.step, edit.lane, edit.key) == (scope.step, scope.lane, self.key):
                    self.varied.change_messages(edit.messages, ("edit",))
                    self.request, self.edited_from = self.varied.request, self.key
            self.repeat = scope.run.repeat + scope.sample * 1_000
            if scope.sample and not body.is_sampled(self.request):
                self.request["options"] = {**self.request["options"], "temperature": 0.8}
            self.key = body.key_of(self.request)
            if body.is_sampled(self.request) and not scope.run.fresh:
                self._take_turn(scope)
            messages, model = body.messages_of(self.request), self.request["model"]
            self.live = LiveCall(scope.step, node, model, messages)
            prompt = "".join(str(message.get("content")) for message in messages)
            context = self.request.get("options", {}).get("num_ctx")
            self.ticket = Ticket(f"{model} {context}", prompt, scope.priority)
            scope.calls += 1
            SEEN.get([]).append(True)
            scope.run.streaming.append(self.live)
            scope.run.changed()

    def _take_turn(self, scope: NodeScope, known: Callable[[int], object] | None = None) -> None:
        turns = scope.run.turns
        if scope.again and (turn := turns.last(self.key, scope.task)) is not None:
            self.turn = turn
        else:
            self.turn, self._has_turn = turns.take(self.key, scope.task, scope.lane, known), True

    def start(self, post: Callable[[Item], object]) -> None:
        def work() -> None:
            outcome: Item = None
            try:
                self._find(self.scope, post) if self.scope else self._ask(self.request, post)
            except Exception as error:
                outcome = error
            self._over.set()
            with suppress(RuntimeError):  # The caller's event loop has closed.
                post(outcome)

        THREADS.submit(work)

    def _find(self, scope: NodeScope, post: Callable[[Item], object]) -> None:
        run, gateway = scope.run, scope.run.gateway

        def recorded(turn: int) -> Json | None:
            return gateway.recordings.get(body.key_of(self.key, self.repeat, turn))

        def filed(turn: int) -> str:
            return body.key_of(self.key, self.repeat, turn, self.path, digest)

        if run.replay_only:
            if stored := run.earlier_replies.get((self.key, self.turn)):
                return self._replay(stored, "cache", post)
            run.not_stored.append(NotStored(f"Node {self.node!r} made a new request."))
            raise run.not_stored[-1]
        if not run.fresh and (recording := recorded(self.turn)):
            return self._replay(recording, "recording", post)
        digest = gateway.digest(self.wire, self.request["model"])
        if run.fresh and body.is_sampled(self.request):
            self._take_turn(scope, lambda turn: recorded(turn) or gateway.cached(filed(turn)))
        key = filed(self.turn)
        with gateway.alone(key, self._over):
            if digest and not run.fresh and (reply := gateway.cached(key)):
                return self._replay(reply, "cache", post)
            try:
                if gateway.gate.enter(self.ticket):
                    request = body.seeded(self.request, self.repeat, self.turn)
                    for pause in run.back_off:
                        with suppress(Busy):
                            return self._ask(request, post, key if digest else None)
                        if self._over.wait(pause):
                            return None
                    self._ask(request, post, key if digest else None)
            finally:
                gateway.gate.leave(self.ticket)
        return None

    def _replay(self, reply: Json, source: str, post: Callable[[Item], object]) -> None:
        self.source, self.sent = source, time.monotonic()
        self.chunks = body.split(reply)
        for chunk in self.chunks:
            post(chunk)

    def _ask(self, request: Json, post: Callable[[Item], object], key: str | None = None) -> None:
        self.sent = time.monotonic()
        if self.scope:
            self.live.sent = True
        with closing(self.wire.stream(self.path, request, self.node)) as stream:
            for chunk in stream:
                if self._over.is_set():  # Closing the connection stops the model.
                    return
                self.chunks.append(chunk)
                if self.scope:
                    said = body.reply_of(self.request, chunk)
                    self.live.reply += said.text
                    self.live.thinking += said.thinking
                    self.scope.run.changed()
                    if key and chunk.get("done"):
                        self.scope.run.gateway.keep(key, body.joined(self.chunks))
                post(chunk)

    def end(self, error: BaseException | None = None) -> None:
        """The caller has the last chunk, or has left."""
        scope, answer = self.scope, body.joined(list(self.chunks))
        if not answer.get("done"):
            self._over.set()
        if scope is None or self._logged:
            return
        self._logged = True
        run, now = scope.run, time.monotonic()
        run.gateway.gate.leave(self.ticket)
        run.streaming.remove(self.live)
        scope.queued += (self.sent or now) - self.ticket.since
        failed = isinstance(error, Exception)
        if isinstance(error, Exception) and is_outage(error):
            run.outages.append(error)
        if not answer.get("done") and self._has_turn:
            run.turns.give_back(self.key, self.turn)
        if self.sent is None and not failed:  # It was stopped in the queue.
            return
        if scope.again and self.source != "live":  # It was counted when it was first asked.
            return
        durations = [answer.get(name) for name in ("prompt_eval_duration", "eval_duration")]
        unread = 0 if isinstance(error, Busy | Unreachable) else None  # It never reached a model.
        busy = answer.get("total_duration") or sum(filter(None, durations))
        with suppress(*([StoreError] if error else [])):
            scope.log(
                tables.calls,
                model=self.request["model"],
                key=self.key,
                request=self.request,
                response=answer or None,
                reply=body.text_of(answer),
                input_tokens=answer.get("prompt_eval_count", unread),
                output_tokens=answer.get("eval_count", unread),
                seconds=now - (self.sent or now),
                model_seconds=busy / 1e9 if busy else None,
                source=self.source,
                finish="error" if failed else body.finish_of(answer),
                error=str(error) if failed else None,
                details={
                    "repeat": self.repeat,
                    "turn": self.turn,
                    "lane": scope.lane,
                    "used": self.varied.used,
                    "hits": [list(hit) for hit in self.varied.hits],
                    "edited_from": self.edited_from,
                    "outage": is_outage(error),
                },
            )
