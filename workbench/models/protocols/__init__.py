"""An adapter for each protocol in which a model can be asked."""

from workbench.models.protocols.base import Json, Protocol
from workbench.models.protocols.ollama import OllamaChat

_OLLAMA_CHAT = OllamaChat()


def protocol_of(request: Json) -> Protocol:
    return _OLLAMA_CHAT
