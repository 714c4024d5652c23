"""Variants × cases × repeats, and what they showed."""

from collections.abc import Callable, Mapping
from importlib import import_module
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pandas as pd

from workbench.common.files import write_atomically
from workbench.engine.registry import Registry
from workbench.engine.tasks.isolation import isolate
from workbench.errors import WorkbenchError
from workbench.experiments.evidence import Evidence
from workbench.experiments.plan import Plan
from workbench.experiments.records import Trial, TrialKey
from workbench.experiments.results import gate as regression
from workbench.experiments.results import verdict
from workbench.experiments.results.baseline import Baseline
from workbench.experiments.results.problems import problems
from workbench.experiments.runner.runner import Options, Runner
from workbench.experiments.scores import Scorers
from workbench.history.frames import column_name
from workbench.history.structure import Graph
from workbench.run import Run, run_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Experiment:
    """A comparison of variants. Get one from `Bench.compare` or `Bench.experiment`.

    As the last line of a notebook cell it shows its verdict, plots and cases.
    """

    def __init__(
        self, registry: Registry, id: str, graphs: Mapping[str, Graph] | Graph | None
    ) -> None:
        self._registry = registry
        self.evidence = Evidence(registry.gateway, id)  # for views and searches
        if graphs is not None and not isinstance(graphs, Mapping):
            design = self.evidence.design
            graph = isolate(graphs, design.node) if design.node else graphs
            graphs = dict.fromkeys(design.variants, graph)
        self._graphs = graphs or {}
        self.scorers: Scorers = {}  # A stored experiment no longer has their functions.
        self.plan: Plan | None = None  # nor this

    @property
    def id(self) -> str:
        """What `Bench.experiment` takes."""
        return self.evidence.id

    @property
    def cases(self) -> pd.DataFrame:
        """A row per case, as it was given."""
        return pd.DataFrame(self.evidence.design.cases).rename_axis("case")

    @property
    def results(self) -> pd.DataFrame:
        """A row per variant, case and repeat, with a column per scorer and for its reasons.

        `tokens` is what the run costs with no cache, and `spent_tokens` what it really sent.
        """
        return self.evidence.analysis().results

    @property
    def summary(self) -> pd.DataFrame:
        """A row per variant: means per run, with 95% intervals as `_low` and `_high`."""
        return self.evidence.analysis().summary

    @property
    def comparisons(self) -> pd.DataFrame:
        """A row per challenger and metric. `difference` is challenger minus baseline."""
        return self.evidence.analysis().comparisons

    @property
    def usage(self) -> pd.DataFrame:
        """A row per variant and node: total tokens in and out, those spent, cost, model seconds."""
        return self.evidence.analysis().usage

    @property
    def changes(self) -> pd.DataFrame:
        """A row for each case and scorer on which a challenger differs from the baseline.

        `change` is "fixed" or "broken". Both scores and both outputs are there too.
        """
        return self.evidence.changes()

    @property
    def snapshots(self) -> pd.DataFrame:
        """The snapshots of all its runs. Of a conversation, those of its last turn."""
        # Runs may differ in a field's type, and versions of pandas differ in how they join those.
        stacked = self._stacked(lambda trial: self.evidence.snapshots(trial).astype(object))
        return stacked.infer_objects()

    @property
    def calls(self) -> pd.DataFrame:
        """The model calls of all its runs. Those of a conversation have their `turn`, from 1."""

        has_turns = any(trial.result.turns > 1 for trial in self.evidence.analysis().trials)

        def scored_calls(trial: Trial) -> pd.DataFrame:
            turns = [run_of(self._registry, turn).calls for turn in self.evidence.turns(trial)]
            calls = turns[0]
            if has_turns:
                numbered = [each.assign(turn=n) for n, each in enumerate(turns, start=1)]
                calls = pd.concat([each for each in numbered if len(each)] or numbered)
            return calls.head(sum(part.calls for part in trial.result.usage))

        return self._stacked(scored_calls)

    @property
    def warnings(self) -> list[str]:
        """What is wrong with the experiment itself. Read these before any figure."""
        return list(problems(self.evidence.analysis()))

    @property
    def verdict(self) -> str:
        """The result in plain words, with any problem first."""
        return verdict.paragraph(self.evidence.analysis())

    def run(self, variant: str, case: int, repeat: int = 0) -> Run:
        """That Run, or its last turn. Whatever is done to it, the experiment keeps its result."""
        record = self.evidence.record(TrialKey(variant, case, repeat))
        return run_of(self._registry, record.run, self._graphs.get(variant))

    def rate(self, variant: str, case: int, rating: int, repeat: int = 0) -> None:
        """Store a person's rating from 1 to 5. It holds wherever this case has this output."""
        if rating not in range(1, 6):
            raise WorkbenchError(f"A rating is a whole number from 1 to 5, not {rating!r}.")
        self.evidence.judge("rating", TrialKey(variant, case, repeat), int(rating))

    def mark(self, variant: str, case: int, right: bool | None, repeat: int = 0) -> None:
        """Mark an output right or wrong, wherever this case has it. None takes the mark back."""
        if right not in (True, False, None):
            raise WorkbenchError(f"A mark is True, False or None, not {right!r}.")
        value = None if right is None else int(right)
        self.evidence.judge("mark", TrialKey(variant, case, repeat), value)

    def prefer(self, case: int, variant: str | None) -> None:
        """Store a person's choice between the outputs of a case. None is a tie.

        It holds wherever this case has these outputs. Of repeats, the first are meant.
        """
        keys = [TrialKey(name, case, 0) for name in self.evidence.design.variants]
        if len(keys) < 2:
            raise WorkbenchError("A choice needs two variants. Use mark() for the outputs of one.")
        if variant is None:
            pairs = list(combinations(keys, 2))
        else:
            pairs = [(TrialKey(variant, case, 0), other) for other in keys]
        with self._registry.store.transaction():
            for ours, theirs in pairs:
                self.evidence.choose(ours, theirs, 0 if variant is None else 1)

    def gate(
        self,
        baseline: "Experiment | str | Path | None" = None,
        *,
        success: float = regression.SUCCESS,
        tokens: float | None = 1.2,
        p95: float | None = 1.5,
        scores: Mapping[str, float] | None = None,
        margin: float | Mapping[str, float] = 0,
    ) -> regression.Gate:
        """Check the challengers against the first variant, or every variant against `baseline`.

        The result is true if every check passes. It fails on a net loss on any scorer, a run that
        newly fails, a case or a score that only the baseline has, and what cannot be checked.

        Args:
            baseline: An earlier Experiment, or a .json file that `export` wrote.
            success: The share of the runs that must be complete.
            tokens: The limit on tokens, as a multiple of the baseline's. None sets no limit.
            p95: The same for the 95th percentile of a run's duration.
            scores: By scorer, a floor on its mean, or a ceiling where lower is better.
            margin: For a graph that samples: by how much a scorer's mean may be worse, in its own
                units. 0.05 is 5 points of a rate. A dict gives it by scorer.
        """
        limits = regression.Limits(success, tokens, p95, {} if scores is None else scores, margin)
        if isinstance(baseline, Experiment):
            earlier = baseline.evidence.analysis()
            stored = Baseline.of(earlier, earlier.baseline)
        elif isinstance(baseline, str | Path):
            stored = Baseline.read(Path(baseline))
        elif baseline is None:
            stored = None
        else:
            raise WorkbenchError(
                f"A baseline is an Experiment or a .json file, not a {type(baseline).__name__}."
            )
        return regression.gate(self.evidence.analysis(), stored, limits)

    def blame(self, *, scorers: Scorers | None = None, budget: int | None = None) -> pd.DataFrame:
        """A row per case that a challenger lost, or a single variant got wrong, with its cause.

        It displays grouped by cause. A reopened experiment needs its `scorers` again.
        """
        losses = import_module("workbench.blame.losses")  # It is built on this class.
        return cast(pd.DataFrame, losses.blame_losses(self, scorers or self.scorers, budget))

    def plot(self) -> "Figure":
        """Differences with their intervals, tokens per node, and quality against cost."""
        plots = import_module("workbench.views.experiment.plots")
        return cast("Figure", plots.experiment_figure(self.evidence.analysis()))

    def export(self, path: str | Path, *, variant: str | None = None) -> Path:
        """Write the results and outputs as .csv or .xlsx, or everything as one .html page.

        A .json file is a baseline for `gate`: the figures of `variant`, by default the first.
        """
        path = Path(path).expanduser()
        if path.suffix.lower() == ".json":
            analysis = self.evidence.analysis()
            variant = analysis.baseline if variant is None else variant
            self.evidence.check_variant(variant)
            with write_atomically(path) as draft:
                draft.write_text(Baseline.of(analysis, variant).as_text(), encoding="utf-8")
        elif variant is not None:
            raise WorkbenchError("variant= chooses the variant of a .json baseline alone.")
        else:
            import_module("workbench.views.experiment.exports").export(self, path)
        return path

    def _stacked(self, table: Callable[[Trial], pd.DataFrame]) -> pd.DataFrame:
        names = list(TrialKey._fields)
        tables = {
            tuple(trial.key): table(trial).rename(columns=lambda name: column_name(name, names))
            for trial in self.evidence.analysis().trials
        }
        # An empty table would decide a column's type in one version of pandas, and not in another.
        tables = {key: each for key, each in tables.items() if len(each)} or tables
        if not tables:
            return pd.DataFrame(columns=names)
        return pd.concat(tables, names=names).reset_index(names).reset_index(drop=True)

    def __repr__(self) -> str:
        return f"<Experiment {self.id}: {', '.join(self.evidence.design.variants)}>"

    def _ipython_display_(self) -> None:
        import_module("workbench.views.experiment.comparison").show(self)


def run_experiment(registry: Registry, plan: Plan, options: Options) -> Experiment:
    """Run a plan, or go on with it."""
    id = Runner(registry, plan, options).run()
    experiment = Experiment(registry, id, {name: arm.graph for name, arm in plan.arms.items()})
    experiment.scorers, experiment.plan = plan.scorers, plan
    return experiment
