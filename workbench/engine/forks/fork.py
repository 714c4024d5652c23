"""Putting a fork in the store. Checkpoints keep their ids, so tasks and questions keep theirs."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from workbench.common.node_path import NodePath
from workbench.engine import creation, policies, questions, status
from workbench.engine.forks.rerun import Rerun
from workbench.engine.setups import ForkSetup
from workbench.engine.tasks import open_step
from workbench.errors import WorkbenchError, did_you_mean
from workbench.history.history import EDIT, History
from workbench.history.position import Position
from workbench.history.structure import GraphStructure
from workbench.store.encoding.codec import Codec
from workbench.store.records import CallRecord, StepRecord
from workbench.store.runs import Part


def forked(source: History, setup: ForkSetup, *, is_real: bool) -> History:
    """Share a run's past up to a step."""
    history = History(source.store, creation.new_id(), Codec(source.values.codec))
    history.variant = source.variant if setup.variant is None else setup.variant
    history.structure = source.structure if setup.graph is None else GraphStructure.of(setup.graph)
    with history.values.writing():
        position = source.position()
        whole = setup.at is None and source.status() != "running"
        at = position.step if setup.at is None else source.check_step(setup.at)
        if whole or (at, position.status) == (position.step, "finished"):
            position = status.forked(position)
        else:
            position = status.rewound(position, at, _nodes_after(source, at, position))
        rerun = Rerun(source, at + 1, setup.again) if setup.again else None
        if rerun and rerun.inside:
            position = replace(position, inside=rerun.inside, next=[t.node for t in rerun.inside])
        _check_next_nodes(position, history.structure if setup.graph else None)
        creation.add(
            history,
            position,
            setup=_parts(source, history, setup, is_real),
            name=source.origin.name,
            repeat=source.origin.repeat,
            parent=source.id,
            owner=setup.owner,
            forked_at=at,
        )
        keeps = rerun.keeps if rerun else _kept_of_open_step(source, setup) if whole else None
        source.store.runs.inherit(history.id, source.id, at, keeps)
        if whole and (setup.graph or history.variant != source.variant):
            _redo_unfinished(source, history, position, setup)
        if not is_real:
            creation.copy_live_values(history, history.refs(at))
    return history


def _parts(source: History, fork: History, setup: ForkSetup, is_real: bool) -> dict[str, str]:
    own: dict[str, Any] = {"branch": source.number_of_next_branch()}
    if is_real:
        own[policies.REAL] = True
    if setup.edits:
        edits = {each.place: vars(each) for each in (*policies.edits_of(source), *setup.edits)}
        own[policies.EDITS] = list(edits.values())
    shared = {part: ref for part, ref in source.origin.setup.items() if part != policies.REAL}
    return shared | {part: fork.values.put(value) for part, value in own.items()}


def _kept_of_open_step(source: History, setup: ForkSetup) -> Callable[[Part], bool]:
    """A node that starts again would count its replies as had, and ask for other samples."""
    done = {each.task for each in source.executions(step=source.step + 1, status="finished")}
    return lambda part: not (setup.takes_over and isinstance(part, CallRecord)) or part.task in done


def _redo_unfinished(source: History, fork: History, position: Position, setup: ForkSetup) -> None:
    """Other code, or another variant, may ask other questions than those that are open."""
    # A subgraph keeps its place if it waits or is taken over, and that place is still there.
    stays = (position.questions or setup.takes_over) and not source.structure.differences(
        fork.structure
    )
    if setup.graph and not stays:
        open_step.restart_subgraphs(fork, position.step + 1)
    if position.unanswered or (position.questions and not setup.takes_over):
        fork.move(questions.withdraw(fork, position))


def _nodes_after(source: History, at: int, position: Position) -> list[str]:
    ahead = source.executions(step=at + 1)
    nodes = {each.task: each.node for each in ahead if _is_top_level_node(each.node)}
    return list(nodes.values()) or position.next_at_top


def _is_top_level_node(node: str) -> bool:
    return node != EDIT and not NodePath(node).is_nested


def _check_next_nodes(position: Position, structure: GraphStructure | None) -> None:
    for node in position.next_at_top:
        if structure and node not in structure.nodes:
            raise WorkbenchError(
                f"The new graph has no node {node!r}, which runs next. Fork an earlier step."
            )


def find_execution(source: History, name: str, step: int | None) -> StepRecord:
    """The last of a task, given its id or its node."""
    executions = [each for each in source.executions(step=step) if each.node != EDIT]
    found = [each for each in executions if name in (each.node, each.task)]
    if not found:
        hint = did_you_mean(name, dict.fromkeys(each.node for each in executions))
        raise WorkbenchError(f"{name!r} has not run{f' in step {step}' if step else ''}. {hint}")
    last = found[-1]
    if len(ids := {each.task for each in found if each.step == last.step}) > 1:
        raise WorkbenchError(
            f"{name!r} ran {len(ids)} times in step {last.step}. "
            f"Give the id of one of run.tasks({last.step})."
        )
    return last
