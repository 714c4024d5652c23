"""An adapter for each protocol in which a model can be asked. List a new one in `PROTOCOLS`."""

from workbench.errors import WorkbenchError
from workbench.models.protocols.base import Json, Protocol
from workbench.models.protocols.embeddings import OllamaEmbeddings, OpenAIEmbeddings
from workbench.models.protocols.ollama import OllamaChat
from workbench.models.protocols.openai import OpenAIChat

# The first whose path fits a URL reads it.
PROTOCOLS = (OllamaChat(), OllamaEmbeddings(), OpenAIChat(), OpenAIEmbeddings())
_BY_NAME = {protocol.name: protocol for protocol in PROTOCOLS}


def protocol_at(path: str) -> tuple[Protocol, str] | None:
    """The protocol of a URL's path, and the end of the path that shows it."""
    for protocol in PROTOCOLS:
        for ending in protocol.paths:
            if path.endswith(ending):
                return protocol, ending
    return None


def protocol_of(request: Json) -> Protocol:
    """The protocol of a stored request."""
    name = request.get("protocol", "")
    if name not in _BY_NAME:
        raise WorkbenchError(f"A newer workbench stored a call in the protocol {name!r}. Upgrade.")
    return _BY_NAME[name]
