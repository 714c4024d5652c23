"""The step under way: which records belong to one of its tasks, and starting a task again."""

from collections.abc import Callable, Collection, Mapping

from workbench.engine.tasks.address import Address
from workbench.history.history import History
from workbench.store.records import Entry

Tasks = Mapping[str, str]  # each task's node, by its id


def namespaces(history: History, step: int, tasks: Tasks | None = None) -> set[str]:
    """Of the subgraphs that ran in `step`, or just those inside these top-level tasks."""
    found = {saved.ns for saved in history.inner_checkpoints(step)}
    if tasks is None:
        return found
    # A subgraph that remembers its last call is filed under its node alone.
    owners = {*tasks.values(), *(f"{node}:{id}" for id, node in tasks.items())}
    return {ns for ns in found if ns.partition("|")[0] in owners}


def restart(history: History, step: int, tasks: Tasks) -> None:
    """Drop these tasks' results, questions and subgraphs, since their input has changed."""
    store = history.store
    store.checkpoints.drop_subgraphs(history.id, step, namespaces(history, step, tasks))
    store.writes.drop(history.id, step, list(tasks))
    store.steps.undo(history.id, step, list(tasks))


def restart_subgraphs(history: History, step: int) -> None:
    """Have those that are under way begin again, since their code has changed."""
    done = {each.task: each.node for each in history.executions(step=step, status="finished")}
    under_way = namespaces(history, step) - namespaces(history, step, done)
    history.store.checkpoints.drop_subgraphs(history.id, step, under_way)


def belongs_to(history: History, step: int, tasks: Collection[str]) -> Callable[[Entry], bool]:
    """A test for the journal entries of these tasks, and of the subgraphs inside them."""
    executions = history.store.steps.of(history.id, step=step)
    addresses = {each.task: Address.parse(each.address) for each in executions if each.address}
    theirs = [addresses[task] for task in tasks if task in addresses]
    inner = {task for task, address in addresses.items() if any(a.holds(address) for a in theirs)}
    return lambda entry: entry.step == step and (entry.task in tasks or entry.task in inner)
