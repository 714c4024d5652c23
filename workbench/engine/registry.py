"""The runs that one bench has open. Each has one driver, wherever it is reached from."""

import threading
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from langchain_core.runnables import RunnableConfig
from langgraph.store.base import BaseStore
from langgraph.types import Command

from workbench.common import loop
from workbench.engine import creation, policies, questions
from workbench.engine.driver import Driver
from workbench.engine.forks import fork as forking
from workbench.engine.forks import replacement
from workbench.engine.invocation import context_for
from workbench.engine.memory import stores
from workbench.engine.program import Program, own_copy
from workbench.history.history import History
from workbench.history.structure import Graph, GraphStructure
from workbench.models.gateway import Gateway
from workbench.models.policy import CallEdit, Policy
from workbench.variant.record import Variant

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
        self,
        graph: Graph,
        input: Any,
        *,
        variant: Variant | None = None,
        config: RunnableConfig | None = None,
        context: Any = None,
        store: BaseStore | stores.Snapshot | None = None,
        name: str | None = None,
        repeat: int = 0,
        after: History | None = None,
        like: History | None = None,
        owner: str | None = None,
        policy: Policy | None = None,
        orders: policies.Orders | None = None,
        program: Program | None = None,
    ) -> Driver:
        """A new run, which has yet to be prepared. It is real, unless `policy` says otherwise."""
        policy = policy or Policy()
        if policy.permissions:
            given = own_copy({"config": config, "context": context})
            config, context = given["config"], given["context"]
        history = creation.create(
            self.store,
            graph,
            input,
            variant=variant,
            config=config,
            context=context,
            name=name,
            repeat=repeat,
            after=after,
            like=like,
            owner=owner,
            graph_store=store,
            orders=orders,
        )
        if policy.permissions:
            creation.copy_live_values(history, {"input": history.origin.setup["input"]})
        self._programs[history.id] = replace(program or Program(), policy=policy)
        if store is None and after:
            store = self._programs.get(after.id, Program()).given.get("store")
        driver = self.driver(history, graph)
        driver.use(config=config, context=context, store=store)
        return driver

    def fork(
        self,
        parent: Driver,
        at: int | None,
        *,
        variant: Variant | None = None,
        graph: Graph | None = None,
        again: Collection[str] = (),
        edits: tuple[CallEdit, ...] = (),
    ) -> Driver:
        program = parent.program.for_fork(policies.of_fork(self.gateway, edits=edits))
        fork = self._fork(parent, at, program, variant, graph, again, None)
        for branch in fork.history.branches():  # Their views list the forks.
            if relative := self._drivers.get(branch.run.id):
                relative.listeners.notify()
        return fork

    def probe(
        self,
        parent: Driver,
        at: int,
        *,
        variant: Variant | None = None,
        graph: Graph | None = None,
        again: Collection[str] = (),
        sample: int = 0,
        writes: Mapping[str, Mapping[str, Any] | Command[Any]] | None = None,
        owner: str | None = None,
        replay_only: bool = False,
    ) -> Driver:
        """See `workbench.run.probe`."""
        replaced = replacement.as_commands(writes or {})
        policy = policies.of_fork(self.gateway, sample=sample)
        if replay_only:
            policy = replace(policy, earlier=None, replay_only=True, any_code=True)
        program = parent.program.for_fork(policy)
        program = replace(program, is_probe=True, replaced=replaced)
        with self.store.transaction():
            fork = self._fork(
                parent, at, program, variant, graph, again, owner or parent.history.id
            )
            answers = questions.answers_given(parent.history, after_step=at)
            if answers:
                fork.history.move(replace(fork.history.position(), prepared=answers))
        return fork

    def replay(
        self,
        source: Driver,
        *,
        after: History | None,
        variant: Variant | None,
        graph: Graph | None,
        sample: int,
        writes: Mapping[str, Mapping[str, Any] | Command[Any]] | None,
        owner: str,
    ) -> Driver:
        """See `workbench.run.replay`."""
        history, given = source.history, source.program.given
        code = graph or source.graph
        assert code is not None
        policy = policies.of_fork(self.gateway, sample=sample)
        policy = replace(policy, earlier=policy.earlier or (lambda: [history.id]))
        store = None
        if code.store is not None and "store" not in (after or history).origin.setup:
            store = stores.as_found_by(history, stores.snapshot(code.store))
        driver = self.start(
            code,
            history.setup("input"),
            variant=history.variant if variant is None else variant,
            config=given.get("config", history.setup("config")),
            context=given.get("context", history.setup("context")),
            store=store,
            repeat=history.origin.repeat,
            after=after,
            like=None if after else history,
            owner=owner,
            policy=policy,
            program=Program(is_probe=True, replaced=replacement.as_commands(writes or {})),
        )
        answers = questions.answers_given(history, after_step=0)
        driver.history.move(replace(driver.history.position(), prepared=answers))
        return driver

    def _fork(
        self,
        parent: Driver,
        at: int | None,
        program: Program,
        variant: Variant | None,
        graph: Graph | None,
        again: Collection[str],
        owner: str | None,
    ) -> Driver:
        source = parent.history
        structure = None if graph is None else GraphStructure.of(graph)
        if isinstance(variant, Variant) and (code := graph or parent.graph):
            context = program.given.get("context", source.setup("context"))
            context_for(code, context, variant)  # Refuse before anything is stored.
        history = forking.fork(
            source, at, variant=variant, structure=structure, again=again, owner=owner
        )
        self._programs[history.id] = program
        fork = self.driver(history)
        fork.use(graph)
        if structure and (changes := source.structure.differences(structure)):
            fork.warn(f"The fork goes on with a changed graph: {'; '.join(changes)}.")
        return fork

    def close(self) -> None:
        """Stop what is running, and let go of every graph."""
        for driver in list(self.gateway.drivers):
            driver.interrupt()
            loop.wait(driver.close())
        self.gateway.drivers.clear()
        self._programs.clear()
        OPEN.discard(self)
