"""One call of a tool or retriever: whether it runs, what stands in for it, and its record."""

import asyncio
import inspect
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp, GraphInterrupt

from workbench.common import loop
from workbench.models.policy import Hold, Stub
from workbench.models.request import key_of
from workbench.models.scope import INSIDE_TOOLS, NodeScope, Stopped
from workbench.rehearsal import hold, marks
from workbench.rehearsal.replay import Earlier, Obstacle, attempts_at
from workbench.rehearsal.sameness import arguments_key, code_key, instance_key
from workbench.store.encoding.codec import Untracked
from workbench.store.events import ToolEvent

LONGEST_RESULT = 20_000  # characters that are kept as text, for display
POLL_SECONDS = 0.02
DONE = "Done."  # what the model is told of a tool that was skipped


@dataclass(frozen=True)
class ToolCall:
    tool: Any  # a LangChain tool, a retriever or a function
    name: str
    arguments: Any
    identity: Any = None  # whatever else tells this call from another with those arguments
    id: str | None = None  # that the model gave it
    is_switched_off: bool = False  # by the guard `side_effects`

    def __str__(self) -> str:
        if not isinstance(self.arguments, dict):
            return f"{self.name}({self.arguments!r:.100})"
        return f"{self.name}({', '.join(f'{k}={v!r:.100}' for k, v in self.arguments.items())})"


class ToolUse:
    """Use it as `with use.recorded(): use.result = ...`.

    Inside, do nothing if `use.source` is "replayed". Otherwise check the arguments, and call
    `use.stand_in` if there is one, or else the tool. Before that, `wait` or `await_turn` lets an
    equal call of another arm finish.
    """

    def __init__(self, scope: NodeScope, call: ToolCall) -> None:
        self._scope, self._run, self._call = scope, scope.run, call
        self._key = key_of(call.name, arguments_key(call.arguments), arguments_key(call.identity))
        scope.tool_calls[self._key] += 1
        # Tells a second call of one node from the same call in a node that runs again.
        self._slot = f"{scope.lane} {scope.node} {scope.tool_calls[self._key]}"
        self._place = f"{scope.step} {self._slot} {self._key}"
        self._id = uuid.uuid4().hex[:12]
        self._claim = self._run.group, self._key
        self._asked_before = scope.questions.asked
        self._obstacle = ""
        self.result: Any = None
        self.status = "ok"
        self.source, self.stand_in = self._decision()
        function = self.stand_in if self.source == "stubbed" else marks.function_of(call.tool)
        self._code, self._instance = code_key(function), instance_key(function)
        self._is_stubs_result = self.source == "stubbed"

    def _decision(self) -> tuple[str, Stub | None]:
        """For a call that has no earlier result."""
        name, effect = self._call.name, marks.effect_of(self._call.tool)
        permissions = self._run.policy.permissions
        if self._place in self._run.decisions:
            given = self._run.decisions[self._place]
            return ("stubbed", given) if given else ("real", None)
        if permissions and name in permissions.stubs:
            return "stubbed", permissions.stubs[name]
        if effect == "acts" and (permissions or self._call.is_switched_off):
            return "skipped", lambda *args, **kwargs: DONE
        if permissions is None or effect == "reads" or permissions.allows(name):
            return "real", None
        return "held", self._hold

    def _hold(self, *args: Any, **kwargs: Any) -> NoReturn:
        call, node = self._call, self._scope.node
        held = Hold("tool", call.name, node, f"call {call}", self._place, self._obstacle)
        hold.stop(self._scope, held)

    def call_stand_in(self, *args: Any, **kwargs: Any) -> Any:
        assert self.stand_in is not None
        try:
            inspect.signature(self.stand_in).bind(*args, **kwargs)
        except TypeError as error:  # That is no fault of the variant's.
            self.source, self._obstacle = (
                "held",
                f"Its stub does not take these arguments: {error}.",
            )
            self._hold()
        result = self.stand_in(*args, **kwargs)
        return loop.run_apart(result) if inspect.iscoroutine(result) else result

    def wait(self) -> None:
        holds_loop = loop.running_loop() is not None  # which the other call may need
        while not self._is_free() and not holds_loop:
            time.sleep(POLL_SECONDS)

    async def await_turn(self) -> None:
        while not self._is_free():
            await asyncio.sleep(POLL_SECONDS)

    def _is_free(self) -> bool:
        run = self._run
        if run.policy.permissions is None:
            return True
        if self._scope.stopped.is_set():
            raise Stopped
        holder = run.gateway.tools_under_way.setdefault(self._claim, run.run)
        return holder == run.run or holder not in (*run.earlier_runs(), *run.policy.rivals())

    @contextmanager
    def recorded(self) -> Iterator[None]:
        started, under_way = time.monotonic(), self._run.gateway.tools_under_way
        inside = INSIDE_TOOLS.set((*INSIDE_TOOLS.get(), self._id))
        try:
            with hold.lifted():
                self._look_back()
                yield
        except BaseException as error:
            self._record_failure(error, started)
            raise
        else:
            self._record_result(started)
        finally:
            INSIDE_TOOLS.reset(inside)
            if under_way.get(self._claim) == self._run.run:
                under_way.pop(self._claim, None)

    def _look_back(self) -> None:
        """Take the result of an equal earlier call, or raise its error."""
        run, is_skipped = self._run, self.source == "skipped"
        was_skipped = False
        for attempts in attempts_at(self._scope, self._key, self._slot, self._instance):
            earlier = Earlier(self._scope, attempts)
            was_skipped |= earlier.source == "skipped"
            if earlier.source == "skipped" or (earlier.is_stubs and not self._is_stubs_result):
                continue
            own_code = code_key(marks.function_of(self._call.tool))
            try:
                earlier.check(self._code if earlier.is_stubs else own_code)
            except Obstacle as obstacle:
                self._obstacle = f"Its earlier result does not hold, since {obstacle}."
                continue
            self.source, self.status = "replayed", earlier.status
            self._is_stubs_result = earlier.is_stubs
            self._code = self._code if earlier.is_stubs else own_code
            self.result = earlier.again(self._call.id)
            return
        if run.policy.replay_only and not (run.policy.runs_tools or (is_skipped and was_skipped)):
            why = self._obstacle or "It was not called like this before."
            raise run.missing(f"Node {self._scope.node!r} calls {self._call}. {why}", self._key)

    def _record_result(self, started: float) -> None:
        shown = self.result
        if isinstance(shown, ToolMessage):
            self.status = "error" if shown.status == "error" else self.status
            shown = shown.content
        self.status = "skipped" if self.source == "skipped" else self.status
        self._scope.record(self._event(shown, started), self.result)

    def _record_failure(self, error: BaseException, started: float) -> None:
        if self.source == "held" and not isinstance(error, Exception):
            return  # It never started.
        value: Any = None
        if isinstance(error, GraphBubbleUp):
            self.status = "waiting"
            value = (
                error.args[0][0] if isinstance(error, GraphInterrupt) and error.args[0] else None
            )
        elif isinstance(error, Exception):
            # Only the live one has all that a handler may read, such as a response.
            self.status, value = "error", [error, Untracked(error)]
        else:
            self.status = "stopped"
        self._scope.record(self._event(error, started, raised=True), value)

    def _event(self, shown: Any, started: float, *, raised: bool = False) -> ToolEvent:
        # A call that was to be held comes here if its arguments were refused first.
        source = "real" if self.source == "held" else self.source
        questions = self._scope.questions
        return ToolEvent(
            raised=raised,
            inside_tools=list(INSIDE_TOOLS.get()[:-1]),
            tool=self._call.name,
            arguments=self._call.arguments,
            result=str(shown)[:LONGEST_RESULT],
            status=self.status,
            source="stubbed" if self._is_stubs_result else source,
            seconds=time.monotonic() - started,
            only_reads=marks.effect_of(self._call.tool) == "reads",
            call=self._key,
            slot=self._slot,
            use=self._id,
            variant=self._run.variant_key,
            code=self._code,
            instance=self._instance,
            answers=list(map(arguments_key, questions.answers(self._asked_before))),
        )
