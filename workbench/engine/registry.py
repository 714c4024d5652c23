"""The runs that one bench has open. Each has one driver, wherever it is reached from."""

import threading
from weakref import WeakValueDictionary

from workbench import loop
from workbench.engine import creation, unstored
from workbench.engine.driver import Driver
from workbench.engine.program import Program
from workbench.history.history import History
from workbench.history.structure import Graph, GraphStructure
from workbench.models.gateway import Gateway
from workbench.variant import Variant


class Registry:
    """A driver lives while something uses it. What it was given lasts as long as the bench."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway, self.store = gateway, gateway.store
        self._drivers = WeakValueDictionary[str, Driver]()
        self._programs: dict[str, Program] = {}
        self._mutex = threading.RLock()

    def driver(self, run: str | History, graph: Graph | None = None) -> Driver:
        """The run's one driver. `graph` is for a run that has none yet."""
        history = run if isinstance(run, History) else History(self.store, run)
        with self._mutex:
            driver = self._drivers.get(history.id)
            if driver is None:
                driver = Driver(self.gateway, history, program=self._programs.get(history.id))
                self._drivers[history.id] = driver
                self._programs[history.id] = driver.program
            if graph is not None and driver.graph is None:
                driver.use(graph)
            return driver

    def fork(
        self,
        parent: Driver,
        at: int | None,
        variant: Variant | None,
        graph: Graph | None,
        again: str = "",
    ) -> Driver:
        structure = None if graph is None else GraphStructure.of(graph)
        history = creation.fork(parent.history, at, variant, structure, again)
        self._programs[history.id] = parent.program.copy()
        fork = self.driver(history)
        if graph is not None:
            fork.use(graph)
        for message in unstored.shared(history):
            fork.warn(message)
        if structure and (changes := parent.history.structure.differences(structure)):
            fork.warn(f"The fork goes on with a changed graph: {'; '.join(changes)}.")
        return fork

    def close(self) -> None:
        """Stop what is running, and let go of every graph."""
        for driver in list(self.gateway.drivers):
            driver.interrupt()
            loop.wait(driver.close())
        self.gateway.drivers.clear()
        self._programs.clear()
