"""One request to a server, and its answer, which goes to the client as it comes."""

from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass

from workbench.models import failures
from workbench.models.calls import refusals
from workbench.models.failures import Failure
from workbench.models.finishes import is_broken_off
from workbench.models.protocols.base import Json, Protocol, Reply
from workbench.models.scope import Stopped
from workbench.models.servers import thinking, truncation
from workbench.models.servers.clients import Line
from workbench.models.servers.connection import Connection, Head
from workbench.models.servers.directory import Server
from workbench.models.servers.routes import deployment_of
from workbench.models.servers.transcript import Transcript
from workbench.store.encoding import secrets

Piece = Head | bytes | Exception  # The last is the client's own error, to be raised in its place.
Relay = Generator[Piece, None, list[Piece]]


@dataclass
class Asked:
    """A request that an adapter can read."""

    protocol: Protocol
    ending: str  # of the URL's path
    body: Json  # as the client wrote it
    own: Json  # the same, in the form that is stored
    request: Json  # `own` under the Variants that graphs carry

    def body_for(self, request: Json) -> Json:
        return self.protocol.body_for(request, self.own, self.body)


class _AskAgain(Exception):
    """The start of the reply shows that the request must be put in another way."""


class Exchange:
    """`relay` does the work. `line.hang_up` may come from any thread."""

    def __init__(
        self, connection: Connection, server: Server, asked: Asked, request: Json, node: str
    ) -> None:
        self._connection, self._server, self._asked = connection, server, asked
        self._request, self._protocol, self._node = request, asked.protocol, node
        self._thinks_anyway = False
        self.model: str = request.get("model") or deployment_of(connection.original.url) or ""
        self.line = Line()
        self.transcript = Transcript(self._protocol, self._protocol.is_streamed(asked.body))
        self.failure: Failure | None = None  # what the server's error, or the client's, means
        self.outage: Failure | None = None  # that, or a reply that was broken off with no error

    def relay(self, hear: Callable[[Reply], None] = lambda said: None) -> Relay:
        """Yields the answer while the model writes, and returns its end, to be passed on later."""
        while True:
            with suppress(_AskAgain):
                last = yield from self._attempt(self._body(), hear)
                break
        if self.line.is_hung_up:
            raise Stopped
        if self.failure is None and is_broken_off(self._reply.finish):
            self.outage = failures.Broken("The model server broke off in mid-reply.")
        elif failures.is_outage(self.failure):
            self.outage = self.failure
        if self.failure and self._connection.is_own:
            raise self.failure
        return last

    def check_prompt(self, warn: Callable[[str], None]) -> None:
        """After `relay`. Raises if the model did not get the whole prompt."""
        if self.failure is None and self._protocol.generates and "truncate" not in self._body():
            prompt = truncation.Prompt(self._request, self._reply.input_tokens, self._node)
            truncation.check(prompt, self._server, self._connection, self.line, warn)

    def succeeds(self) -> bool:
        """Whether the server answers now. The answer goes nowhere."""
        with suppress(Exception):
            list(self.relay())
            return self.failure is None and self.outage is None
        return False

    @property
    def _reply(self) -> Reply:
        return self._protocol.reply(self.transcript.response)

    def _body(self) -> Json:
        request, server = self._request, self._server.facts(self._connection)
        if self._connection.is_own and self._protocol.generates:
            request = thinking.as_sent(request, self._thinks_anyway)
            request = truncation.forbidden(request, server)
        return self._protocol.addressed(self._asked.body_for(request), self._asked.body, server)

    def _attempt(self, body: Json, hear: Callable[[Reply], None]) -> Relay:
        connection, protocol = self._connection, self._protocol
        transcript = self.transcript = Transcript(protocol, protocol.is_streamed(body))
        is_unchanged = body == self._asked.body and not connection.is_own
        held: list[Piece] = []

        def listen(replies: list[Reply]) -> None:
            if replies and held and held[0] is head:  # The client has had nothing yet.
                self._reconsider(body, head, replies[0])
            for said in replies:
                server = self._server.program
                refusals.check_reply(self._asked.own, self._request, said, server, self._node)
                hear(said)

        try:
            with connection.post(None if is_unchanged else body, self.line) as (head, content):
                if not 200 <= head.status_code < 300:
                    return self._refused(head, b"".join(content))
                held.append(head)
                for piece in content:
                    if self.line.is_hung_up:
                        raise Stopped
                    held.append(piece)
                    listen(transcript.add(piece))
                    if transcript.is_flowing:
                        yield from held
                        held.clear()
        except connection.library.HTTPStatusError as error:  # raised by a hook of the client's
            response = error.response
            self._refused(Head(response.status_code, response.headers, error.request), b"")
            return [error]
        except connection.library.RequestError as error:
            self.failure = connection.failure(error, self.model)
            setattr(error, failures.LINK, self.failure)
            return [*held, error]
        listen(transcript.end())
        if transcript.trouble is not None:
            self.failure = self._meaning(transcript.trouble, failures.MID_REPLY, head)
        return held

    def _reconsider(self, body: Json, head: Head, first: Reply) -> None:
        """The first word shows what answers, and whether its model cannot stop thinking."""
        self._notice(head, self.transcript.chunks[0])
        self._thinks_anyway |= bool(first.thinking)
        if self._body() != body:
            raise _AskAgain

    def _notice(self, head: Head, chunk: Json) -> None:
        if self._server.notice(head.headers, chunk):
            self._server.size_queue(self._connection)

    def _refused(self, head: Head, content: bytes) -> list[Piece]:
        self.failure = self._meaning(content, head.status_code, head)
        head.extensions[failures.LINK] = self.failure
        self._notice(head, {})
        refusals.check_served(self._asked.own, self._request, head.status_code, self.failure)
        return [head, content]

    def _meaning(self, content: bytes, status: int, head: Head) -> Failure:
        text = secrets.without_secrets(content.decode(errors="replace"))
        request = self._request | {"model": self.model}
        failure = failures.refusal(text, status, request, self._node, self._connection.url)
        failure.retry_after = failures.retry_after(head.headers)
        return failure
