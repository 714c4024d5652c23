"""LangChain's models in a run: their calls are never held, and their own cache is left alone."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing
from functools import wraps
from typing import Any

from langchain_core.language_models import BaseChatModel, BaseLanguageModel, BaseLLM

from workbench.models.scope import CURRENT
from workbench.rehearsal import hold

_END: Any = object()


class _Cache:
    """A model's `cache` field, which reads as off in a run.

    That cache does not see a Variant, so it would serve the user's app a Variant's reply.
    """

    def __get__(self, model: Any, kind: type | None = None) -> Any:
        if model is None:  # Or pydantic would take this for the field's default.
            raise AttributeError("cache")
        return False if CURRENT.get() else vars(model).get("cache")

    def __set__(self, model: Any, value: Any) -> None:
        vars(model)["cache"] = value


def install() -> None:
    BaseLanguageModel.cache = _Cache()  # type: ignore[assignment]
    for kind in (BaseChatModel, BaseLLM):
        for name, wrap in (
            ("invoke", _call),
            ("ainvoke", _async_call),
            ("generate", _call),
            ("agenerate", _async_call),
            ("stream", _stream),
            ("astream", _async_stream),
        ):
            setattr(kind, name, wraps(getattr(kind, name))(wrap(getattr(kind, name))))


def _call(plain: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        with hold.lifted():
            return plain(*args, **kwargs)

    return call


def _async_call(plain: Any) -> Any:
    async def call(*args: Any, **kwargs: Any) -> Any:
        with hold.lifted():
            return await plain(*args, **kwargs)

    return call


def _stream(plain: Any) -> Any:
    """What the node does between two chunks is its own code."""

    def stream(*args: Any, **kwargs: Any) -> Iterator[Any]:
        with closing(plain(*args, **kwargs)) as chunks:
            while (chunk := _call(next)(chunks, _END)) is not _END:
                yield chunk

    return stream


def _async_stream(plain: Any) -> Any:
    async def stream(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        async with aclosing(plain(*args, **kwargs)) as chunks:
            while (chunk := await _async_call(anext)(chunks, _END)) is not _END:
                yield chunk

    return stream
