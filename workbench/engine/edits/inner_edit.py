"""An edit of the state of the subgraph inside which a run stands."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from workbench.common.node_path import NodePath
from workbench.engine.edits import validation
from workbench.engine.tasks import subgraphs
from workbench.errors import WorkbenchError
from workbench.history.history import History
from workbench.history.position import Position
from workbench.history.structure import Graph, GraphStructure
from workbench.store.saver import Saver


class InnerEdit:
    """It takes the fields that only the subgraph has, and those that it has changed."""

    def __init__(self, graph: Graph, history: History, position: Position, values: Any) -> None:
        self._history, self._step = history, position.step + 1
        self.values: dict[str, Any] = {}
        node = self._node(position)
        if node is None or not isinstance(values, Mapping):
            return
        self._saved = [
            saved
            for saved in history.inner_checkpoints(self._step)
            if _path_of(saved.ns) == node.parent and self._is_under_way(saved.ns)
        ]
        if not self._saved:
            return
        holder, inner = subgraphs.holder_of(graph, node), copy(history)
        inner.structure, outer = GraphStructure.of(holder), history.refs(position.step)
        refs = inner.field_refs(self._saved[0])
        own = {
            name: value
            for name, value in values.items()
            if name in inner.structure.fields
            and (name not in history.structure.fields or refs.get(name) != outer.get(name))
        }
        if own and len(self._saved) > 1:
            raise WorkbenchError(
                f"{str(node.parent)!r} is under way {len(self._saved)} times, each with its own "
                f"{next(iter(own))!r}. Use edit_task on run.fork(at={position.step}). Nothing was "
                "changed."
            )
        self.values = validation.checked_fields(holder, own, inner, history.read(refs))

    def _node(self, position: Position) -> NodePath | None:
        """The innermost that is next, waits or has failed."""
        ended = self._history.executions(step=self._step)
        latest = {each.task: each for each in ended}.values()
        nodes = [task.node for task in position.inside]
        nodes += [each.node for each in latest if each.status in ("waiting", "failed")]
        return next((NodePath(each) for each in nodes if NodePath(each).is_nested), None)

    def _is_under_way(self, namespace: str) -> bool:
        done = self._history.executions(step=self._step, status="finished")
        return not any(each.task in namespace for each in done)

    def save(self) -> None:
        if not self.values:
            return
        saver = Saver(self._history.values)
        saver.step = self._step
        head = saver.load(self._saved[0])
        head.checkpoint["channel_values"].update(self.values)
        for name in self.values:
            head.checkpoint["channel_versions"].setdefault(name, 1)
        place = {"thread_id": self._history.id, "checkpoint_ns": self._saved[0].ns}
        saver.put(head.parent_config or {"configurable": place}, head.checkpoint, head.metadata, {})


def _path_of(namespace: str) -> str:
    names = (part.partition(":")[0] for part in namespace.split("|"))
    return "/".join(name for name in names if not name.isdigit())
