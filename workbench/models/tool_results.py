"""Keeps the whole result of a tool or retriever call, and gives it to a run that repeats it."""

import asyncio
import json
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command
from pydantic import ValidationError

from workbench.loop import running_loop
from workbench.models.overrides import varied
from workbench.models.protocols import protocol_of
from workbench.models.request import key_of
from workbench.models.scope import INSIDE_TOOLS, NodeScope, Stopped
from workbench.store.records import CallRecord, EventRecord, Json

LONGEST_RESULT = 20_000  # characters that are kept as text, for display
POLL_SECONDS = 0.02


class ToolUse:
    """One call of a tool or retriever.

    Use it as `with use.recorded(): use.result = ...`, and run the tool only if not `use.replayed`.
    Before that, `wait` or `await_turn` lets an equal call of another arm finish.
    """

    def __init__(
        self, scope: NodeScope, name: str, arguments: Any, identity: Any = None, call_id: Any = None
    ) -> None:
        """`identity` is whatever else tells this tool from another of the same name."""
        self._scope, self._run, self._store = scope, scope.run, scope.run.gateway.store
        self._name, self._arguments, self._call_id = name, arguments, call_id
        self._key = key_of(name, _canonical(arguments), _canonical(identity))
        scope.tool_calls[self._key] += 1
        # Tells a second call of one node from the same call in a node that runs again.
        self._slot = f"{scope.lane} {scope.node} {scope.tool_calls[self._key]}"
        self._id = uuid.uuid4().hex[:12]
        self._replays = self._run.replay_tools or self._run.gateway.replay_tools
        self._claim = self._run.group, self._key
        self._digest: str | None = None  # of the result
        self._made_by: str | None = None  # the run whose result is replayed
        self.may_run = True  # False if the caller skips the tool when it is not replayed
        self.replayed = False
        self.result: Any = None
        self.status = "ok"

    def wait(self) -> None:
        holds_loop = running_loop() is not None  # which the other call may need
        while not self._is_free() and not holds_loop:
            time.sleep(POLL_SECONDS)

    async def await_turn(self) -> None:
        while not self._is_free():
            await asyncio.sleep(POLL_SECONDS)

    def _is_free(self) -> bool:
        if not self._replays:
            return True
        if self._scope.stopped.is_set():
            raise Stopped
        holder = self._run.gateway.tools_under_way.setdefault(self._claim, self._run.run)
        return holder == self._run.run or holder not in self._run.earlier_runs()

    @contextmanager
    def recorded(self) -> Iterator[None]:
        started, under_way = time.monotonic(), self._run.gateway.tools_under_way
        try:
            self._look_back()
            token = INSIDE_TOOLS.set((*INSIDE_TOOLS.get(), self._id))
            try:
                yield
            except BaseException as error:
                self._record_failure(error, started)
                raise
            finally:
                INSIDE_TOOLS.reset(token)
            self._record_result(started)
        finally:
            if under_way.get(self._claim) == self._run.run:
                under_way.pop(self._claim, None)

    # Replaying

    def _look_back(self) -> None:
        earlier = self._earlier()
        before = earlier[-1].data if earlier else {}
        if before.get("invalid"):  # It will fail again, before it can act.
            return
        if before.get("status") == "skipped" and self.may_run:
            earlier = []
        obstacle: str | None = "it was not called like this before"
        if earlier and (self._replays or self._run.replay_only):
            obstacle = self._replay(earlier)
        if obstacle is None:
            return
        called = f"Node {self._scope.node!r} calls {self._name!r}"
        if self._run.replay_only:
            raise self._run.missing(f"{called}, which cannot be replayed: {obstacle}.", self._key)
        if not self.may_run:
            return
        if earlier and self._replays:
            self._run.warn(f"{called} again, and it runs again: {obstacle}.")
        elif earlier:
            self._run.warn(
                f"{called} as an earlier run did, and it runs again, with any side effects. To "
                "get the earlier result instead, use Bench(replay_tools=True)."
            )
        elif self._run.lost_an_ancestor:
            self._run.warn(
                f"{called}, and it runs, perhaps for a second time: the run that this one was "
                "forked from is deleted, with its later tool results."
            )

    def _earlier(self) -> list[EventRecord]:
        """The attempts at this call in the first earlier run that made it.

        A run's nth equal call stands for the earlier run's nth, so a tool that is polled or
        draws a number gives the same series.
        """
        others = [run for run in self._run.earlier_runs() if run != self._run.run]
        if not others:
            return []
        own = [*self._by_slot(self._run.run), (self._scope.step, self._slot)]
        position = own.index(own[-1])
        for run in others:
            calls = list(self._by_slot(run).values())
            if position < len(calls):
                return calls[position]
        return []

    def _by_slot(self, run: str) -> dict[tuple[int, str], list[EventRecord]]:
        slots: dict[tuple[int, str], list[EventRecord]] = {}
        for event in self._store.events.of(run, kind="tool"):
            if event.data.get("call") == self._key:
                slots.setdefault((event.step, event.data["slot"]), []).append(event)
        return slots

    def _replay(self, attempts: list[EventRecord]) -> str | None:
        """Take the earlier result, or say why not."""
        event, lost = attempts[-1], list[str]()
        if any(attempt.data["status"] == "waiting" for attempt in attempts):
            return "it asks a question with interrupt(), and the answer may differ"
        if event.value is None:
            return "it raised an error before"
        result = self._store.events.value(event, lost)
        if lost:
            return f"its result holds a {lost[0]}, which cannot be stored"
        calls = self._store.calls.of(event.run, step=event.step)
        inner = [call for call in calls if event.data["id"] in call.details.get("inside_tools", ())]
        if not self._run.replay_only:
            if any(self._would_differ(call, event) for call in inner):
                return "it calls a model, and this run's request would differ"
            if any(not isinstance(each, ToolMessage) for each in _messages_in(result)):
                return "its result holds messages from that run's state"
        self.result, self.status = _readdressed(result, self._call_id), event.data["status"]
        self.replayed, self._digest = True, event.data["digest"]
        self._made_by = event.data.get("made_by") or event.run
        for call in inner:
            self._count_again(call)
        return None

    def _would_differ(self, call: CallRecord, event: EventRecord) -> bool:
        if not protocol_of(call.request).generates:
            return False
        if self._run.sample:
            return True
        if event.data["variant"] == self._variant_key():
            return False
        return bool(call.details["used"] or varied(call.request, self._run.variant, call.node).used)

    def _count_again(self, call: CallRecord) -> None:
        """Or a run that replays the tool would look cheaper than the one that ran it."""
        self._store.calls.add(
            self._scope.place,
            model=call.model,
            key=call.key,
            request=call.request,
            response=call.response,
            reply=call.reply,
            input_tokens=call.input_tokens,
            output_tokens=call.output_tokens,
            seconds=0,
            model_seconds=call.model_seconds,
            source="cache",
            finish=call.finish,
            error=call.error,
            details={**call.details, "inside_tools": [*INSIDE_TOOLS.get(), self._id]},
        )

    # Recording

    def _variant_key(self) -> str:
        return key_of(repr(self._run.variant))

    def _record_result(self, started: float) -> None:
        shown = self.result
        if isinstance(shown, ToolMessage):
            self.status = "error" if shown.status == "error" else self.status
            shown = shown.content
        digest = self._digest or key_of(_canonical(_readdressed(self.result, "")))
        data = self._data(shown, started)
        data |= {"digest": digest, "replayed": self.replayed, "made_by": self._made_by}
        self._store.events.add(self._scope.place, "tool", data, value=self.result)
        self._run.changed()

    def _record_failure(self, error: BaseException, started: float) -> None:
        if self.status == "ok":
            self.status = "waiting" if isinstance(error, GraphBubbleUp) else "error"
        invalid = isinstance(error, ValidationError) and error.title == self._name
        self._scope.record("tool", **self._data(error, started), invalid=invalid)

    def _data(self, shown: Any, started: float) -> Json:
        return {
            "tool": self._name,
            "arguments": self._arguments,
            "result": str(shown)[:LONGEST_RESULT],
            "status": self.status,
            "seconds": time.monotonic() - started,
            "call": self._key,
            "slot": self._slot,
            "id": self._id,
            "variant": self._variant_key(),
        }


def _canonical(value: Any) -> str:
    """Equal values give equal text, whatever the order of their keys."""

    def in_order(item: Any) -> Any:
        if isinstance(item, dict):
            return sorted(([repr(key), in_order(each)] for key, each in item.items()), key=str)
        if isinstance(item, set | frozenset):
            return sorted(map(repr, item))
        if isinstance(item, list | tuple):
            return [in_order(each) for each in item]
        return item.tolist() if hasattr(item, "tolist") else repr(item)  # An array's repr is cut.

    return json.dumps(in_order(value), default=repr)


def _messages_in(result: Any) -> Iterable[BaseMessage]:
    """Those that a Command writes."""
    update = result.update if isinstance(result, Command) else None
    for value in update.values() if isinstance(update, dict) else ():
        items = value if isinstance(value, list) else [value]
        yield from (item for item in items if isinstance(item, BaseMessage))


def _readdressed(value: Any, call_id: str | None) -> Any:
    """A result as the answer to another tool call, which has its own id."""
    if call_id is None:
        return value
    if isinstance(value, ToolMessage):
        return value.model_copy(update={"tool_call_id": call_id})
    if isinstance(value, Command):
        return replace(value, update=_readdressed(value.update, call_id))
    if type(value) is dict:
        return {key: _readdressed(item, call_id) for key, item in value.items()}
    if type(value) is list:
        return [_readdressed(item, call_id) for item in value]
    return value
