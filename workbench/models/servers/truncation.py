"""Ollama shortens a prompt that does not fit, in both protocols, and says nothing.

Our own requests forbid that. The user's go out as they are, and are checked afterwards.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass

from workbench.models import failures
from workbench.models.protocols import protocol_of
from workbench.models.protocols.base import Json, ServerFacts
from workbench.models.request import messages_of, text_of
from workbench.models.servers.clients import Line
from workbench.models.servers.connection import Connection
from workbench.models.servers.directory import Server

SMALLEST_CONTEXT = 2_048  # that any Ollama has had as its default
BYTES_PER_TOKEN = 3  # a low estimate, in English and in Chinese
_READS_TRUNCATE = (0, 12, 6)
# From this version on `shift` belongs to the loaded model, and another value reloads it.
_RELOADS_FOR_SHIFT = (0, 30)


def forbidden(request: Json, server: ServerFacts) -> Json:
    """A request in Ollama's protocol, for which it drops nothing that does not fit."""
    if not _reads_truncate(server):
        return request
    reloads = server.version is not None and server.version >= _RELOADS_FOR_SHIFT
    return request | {"truncate": False} | ({} if reloads else {"shift": False})


@dataclass
class Prompt:
    request: Json
    read: int | None  # tokens, counted after any cut
    node: str

    def may_overflow(self, context: int | None) -> bool:
        """A token is at least a byte, and a word at least a token."""
        messages = messages_of(self.request)
        size = _size(messages) + _size(self.request.get("tools") or "")
        if context is None:
            words = sum(len(text_of(each).split()) for each in messages)
            return size > SMALLEST_CONTEXT and words > (self.read or SMALLEST_CONTEXT)
        if self.read is None:
            return size > context
        # Ollama drops old messages until the rest fits, so one more would not have.
        droppable = [_size(each) for each in messages[:-1] if each.get("role") != "system"]
        return max(self.read + max(droppable, default=0), size / BYTES_PER_TOKEN) > context


def check(
    prompt: Prompt, server: Server, connection: Connection, line: Line, warn: Callable[[str], None]
) -> None:
    facts, request = server.facts(connection), prompt.request
    if facts.program != "ollama":
        return
    protocol = protocol_of(request)
    wanted = protocol.options(request).get("num_ctx")
    sizes = wanted, server.context(connection, request["model"], after=(wanted,))
    context = min(filter(None, sizes), default=None)  # Ollama keeps to the model's own limit.
    is_cut: bool | None = context is not None and (prompt.read or 0) >= context
    if not is_cut and prompt.may_overflow(context):
        is_cut = _is_refused_whole(request, connection, line) if _reads_truncate(facts) else None
    if is_cut:
        raise failures.PromptCut(failures.too_long(request, prompt.node, context), 400)
    if is_cut is None:
        warn(
            f"The prompt of node {prompt.node!r} may not fit the context of {request['model']}, "
            "and Ollama would then drop messages without a word. That could not be checked. "
            "Upgrade Ollama to 0.12.6 or later, and reach it with no transport of your own."
        )


def _is_refused_whole(request: Json, connection: Connection, line: Line) -> bool | None:
    """Ollama has no way to count tokens, but it has just read what fits, so this is quick."""
    native = protocol_of(request).for_ollama(request)
    options = {**(native.get("options") or {}), "num_predict": 1}
    body = {**native, "options": options, "stream": False, "truncate": False}
    page = connection.ask("/api/chat" if "messages" in body else "/api/generate", body, line)
    if page is None:
        return None
    if failures.is_about_length(str(page.content.get("error"))):
        return True
    return False if page.status == 200 else None


def _reads_truncate(server: ServerFacts) -> bool:
    return server.version is None or server.version >= _READS_TRUNCATE


def _size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
