"""Putting a fork in the store. Checkpoints keep their ids, so tasks and questions keep theirs."""

from collections.abc import Collection
from dataclasses import replace

from workbench.common.node_path import NodePath
from workbench.engine import creation, questions, status
from workbench.engine.forks.rerun import Rerun
from workbench.engine.tasks import open_step
from workbench.errors import WorkbenchError, did_you_mean
from workbench.history.history import EDIT, History
from workbench.history.position import Position
from workbench.history.structure import GraphStructure
from workbench.store.encoding.codec import Codec
from workbench.variant.record import Variant


def fork(
    source: History,
    at: int | None,
    *,
    variant: Variant | None = None,
    structure: GraphStructure | None = None,
    again: Collection[str] = (),
    owner: str | None = None,
) -> History:
    """Share a run's past up to a step.

    With no `at`, the part of the next step that is done comes along. So it does with `again`,
    but for the tasks with those ids. `structure` is given if the code has changed.
    """
    variant = source.variant if variant is None else creation.checked_variant(variant)
    history = History(source.store, creation.new_id(), Codec(source.values.codec))
    with history.values.writing():
        position = source.position()
        whole = at is None and source.status() != "running"
        at = position.step if at is None else source.check_step(at)
        if whole or (at, position.status) == (position.step, "finished"):
            position = status.forked(position)
        else:
            position = status.rewound(position, at, _nodes_after(source, at, position))
        rerun = Rerun(source, at + 1, again) if again else None
        if rerun and rerun.inside:
            position = replace(position, inside=rerun.inside, next=[t.node for t in rerun.inside])
        if structure:
            _check_next_nodes(position, structure)
        creation.add(
            history,
            position,
            structure or source.structure,
            variant,
            setup={**source.origin.setup, "branch": history.values.put(_next_number(source))},
            name=source.origin.name,
            repeat=source.origin.repeat,
            parent=source.id,
            owner=owner,
            forked_at=at,
        )
        everything = (lambda record: True) if whole else None
        source.store.runs.inherit(history.id, source.id, at, rerun.keeps if rerun else everything)
        if whole and (structure or variant != source.variant):
            _redo_unfinished(history, position, source.structure, structure)
        creation.copy_live_values(history, history.refs(at))
    return history


def _redo_unfinished(
    history: History, position: Position, old: GraphStructure, new: GraphStructure | None
) -> None:
    """Other code, or another variant, may ask other questions than those that are open."""
    # A subgraph that waits for an answer keeps its place, if that place is still there.
    if new and (not position.questions or old.differences(new)):
        open_step.restart_subgraphs(history, position.step + 1)
    if position.questions:
        history.move(questions.withdraw(history, position))


def _next_number(source: History) -> int:
    return max(branch.number for branch in source.branches()) + 1


def _nodes_after(source: History, at: int, position: Position) -> list[str]:
    ahead = source.executions(step=at + 1)
    nodes = {each.task: each.node for each in ahead if _is_top_level_node(each.node)}
    return list(nodes.values()) or position.next_at_top


def _is_top_level_node(node: str) -> bool:
    return node != EDIT and not NodePath(node).is_nested


def _check_next_nodes(position: Position, structure: GraphStructure) -> None:
    for node in position.next_at_top:
        if node not in structure.nodes:
            raise WorkbenchError(
                f"The new graph has no node {node!r}, which runs next. Fork an earlier step."
            )


def find_task(source: History, name: str, step: int | None, inner: bool = False) -> tuple[int, str]:
    """The step and id of a task, given its id or its node (by default its last execution)."""
    executions = [
        each
        for each in source.executions(step=step)
        if _is_top_level_node(each.node) or (inner and each.node != EDIT)
    ]
    found = [each for each in executions if name in (each.node, each.task)]
    if not found:
        hint = did_you_mean(name, dict.fromkeys(each.node for each in executions))
        raise WorkbenchError(f"{name!r} has not run{f' in step {step}' if step else ''}. {hint}")
    step = found[-1].step
    ids = {each.task for each in found if each.step == step}
    if len(ids) > 1:
        raise WorkbenchError(
            f"{name!r} ran {len(ids)} times in step {step}. "
            f"Give the id of one of run.tasks({step})."
        )
    return step, ids.pop()
