"""All that the engine knows of LangGraph's private names, but for the patches in `hooks`.

It covers every supported version. If a name is gone, stored runs can still be read, and
`check_names` refuses to run a graph.
"""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from importlib.metadata import version
from typing import Any, cast

from langchain_core.runnables import RunnableConfig, RunnableLambda, RunnableSequence
from langchain_core.runnables.config import run_in_executor
from langgraph.channels import BaseChannel, UntrackedValue
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    Checkpoint,
    CheckpointTuple,
    copy_checkpoint,
)
from langgraph.constants import END, START
from langgraph.graph.state import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import Item
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Interrupt, PregelExecutableTask, PregelTask

from workbench.engine.tasks.address import Part
from workbench.errors import WorkbenchError
from workbench.history.structure import Graph
from workbench.models.scope import Questions
from workbench.store.encoding.codec import Lost

Write = tuple[str, Any]  # channel, value
PendingWrite = tuple[str, str, Any]  # task, channel, value
AnyTask = PregelExecutableTask | PregelTask
Vectors = dict[str, list[float]]  # of one item of a LangGraph store, by the path of each text

# The names of channels are part of what LangGraph stores, so they do not change.
SENDS, RESULT = "__pregel_tasks", "__return__"
INTERRUPT, RESUME, ERROR = "__interrupt__", "__resume__", "__error__"
FAILURE_CHANNELS = (ERROR, "__error_source_node__")
_STATUS_CHANNELS = (*FAILURE_CHANNELS, INTERRUPT, RESUME)  # Any other write is a task's result.

_missing: ImportError | None = None
try:
    from langgraph._internal._config import DEFAULT_RECURSION_LIMIT, patch_configurable
    from langgraph._internal._constants import (
        CONFIG_KEY_READ,
        CONFIG_KEY_RESUME_MAP,
        CONFIG_KEY_RESUMING,
        CONFIG_KEY_SCRATCHPAD,
        CONFIG_KEY_SEND,
        PULL,
        PUSH,
        RESERVED,
    )
    from langgraph._internal._typing import MISSING
    from langgraph.graph.state import _control_branch
    from langgraph.pregel import _algo, _checkpoint
except ImportError as error:
    _missing = error


def unsupported(what: str) -> WorkbenchError:
    return WorkbenchError(
        f"The workbench cannot run graphs on langgraph {version('langgraph')}: {what}. Upgrade "
        "the workbench, or go back to the langgraph that you had. Stored runs can still be read."
    )


def check_names() -> None:
    if _missing:
        raise unsupported(str(_missing))


# Channels and writes


def is_route(channel: str) -> bool:
    return channel == SENDS or channel.startswith("branch:to:")


def is_control(channel: str) -> bool:
    """Whether a channel says what runs next, and so is no part of the blackboard."""
    return is_route(channel) or channel.startswith("join:")


def is_field(channel: str) -> bool:
    return not is_control(channel) and channel not in RESERVED and channel != RESULT


def control_writes(writes: Iterable[Write]) -> list[Write]:
    return [write for write in writes if is_control(write[0])]


def routes_of(writes: Iterable[Write]) -> list[str]:
    return [
        value.node if channel == SENDS else channel.rpartition(":")[2]
        for channel, value in control_writes(writes)
    ]


def count_gotos(result: Any) -> int:
    """How many routes a node chose itself, by what it returned."""
    return len(_control_branch(result))


def finished_tasks(writes: Iterable[PendingWrite]) -> set[str]:
    return {task for task, channel, _ in writes if channel not in _STATUS_CHANNELS}


def open_questions(writes: Sequence[PendingWrite]) -> dict[str, list[Interrupt]]:
    """By task. A task's last question stays among its writes after it has finished."""
    finished = finished_tasks(writes)
    return {
        task: list(asked)
        for task, channel, asked in writes
        if channel == INTERRUPT and task not in finished
    }


def emptied(channel: Any) -> BaseChannel[Any, Any, Any]:
    return cast(BaseChannel[Any, Any, Any], channel.from_checkpoint(MISSING))


def restore_channels(
    graph: Graph, saved: CheckpointTuple, saver: BaseCheckpointSaver[Any]
) -> Mapping[str, BaseChannel[Any, Any, Any]]:
    """Newer LangGraphs have channels that only their own saver can rebuild."""
    rebuild: Any = _checkpoint.channels_from_checkpoint
    takes_saver = "saver" in inspect.signature(rebuild).parameters
    source = {"saver": saver, "config": saved.config} if takes_saver else {}
    return cast(Mapping[str, Any], rebuild(graph.channels, saved.checkpoint, **source)[0])


async def arestore_channels(
    graph: Graph, saved: CheckpointTuple, saver: BaseCheckpointSaver[Any]
) -> Mapping[str, BaseChannel[Any, Any, Any]]:
    if rebuild := getattr(_checkpoint, "achannels_from_checkpoint", None):
        restored = await rebuild(graph.channels, saved.checkpoint, saver=saver, config=saved.config)
        return cast(Mapping[str, Any], restored[0])
    return restore_channels(graph, saved, saver)


# Tasks


def reads_blackboard(task: AnyTask) -> bool:
    """It does not if it is a Send, an error handler or a call of a `@task`."""
    return task.path[0] == PULL


def send_index(task: AnyTask) -> int | None:
    index = task.path[1]
    return index if task.path[0] == PUSH and isinstance(index, int) else None


def is_call(task: AnyTask) -> bool:
    """Whether it is a call of a `@task`, in the functional API."""
    return task.path[-1] is True


def has_timeout(task: PregelExecutableTask) -> bool:
    return getattr(task, "timeout", None) is not None


def checkpoint_of(task: PregelExecutableTask) -> str:
    """The id of the checkpoint from which the task starts."""
    by_namespace = task.config["configurable"].get("checkpoint_map") or {"": ""}
    return str(list(by_namespace.values())[-1])


def address_part(task: PregelExecutableTask) -> Part:
    # A node's second call of a subgraph has the namespace "outer:id|1".
    around = task.config["configurable"]["checkpoint_ns"].split("|")[-2:-1]
    call = int(around[0]) if around and around[0].isdigit() else 0
    number = cast(int, task.path[2]) if is_call(task) else send_index(task)
    return Part(call, task.config["metadata"]["langgraph_step"], task.name, number)


def lane_within_parent(task: PregelExecutableTask) -> str:
    """As stored calls have it, which is why a Send's is spelt so."""
    return str(task.path[:2]) if isinstance(task.path[1], int) else task.name


def start_subgraphs_afresh(task: PregelExecutableTask) -> None:
    task.config["configurable"][CONFIG_KEY_RESUMING] = False


def with_writes(task: PregelExecutableTask, command: Command[Any]) -> PregelExecutableTask:
    """The task with its node left out. It writes `command`, and its edges follow as usual."""
    values = dict(command.update or {})
    is_functional = RESULT in values or END in values  # Its writers would write a result too.

    def write(_: Any, config: RunnableConfig) -> Any:
        config["configurable"][CONFIG_KEY_SEND](list(values.items()))
        return values.get(RESULT) if is_functional else Command(goto=command.goto)

    node = RunnableLambda(write)
    alone = is_functional or not task.writers
    return replace(task, proc=node if alone else RunnableSequence(node, *task.writers))


def with_code(task: PregelExecutableTask, code: Callable[[Any], Any]) -> PregelExecutableTask:
    """The task with a function of its input in place of its node. Its edges follow as usual."""
    return replace(task, proc=in_sequence(RunnableLambda(code), *task.writers))


def in_sequence(*parts: Any) -> Any:
    return RunnableSequence(*parts) if len(parts) > 1 else parts[0]


def with_routers(
    task: PregelExecutableTask, change: Callable[[Any, Any], Any]
) -> PregelExecutableTask:
    """Its writers with `change(router, its map of answers to nodes)` in place of each router."""
    writers: list[Any] = list(map(copy, task.writers))
    for writer in writers:
        if branch := _branch_of(writer):
            branch = branch._replace(path=change(branch.path, branch.ends))
            writer.func, writer.afunc = branch._route, branch._aroute
    return replace(task, writers=writers)


def _branch_of(writer: Any) -> Any:
    branch = getattr(getattr(writer, "func", None), "__self__", None)
    return branch if hasattr(branch, "path") else None


def has_async_code(task: PregelExecutableTask) -> bool:
    """Whether the node or a router may run on the loop. A plain function gets a thread."""
    parts = [getattr(task.proc, "steps", [task.proc])[0]]
    parts += [branch.path for branch in map(_branch_of, task.writers) if branch]
    return not all(
        isinstance(part, Pregel)  # Its nodes are asked about one by one.
        or getattr(getattr(part, "afunc", None), "func", None) is run_in_executor
        for part in parts
    )


class TaskQuestions(Questions):
    """LangGraph matches a task's answers to its questions by counting."""

    def __init__(self, task: PregelExecutableTask) -> None:
        self._scratchpad = task.config["configurable"][CONFIG_KEY_SCRATCHPAD]
        self._asked = 0
        object.__setattr__(self._scratchpad, "interrupt_counter", self._count)

    def _count(self) -> int:
        self._asked += 1
        return self._asked - 1

    @property
    def asked(self) -> int:
        return self._asked

    def answers(self, since: int) -> list[Any]:
        return list(self._scratchpad.resume[since : self._asked])

    def rewind(self, to: int) -> None:
        self._asked = to


def read_with(task: PregelExecutableTask, edited: Mapping[str, Any]) -> None:
    """Have the task's routers see what they saw before, with these fields changed."""
    configurable = task.config["configurable"]
    read = configurable[CONFIG_KEY_READ]

    def read_edited(select: Any, fresh: bool = False) -> Any:
        if isinstance(select, str):
            return edited.get(select, read(select, fresh))
        return read(select, fresh) | {name: edited[name] for name in select if name in edited}

    configurable[CONFIG_KEY_READ] = read_edited


class Loop:
    """LangGraph's loop over the steps of one call of a graph or a subgraph."""

    def __init__(self, loop: Any) -> None:
        self._loop = loop

    @property
    def step(self) -> int:
        """LangGraph's number for the step that comes next."""
        return int(self._loop.step)

    @property
    def last_step(self) -> int:
        return int(self._loop.stop)

    @last_step.setter
    def last_step(self, step: int) -> None:
        self._loop.stop = step

    @property
    def recursion_limit(self) -> int:
        return int(self._loop.config["recursion_limit"])

    @property
    def is_unlimited(self) -> bool:
        # LangChain's agents set 9,999 or 10,000, by which they mean no limit.
        return self.recursion_limit in (DEFAULT_RECURSION_LIMIT, 9_999, 10_000)

    @property
    def status(self) -> str:
        return str(self._loop.status)

    @property
    def took_input(self) -> bool:
        return hasattr(self._loop, "_put_checkpoint_fut")

    @property
    def tasks(self) -> list[PregelExecutableTask]:
        return list(getattr(self._loop, "tasks", {}).values())

    @property
    def writes(self) -> list[PendingWrite]:
        """Those of the step under way."""
        return list(self._loop.checkpoint_pending_writes)

    @property
    def checkpoint(self) -> Checkpoint:
        return cast(Checkpoint, self._loop.checkpoint)

    async def wait_until_saved(self) -> None:
        saving: asyncio.Future[None] | None = getattr(self._loop, "_put_checkpoint_fut", None)
        if saving:
            await saving

    def limit_answers(self, is_answered: Callable[[Interrupt], bool]) -> None:
        """Or LangGraph would give an answer that a node has had to its next question too."""
        if answers := self._loop.config["configurable"].get(CONFIG_KEY_RESUME_MAP):
            asked = [each for group in open_questions(self.writes).values() for each in group]
            ids = answers.keys() & {each.id for each in asked if is_answered(each)}
            awaited = {CONFIG_KEY_RESUME_MAP: {id: answers[id] for id in ids}}
            self._loop.config = patch_configurable(self._loop.config, awaited)

    def keep_finished_tasks(self) -> None:
        """LangGraph 1.0 would run them again when a subgraph goes on in the middle of a step."""
        if hasattr(self._loop, "skip_done_tasks"):
            self._loop.skip_done_tasks = True

    def restore_untracked(self) -> None:
        """LangGraph starts them empty when it goes on from a checkpoint."""
        if self._loop.input is None:
            for name, value in self.checkpoint["channel_values"].items():
                channel = self._loop.channels.get(name)
                if isinstance(channel, UntrackedValue) and not isinstance(value, Lost):
                    channel.update([value])

    def plan(self, checkpoint: Checkpoint, step: int) -> list[PregelTask]:
        """The tasks that follow a checkpoint. It works even if they would refuse their input."""
        return self._prepare(checkpoint, step, for_execution=False)

    def prepare(self, checkpoint: Checkpoint, step: int) -> list[PregelExecutableTask]:
        return self._prepare(checkpoint, step, for_execution=True, store=self._loop.store)

    def _prepare(self, checkpoint: Checkpoint, step: int, **options: Any) -> list[Any]:
        loop = self._loop
        channels, managed = _checkpoint.channels_from_checkpoint(loop.specs, checkpoint)
        tasks = _algo.prepare_next_tasks(
            checkpoint, [], loop.nodes, channels, managed, loop.config, step, loop.stop, **options
        )
        return list(tasks.values())

    def redo_routes(
        self,
        before: Checkpoint,
        tasks: Sequence[PregelExecutableTask],
        writes: Mapping[str, list[Write]],
        after: Checkpoint,
    ) -> None:
        """Make `after` lead where it would if the tasks that followed `before` had written so."""
        checkpoint = copy_checkpoint(before)
        channels, _ = _checkpoint.channels_from_checkpoint(self._loop.specs, checkpoint)
        routes = {task: control_writes(written) for task, written in writes.items()}
        replay = [
            _algo.PregelTaskWrites(task.path, task.name, routes.pop(task.id, []), task.triggers)
            for task in tasks
        ]
        # What is left was written by error handlers.
        replay += [_algo.PregelTaskWrites((PUSH, id), "", routes[id], [PUSH]) for id in routes]
        next_version = self._loop.checkpointer_get_next_version
        _algo.apply_writes(checkpoint, channels, replay, next_version, self._loop.trigger_to_nodes)
        after["updated_channels"] = None  # LangGraph then looks at every node.
        for name in filter(is_control, channels):
            after["channel_values"].pop(name, None)
            if name in checkpoint["channel_versions"]:
                after["channel_versions"][name] = checkpoint["channel_versions"][name]
                if (value := channels[name].checkpoint()) is not MISSING:
                    after["channel_values"][name] = value


# Builders and stores


def builder_of_one_node(whole: Any, node: str, code: Any) -> StateGraph[Any, Any, Any, Any]:
    """A graph in which `code` stands for that node, with every field as its input and output."""
    alone: Any = StateGraph(whole.state_schema, whole.context_schema)
    for schema in whole.schemas:
        alone._add_schema(schema)
    everything = type("Blackboard", (), {})  # stands for all the schemas at once
    alone.schemas[everything] = copy(alone.channels)
    alone.input_schema = alone.output_schema = everything
    spec = replace(whole.nodes[node], runnable=code, ends=(), defer=False)
    if getattr(spec, "error_handler_node", None):
        spec.error_handler_node = None
    alone.nodes[node] = spec
    return cast(StateGraph[Any, Any, Any, Any], alone.add_edge(START, node).add_edge(node, END))


def vectors_of(store: InMemoryStore, item: Item) -> Vectors:
    return dict(store._vectors.get(item.namespace, {}).get(item.key, {}))


def insert_item(store: InMemoryStore, item: Item, vectors: Vectors) -> None:
    """Unlike `put`, it keeps the item's dates and asks no model for embeddings."""
    store._data[item.namespace][item.key] = item
    store._vectors[item.namespace][item.key] = dict(vectors)
