"""The service's figures and alerts, from the store. `/metrics` reports these same figures."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from workbench.bench import Bench
from workbench.experiments.results import statistics
from workbench.history.frames import frame
from workbench.store.records import RequestRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WINDOW = 300  # seconds of ended requests behind each figure
BASELINE_AGE, BASELINE_REQUESTS = 1_800, 1_000
_COUNTS = ("tokens", "tool_calls", "tool_failures", "loops_stopped", "writes")
_COLUMNS = dict.fromkeys(("run", "pipeline", "arm", "line", "state", "environment"), "str")
_COLUMNS |= dict.fromkeys(("updated", "seconds", "success", *_COUNTS), "float64")


class Alert(NamedTuple):
    figure: str
    sign: str
    limit: float
    minutes: int = 0  # for which it must hold
    relative: bool = False  # the limit is a multiple of the baseline


ALERTS = {
    "LowSuccessRate": Alert("success_rate", "<", 0.92, 5),
    "SlowTasks": Alert("p95_seconds", ">", 1.5, 10, relative=True),
    "TokensDoubled": Alert("tokens_per_task", ">", 2, relative=True),
    "LoopStopped": Alert("loops_stopped", ">", 0),
    "ToolsFailing": Alert("tool_failure_rate", ">", 0.05, 15),
    "AbnormalWrites": Alert("writes_per_task", ">", 3, relative=True),
    "PeopleNeeded": Alert("waiting", ">", 5),
}


def _summed(ended: pd.DataFrame) -> dict[str, float]:
    return {
        "success_rate": ended.success.mean(),
        "p95_seconds": ended.seconds.quantile(0.95),
        "tokens_per_task": ended.tokens.mean(),
        "loops_stopped": ended.loops_stopped.sum(),
        "tool_failure_rate": ended.tool_failures.sum() / max(1, ended.tool_calls.sum()),
        "writes_per_task": ended.writes.mean(),
    }


def _frame(requests: Iterable[RequestRecord]) -> pd.DataFrame:
    records = (
        {**vars(request), "line": request.queue}
        | (vars(request.figures) if request.figures else {})
        for request in requests
    )
    return frame(records, _COLUMNS)


class Monitor:
    """How the service that uses this bench's store is doing. It needs no Prometheus."""

    def __init__(self, bench: Bench) -> None:
        self._requests = bench._registry.store.requests

    @property
    def requests(self) -> pd.DataFrame:
        """A row per request. `run` is what `bench.open` takes."""
        table = _frame(self._requests.served())
        return table.assign(updated=pd.to_datetime(table.updated, unit="s", utc=True))

    def figures(self, minutes: int = 60) -> pd.DataFrame:
        """A row per minute up to now, each over the requests that ended in the five before it.

        The baseline is the last 1,000 requests that ended over half an hour ago. The lengths of
        the queue are known only for now.
        """
        now = time.time()
        ended = _frame(self._requests.ended_after(now - 60 * minutes - WINDOW))
        usual = _summed(_frame(self._requests.ended_before(now - BASELINE_AGE, BASELINE_REQUESTS)))
        relative = [alert.figure for alert in ALERTS.values() if alert.relative]
        baseline = {f"baseline_{figure}": usual[figure] for figure in relative}
        times = [now - 60 * back for back in range(minutes, -1, -1)]
        rows = [_summed(ended[ended.updated.between(at - WINDOW, at)]) | baseline for at in times]
        lengths = self._requests.counts(("queued", "running", "waiting", "dead"))
        rows[-1] |= {state: float(count) for state, count in lengths.items()}
        return pd.DataFrame(rows, index=pd.to_datetime(times, unit="s", utc=True).floor("s"))

    @property
    def nodes(self) -> pd.DataFrame:
        """The mean seconds of each node, in the requests that ended in the last five minutes."""
        means = self._requests.node_times(time.time() - WINDOW)
        rows = [mean._asdict() for mean in means if not mean.node.endswith("__")]
        return frame(rows, {"pipeline": "str", "node": "str", "seconds": "float64"})

    @property
    def alerts(self) -> pd.DataFrame:
        """The seven alerts, each with its figure, its limit and whether it is firing."""
        figures = self.figures(max(alert.minutes for alert in ALERTS.values()))
        rows = []
        for name, alert in ALERTS.items():
            values = figures[alert.figure].tail(alert.minutes + 1)
            limit = alert.limit
            if alert.relative:
                limit *= figures[f"baseline_{alert.figure}"].iloc[-1]
            beyond = values < limit if alert.sign == "<" else values > limit
            rows.append(
                {"alert": name, "value": values.iloc[-1], "limit": limit, "firing": beyond.all()}
            )
        return pd.DataFrame(rows)

    @property
    def arms(self) -> pd.DataFrame:
        """The canary beside the main variant, with 95% intervals.

        They saw different requests. For a paired verdict, give their runs to `bench.compare`.
        """
        rows = []
        for (pipeline, arm), ended in _frame(self._requests.ended_after(0)).groupby(
            ["pipeline", "arm"]
        ):
            row = {"pipeline": pipeline, "arm": arm, "requests": len(ended)}
            for name in ("success", "tokens", "seconds"):
                values = ended[name].dropna()
                low, high = statistics.mean_interval(values, rate=name == "success")
                row |= {name: values.mean(), f"{name}_low": low, f"{name}_high": high}
            rows.append(row)
        return pd.DataFrame(rows)

    def plot(self, minutes: int = 60) -> "Figure":
        """Success, duration and tokens over time, and the time that each node takes."""
        from workbench.views.experiment.plots import service_figure

        return service_figure(self.figures(minutes), self.nodes)
