"""Which step made a run go wrong, shown by forks that pass."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, NamedTuple

import pandas as pd

from workbench.blame import causes, changes
from workbench.blame.budget import Meter, OverBudget
from workbench.blame.causes import Cause
from workbench.blame.conversation import FIRST_STEP, Execution
from workbench.blame.forks import Forks, Setup, passes_already
from workbench.blame.suspects import Sign, Suspect, suspects_of
from workbench.blame.verdict import best_lead, habit, verdict
from workbench.cases.case import Case
from workbench.errors import WorkbenchError
from workbench.experiments.plan import Answers, check_functions
from workbench.experiments.scorers import Scorer
from workbench.experiments.scores import check_scorer, traits_of
from workbench.history.frames import frame
from workbench.history.structure import Graph, GraphStructure
from workbench.run import Run
from workbench.store.encoding.fingerprint import value_key
from workbench.variant.application import check_nodes
from workbench.variant.record import Variant, each_override, restored

EVIDENCE = {"change": "str", "turn": "int64", "step": "int64", "run": "object"}
EVIDENCE |= {"score": "object", "passed": "bool"}
SUSPECTS = {"turn": "int64", "step": "int64", "node": "str", "evidence": "str"}
Reference = Variant | Graph | Run | None


class Replaced(NamedTuple):
    """A field as the blamed node wrote it, and as the proof has it. `...` is not written."""

    field: str
    wrote: Any
    proof_wrote: Any


class Lead(NamedTuple):
    """The cause, or with no proof the first suspect."""

    run: Run  # the turn to open: the proof's, or else the original's
    step: int
    node: str
    habit: str  # follows "`node`, which"


@dataclass(frozen=True, eq=False, repr=False)
class Blame:
    """What `Run.blame` found. As the last line of a cell it opens the proof at that step.

    `turn`, `step` and `node` are the cause, or None if no single step is proven to be. `field` is
    the one field through which the damage went, if one explains it. `proof` is a Run that is the
    original up to that step, differs there, and passes. `repair` is a Variant under which this
    input passes. `suspects` has a row for each step that the record points to, likeliest first
    and unproven. `evidence` has a row for each fork that was tried, and `verdict` says it all in
    words.
    """

    verdict: str
    run: Run
    evidence: pd.DataFrame = dataclasses.field(default_factory=lambda: frame([], EVIDENCE))
    suspects: pd.DataFrame = dataclasses.field(default_factory=lambda: frame([], SUSPECTS))
    lead: Lead | None = None
    proof: Run | None = None
    repair: Variant | None = None
    values: Sequence[Replaced] = ()
    scored: Sequence[str] = ()  # the output's fields that the scorer read
    retest: Callable[[], str] | None = None  # the verdict on `repair` over an experiment's cases
    turn: int | None = None
    step: int | None = None
    node: str | None = None
    field: str | None = None

    def __repr__(self) -> str:
        return self.verdict

    def _ipython_display_(self) -> None:
        import_module("workbench.views.blame.finding").show(self)


def blame(
    run: Run,
    scorer: Scorer,
    against: Reference = None,
    case: Mapping[str, Any] | None = None,
    budget: int | None = None,
    answers: Answers | None = None,
) -> Blame:
    check_functions(answers=answers)
    with Meter(budget, "Blame") as meter:
        case = _case_of(run) if case is None else case
        return blame_within(meter, run, scorer, against, case, answers, full_marks=1)


def blame_within(
    meter: Meter,
    run: Run,
    scorer: Scorer,
    against: Reference,
    case: Mapping[str, Any],
    answers: Answers | None = None,
    full_marks: float | None = None,
) -> Blame:
    """A run that scores `full_marks` has passed, unless the reference does better."""
    _check(run, scorer)
    _check_reference(run, against)
    forks = Forks(run, scorer, case, meter, answers)
    is_full = full_marks is not None and forks.own_score.value == full_marks
    is_full = is_full and not traits_of(scorer).lower_is_better
    if is_full and (against is None or (isinstance(against, Run) and not forks.aim_at(against))):
        raise passes_already(run)
    cause = _cause(forks, against)
    if is_full and cause.outcome == "never":
        raise passes_already(run)
    return _result(cause, forks, against)


def _cause(forks: Forks, against: Reference) -> Cause:
    if isinstance(against, Run) and not forks.aim_at(against):
        raise WorkbenchError(f"Run {against.id} does not pass either. Give one that does.")
    suspects = suspects_of(forks)
    try:
        cause = _search(forks, against, suspects)
    except OverBudget:
        cause = Cause("budget")
    return replace(cause, suspects=cause.suspects or suspects)


def _search(forks: Forks, against: Reference, suspects: list[Suspect]) -> Cause:
    if forks.unchanged().passed:
        return Cause("flaky")
    if against is None:
        return changes.by_record(forks, suspects)
    if isinstance(against, Run):
        return causes.by_good_run(forks, against)
    if not isinstance(against, Variant):
        return causes.by_reference(forks, Setup(graph=against))
    cause = causes.by_reference(forks, Setup(against))
    return (
        cause if cause.outcome == "never" else replace(cause, repair=_least(against, cause, forks))
    )


def _least(reference: Variant, cause: Cause, forks: Forks) -> Variant:
    """With its model for the blamed node alone, if that is enough."""
    if cause.proof and isinstance(reference.model, str):
        only = {cause.executions[0].node: reference.model}
        narrowed = restored(reference.overrides() | {"model": only})
        with suppress(OverBudget):
            if forks.under(Setup(narrowed), FIRST_STEP, f"{narrowed!r}").passed:
                return narrowed
    return reference


def _result(cause: Cause, forks: Forks, against: Reference) -> Blame:
    tried = (
        vars(f) | {"turn": f.at.turn + 1, "step": f.at.step, "run": f.run} for f in forks.tried
    )
    reasons: dict[Execution, list[str]] = {}
    for suspect in cause.suspects:
        if suspect.sign is not Sign.WRITES or suspect.execution not in reasons:
            reasons.setdefault(suspect.execution, []).append(suspect.evidence)
    suspects = (_place(each) | {"evidence": " ".join(words)} for each, words in reasons.items())
    found = Blame(
        verdict(cause, forks, against),
        forks.original,
        frame(tried, EVIDENCE),
        frame(suspects, SUSPECTS),
        repair=cause.repair,
        scored=sorted(forks.own_score.fields_read),
    )
    if cause.proof is None:
        if (first := best_lead(cause)) is None:
            return found
        own = first.execution
        return replace(
            found, lead=Lead(forks.turns[own.at.turn], own.step, own.node, first.sign.value)
        )
    good = cause.executions[0]
    wrote = forks.executions[good.key].writes if good.key in forks.executions else {}
    return replace(
        found,
        **_place(good),
        field=cause.fields[0] if len(cause.fields) == 1 else None,
        proof=cause.proof.run,
        lead=Lead(cause.proof.turns[good.at.turn], good.step, good.node, habit(cause, against)),
        values=[Replaced(f, wrote.get(f, ...), good.writes.get(f, ...)) for f in cause.fields],
    )


def _place(execution: Execution) -> dict[str, Any]:
    return {"turn": execution.at.turn + 1, "step": execution.step, "node": execution.node}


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


def _check_reference(run: Run, against: Reference) -> None:
    if isinstance(against, Run):
        if value_key(_first_input(run)) != value_key(_first_input(against)):
            raise WorkbenchError(f"Run {against.id} had another input. Give one of the same input.")
    elif isinstance(against, Variant):
        assert run._driver.graph is not None
        named = {each.node for each in each_override(against.overrides()) if each.node}
        check_nodes(run._driver.graph, named)
    elif against is not None:
        GraphStructure.of(against)  # It refuses what is no graph.


def _first_input(run: Run) -> Any:
    return run._history.turns()[0].setup("input")


def _case_of(run: Run) -> Case:
    given = run._history.setup("input")
    if isinstance(given, Mapping):
        return Case(given)
    return Case(getattr(given, "__dict__", None) or {"input": given})
