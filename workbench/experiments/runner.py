"""Runs the trials of a plan, and keeps each as it ends."""

import asyncio
import sys
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import suppress
from itertools import product
from typing import Any, Protocol

import sqlalchemy as sa
from tqdm import tqdm

from workbench import loop
from workbench.engine import creation
from workbench.engine.driver import Driver
from workbench.engine.registry import Registry
from workbench.errors import RunBusyError, StoreError, WorkbenchError, WorkbenchWarning
from workbench.experiments import trial
from workbench.experiments.plan import Plan
from workbench.history.history import History
from workbench.models.wire import Unreachable
from workbench.store.tables import experiments, trials
from workbench.store.values import Values

# With many runs waiting at once, the gate can send calls that share a prefix one after another.
IN_FLIGHT = 32
BACK_OFF = (0.5, 1, 2, 4)  # seconds. A busy server is no fault of the variant's.
Key = tuple[str, int, int]  # variant, case, repeat


class Workers(Protocol):
    async def _execute(self, run: History, graph: Any) -> None:
        """Have a stored run of `graph` driven elsewhere, until it comes to rest."""


class Runner:
    def __init__(
        self,
        registry: Registry,
        plan: Plan,
        name: str | None,
        budget: int | None,
        workers: Workers | None,
    ) -> None:
        self.registry, self.plan = registry, plan
        self.gateway, self.store = registry.gateway, registry.store
        self.budget, self.workers = budget, workers
        if workers and (plan.node or len(set(plan.graphs.values())) > 1):
            raise WorkbenchError("Workers run whole graphs that they serve, under Variants alone.")
        self.id = self._find_or_add(name)
        rows = self.store.rows(sa.select(trials).filter_by(experiment=self.id))
        self.begun = {(row.variant, row.case, row.repeat): row.run for row in rows}
        self.done = {(row.variant, row.case, row.repeat) for row in rows if row.result}
        self.spent = sum(_known_spending(row.result) for row in rows if row.result)
        self.drivers: set[Driver] = set()
        self.notices: dict[str, None] = {}
        self.stopping = False

    def _find_or_add(self, name: str | None) -> str:
        fingerprint, values = self.plan.fingerprint(name), Values(self.store)
        unfinished = sa.select(experiments.c.id).filter_by(
            fingerprint=fingerprint, status="unfinished"
        )
        with values.writing():
            if rows := self.store.rows(unfinished):
                return str(rows[-1].id)
            row = {"id": creation.new_id(), "name": name, "created": time.time()}
            row |= {"fingerprint": fingerprint, "status": "unfinished"}
            self.store.add(experiments, {**row, "plan": values.put(self.plan.as_data())})
        return str(row["id"])

    def run(self) -> None:
        plan = self.plan
        count = len(plan.variants) * len(plan.cases) * plan.repeats
        self.gateway.digests.clear()
        # Text, since a widget would be saved as an error. A notebook shows stderr in red.
        out = sys.stdout if "ipykernel" in sys.modules else sys.stderr
        looks: dict[str, Any] = {"unit": "run", "delay": 2, "leave": False, "smoothing": 0}
        bar = tqdm(total=count, initial=len(self.done), file=out, **looks)
        with self.store.locks.hold(f"Experiment {self.id}"), bar:
            work = loop.submit(self._all())
            try:
                while not wait([work], timeout=0.5).done:
                    bar.set_postfix_str(f"{self.spent:,} tokens spent", refresh=False)
                    bar.update(len(self.done) - bar.n)
                work.result()
            except KeyboardInterrupt:
                self._stop()
                with suppress(Exception):
                    work.result(timeout=10)
                raise
        if len(self.done) == count:
            self.store.write(experiments.update().filter_by(id=self.id).values(status="finished"))
        for notice in self.notices:
            warnings.warn(notice, WorkbenchWarning, stacklevel=3)

    def _stop(self) -> None:
        self.stopping = True
        for driver in list(self.drivers):
            driver.interrupt()

    def _keys(self) -> Iterator[Key]:
        """Case by case, so that whatever is finished can be paired."""
        for case in range(len(self.plan.cases)):
            if self.budget is not None and self.spent >= self.budget:
                return
            for repeat, variant in product(range(self.plan.repeats), self.plan.variants):
                if (variant, case, repeat) not in self.done and not self.stopping:
                    yield variant, case, repeat

    async def _all(self) -> None:
        keys = self._keys()

        async def work() -> None:
            try:
                for key in keys:
                    await self._one(key)
            except BaseException:
                self._stop()
                raise

        # A node's own timeout would count the queue, and a budget cannot recall runs in flight.
        nodes = [node for graph in self.plan.graphs.values() for node in graph.nodes.values()]
        hurried = self.budget is not None or any(getattr(node, "timeout", None) for node in nodes)
        width = self.gateway.gate.slots if hurried else max(IN_FLIGHT, 2 * self.gateway.gate.slots)
        for error in await asyncio.gather(*(work() for _ in range(width)), return_exceptions=True):
            if isinstance(error, Unreachable):
                raise Unreachable(f"{error} The same compare() goes on from the finished cases.")
            if error:
                raise error

    async def _one(self, key: Key) -> None:
        plan, (variant, case, repeat) = self.plan, key
        place = {"experiment": self.id, "variant": variant, "case": case, "repeat": repeat}
        if key in self.begun:
            history = History(self.store, self.begun[key])
        else:
            with self.store.transaction():
                history = creation.create(
                    *(self.store, plan.graphs[variant], plan.inputs[variant][case]),
                    variant=plan.variants[variant],
                    config=plan.config,
                    context=plan.context,
                    name=f"{variant} · case {case}",
                    repeat=repeat,
                )
                self.store.add(trials, {**place, "run": history.id})
        if self.workers:
            await self.workers._execute(history, plan.graphs[variant])
        else:
            await self._drive(self.registry.driver(history, plan.graphs[variant]))
        position = history.position()
        if self.stopping and position.status != "finished":
            return
        result: dict[str, Any] = {**trial.measured(history, position), "scores": {}, "errors": {}}
        if position.status == "finished" and plan.scorers:
            given = (self.gateway, history, plan.scorers, plan.cases[case])
            result |= await asyncio.to_thread(trial.scored, *given)
        row = {**place, "run": history.id, "result": result, "rating": None}
        self.store.add(trials, row, replace=True)
        self.done.add(key)
        self.spent += _known_spending(result)

    async def _drive(self, driver: Driver) -> None:
        driver.use(config=self.plan.config, context=self.plan.context)
        driver.scope.back_off = BACK_OFF
        self.drivers.add(driver)
        try:
            await driver.advance()
        except (StoreError, RunBusyError, Unreachable):  # None of these is the variant's fault.
            raise
        except Exception as error:
            if driver.history.status() != "failed" and not isinstance(error, WorkbenchError):
                raise
        finally:
            self.drivers.discard(driver)
            self.notices |= dict.fromkeys(driver.pending_warnings)
            driver.pending_warnings.clear()
            driver.scope.back_off = ()
            await driver.close()


def _known_spending(result: dict[str, Any]) -> int:
    live = [part for part in result["usage"] if part["live"]]
    return sum((part["input_tokens"] or 0) + (part["output_tokens"] or 0) for part in live)
