"""What a fork keeps of a step of which some tasks are to run again."""

from collections.abc import Collection

from workbench.engine.tasks import open_step
from workbench.engine.tasks.address import Address
from workbench.history.history import EDIT, History
from workbench.history.position import InnerTask
from workbench.store.records import CheckpointRecord, Entry, WriteRecord


class Rerun:
    """Removes the tasks, their subtasks, their parents and every later task."""

    def __init__(self, source: History, step: int, tasks: Collection[str]) -> None:
        journal = source.store.steps.of(source.id, step=step)
        writes = source.store.writes.of(source.id, step=step)
        self._nodes = {each.task: each.node for each in journal if each.node != EDIT}
        self._addresses = {e.task: Address.parse(e.address) for e in journal if e.address}
        self._checkpoints = {write.task: write.checkpoint for write in writes}
        # An edit after this step is left behind, so a task whose route it changed runs again too.
        rerouted = [task for each in journal if each.node == EDIT for task in each.routes]
        chosen = {self._resumable(task) for task in (*tasks, *rerouted)}
        is_theirs = open_step.belongs_to(source, step, chosen)
        whole = {each.task for each in journal if is_theirs(each)}
        following = {each for task in chosen for each in self._following(task)}
        starts = [
            t for t in self._nodes if t in chosen - following and whole.isdisjoint(self._around(t))
        ]
        resumed = {each for task in starts for each in (*self._around(task), task)}
        self._dropped = whole | following | resumed
        # By namespace, the first checkpoint after which a task is dropped.
        self._cuts: dict[str, str] = {}
        for write in sorted(writes, key=lambda write: write.checkpoint):
            if write.task in self._dropped:
                self._cuts.setdefault(write.ns, write.checkpoint)
        self._starts = {self._checkpoints.get(task) for task in resumed}
        self.inside = [self._inner_task(task) for task in starts if self._around(task)]

    def keeps(self, record: CheckpointRecord | WriteRecord | Entry) -> bool:
        if isinstance(record, CheckpointRecord):
            cut = self._cuts.get(record.ns)
            is_start = record.id == cut and cut in self._starts
            return bool(record.ns) and (cut is None or record.id < cut or is_start)
        if isinstance(record, Entry) and record.node == EDIT:
            return False
        return record.task not in self._dropped

    def _around(self, task: str) -> list[str]:
        """The tasks that hold it, the outermost first."""
        if (address := self._addresses.get(task)) is None or len(address) == 1:
            return []
        holders = [other for other, theirs in self._addresses.items() if theirs.holds(address)]
        return sorted(holders, key=lambda other: len(self._addresses[other]))

    def _following(self, task: str) -> list[str]:
        address = self._addresses.get(task, Address())
        return [other for other, theirs in self._addresses.items() if address.precedes(theirs)]

    def _resumable(self, task: str) -> str:
        """The task, or if it has no checkpoint of its own to start from, the one around it."""
        if not (around := self._around(task)):
            return task
        checkpoints = [self._checkpoints.get(each) for each in (*around[1:], task)]
        if None in checkpoints or checkpoints[-1] == self._checkpoints.get(around[-1]):
            return self._resumable(around[-1])
        return task

    def _inner_task(self, task: str) -> InnerTask:
        around = self._around(task)
        checkpoints = [self._checkpoints[each] for each in (*around[1:], task)]
        send_index = self._addresses[task][-1].number
        return InnerTask(self._nodes[task], task, around, checkpoints, send_index)
