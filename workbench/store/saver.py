"""LangGraph's checkpoints, kept in the store."""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)

from workbench.store.records import CheckpointRecord, WriteRecord
from workbench.store.values import Values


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
        asked = config["configurable"]
        run, ns = self.run_of(config), asked.get("checkpoint_ns", "")
        if id := asked.get("checkpoint_id"):
            saved = next(reversed(self.store.checkpoints.of(run, ns=ns, id=id)), None)
        else:
            saved = self.store.checkpoints.latest(run, ns)
        return self.load(saved, asked.get("thread_id")) if saved else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        asked = config["configurable"] if config else {}
        if config:
            ns, id = asked.get("checkpoint_ns"), asked.get("checkpoint_id")
            found = self.store.checkpoints.of(self.run_of(config), ns=ns, id=id)
        else:
            found = self.store.checkpoints.all()
        if before:
            found = [each for each in found if each.id < before["configurable"]["checkpoint_id"]]
        if filter:
            described = ((each, self.values.get(each.body)["metadata"]) for each in found)
            found = [each for each, metadata in described if filter.items() <= metadata.items()]
        newest_first = found[::-1]
        return (self.load(each, asked.get("thread_id")) for each in newest_first[:limit])

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        ns = config["configurable"].get("checkpoint_ns", "")
        body: dict[str, Any] = {**checkpoint, "metadata": metadata}
        values = body.pop("channel_values")
        with self.values.writing():
            # Every value, not just `new_versions`: a node may have changed one in place.
            channels = {
                name: self.values.put_field(name, value, (ns, name))
                for name, value in values.items()
            }
            record = CheckpointRecord(
                run=self.run_of(config),
                ns=ns,
                id=checkpoint["id"],
                parent=config["configurable"].get("checkpoint_id"),
                step=self.step_of(ns, metadata),
                body=self.values.codec.dumps(body),
                channels=channels,
            )
            self.store.checkpoints.put(record)
        return _address(config["configurable"].get("thread_id"), ns, checkpoint["id"])

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        ns = config["configurable"].get("checkpoint_ns", "")
        run, step = self.run_of(config), self.step_of(ns, None)
        with self.values.writing():
            records = [
                WriteRecord(
                    run=run,
                    ns=ns,
                    checkpoint=config["configurable"]["checkpoint_id"],
                    task=task_id,
                    position=WRITES_IDX_MAP.get(channel, position),
                    step=step,
                    path=task_path,
                    channel=channel,
                    value=self.values.put(value, None if channel in WRITES_IDX_MAP else channel),
                )
                for position, (channel, value) in enumerate(writes)
            ]
            self.store.writes.put(records)

    def delete_thread(self, thread_id: str) -> None:
        self.store.checkpoints.drop_all(thread_id)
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

    def load(self, saved: CheckpointRecord, thread: str | None = None) -> CheckpointTuple:
        thread, read = thread or saved.run, self.values.get
        body = read(saved.body)
        metadata = body.pop("metadata")
        body["channel_values"] = {name: read(ref) for name, ref in saved.channels.items()}
        pending = self.store.writes.after(saved)
        return CheckpointTuple(
            _address(thread, saved.ns, saved.id),
            body,
            metadata,
            _address(thread, saved.ns, saved.parent) if saved.parent else None,
            [(write.task, write.channel, read(write.value)) for write in pending],
        )


def _address(thread: str | None, ns: str, checkpoint: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": ns, "checkpoint_id": checkpoint}}
