"""Drives a request's run until it comes to rest. The server and the workers both use this."""

import asyncio
import time
from dataclasses import replace

from workbench.engine import approvals
from workbench.engine.driver import Driver
from workbench.engine.setups import Program
from workbench.errors import ModelUnavailableError, RunBusyError, StoreError
from workbench.experiments import trial
from workbench.history.history import History
from workbench.history.outcome import outcome_of
from workbench.models.policy import Policy
from workbench.service.intake import Intake
from workbench.service.lifecycle import OPEN, lock_of
from workbench.service.telemetry import Trace, log
from workbench.store.events import ActEvent, GuardEvent, ToolEvent
from workbench.store.records import RequestFigures, RequestRecord

LONGEST_BACK_OFF = 30
RESERVED_SHARE = 0.3  # of the model's slots, for planners and reviewers


class Executor:
    def __init__(self, intake: Intake, timeout: float = 600) -> None:
        self.intake, self.store, self.timeout = intake, intake.store, timeout
        intake.registry.gateway.reserved_share = RESERVED_SHARE

    async def execute(self, run: str) -> float | None:
        """On the background loop. Returns the seconds after which to try again, if it must be."""
        requests = self.store.requests
        try:
            with self.store.locks.hold(lock_of(run), patience=0):
                request = requests.find(run)
                if request is None or request.state not in OPEN:  # It was deleted, or has ended.
                    return None
                running = requests.move(request, replace(request, state="running"))
                return await self._attempt(running) if running else None
        except (RunBusyError, StoreError) as error:
            log.warning("postponed", trace_id=run, reason=str(error))
            return 2
        except Exception as error:  # The queue would keep quiet about it.
            log.error("crashed", trace_id=run, exc_info=error)
            return LONGEST_BACK_OFF

    async def _attempt(self, request: RequestRecord) -> float | None:
        history = History(self.store, request.run)
        # Not through the registry, which would remember each run for as long as the worker lives.
        graph = self.intake.graphs.get(request.pipeline)
        # After an outage a task runs its node again, unless that has acted.
        program = Program(policy=Policy(notes_acts=True)) if request.kind == "task" else None
        driver = Driver(self.intake.registry.gateway, history, graph, program)
        with Trace(history, request) as trace:
            work = asyncio.create_task(_drive(driver, is_trial=request.kind == "trial"))
            seconds, timed_out = await self._watch(work, driver, trace, request.seconds)
            await driver.close()
            cause = None if work.cancelled() else work.exception()
            if isinstance(cause, RunBusyError | StoreError):
                raise cause
            error = _kind_of_failure(cause, timed_out)
            moved, delay = _afterwards(replace(request, error=error, seconds=seconds), history)
            if moved.state in ("done", "dead"):
                moved = replace(moved, figures=_figures(history))
            if self.store.requests.move(request, moved):
                trace.end(moved.state, cause or error)
        return delay

    async def _watch(
        self, work: asyncio.Task[None], driver: Driver, trace: Trace, seconds: float
    ) -> tuple[float, bool]:
        """Wait for `work` to end. Returns the request's seconds so far, and if they ran out."""
        while not work.done():
            started = time.monotonic()
            await asyncio.wait([work], timeout=min(1, self.timeout))
            calls = driver.streaming
            only_queued_for_the_model = calls and not any(call.sent for call in calls)
            if not only_queued_for_the_model:
                seconds += time.monotonic() - started
            if seconds > self.timeout and not work.done():
                work.cancel()
                await asyncio.wait([work])
                return seconds, True
            trace.follow(driver.step_under_way)
        return seconds, False


async def _drive(driver: Driver, *, is_trial: bool) -> None:
    history = driver.history
    if is_trial:  # Wherever it pauses, its experiment decides what follows.
        if history.status() not in ("finished", "waiting"):
            await driver.advance()
        return
    if not history.position().started:  # The first node may need an approval.
        await driver.prepare()
    while history.status() not in ("finished", "waiting"):
        if not approvals.waits(history, driver.graph):
            await driver.advance()


def _kind_of_failure(cause: BaseException | None, timed_out: bool) -> str | None:
    if isinstance(cause, approvals.Declined):
        return "declined"
    if cause:
        return "unavailable" if isinstance(cause, ModelUnavailableError) else "failed"
    return "timeout" if timed_out else None


def _afterwards(request: RequestRecord, history: History) -> tuple[RequestRecord, float | None]:
    """The request after an attempt, and the seconds until the next one if there will be one."""
    if request.error is None:
        has_ended = history.status() == "finished" or request.kind == "trial"
        return replace(request, state="done" if has_ended else "waiting"), None
    may_wait = request.error == "unavailable" and request.kind != "thread"
    if may_wait and not _may_have_acted(history):
        age = time.time() - request.created
        return replace(request, state="queued"), min(LONGEST_BACK_OFF, 1 + age / 4)
    return replace(request, state="dead", failures=request.failures + 1), None


def _may_have_acted(history: History) -> bool:
    """Whether a node that did not finish has acted, or called a tool that may have."""
    step = history.step + 1
    finished = {each.task for each in history.executions(step=step, status="finished")}
    calls = (call for call in history.events(ToolEvent, step=step) if not call.only_reads)
    return any(act.task not in finished for act in (*calls, *history.events(ActEvent, step=step)))


def _figures(history: History) -> RequestFigures:
    position = history.position()
    tools = [call.status for call in history.events(ToolEvent)]
    return RequestFigures(
        success=position.status == "finished" and outcome_of(history) == "complete",
        tokens=trial.tokens_of(history),
        tool_calls=len(tools),
        tool_failures=tools.count("error"),
        loops_stopped=sum(each.action == "stopped loop" for each in history.events(GuardEvent)),
        writes=sum(len(step.writes) for step in history.executions()),
    )
