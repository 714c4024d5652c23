"""LangGraph's checkpoints, kept in the store."""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)

from workbench.store import tables
from workbench.store.records import CheckpointRecord
from workbench.store.tables import checkpoints
from workbench.store.values import Values

_IN_GRAPH = (
    sa.select(checkpoints)
    .where(checkpoints.c.run == sa.bindparam("run"), checkpoints.c.ns == sa.bindparam("ns"))
    .order_by(checkpoints.c.id.desc())
)
_LATEST = _IN_GRAPH.limit(1)
_BY_ID = _IN_GRAPH.where(checkpoints.c.id == sa.bindparam("id"))
_WRITES = sa.select(tables.writes).where(
    *(tables.writes.c[name] == sa.bindparam(name) for name in ("run", "ns", "checkpoint"))
)


class Saver(BaseCheckpointSaver[int]):
    """A checkpoint saver whose async methods work in place: a write is quicker than a thread."""

    def __init__(self, values: Values) -> None:
        super().__init__()
        self.values = values
        self.store = values.store
        self.step = 0

    def run_of(self, config: RunnableConfig) -> str:
        return str(config["configurable"]["thread_id"])

    def step_of(self, ns: str, metadata: CheckpointMetadata | None) -> int:
        """The run's step that a checkpoint, or else a task's writes, belongs to."""
        return self.step

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        place = {**self._place(config), "id": config["configurable"].get("checkpoint_id")}
        rows = self.store.rows(_BY_ID if place["id"] else _LATEST, place)
        return self.load(rows[0], config["configurable"].get("thread_id")) if rows else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        query = sa.select(checkpoints).order_by(checkpoints.c.id.desc())
        asked = config["configurable"] if config else {}
        if config:
            query = query.where(checkpoints.c.run == self.run_of(config))
        for key, column in (("checkpoint_ns", "ns"), ("checkpoint_id", "id")):
            if asked.get(key) is not None:
                query = query.where(checkpoints.c[column] == asked[key])
        if before:
            query = query.where(checkpoints.c.id < before["configurable"]["checkpoint_id"])
        rows = self.store.rows(query)
        if filter:
            described = ((row, self.values.get(row.body)["metadata"]) for row in rows)
            rows = [row for row, metadata in described if filter.items() <= metadata.items()]
        return (self.load(row, asked.get("thread_id")) for row in rows[:limit])

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        place = self._place(config)
        ns = place["ns"]
        body: dict[str, Any] = {**checkpoint, "metadata": metadata}
        values = body.pop("channel_values")
        with self.values.writing():
            # Every value, not just `new_versions`: a node may have changed one in place.
            row = {
                **place,
                "id": checkpoint["id"],
                "parent": config["configurable"].get("checkpoint_id"),
                "step": self.step_of(ns, metadata),
                "body": self.values.codec.dumps(body),
                "channels": {
                    name: self.values.put_field(name, value, (ns, name))
                    for name, value in values.items()
                },
            }
            self.store.add(checkpoints, row, replace=True)
        return _address(config["configurable"].get("thread_id"), ns, checkpoint["id"])

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        place = self._place(config)
        task = {
            **place,
            "checkpoint": config["configurable"]["checkpoint_id"],
            "task": task_id,
            "path": task_path,
            "step": self.step_of(place["ns"], None),
        }
        with self.values.writing():
            rows = [
                {
                    **task,
                    "position": WRITES_IDX_MAP.get(channel, position),
                    "channel": channel,
                    "value": self.values.put(value, None if channel in WRITES_IDX_MAP else channel),
                }
                for position, (channel, value) in enumerate(writes)
            ]
            self.store.add(tables.writes, [row for row in rows if row["position"] >= 0])
            self.store.add(
                tables.writes, [row for row in rows if row["position"] < 0], replace=True
            )

    def delete_thread(self, thread_id: str) -> None:
        with self.store.transaction():
            for table in (checkpoints, tables.writes):
                self.store.write(table.delete().where(table.c.run == thread_id))
        self.values.forget()

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self.get_tuple(config)

    async def alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[CheckpointTuple]:
        for saved in self.list(*args, **kwargs):
            yield saved

    async def aput(self, *args: Any, **kwargs: Any) -> RunnableConfig:
        return self.put(*args, **kwargs)

    async def aput_writes(
        self, config: RunnableConfig, writes: Any, task_id: str, task_path: str = ""
    ) -> None:
        self.put_writes(config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        self.delete_thread(thread_id)

    def load(
        self, row: CheckpointRecord | sa.Row[Any], thread: str | None = None
    ) -> CheckpointTuple:
        thread = thread or row.run
        body = self.values.get(row.body)
        metadata = body.pop("metadata")
        body["channel_values"] = {name: self.values.get(ref) for name, ref in row.channels.items()}
        pending = self.store.rows(_WRITES, {"run": row.run, "ns": row.ns, "checkpoint": row.id})
        pending.sort(key=lambda write: (write.path, write.task, write.position))
        return CheckpointTuple(
            _address(thread, row.ns, row.id),
            body,
            metadata,
            _address(thread, row.ns, row.parent) if row.parent else None,
            [(write.task, write.channel, self.values.get(write.value)) for write in pending],
        )

    def _place(self, config: RunnableConfig) -> dict[str, Any]:
        return {"run": self.run_of(config), "ns": config["configurable"].get("checkpoint_ns", "")}


def _address(thread: str | None, ns: str, checkpoint: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": ns, "checkpoint_id": checkpoint}}
