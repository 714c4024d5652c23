"""Checking an edit, and writing it into the run's latest checkpoint.

`update_state` is no use here: it goes through reducers, drops `goto`s and changes task ids. The
checkpoint is rewritten under its own id, so finished siblings and open questions stay valid.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, cast

from langchain_core.messages import BaseMessage
from langgraph._internal._constants import CONFIG_KEY_READ, PUSH, TASKS
from langgraph._internal._typing import MISSING
from langgraph.checkpoint.base import CheckpointTuple, copy_checkpoint
from langgraph.graph.message import add_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel._algo import PregelTaskWrites, apply_writes, prepare_next_tasks
from langgraph.pregel._checkpoint import channels_from_checkpoint
from langgraph.types import PregelExecutableTask, Send
from pydantic import BaseModel, ValidationError

from workbench.engine import unfinished
from workbench.engine.execution import is_control, is_route, routes_of
from workbench.engine.launch import Launch
from workbench.engine.validation import conform, hints
from workbench.errors import WorkbenchError, did_you_mean
from workbench.history.channels import TRANSCRIPT
from workbench.history.history import EDIT, History
from workbench.history.structure import Graph
from workbench.models.callbacks import WATCHER, Watcher
from workbench.models.scope import CURRENT, NodeScope, Stopped
from workbench.store import tables
from workbench.store.saver import Saver


class Edit:
    """An edit of the blackboard, worked out in memory. Nothing changes until `save`."""

    def __init__(self, graph: Graph, history: History, launch: Launch, step: int) -> None:
        self.graph, self.history, self.launch, self.step = graph, history, launch, step
        self.loop = launch.loop
        self.saver = Saver(history.values)
        self.head = self._load(step)
        self.values: dict[str, Any] = {}
        self.rerouted: dict[str, list[tuple[str, Any]]] = {}

    def _load(self, step: int) -> CheckpointTuple:
        return self.saver.load(cast(Any, self.history.checkpoint(step)))

    def replace(self, values: Mapping[str, Any]) -> None:
        if not isinstance(values, Mapping):
            raise WorkbenchError('An edit is a dict, such as {"topic": "coal"}.')
        for name in values:
            self.history.structure.check_field(name, " Nothing was changed.")
        state = self.history.state(self.step)
        dumps = self.history.values.codec.dumps
        for name, value in values.items():
            unchanged = name in state and dumps(value) == dumps(state[name])
            self.values[name] = value if unchanged else self._checked(name, value, state.get(name))
        schema = getattr(getattr(self.graph, "builder", None), "state_schema", None)
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            try:
                schema.model_validate({**state, **self.values}, by_name=True)
            except ValidationError as error:
                faults = [each for each in error.errors() if each["type"] != "missing"]
                if faults:
                    where = ".".join(map(str, faults[0]["loc"] or values))
                    raise WorkbenchError(
                        f"Field {where!r} is not valid: {faults[0]['msg']}. Nothing was changed."
                    ) from None
        checkpoint = self.head.checkpoint
        checkpoint["channel_values"].update(self.values)
        for name in self.values:
            checkpoint["channel_versions"].setdefault(name, 1)

    def _checked(self, name: str, value: Any, current: Any) -> Any:
        channel: Any = self.graph.channels[name]
        reducer = getattr(channel, "operator", None) or getattr(channel, "reducer", None)
        holds_messages = isinstance(current, list) and any(
            isinstance(item, BaseMessage) for item in current
        )
        merges_messages = "message" in getattr(reducer, "__name__", "")
        if holds_messages or merges_messages or isinstance(channel, TRANSCRIPT):
            try:
                if isinstance(value, list):
                    return add_messages([], value)
                raise ValueError(f"got {type(value).__name__}")
            except (ValueError, NotImplementedError, KeyError, TypeError) as error:
                cause = str(error).splitlines()[0]
                raise WorkbenchError(
                    f"Field {name!r} takes a list of messages: {cause}. Nothing was changed."
                ) from None
        return conform(name, value, channel.ValueType)

    def resend(self, task_id: str, payload: Any) -> None:
        task = self.loop.tasks.get(task_id)
        if task is None or task.path[0] != PUSH:
            raise WorkbenchError(
                f"{task_id!r} is not the id of a pending Send. See run.tasks(). Any other node "
                "reads the blackboard, which run.edit() changes."
            )
        sends, index = self.head.checkpoint["channel_values"][TASKS], cast(int, task.path[1])
        old = sends[index]
        if isinstance(old.arg, BaseModel):
            payload = conform(task.name, payload, type(old.arg))
        elif isinstance(old.arg, dict):
            payload = conform(task.name, payload, dict)
            schema = cast(Any, self.graph).builder.nodes[task.name].input_schema
            types = {**dict.fromkeys(old.arg, Any), **hints(schema)}
            for key in payload:
                if key not in types:
                    hint = did_you_mean(key, types)
                    raise WorkbenchError(f"The payload has no field {key!r}. {hint}")
            payload = {key: conform(key, value, types[key]) for key, value in payload.items()}
        sends[index] = Send(old.node, payload, timeout=old.timeout)

    async def reroute(self) -> None:
        """Ask the last step's routers again, and redo what followed from their answers."""
        if not isinstance(self.graph, CompiledStateGraph) or not self._changed():
            return
        if not self.history.checkpoint(self.step - 1):
            return
        before, edited = self._load(self.step - 1), self._changed(since_edits=True)
        rows = {row.task: row for row in self.history.rows(tables.steps, step=self.step)}
        checkpoint = copy_checkpoint(before.checkpoint)
        channels, tasks = self._tasks(before)
        written: dict[str, list[tuple[str, Any]]] = {}
        for task_id, channel, value in before.pending_writes or ():
            written.setdefault(task_id, []).append((channel, value))
        for task in tasks.values():
            routers = len(self.graph.builder.branches.get(task.name, ()))
            if not routers or task.id not in rows or rows[task.id].status != "finished":
                continue
            plain = sum(a == task.name and b != "__end__" for a, b in self.graph.builder.edges)
            routes = [n for n, (channel, _) in enumerate(written[task.id]) if is_route(channel)]
            theirs = routes[rows[task.id].gotos + plain :]
            task.writes.extend(w for n, w in enumerate(written[task.id]) if n not in theirs)
            configurable = task.config["configurable"]
            configurable[CONFIG_KEY_READ] = partial(_overlay, configurable[CONFIG_KEY_READ], edited)
            for router in task.writers[-routers:]:
                try:
                    with self._asking_again(task):
                        await router.ainvoke(self.history.read(rows[task.id].dropped), task.config)
                except Exception as error:
                    raise WorkbenchError(
                        f"With this edit, the router after {task.name!r} raises {error!r}. "
                        "Nothing was changed."
                    ) from error
            if self.launch.stopped.is_set():
                raise WorkbenchError("The edit was stopped. Nothing was changed.")
            dumps = self.history.values.codec.dumps
            if dumps(_control(task.writes)) != dumps(_control(written[task.id])):
                self.rerouted[task.id] = written[task.id] = list(task.writes)
        if not self.rerouted:
            return
        replay = [
            PregelTaskWrites(task.path, task.name, _control(written.pop(id, [])), task.triggers)
            for id, task in tasks.items()
        ]
        # What is left was written by error handlers.
        replay += [PregelTaskWrites((PUSH, k), "", _control(v), [PUSH]) for k, v in written.items()]
        next_version, triggers = self.saver.get_next_version, self.graph.trigger_to_nodes
        apply_writes(checkpoint, channels, replay, next_version, triggers)
        head = self.head.checkpoint
        head["updated_channels"] = None  # LangGraph then looks at every node.
        for name in filter(is_control, channels):
            head["channel_values"].pop(name, None)
            if name in checkpoint["channel_versions"]:
                head["channel_versions"][name] = checkpoint["channel_versions"][name]
                if (value := channels[name].checkpoint()) is not MISSING:
                    head["channel_values"][name] = value

    @contextmanager
    def _asking_again(self, task: PregelExecutableTask) -> Iterator[None]:
        """A router's model calls are part of the run. An unchanged one gets the reply it had."""
        launch = self.launch
        scope = NodeScope(launch.scope, self.step, task.name, task.id, launch.stopped, again=True)
        tokens = CURRENT.set(scope), WATCHER.set(Watcher())
        try:
            with suppress(Stopped):
                yield
        finally:
            CURRENT.reset(tokens[0])
            WATCHER.reset(tokens[1])

    def _changed(self, since_edits: bool = False) -> dict[str, Any]:
        """The fields that this edit changes or, with earlier ones, that differ from the step's."""
        old = self.history.refs(self.step)
        names = set(self.values)
        if since_edits:
            for row in reversed(self.history.rows(tables.steps, step=self.step, node=EDIT)):
                names |= set(row.writes) & set(self.history.structure.fields)
                old |= {name: row.input.get(name, "") for name in row.writes}
        new, values = self.head.checkpoint["channel_values"], self.history.values
        return {k: new[k] for k in names if not values.is_ref_of(old.get(k), new[k])}

    def _tasks(self, saved: CheckpointTuple) -> tuple[Any, Any]:
        channels, managed = channels_from_checkpoint(self.graph.channels, saved.checkpoint)
        step, loop = saved.metadata["step"] + 1, self.loop
        given: Any = (saved.checkpoint, [], self.graph.nodes, channels, managed, loop.config)
        prepare: Any = prepare_next_tasks
        return channels, prepare(*given, step, loop.stop, for_execution=True, store=loop.store)

    def next_nodes(self) -> tuple[str, ...]:
        try:
            return tuple(task.name for task in self._tasks(self.head)[1].values())
        except ValidationError as error:
            raise WorkbenchError(f"The next node would refuse this edit: {error}") from None

    def save(self, sent: str | None = None, payload: Any = None) -> list[str]:
        """Write the edit. Returns the fields that a subgraph under way will not see changed."""
        history, values, store = self.history, self.history.values, self.history.store
        with values.writing():
            old, head = history.refs(self.step), self.head
            if resent := self._resent():
                unfinished.restart(history, self.step + 1, resent)
            unseen = self._reach_inside(old)
            parent = head.parent_config or {"configurable": {"thread_id": history.id}}
            self.saver.step = self.step
            self.saver.put(parent, head.checkpoint, head.metadata, {})
            for task, writes in self.rerouted.items():
                where = {"run": history.id, "task": task}
                store.write(tables.writes.delete().filter_by(**where))
                self.saver.put_writes(parent, writes, task)
                store.write(
                    tables.steps.update().filter_by(**where).values(routes=routes_of(writes))
                )
            new = {f"Send to {self.loop.tasks[sent].name}": payload} if sent else self.values
            place = {"run": history.id, "step": self.step, "node": EDIT, "task": ""}
            row = {"time": time.time(), "status": "edited", "gotos": 0, "dropped": {}}
            row["routes"] = list(self.rerouted)
            row["input"] = {name: old[name] for name in self.values if name in old}
            row["writes"] = {name: values.put_field(name, value) for name, value in new.items()}
            store.add(tables.steps, {**place, **row})
        return unseen

    def _resent(self) -> dict[str, str]:
        """A Send's task is known by its place in the list, and another Send may now be there."""
        sent = [task for task in self.loop.tasks.values() if task.path[0] == PUSH]
        if not sent:
            return {}
        old, new = self._sends(self._load(self.step)), self._sends(self.head)
        return {t.id: t.name for t in sent if old.get(t.path[1]) != new.get(t.path[1])}

    def _sends(self, saved: CheckpointTuple) -> dict[Any, str]:
        sends = saved.checkpoint["channel_values"].get(TASKS, ())
        return dict(enumerate(map(self.history.values.codec.dumps, sends)))

    def _reach_inside(self, old: dict[str, str]) -> list[str]:
        """A subgraph under way has its own copy of each field. Change those it has not touched."""
        unseen = []
        for row in self.history.inner_checkpoints(self.step + 1):
            channels = dict(row.channels)
            for name, value in self._changed().items():
                if name in channels and channels[name] == old.get(name):
                    channels[name] = self.history.values.put_field(name, value)
                else:
                    unseen.append(name)
            changed = {**row._asdict(), "channels": channels}
            self.history.store.add(tables.checkpoints, changed, replace=True)
        return unseen


def _control(writes: Any) -> list[tuple[str, Any]]:
    return [write for write in writes if is_control(write[0])]


def _overlay(read: Any, edited: dict[str, Any], select: Any, fresh: bool = False) -> Any:
    """What a router saw (the step's start plus its own node's writes), with the edit on top."""
    if isinstance(select, str):
        return edited.get(select, read(select, fresh))
    return read(select, fresh) | {name: edited[name] for name in select if name in edited}
