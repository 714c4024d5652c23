"""Starting a run where the graph's own checkpointer has a thread. That one is only read."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.types import Command

from workbench.common import loop
from workbench.engine.tasks import internals
from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.history.structure import Graph, GraphStructure
from workbench.store.saver import Saver

EARLIER = -2  # the step of checkpoints that a run takes over from its thread
Thread = dict[str, CheckpointTuple]  # the checkpoint to go on from, by namespace


def resumes(input: Any) -> bool:
    """Whether this input carries on a thread's unfinished work."""
    return input is None or isinstance(input, Command)


def read(graph: Graph, configurable: Mapping[str, Any], input: Any, *, follows: bool) -> Thread:
    own, thread_id = graph.checkpointer, configurable.get("thread_id")
    checkpoint_id = configurable.get("checkpoint_id")
    if configurable.get("checkpoint_ns") and checkpoint_id:
        raise WorkbenchError(
            "The config names a checkpoint inside a subgraph, where a run cannot start. Give the "
            "checkpoint_id of the outer graph's step, and leave out checkpoint_ns."
        )
    if follows or thread_id is None or not isinstance(own, BaseCheckpointSaver):
        if checkpoint_id:
            raise WorkbenchError(
                "To start from a checkpoint_id, give its thread_id and no after=, and compile the "
                "graph with the checkpointer that holds it. For a Run, use run.fork(at=...)."
            )
        return {}
    where: RunnableConfig = {"configurable": {"thread_id": str(thread_id)}}
    answers = isinstance(input, Command) and input.resume is not None

    async def read_async() -> Thread:
        thread = _choose([each async for each in own.alist(where)], checkpoint_id, answers)
        if thread:
            _fill(graph, thread[""], await internals.arestore_channels(graph, thread[""], own))
        return thread

    # An async saver's sync methods wait for the loop that made it, which may be waiting for us.
    with suppress(NotImplementedError):
        return loop.run_apart(read_async())
    thread = _choose(list(own.list(where)), checkpoint_id, answers)
    if thread:
        _fill(graph, thread[""], internals.restore_channels(graph, thread[""], own))
    return thread


def _choose(saved: list[CheckpointTuple], checkpoint_id: str | None, answers: bool) -> Thread:
    thread: Thread = {}
    oldest_first = sorted(saved, key=lambda each: each.checkpoint["id"])
    latest = {_namespace(each): each for each in oldest_first}
    if not checkpoint_id or (answers and latest and latest[""].checkpoint["id"] == checkpoint_id):
        return latest
    # As in LangGraph, the step after a named checkpoint runs again, with all its tasks.
    for each in oldest_first:
        remembers = ":" not in _namespace(each)
        if remembers and each.checkpoint["id"] <= checkpoint_id:
            questions = [w for w in each.pending_writes or () if w[1] == internals.INTERRUPT]
            thread[_namespace(each)] = each._replace(pending_writes=questions if answers else [])
    if "" not in thread or thread[""].checkpoint["id"] != checkpoint_id:
        raise WorkbenchError(
            f"The thread has no checkpoint {checkpoint_id!r}. "
            "graph.get_state_history(config) lists those that it has."
        )
    return thread


def _namespace(saved: CheckpointTuple) -> str:
    return str(saved.config["configurable"]["checkpoint_ns"])


def _fill(graph: Graph, saved: CheckpointTuple, channels: Mapping[str, Any]) -> None:
    """Write out the values that some channels leave to their saver to rebuild."""
    for name in GraphStructure.of(graph).merged:
        if channels[name].is_available():
            saved.checkpoint["channel_values"][name] = channels[name].get()


def take_over(history: History, thread: Thread, input: Any) -> None:
    saver = Saver(history.values)
    for namespace, saved in thread.items():
        seen = saved.checkpoint["versions_seen"].values()
        for versions in (saved.checkpoint["channel_versions"], *seen):
            # LangGraph's own savers count as "0003.random", and ours in whole numbers.
            versions.update({k: int(str(v).partition(".")[0]) for k, v in versions.items()})
        # Unfinished work inside a subgraph belongs to the run's first step.
        saver.step = (1 if namespace else 0) if resumes(input) else EARLIER
        place = {"thread_id": history.id, "checkpoint_ns": namespace}
        address = saver.put({"configurable": place}, saved.checkpoint, saved.metadata, {})
        saver.step = 1 if resumes(input) else EARLIER
        pending = saved.pending_writes or []
        for task in {write[0] for write in pending}:
            saver.put_writes(address, [write[1:] for write in pending if write[0] == task], task)
