"""A chat model built from the settings."""

from typing import Any

from langchain_ollama import ChatOllama

from workbench.errors import WorkbenchError, did_you_mean
from workbench.models.calls import transport
from workbench.models.servers.connection import is_local
from workbench.models.servers.routes import OWN_CLIENT
from workbench.settings import server_of, settings


def chat_model(**options: Any) -> ChatOllama:
    """A `ChatOllama` for the server and model in the settings.

    `options` are ChatOllama's own, such as `model` or `temperature`, and `timeout` in seconds.
    A reply is limited to 1,024 tokens unless you give `num_predict`. The model thinks only if
    `reasoning=` or a Variant says so, and its thinking does not count against that limit.
    """
    current = settings()
    timeout = options.pop("timeout", current.timeout)
    for name in options.keys() - ChatOllama.model_fields.keys():  # ChatOllama would ignore it.
        hint = did_you_mean(name, ChatOllama.model_fields)
        raise WorkbenchError(f"A chat model has no option {name!r}. {hint}")
    try:
        url, credentials = server_of(options.pop("base_url", None) or current.base_url)
    except ValueError as error:
        raise WorkbenchError(f"The chat model's base_url: {error}.") from None
    if url == current.base_url:  # The settings' credentials go to no other server.
        credentials = credentials or current.headers
    client = {"timeout": timeout, "trust_env": not is_local(url)}
    client |= options.pop("client_kwargs", {})
    theirs = {name.lower(): value for name, value in dict(client.get("headers") or {}).items()}
    client["headers"] = {**credentials, **theirs, OWN_CLIENT: "1"}
    options = {"model": current.model, "num_predict": 1024, **options}
    transport.hook_clients()
    return ChatOllama(base_url=url, client_kwargs=client, **options)
