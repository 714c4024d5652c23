"""From losing cases to a change that is proven on cases that the search never saw."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module

import pandas as pd

from workbench.blame.budget import Meter, OverBudget
from workbench.common.node_path import NodePath
from workbench.engine.registry import Registry
from workbench.errors import WorkbenchError, did_you_mean
from workbench.experiments.experiment import Experiment, run_experiment
from workbench.experiments.plan import Arm, Plan
from workbench.experiments.results import phrases
from workbench.experiments.runner.runner import Options
from workbench.history.failures import in_words
from workbench.history.frames import frame
from workbench.history.structure import Graph, GraphStructure
from workbench.improve import verdict as improve_verdict
from workbench.improve.candidates import CannotPropose
from workbench.improve.copying import score_of_copying
from workbench.improve.halves import Halves
from workbench.improve.proof import CURRENT, IMPROVED, Goal, Proof
from workbench.improve.proposers import PROPOSERS
from workbench.improve.subject import Subject
from workbench.improve.trials import Trials
from workbench.models.failures import OverrideRefused
from workbench.models.request import key_of
from workbench.variant.record import Variant

CANDIDATES = {"candidate": "str", "overrides": "object", "cases": "int64", "score": "float64"}
CANDIDATES |= {"tokens": "float64", "best": "bool"}


@dataclass(frozen=True, eq=False, repr=False)
class Improvement:
    """What `Bench.improve` found. As the last line of a cell it shows how to ship it.

    `variant` is the best candidate if it is `proven`, and otherwise `Variant()`. `experiment` is
    the one test on the cases that were set aside. `candidates` has a row for each that was tried,
    with its score on searched cases that it was not made from, and `verdict` says it all in words.
    """

    verdict: str
    proven: bool
    variant: Variant
    experiment: Experiment
    candidates: pd.DataFrame
    graph: Graph

    def __repr__(self) -> str:
        return self.verdict

    def _ipython_display_(self) -> None:
        import_module("workbench.views.improve.result").show(self)


def improve(
    registry: Registry,
    plan: Plan,
    node: str | None,
    goal: Goal,
    teacher: str | None,
    budget: int | None,
    name: str | None,
) -> Improvement:
    """`plan` has all the cases, and the current graph as its one arm."""
    graph = plan.arms[CURRENT].graph
    _check(plan, node, goal)
    owner = f"search {key_of(plan.call_key(name, None), node, goal, teacher)}"
    with registry.store.locks.hold(owner), _meter(budget, lambda: trials) as meter:
        trials = Trials(registry, plan, owner, meter)
        try:
            halves = Halves(trials, goal)
            trials.keep_only(halves.searched)
            subject = Subject(trials, teacher)
            _search(subject, node, goal, is_futile=halves.obstacle is not None)
            notes, unseen = subject.notes, halves.new_to(trials.best, subject.node)
            if recalled := len(halves.set_aside) - len(unseen):
                notes.append(
                    f"In {recalled} of the {len(halves.set_aside)} cases that were set aside, "
                    "that node is asked what the search saw, so they prove nothing."
                )
            if not unseen:
                trials.best, unseen = trials.current, halves.set_aside
            best = trials.best
            arms = {CURRENT: Arm(graph, Variant()), IMPROVED: Arm(graph, best.variant)}
            test = replace(plan, arms=arms, cases=plan.cases.subset(unseen))
            left = None if budget is None else max(0, budget - meter.spent.tokens)
            meter.show("testing the best on the cases that were set aside")
            experiment = run_experiment(registry, test, Options(name, left, progress=False))
        except BaseException:
            trials.delete_runs()
            raise
        trials.hand_over_runs(experiment.id)
    proof = Proof(experiment.evidence.analysis(), goal, best.weight)
    found = best is not trials.current
    proven = found and not list(proof.faults())
    tried = phrases.count(len(trials.tried) - 1, "candidate")
    notes.append(f"The search tried {tried} on {len(trials.cases)} other cases, for {meter.spent}.")
    change = f"{best.about} for node {subject.node!r}" if found else None
    copying = score_of_copying(plan, halves.searched, unseen)
    verdict = improve_verdict.verdict(proof, change, copying, notes, halves.obstacle)
    return Improvement(
        verdict, proven, best.variant if proven else Variant(), experiment, _table(trials), graph
    )


def _meter(budget: int | None, trials: Callable[[], Trials]) -> Meter:
    """In a notebook it draws the search as it goes."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        return Meter(budget, "Improve")
    meter: Meter = import_module("workbench.views.improve.progress").Progress(budget, trials)
    return meter


def _search(subject: Subject, node: str | None, goal: Goal, is_futile: bool) -> None:
    """Leaves the winner in `trials.best`."""
    trials, notes = subject.trials, subject.notes
    untried: dict[str, list[str]] = {}  # by reason
    try:
        trials.measure_current()
        _check_runs(trials)
        if is_futile:
            return
        if goal == "quality" and not trials.losses(trials.current):
            notes.append(f"It lost none of the cases that were searched on, by {trials.aim}.")
            return
        subject.choose_node(node, goal)
        for name, propose in PROPOSERS[goal].items():
            try:
                for candidate in propose(subject):
                    trials.race(candidate, goal)
            except (OverrideRefused, CannotPropose) as reason:
                untried.setdefault(str(reason), []).append(name)
    except OverBudget:
        notes.append("The budget ended the search early. The same call with a higher one goes on.")
    notes += [f"It could not try {' or '.join(names)}. {why}" for why, names in untried.items()]


def _check_runs(trials: Trials) -> None:
    outcomes = list(trials.current.outcomes.values())
    for error in {each.result.errors.get(trials.aim) for each in outcomes} - {None}:
        if not any(trials.aim in each.result.scores for each in outcomes):
            raise WorkbenchError(f"The scorer {trials.aim!r} failed on every run: {error}")
    if not any(each.calls() for each in outcomes):
        failure = in_words(outcomes[0].result.message or "")
        cause = (
            f"Its first run ended with: {failure}" if failure else "There is no prompt to change."
        )
        raise WorkbenchError(f"No model call of this graph was seen. {cause}")


def _check(plan: Plan, node: str | None, goal: str) -> None:
    if goal not in ("quality", "tokens"):
        raise WorkbenchError(f'goal is "quality" or "tokens", not {goal!r}.')
    if not plan.scorers:
        raise WorkbenchError('improve needs a scorer to aim at: scorers={"right": ...}.')
    nodes = dict(GraphStructure.of(plan.arms[CURRENT].graph).walk())
    known = {alias for each in nodes for alias in NodePath(each).aliases}
    if node is not None and node not in known and NodePath(node).top not in known:
        raise WorkbenchError(f"The graph has no node {node!r}. {did_you_mean(node, nodes)}")


def _table(trials: Trials) -> pd.DataFrame:
    rows = (
        {
            "candidate": each.about,
            "overrides": each.variant.overrides(),
            "cases": len(each.outcomes),
            "score": each.score(trials.aim),
            "tokens": each.tokens,
            "best": each is trials.best,
        }
        for each in trials.tried
    )
    return frame(rows, CANDIDATES)
