"""Refuses a call whose Variant cannot be carried out, so that no result is laid to that Variant."""

import re
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any, NoReturn

from workbench.models.failures import OverrideRefused
from workbench.models.overrides import Varied
from workbench.models.protocols import protocol_of
from workbench.models.protocols.base import Json, Reply
from workbench.models.scope import CURRENT, Outage
from workbench.models.servers.routes import deployment_of
from workbench.variant.application import APPLIED
from workbench.variant.record import Variant, each_override, for_node

_OTHER_WAY = "Or make the change in your code, and compare the two graphs."
# What a server may add to the name that it was given, or leave out: a provider, a tag or a date.
_TRIMMINGS = re.compile(r"^.*/|(\.gguf|[:-]latest|:free|[-@]\d{4}(-?\d\d-?\d\d)?)+$")
# A Variant leaves a model alone that only scores, speaks or draws.
_WRITES_NO_TEXT = re.compile(r"rerank|embed|moderation|/audio/|/images/|tokenize", re.IGNORECASE)


def check_varied(call: Varied) -> None:
    if call.unsent:
        _refuse(
            f"The request of node {call.node!r} has no place for {' or '.join(call.unsent)}. "
            "Leave that out of the Variant, or give it for other nodes alone. ChatOllama takes "
            "every override."
        )


def check_address(own: Json, request: Json, url: Any, node: str) -> None:
    deployment, model = deployment_of(url), request.get("model")
    if deployment and model not in (own.get("model"), deployment):
        _refuse(
            f"Node {node!r} calls the deployment {deployment!r}, which answers whatever model is "
            f"named, so it cannot be given {model!r}. Compare two graphs, one for each deployment."
        )


def check_served(own: Json, request: Json, status: int, failure: Exception) -> None:
    """A model that the server lacks is a mistake in the Variant, and no result of it."""
    if status == HTTPStatus.NOT_FOUND and (model := request.get("model")) != own.get("model"):
        _refuse(f"The Variant's model {model!r} is not served. {failure}")


def check_reply(own: Json, request: Json, said: Reply, program: str, node: str) -> None:
    """`own` is the request before any Variant, and `program` what the server is."""
    if request is own:
        return
    protocol, model = protocol_of(request), request.get("model")
    if model != own.get("model") and said.model and _bare(said.model) != _bare(str(model)):
        _refuse(
            f"Node {node!r} asked for the model {model!r}, and {said.model!r} answered. Serve "
            f"that model, and name it as the server's replies do. {_OTHER_WAY}"
        )
    if ignored := [
        name for name in protocol.ignored(program) if request.get(name) != own.get(name)
    ]:
        _refuse(
            f"Ollama does not read {' or '.join(ignored)} over the OpenAI protocol, by which node "
            f"{node!r} calls it. Leave that out of the Variant, or use ChatOllama."
        )


def check_unread(where: str, has_tools: bool = False) -> None:
    """For a model call that no adapter reads, and that therefore no override can reach."""
    if _WRITES_NO_TEXT.search(where):
        return
    for variant, node in _in_force():
        for override in each_override(variant.overrides()):
            field = override.key[0]
            is_here = override.node is None or for_node({override.node: True}, node)
            if is_here and field != "prompts" and (has_tools or field != "tools"):
                _refuse(
                    f"Node {node!r} calls {where} in a way that a Variant cannot change, so its "
                    f"override {override.words} cannot be carried out. Call the model by Ollama's "
                    f"protocol or by OpenAI's chat completions. {_OTHER_WAY}"
                )


def _in_force() -> Iterator[tuple[Variant, str]]:
    for applied in APPLIED.get():
        yield applied.variant, applied.node
    if scope := CURRENT.get():
        yield scope.run.variant, scope.node


def _bare(model: str) -> str:
    return _TRIMMINGS.sub("", model.lower())


def _refuse(message: str) -> NoReturn:
    """Whoever runs the graph is told too, since the node may catch the error."""
    error = OverrideRefused(message)
    for applied in APPLIED.get():
        applied.refusals.append(error)
    if scope := CURRENT.get():
        scope.run.outages.append(Outage(error, "", lambda: True))
    raise error
