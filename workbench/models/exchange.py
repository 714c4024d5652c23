"""One request to a server, with what we add to it and what we check in its answer."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass

from workbench.models import thinking
from workbench.models.connection import Connection
from workbench.models.failures import too_long
from workbench.models.protocols.base import Json, Protocol, ServerFacts
from workbench.models.request import text_of
from workbench.models.servers import full_name

SMALLEST_CONTEXT = 2_048  # that any Ollama has had as its default
BYTES_PER_TOKEN = 3  # a low estimate, in English and in Chinese


@dataclass
class Exchange:
    connection: Connection
    protocol: Protocol
    server: ServerFacts
    node: str
    warn: Callable[[str], None]

    def chunks(self, request: Json) -> Generator[Json, None, None]:
        if ignored := self.protocol.ignored(request, self.server):
            self.warn(
                f"Ollama does not read {', '.join(ignored)} over the OpenAI protocol, so that "
                f"changes nothing in node {self.node!r}. ChatOllama can send it."
            )
        with closing(self._answer(request)) as chunks:
            yield from chunks

    def check(self, request: Json, response: Json) -> None:
        """Raise or warn if the server did not read the whole prompt."""
        if not self.protocol.may_cut_prompts(self.server):
            return
        context = self.protocol.options(request).get("num_ctx")
        read = self.protocol.reply(response).input_tokens or 0
        size = sum(
            len(text_of(each).encode(errors="replace")) for each in self.protocol.messages(request)
        )
        if size / BYTES_PER_TOKEN <= (context or SMALLEST_CONTEXT):
            return
        context = context or self._loaded_context(request["model"])
        if context and read >= context:
            raise too_long(request, self.node)
        if size / BYTES_PER_TOKEN > (context or SMALLEST_CONTEXT):
            cure = "Use ChatOllama" if self.protocol.name else "Upgrade Ollama to 0.12.6 or later"
            self.warn(
                f"The prompt of node {self.node!r} may not fit the context of {request['model']}, "
                f"and Ollama would then drop messages without a word. {cure} to have that checked."
            )

    def answers(self, request: Json) -> bool:
        """Whether the model of `request` answers a tiny one."""
        return bool(list(self._post(self.protocol.smallest(request), request)))

    def _answer(self, request: Json) -> Generator[Json, None, None]:
        if not (self.connection.is_own and self.protocol.generates):
            yield from self._post(request, request)
            return
        with closing(self._post(thinking.as_sent(request), request)) as chunks:
            first = next(chunks, None)
            if first is None:
                return
            if request.get("think") or not self.protocol.reply(first).thinking:
                yield first
                yield from chunks
                return
        # Some models cannot stop thinking. The first word shows it, so little is lost.
        yield from self._post(thinking.as_sent(request, thinks_anyway=True), request)

    def _post(self, sent: Json, asked: Json) -> Generator[Json, None, None]:
        body = self.protocol.body_of(sent, self.server)
        return self.connection.post(self.protocol, body, asked, self.node)

    def _loaded_context(self, model: str) -> int | None:
        loaded = self.connection.get("/api/ps").get("models") or []
        sizes = {full_name(each.get("model", "")): each.get("context_length") for each in loaded}
        return sizes.get(full_name(model))
