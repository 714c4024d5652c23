"""Sees what the seam cannot: LangChain's tools, and its chat models that are not Ollama's."""

import time
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.globals import get_llm_cache
from langchain_core.messages import BaseMessage, convert_to_openai_messages
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphBubbleUp

from workbench.models.scope import CURRENT, SEEN, NodeScope
from workbench.store import tables

LONGEST_RESULT = 20_000


class Watcher(BaseCallbackHandler):
    run_inline = True
    ignore_chain = True

    def __init__(self) -> None:
        self._open: dict[UUID, tuple[NodeScope, float, dict[str, Any]]] = {}

    def _begin(self, run_id: UUID, **facts: Any) -> None:
        if scope := CURRENT.get():
            self._open[run_id] = scope, time.monotonic(), {**facts, "seen": scope.calls}

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **kwargs: Any
    ) -> None:
        about = kwargs.get("metadata") or {}
        ours = about.get("ls_provider") == "ollama"
        model = about.get("ls_model_name") or (serialized or {}).get("name") or "unknown"
        SEEN.set(wraps := list[bool]())
        self._begin(run_id, model=model, messages=messages[0], ours=ours, wraps=wraps)
        if ours and get_llm_cache() is not None and (scope := CURRENT.get()):
            _warn_of_cache(scope)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        self._end_call(run_id, response.generations[0][0], None)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._end_call(run_id, None, error)

    def _end_call(self, run_id: UUID, generation: Any, error: BaseException | None) -> None:
        if run_id not in self._open:
            return
        scope, started, facts = self._open.pop(run_id)
        if facts["wraps"] or (facts["ours"] and (error or scope.calls != facts["seen"])):
            return  # The seam has it.
        if facts["ours"]:
            _warn_of_cache(scope)
        message = getattr(generation, "message", None)
        usage = getattr(message, "usage_metadata", None) or {}
        about = getattr(message, "response_metadata", {})
        cut = {about.get("finish_reason"), about.get("stop_reason")} & {"length", "max_tokens"}
        failure = "error" if isinstance(error, Exception) else "aborted"
        said: dict[str, Any] = {"content": generation.text if generation else ""}
        for call in getattr(message, "tool_calls", ()):
            function = {"name": call["name"], "arguments": call["args"]}
            said.setdefault("tool_calls", []).append({"function": function})
        scope.log(
            tables.calls,
            model=facts["model"],
            request={"messages": convert_to_openai_messages(facts["messages"])},
            response={"message": said},
            reply=said["content"],
            input_tokens=usage.get("input_tokens"),
            output_tokens=usage.get("output_tokens"),
            seconds=time.monotonic() - started,
            source="cache" if facts["ours"] else "live",
            finish=failure if error else "length" if cut else "stop",
            error=error and str(error),
        )

    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, **kwargs: Any
    ) -> None:
        arguments = kwargs.get("inputs")
        arguments = input_str if arguments is None else arguments
        self._begin(run_id, tool=serialized.get("name"), arguments=arguments)

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        failed = getattr(output, "status", None) == "error"
        self._end_tool(run_id, getattr(output, "content", output), "error" if failed else "ok")

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._end_tool(run_id, error, "waiting" if isinstance(error, GraphBubbleUp) else "error")

    def _end_tool(self, run_id: UUID, result: Any, status: str) -> None:
        if run_id in self._open:
            scope, started, facts = self._open.pop(run_id)
            data = {"tool": facts["tool"], "arguments": facts["arguments"], "status": status}
            data |= {"result": str(result)[:LONGEST_RESULT], "seconds": time.monotonic() - started}
            scope.log(tables.events, kind="tool", data=data)


def _warn_of_cache(scope: NodeScope) -> None:
    scope.log(tables.events, kind="unsafe_cache", data={})
    scope.run.warn(
        f"Node {scope.node!r} uses LangChain's LLM cache, which ignores Ollama's model and "
        "options and can serve a stale reply. Switch it off: the workbench has its own cache."
    )


# A hook, since a node that passes its own `callbacks` would hide its calls from ours.
WATCHER: ContextVar[Watcher | None] = ContextVar("workbench_watcher", default=None)
register_configure_hook(WATCHER, inheritable=True)
