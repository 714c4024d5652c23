"""Drives a request's run until it comes to rest. The server and the workers both use this."""

import asyncio
import time
from typing import Any

from workbench.engine.driver import Driver
from workbench.errors import ModelUnavailableError, RunBusyError, StoreError
from workbench.experiments import trial
from workbench.history import plain
from workbench.history.history import History, Row
from workbench.service.desk import OPEN, Desk, Unknown, find, move
from workbench.service.telemetry import Trace, log
from workbench.store import tables

ATTEMPTS = 3
LONGEST_BACK_OFF = 30


class Executor:
    def __init__(self, desk: Desk, timeout: float = 600) -> None:
        self.desk, self.store, self.timeout = desk, desk.store, timeout

    async def execute(self, run: str) -> float | None:
        """On `workbench.loop`. Returns the seconds after which to try again, if it must be."""
        try:
            with self.store.locks.hold(f"Request {run}", patience=0):
                row = find(self.store, run)
                if row.state not in OPEN or not move(self.store, row, "running"):
                    return None
                return await self._attempt(find(self.store, run))
        except Unknown:  # It was deleted.
            return None
        except (RunBusyError, StoreError) as error:
            log.warning("postponed", trace_id=run, reason=str(error))
            return 2
        except Exception as error:  # The queue would keep quiet about it.
            log.error("crashed", trace_id=run, exc_info=error)
            return LONGEST_BACK_OFF

    async def _attempt(self, row: Row) -> float | None:
        history = History(self.store, row.run)
        driver = Driver(self.desk.bench._gateway, history, self.desk.graphs.get(row.pipeline))
        seconds, error = row.seconds, None
        with Trace(history, row) as trace:
            work = asyncio.create_task(self._drive(driver))
            while not work.done():
                started, calls = time.monotonic(), driver.scope.streaming
                await asyncio.wait([work], timeout=min(1, self.timeout))
                if not calls or any(call.sent for call in calls):  # Waiting for a turn is free.
                    seconds += time.monotonic() - started
                if seconds > self.timeout and not work.done():
                    error = "timeout"
                    work.cancel()
                    await asyncio.wait([work])
                trace.follow(driver.launch.step if driver.launch else None)
            await driver.close()
            cause = None if work.cancelled() else work.exception()
            if isinstance(cause, RunBusyError | StoreError):
                raise cause
            if cause:
                error = "unavailable" if isinstance(cause, ModelUnavailableError) else "failed"
            state, delay, failures = self._next(row, history, error)
            figures = _figures(history) if state in ("done", "dead") else None
            columns = {"error": error, "failures": failures, "seconds": seconds, "figures": figures}
            if move(self.store, row, state, **columns):
                trace.end(state, cause or error)
        return delay

    async def _drive(self, driver: Driver) -> None:
        driver.breakpoints.clear()  # Nobody is here to go on from one.
        while driver.history.status() not in ("finished", "waiting"):
            await driver.advance()

    def _next(self, row: Row, history: History, error: str | None) -> tuple[str, float | None, int]:
        if error is None:
            return "done" if history.status() == "finished" else "waiting", None, row.failures
        if error == "unavailable" and row.kind != "thread":  # No fault of the task's.
            return (
                "queued",
                min(LONGEST_BACK_OFF, 1 + (time.time() - row.created) / 4),
                row.failures,
            )
        failures = row.failures + 1
        if error == "failed" and row.kind == "task" and failures < ATTEMPTS:
            return "queued", failures**2, failures
        return "dead", None, failures


def _figures(history: History) -> dict[str, Any]:
    position, events = history.position(), history.rows(tables.events)
    tools = [event.data["status"] for event in events if event.kind == "tool"]
    return {
        "success": position.status == "finished"
        and plain.outcome_of(position.output) not in plain.SHORT_OF_COMPLETE,
        "tokens": trial.tokens_of(history),
        "tool_calls": len(tools),
        "tool_failures": tools.count("error"),
        "loops_stopped": sum(event.data.get("action") == "stopped loop" for event in events),
        "writes": sum(len(step.writes) for step in history.executions()),
    }
