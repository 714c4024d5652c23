"""Variants × cases × repeats, and what they showed."""

from collections.abc import Callable, Mapping
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd
import sqlalchemy as sa

from workbench.engine.isolate import isolate
from workbench.engine.registry import Registry
from workbench.errors import WorkbenchError, did_you_mean
from workbench.experiments import regression, verdict
from workbench.experiments.analysis import Analysis
from workbench.history.frames import column_name
from workbench.history.structure import Graph
from workbench.run import Run, run_of
from workbench.store.tables import experiments, trials
from workbench.store.values import Values

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_KEY = ["variant", "case", "repeat"]


class Experiment:
    """A comparison of variants. Get one from `Bench.compare` or `Bench.experiment`.

    As the last line of a notebook cell it shows its verdict, plots and cases.
    """

    def __init__(
        self, registry: Registry, id: str, graphs: Mapping[str, Graph] | Graph | None
    ) -> None:
        self._registry, self._gateway, self._store = registry, registry.gateway, registry.store
        self._row = self._store.rows(sa.select(experiments).filter_by(id=id))[0]
        self._plan = Values(self._store).get(self._row.plan)
        if graphs is not None and not isinstance(graphs, Mapping):
            graph = isolate(graphs, self._plan["node"]) if self._plan["node"] else graphs
            graphs = dict.fromkeys(self._plan["variants"], graph)
        self._graphs = graphs or {}

    @property
    def id(self) -> str:
        """What `Bench.experiment` takes."""
        return str(self._row.id)

    @cached_property
    def _trials(self) -> list[sa.Row[Any]]:
        return self._store.rows(sa.select(trials).filter_by(experiment=self.id))

    @property
    def _analysis(self) -> Analysis:
        return Analysis(self._gateway, self._plan, self._trials)

    @property
    def cases(self) -> pd.DataFrame:
        """A row per case, as it was given."""
        return pd.DataFrame(self._plan["cases"]).rename_axis("case")

    @property
    def results(self) -> pd.DataFrame:
        """A row per variant, case and repeat, with a column per scorer.

        `tokens` is what the run costs with no cache, and `spent_tokens` what it really sent.
        """
        return self._analysis.results

    @property
    def summary(self) -> pd.DataFrame:
        """A row per variant: means per run, with 95% intervals as `_low` and `_high`."""
        return self._analysis.summary

    @property
    def comparisons(self) -> pd.DataFrame:
        """A row per challenger and metric. `difference` is challenger minus baseline."""
        return self._analysis.comparisons

    @property
    def usage(self) -> pd.DataFrame:
        """A row per variant and node: total tokens in and out, those spent, cost, model seconds."""
        return self._analysis.usage

    @property
    def snapshots(self) -> pd.DataFrame:
        """The snapshots of all its runs."""
        return self._stacked(lambda run: run.snapshots)

    @property
    def calls(self) -> pd.DataFrame:
        """The model calls of all its runs."""
        return self._stacked(lambda run: run.calls)

    @property
    def warnings(self) -> list[str]:
        """What is wrong with the experiment itself. Read these before any figure."""
        return list(verdict.problems(self._analysis))

    @property
    def verdict(self) -> str:
        """The result in plain words, with any problem first."""
        analysis = self._analysis
        problems = list(verdict.problems(analysis))
        more = [f"There are {len(problems) - 3} more warnings."] if problems[4:] else problems[3:]
        return " ".join([*problems[:3], *more, *verdict.conclusions(analysis)])

    def run(self, variant: str, case: int, repeat: int = 0) -> Run:
        """That Run, to debug or fork."""
        run_id = self._trial(variant, case, repeat).run
        return run_of(self._registry, run_id, self._graphs.get(variant))

    def rate(self, variant: str, case: int, rating: int, repeat: int = 0) -> None:
        """Store a person's rating from 1 to 5. Ratings are compared like any score."""
        if rating not in range(1, 6):
            raise WorkbenchError(f"A rating is a whole number from 1 to 5, not {rating!r}.")
        run = self._trial(variant, case, repeat).run
        self._store.write(trials.update().filter_by(run=run).values(rating=int(rating)))
        del self._trials

    def gate(
        self,
        baseline: "Experiment | None" = None,
        *,
        success: float = 0.92,
        tokens: float = 1.2,
        p95: float = 1.5,
    ) -> regression.Gate:
        """Check the challengers against the first variant, or every variant against `baseline`.

        The result is true if `success` of the runs complete, tokens and P95 duration stay within
        those multiples of the baseline's, and no scorer is clearly worse.
        """
        return regression.gate(
            self._analysis, baseline._analysis if baseline else None, success, tokens, p95
        )

    def plot(self) -> "Figure":
        """Differences with their intervals, tokens per node, and quality against cost."""
        return cast(
            "Figure", import_module("workbench.views.plots").experiment_figure(self._analysis)
        )

    def export(self, path: str | Path) -> Path:
        """Write the results and outputs as .csv or .xlsx, or everything as one .html page."""
        import_module("workbench.views.exports").export(self, Path(path))
        return Path(path)

    def _trial(self, variant: str, case: int, repeat: int) -> sa.Row[Any]:
        if variant not in (names := self._plan["variants"]):
            raise WorkbenchError(f"There is no variant {variant!r}. {did_you_mean(variant, names)}")
        for row in self._trials:
            if (row.variant, row.case, row.repeat) == (variant, case, repeat):
                return row
        raise WorkbenchError(
            f"{variant!r} has no run for case {case!r}, repeat {repeat!r}. Cases go from 0 to "
            f"{len(self._plan['cases']) - 1}, and repeats from 0 to {self._plan['repeats'] - 1}."
        )

    def _stacked(self, table: Callable[[Run], pd.DataFrame]) -> pd.DataFrame:
        tables = {
            (row.variant, row.case, row.repeat): table(run_of(self._registry, row.run)).rename(
                columns=lambda name: column_name(name, _KEY)
            )
            for row in self._analysis.trials
        }
        if not tables:
            return pd.DataFrame(columns=_KEY)
        return pd.concat(tables, names=_KEY).reset_index(_KEY).reset_index(drop=True)

    def __repr__(self) -> str:
        return f"<Experiment {self.id}: {', '.join(self._plan['variants'])}>"

    def _ipython_display_(self) -> None:
        import_module("workbench.views.comparison").show(self)
