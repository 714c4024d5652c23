"""A chat model built from the settings."""

from typing import Any

from langchain_ollama import ChatOllama

from workbench.errors import WorkbenchError, did_you_mean
from workbench.models.wire import is_local
from workbench.settings import settings


def chat_model(**options: Any) -> ChatOllama:
    """A `ChatOllama` for the server and model in the settings.

    `options` are ChatOllama's own, such as `model` or `temperature`, and `timeout` in seconds.
    A reply is limited to 1,024 tokens unless you give `num_predict`.
    """
    current = settings()
    timeout = options.pop("timeout", current.timeout)
    for name in options.keys() - ChatOllama.model_fields.keys():  # ChatOllama would ignore it.
        hint = did_you_mean(name, ChatOllama.model_fields)
        raise WorkbenchError(f"A chat model has no option {name!r}. {hint}")
    url = options.pop("base_url", current.base_url)
    url = url if "://" in url else f"http://{url}"
    client = {"timeout": timeout, "trust_env": not is_local(url)}
    client |= options.pop("client_kwargs", {})
    options = {"model": current.model, "num_predict": 1024, **options}
    return ChatOllama(base_url=url, client_kwargs=client, **options)
