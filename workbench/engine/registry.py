"""The runs that one bench has open. Each has one driver, wherever it is reached from."""

import threading
from dataclasses import replace
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from workbench.common import loop
from workbench.engine import chat, creation, policies, questions
from workbench.engine.driver import Driver
from workbench.engine.forks.direct_call import DirectCall
from workbench.engine.forks.fork import find_execution, forked
from workbench.engine.forks.observation import Observed, Observer
from workbench.engine.invocation import configurable_of, context_for, given_or_stored
from workbench.engine.memory import stores
from workbench.engine.setups import ForkSetup, Program, RunSetup, own_copy
from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.history.structure import Graph
from workbench.models.gateway import Gateway

OPEN = WeakSet["Registry"]()  # where `Variant.patch`, which is given no bench, finds runs


class Registry:
    """A driver lives while something uses it. What it was given lasts as long as the bench."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway, self.store = gateway, gateway.store
        self._drivers = WeakValueDictionary[str, Driver]()
        self._programs: dict[str, Program] = {}
        self._mutex = threading.RLock()
        OPEN.add(self)

    def graphs(self) -> dict[str, Graph]:
        """By run, oldest first. A run may have been deleted since."""
        return {run: each.graph for run, each in list(self._programs.items()) if each.graph}

    def driver(self, run: str | History, graph: Graph | None = None) -> Driver:
        """The run's one driver. `graph` is for a run that has none yet."""
        # An id is looked up even if its driver is here, since the run may have been deleted.
        history = History(self.store, self.store.runs.get(run).id) if isinstance(run, str) else run
        with self.store.transaction(), self._mutex:
            driver = self._drivers.get(history.id)
            if driver is None:
                driver = Driver(self.gateway, history, program=self._programs.get(history.id))
                self._drivers[history.id] = driver
                self._programs[history.id] = driver.program
        if graph is not None and driver.graph is None:
            driver.use(graph)
        return driver

    def start(
        self, graph: Graph, input: Any, setup: RunSetup, program: Program | None = None
    ) -> Driver:
        """A new run, which has yet to be prepared."""
        given: dict[str, Any] = {"config": setup.config, "context": setup.context}
        given = own_copy(given) if setup.policy.permissions else given
        history = creation.create(self.store, graph, input, replace(setup, **given))
        before = self._programs.get(setup.after.id) if setup.after else None
        memory = before.given.get("store") if before and setup.memory is None else setup.memory
        self._programs[history.id] = replace(program or Program(), policy=setup.policy)
        driver = self.driver(history, graph)
        driver.use(**given, store=memory)
        return driver

    def send(self, before: Driver, said: Any) -> Driver:
        """The next turn. It is a rehearsal if this one is."""
        history, setup = before.history, self._as(before)
        history.check_finished()
        if "thread_id" not in configurable_of(before.code, config := setup.config or {}):
            configurable = {**config.get("configurable", {}), "thread_id": history.id}
            setup = replace(setup, config={**config, "configurable": configurable})
        if before.scope.policy.permissions:
            memory = stores.as_left_by(history, before.code)
            policy, orders = policies.of_fork(self.gateway), policies.Orders([], [])
            setup = replace(setup, memory=memory, policy=policy, orders=orders)
        input = chat.as_input(said, history)
        driver = self.start(before.code, input, replace(setup, after=history))
        driver.program.breakpoints = dict(before.breakpoints)
        chat.hand_over(history.id, driver.history.id)
        return self._announced(driver)

    def replay(self, source: Driver, changes: ForkSetup, after: History | None) -> Driver:
        """A probe that is a new run on the input of `source`. It follows `after`, if given."""
        history, code = source.history, changes.graph or source.code
        policy = policies.of_fork(
            self.gateway, sample=changes.sample, replay_only=changes.replay_only
        )
        setup = replace(
            self._as(source),
            variant=changes.variant or history.variant,
            after=after,
            like=None if after else history,
            owner=changes.owner,
            policy=replace(policy, earlier=policy.earlier or (lambda: [history.id])),
        )
        if code.store is not None and "store" not in (after or history).origin.setup:
            setup = replace(setup, memory=stores.as_found_by(history, stores.snapshot(code.store)))
        program = Program(is_probe=True, replaced=changes.replaced)
        driver = self.start(code, history.setup("input"), setup, program)
        questions.prepare_answers(driver.history, like=history)
        return driver

    def _as(self, other: Driver) -> RunSetup:
        history = other.history
        config, context = (
            given_or_stored(other.program, history, part) for part in ("config", "context")
        )
        record = history.origin
        return RunSetup(history.variant, config, context, name=record.name, repeat=record.repeat)

    def fork(self, parent: Driver, setup: ForkSetup) -> Driver:
        source, before = parent.history, parent.program
        is_real = setup.takes_over and not parent.scope.policy.permissions
        given = dict(before.given) if is_real else own_copy(before.given)
        if setup.variant and (code := setup.graph or parent.graph):
            context = given.get("context", source.setup("context"))
            context_for(code, context, setup.variant)  # Refuse before anything is stored.
        with self.store.transaction():
            history = forked(source, setup, is_real=is_real)
            if setup.owner:
                questions.prepare_answers(history, like=source)
        policy = replace(policies.of_stored(self.gateway, history), sample=setup.sample)
        if setup.replay_only:
            tools: dict[str, Any] = {"runs_tools": True} if setup.runs_tools else {"any_code": True}
            policy = replace(policy, earlier=None, replay_only=True, **tools)
        self._programs[history.id] = Program(
            before.graph,
            dict(before.breakpoints),
            given,
            policy,
            is_probe=bool(setup.owner),
            replaced=setup.replaced,
        )
        fork = self.driver(history)
        fork.use(setup.graph)
        if changes := source.structure.differences(history.structure):
            fork.warn(f"The fork goes on with a changed graph: {'; '.join(changes)}.")
        if is_real:
            before.successor = history.id
            chat.hand_over(source.id, history.id)
        return fork if setup.owner else self._announced(fork)

    def discard(self, probe: Driver) -> None:
        """It blocks."""
        probe.interrupt()
        loop.wait(probe.close())
        self.store.delete([probe.history.id], shrink=False)
        del self._programs[probe.history.id]

    def observe(self, source: Driver, step: int) -> list[Observed]:
        """It blocks."""
        observer = Observer(source.history, step)
        setup = ForkSetup(owner=source.history.id, replay_only=True, replaced=observer.replacements)
        probe = (
            self.fork(source, replace(setup, at=step - 1))
            if step
            else self.replay(source, setup, None)
        )
        try:
            loop.wait(probe.advance(once=True) if step else probe.prepare())
        except Exception:
            if probe.history.status() != "failed":  # as a reducer may make it
                raise
        finally:
            self.discard(probe)
        return list(observer.seen.values())

    def call(self, source: Driver, node: str, step: int | None) -> dict[str, Any]:
        """The node's writes. It runs in the caller's thread."""
        execution, call = find_execution(source.history, node, step), DirectCall()
        setup = ForkSetup(
            execution.step - 1,
            again=[execution.task],
            owner=source.history.id,
            replay_only=True,
            runs_tools=True,
            replaced={str(execution.address): call.in_place_of},
        )
        probe = self.fork(source, setup)
        try:
            writes = call.run(loop.submit(probe.advance(once=True)))
            if writes is None:
                raise WorkbenchError(
                    f"{node!r} was not reached. {probe.history.position().message}"
                )
            return writes
        finally:
            self.discard(probe)

    def _announced(self, driver: Driver) -> Driver:
        """The views of its relatives list the branches."""
        for run in self.store.runs.family(driver.history.id):
            if relative := self._drivers.get(run.id):
                relative.listeners.notify()
        return driver

    def forget_deleted(self) -> None:
        for run in self._programs.keys() - set(self.store.runs.ids()):
            del self._programs[run]
            self.gateway.loaded.pop(run, None)
            if driver := self._drivers.pop(run, None):
                loop.wait(driver.close())

    def close(self) -> None:
        """Stop what is running, and let go of every graph."""
        for driver in list(self.gateway.drivers):
            driver.interrupt()
            loop.wait(driver.close())
        self.gateway.drivers.clear()
        self._programs.clear()
        OPEN.discard(self)
