"""Finding an earlier, equal tool call, and giving its result to the run that repeats it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.config import get_store
from langgraph.store.base import PutOp
from langgraph.types import Command, Interrupt, interrupt

from workbench.models.finishes import is_whole
from workbench.models.overrides import varied
from workbench.models.protocols import protocol_of
from workbench.models.scope import INSIDE_TOOLS, NodeScope
from workbench.rehearsal.sameness import arguments_key
from workbench.store.events import Event, MemoryChange, ToolEvent
from workbench.store.records import CallRecord

Attempts = list[ToolEvent]  # at one call. There are several if its node ran again.


class Obstacle(Exception):
    """Why an earlier result cannot stand for this call, as a clause."""


def attempts_at(scope: NodeScope, key: str, slot: str, instance: str) -> Iterator[Attempts]:
    """Those of each run that made this call, the best first.

    A run's nth equal call stands for another run's nth, so a tool that is polled or draws a number
    gives the same series.
    """
    run, here = scope.run, (scope.step, slot)
    permissions = run.policy.permissions
    if permissions is None and not (run.policy.replay_only or run.policy.took_over):
        return
    own = _by_slot(scope, run.run, key)
    if run.policy.took_over:
        done = [each for each in own.get(here, ()) if each.inherited and each.status == "ok"]
        yield from [own[here][: own[here].index(done[-1]) + 1]] if done else []
        return
    if here in own and permissions and permissions.replay_tools:
        yield own[here]
    position = [*own, here].index(here)
    rivals = list(run.policy.rivals())
    for other in (*run.earlier_runs(), *rivals):
        calls = list(_by_slot(scope, other, key).values())
        if position < len(calls):
            attempts = calls[position]
            if other not in rivals or attempts[-1].instance == instance:
                yield attempts


def _by_slot(scope: NodeScope, run: str, key: str) -> dict[tuple[int, str], Attempts]:
    slots: dict[tuple[int, str], Attempts] = {}
    for event in scope.run.gateway.store.events.of(run, ToolEvent):
        if event.call == key:
            slots.setdefault((event.step, event.slot), []).append(event)
    return slots


class Earlier:
    """A call as another run made it, or this run in another attempt at its node."""

    def __init__(self, scope: NodeScope, attempts: Attempts) -> None:
        self._scope, self._run, self._store = scope, scope.run, scope.run.gateway.store
        ended = [each for each in attempts if each.status not in ("waiting", "stopped")]
        self._attempts, self._event = attempts, (ended or attempts)[-1]
        self.status = self._event.status
        self.source = self._event.source
        self.is_stubs = self.source == "stubbed"

    def check(self, code: str) -> None:
        """Raises Obstacle. It may ask the tool's own questions, as `interrupt` does."""
        if self.status in ("waiting", "stopped"):
            raise Obstacle("that call did not end")
        if self._event.code not in (None, code) and not self._run.policy.any_code:
            raise Obstacle("its code has changed")
        result = self._value(self._event, lost := list[str]())
        if lost and not self._has_raised:
            raise Obstacle(f"it holds a {lost[0]}, which cannot be stored")
        calls = self._inner_calls()
        if any(not is_whole(call.finish) for call in calls):
            raise Obstacle("its own call of a model failed")
        if not self._run.policy.replay_only:
            if any(map(self._would_differ, calls)):
                raise Obstacle("it calls a model, and this run's request would differ")
            if any(not isinstance(each, ToolMessage) for each in _messages_in(result)):
                raise Obstacle("it holds messages from that run's state")
        self._ask_its_questions()

    def again(self, call_id: str | None) -> Any:
        """Its result or its error, with what it did inside the run."""
        for call in self._inner_calls():
            self._count_again(call)
        changes = self._store.events.of(self._event.run, MemoryChange, step=self._event.step)
        puts = [
            PutOp(*self._value(each)[:3])
            for each in changes
            if self._event.use in each.inside_tools
        ]
        if puts and (memory := get_store()):
            memory.batch(puts)
        value = self._value(self._event)
        if not self._has_raised:
            return _readdressed(value, call_id)
        errors = [each for each in reversed(value or ()) if isinstance(each, Exception)]
        raise errors[0] if errors else RuntimeError(self._event.result)

    @property
    def _has_raised(self) -> bool:
        return self._event.value is None or self._event.raised

    def _value(self, event: Event, lost: list[str] | None = None) -> Any:
        return self._store.events.value(event, lost, fork=self._run.run)

    def _inner_calls(self) -> list[CallRecord]:
        calls = self._store.calls.of(self._event.run, step=self._event.step)
        return [call for call in calls if self._event.use in call.details.get("inside_tools", ())]

    def _ask_its_questions(self) -> None:
        """The result holds if each `interrupt()` in the tool gets the answer that it got then."""
        waits = [each for each in self._attempts if each.status == "waiting"]
        answers = self._event.answers
        asked = {len(w.answers): self._value(w) for w in waits}
        questions = [asked.get(number) for number in range(len(answers))]
        if (waits and not answers) or not all(isinstance(each, Interrupt) for each in questions):
            raise Obstacle("it asks a question, and the answer may differ")
        before = self._scope.questions.asked
        for question, answer in zip(questions, answers, strict=True):
            if arguments_key(_ask(question)) != answer:
                self._scope.questions.rewind(before)  # The tool itself will ask now.
                raise Obstacle("its question got another answer")

    def _would_differ(self, call: CallRecord) -> bool:
        if not protocol_of(call.request).generates:
            return False
        if self._run.policy.sample:
            return True
        if self._event.variant == self._run.variant_key:
            return False
        used = call.details.get("used") or varied(call.request, self._run.variant, call.node).used
        return bool(used)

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
            details={**call.details, "inside_tools": list(INSIDE_TOOLS.get())},
        )


def _ask(question: Any) -> Any:
    schema = getattr(question, "response_schema", None)
    return interrupt(question.value, **({"response_schema": schema} if schema else {}))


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
