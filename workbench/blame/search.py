"""Which step made a run go wrong, shown by forks that pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import pandas as pd

from workbench.blame import causes
from workbench.blame import verdict as blame_verdict
from workbench.blame.budget import Meter, OverBudget
from workbench.blame.causes import Cause
from workbench.blame.forks import Forks
from workbench.cases.case import Case
from workbench.errors import WorkbenchError
from workbench.experiments.scorers import Scorer
from workbench.experiments.scores import check_scorer
from workbench.history.frames import frame
from workbench.history.structure import Graph, GraphStructure
from workbench.run import Run
from workbench.store.encoding.fingerprint import value_key
from workbench.variant.record import Variant

EVIDENCE = {"change": "str", "step": "int64", "run": "object", "score": "object", "passed": "bool"}
Reference = Variant | Graph | Run | None


class Replaced(NamedTuple):
    """A field as the blamed node wrote it, and as the proof has it. `...` is not written."""

    field: str
    wrote: Any
    proof_wrote: Any


@dataclass(frozen=True, eq=False, repr=False)
class Blame:
    """What `Run.blame` found. As the last line of a cell it opens the proof at that step.

    `step` and `node` are the cause, or None if no single step is shown to be. `field` is the one
    field through which the damage went, if one explains it. `proof` is a Run that is the original
    up to that step, differs there, and passes. `evidence` has a row for each fork that was tried,
    and `verdict` says it all in words.
    """

    verdict: str
    evidence: pd.DataFrame
    run: Run
    step: int | None = None
    node: str | None = None
    field: str | None = None
    proof: Run | None = None
    values: Sequence[Replaced] = ()

    def __repr__(self) -> str:
        return self.verdict

    def _ipython_display_(self) -> None:
        import_module("workbench.views.blame").show(self)


def blame(
    run: Run,
    scorer: Scorer,
    against: Reference = None,
    case: Mapping[str, Any] | None = None,
    budget: int | None = None,
) -> Blame:
    if isinstance(against, Run):
        _check_same_input(run, against)
    elif against is not None and not isinstance(against, Variant):
        GraphStructure.of(against)  # It refuses what is no graph.
    with Meter(budget, "Blame") as meter:
        return blame_within(meter, run, scorer, against, _case_of(run) if case is None else case)


def blame_within(
    meter: Meter, run: Run, scorer: Scorer, against: Reference, case: Mapping[str, Any]
) -> Blame:
    _check(run, scorer)
    cause, forks = find_cause(run, scorer, against, case, meter)
    verdict = blame_verdict.verdict(cause, forks, against)
    evidence = frame(map(vars, forks.tried), EVIDENCE)
    if cause.proof is None:
        return Blame(verdict, evidence, run)
    good, own = cause.executions[0], forks.executions.get(cause.executions[0].address)
    wrote = own.writes if own else {}
    return Blame(
        verdict,
        evidence,
        run,
        step=good.step,
        node=good.node,
        field=cause.fields[0] if len(cause.fields) == 1 else None,
        proof=cause.proof.run,
        values=[Replaced(f, wrote.get(f, ...), good.writes.get(f, ...)) for f in cause.fields],
    )


def not_searched(run: Run, why: str) -> Blame:
    return Blame(why, frame([], EVIDENCE), run)


def find_cause(
    run: Run, scorer: Scorer, against: Reference, case: Mapping[str, Any], meter: Meter
) -> tuple[Cause, Forks]:
    forks = Forks(run, scorer, case, meter)
    if isinstance(against, Run) and not forks.aim_at(against):
        raise WorkbenchError(f"Run {against.id} does not pass either. Give one that does.")
    try:
        return _search(forks, against), forks
    except OverBudget:
        return Cause("budget"), forks


def _search(forks: Forks, against: Reference) -> Cause:
    if forks.unchanged().passed:
        return Cause("flaky")
    if against is None:
        return causes.by_asking_again(forks)
    if isinstance(against, Run):
        return causes.by_good_run(forks, against)
    return causes.by_reference(forks, against)


def _check(run: Run, scorer: Scorer) -> None:
    if not callable(scorer):
        raise WorkbenchError("blame takes a scorer, such as lambda output, case: ...")
    check_scorer("scorer", scorer)
    if run.status not in ("finished", "failed"):
        raise WorkbenchError(f"Run {run.id} is {run.status}. Let it finish or fail, then blame it.")
    if run._driver.graph is None:
        raise WorkbenchError(
            f"Run {run.id} was opened without its graph. Use bench.open({run.id!r}, graph)."
        )


def _check_same_input(run: Run, other: Run) -> None:
    if len({value_key(each._history.setup("input")) for each in (run, other)}) > 1:
        raise WorkbenchError(f"Run {other.id} had another input. Give one of the same input.")


def _case_of(run: Run) -> Case:
    given = run._history.setup("input")
    if isinstance(given, Mapping):
        return Case(given)
    return Case(getattr(given, "__dict__", None) or {"input": given})
