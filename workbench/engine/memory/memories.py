"""The stores and checkpointers of a run's graphs. A rehearsal writes to none of the user's."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import BaseStore

from workbench.engine.memory import stores
from workbench.history.history import History
from workbench.history.structure import Graph
from workbench.rehearsal import hold


class Memories:
    def __init__(
        self,
        history: History,
        graph: Graph,
        given: BaseStore | stores.Snapshot | None,
        copies: dict[int, Any] | None,
    ) -> None:
        """`copies` are a rehearsal's, of what inner graphs have, by id. A real run has None."""
        self._own, self._copies = graph.store, copies
        self.store = stores.store_for(history, graph, given, is_real=copies is None)

    def in_place_of(self, keeper: Any) -> Any:
        if self._copies is None or keeper is self.store:
            return keeper
        if not isinstance(keeper, BaseStore | BaseCheckpointSaver):
            return keeper
        if keeper is self._own:
            return self.store
        if type(keeper).__module__.startswith("workbench."):
            return keeper
        # LangGraph may hand over a shallow copy of a checkpointer, around the same storage.
        key = id(getattr(keeper, "storage", getattr(keeper, "conn", keeper)))
        if key not in self._copies:
            with hold.lifted():
                self._copies[key] = (
                    stores.copy_of(keeper) if isinstance(keeper, BaseStore) else _Overlay(keeper)
                )
        return self._copies[key]


class _Overlay(InMemorySaver):
    """A thread begins as the user's checkpointer has it, and goes on in memory."""

    def __init__(self, base: Any) -> None:
        super().__init__(serde=base.serde)
        self._base = base

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with hold.lifted():
            return super().get_tuple(config) or self._taken_over(self._base.get_tuple(config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with hold.lifted():
            own = super().get_tuple(config)
            return own or self._taken_over(await self._base.aget_tuple(config))

    def _taken_over(self, saved: CheckpointTuple | None) -> CheckpointTuple | None:
        """A later checkpoint holds only the values that changed, so the first must be here too."""
        if saved:
            versions = saved.checkpoint["channel_versions"]
            self.put(saved.config, saved.checkpoint, saved.metadata, versions)
        return saved

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self._base.get_next_version(current, channel)
