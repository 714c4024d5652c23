"""Sees LangChain's models where no request is read: those that speak other protocols."""

import time
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import chain
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, HumanMessage, convert_to_openai_messages
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from workbench.models.calls import refusals
from workbench.models.scope import CURRENT, NodeScope


@dataclass(eq=False)
class _Asking:
    """A LangChain model that has been called, and has not yet answered."""

    scope: NodeScope
    model: str
    messages: list[BaseMessage]
    is_ollama: bool
    around: "_Asking | None"  # a model that wraps this one, or the one before it in a batch
    started: float = field(default_factory=time.monotonic)
    made_request: bool = False
    is_remote: bool = False
    is_open: bool = True


_ASKING: ContextVar[_Asking | None] = ContextVar("workbench_asking", default=None)


def saw_request() -> None:
    """The transport has this call, so it must not be counted here too."""
    asking = _ASKING.get()
    while asking:
        asking.made_request, asking = True, asking.around


def will_count(is_remote: bool) -> bool:
    """Whether a request made now belongs to a LangChain model, whose usage is seen here."""
    asking = _ASKING.get()
    if asking is None or not asking.is_open or asking.made_request:
        return False
    asking.is_remote |= is_remote
    return True


class Watcher(BaseCallbackHandler):
    run_inline = raise_error = True
    ignore_chain = ignore_agent = ignore_retriever = True

    def __init__(self) -> None:
        self._open: dict[UUID, _Asking] = {}

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **kwargs: Any
    ) -> None:
        scope = CURRENT.get()
        if scope is None:
            return
        about = kwargs.get("metadata") or {}
        is_ollama = about.get("ls_provider") == "ollama"
        model = about.get("ls_model_name") or (serialized or {}).get("name") or "unknown"
        if scope.run.policy.replay_only:
            _refuse_if_unread(scope, model)
        around = _ASKING.get()
        around = around if around and around.is_open else None
        self._open[run_id] = _Asking(scope, model, messages[0], is_ollama, around)
        _ASKING.set(self._open[run_id])

    def on_llm_start(self, serialized: Any, prompts: list[str], **kwargs: Any) -> None:
        self.on_chat_model_start(serialized, [[HumanMessage(prompts[0])]], **kwargs)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        self._end(run_id, next(chain.from_iterable(response.generations), None), None)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._end(run_id, None, error)

    def _end(self, run_id: UUID, generation: Any, error: BaseException | None) -> None:
        asking = self._open.pop(run_id, None)
        if asking is None:
            return
        asking.is_open = False
        if not asking.made_request and not asking.is_ollama:
            _store(asking, generation, error)
            if error is None:
                refusals.check_unread(asking.model)


def _store(asking: _Asking, generation: Any, error: BaseException | None) -> None:
    message = getattr(generation, "message", None)
    usage = getattr(message, "usage_metadata", None) or {}
    about = getattr(message, "response_metadata", {})
    if error:
        finish = "error" if isinstance(error, Exception) else "aborted"
    else:
        reasons = {about.get("finish_reason"), about.get("stop_reason")}
        finish = "length" if reasons & {"length", "max_tokens"} else "stop"
    said: dict[str, Any] = {"content": generation.text if generation else ""}
    for call in getattr(message, "tool_calls", ()):
        function = {"name": call["name"], "arguments": call["args"]}
        said.setdefault("tool_calls", []).append({"function": function})
    scope = asking.scope
    scope.run.gateway.store.calls.add(
        scope.place,
        model=asking.model,
        request={"messages": list(map(_as_dict, asking.messages))},
        response={"message": said},
        reply=said["content"],
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
        seconds=time.monotonic() - asking.started,
        source="live",
        finish=finish,
        error=str(error) if error else None,
        details={"remote": True} if asking.is_remote else None,
    )
    scope.run.changed()


def _as_dict(message: BaseMessage) -> dict[str, Any]:
    try:
        return convert_to_openai_messages([message])[0]
    except ValueError:  # It has a part that only its own provider knows.
        return {"role": message.type, "content": message.text}


def _refuse_if_unread(scope: NodeScope, model: str) -> None:
    if any(call.key is None and call.model == model for call in scope.run.earlier_calls):
        raise scope.run.missing(f"Node {scope.node!r} calls {model}, which cannot be replayed.")


# A hook, since a node that passes its own `callbacks` would hide its calls from ours.
WATCHER: ContextVar[Watcher | None] = ContextVar("workbench_watcher", default=None)


def install() -> None:
    register_configure_hook(WATCHER, inheritable=True)
