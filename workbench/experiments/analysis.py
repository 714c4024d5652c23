"""From an experiment's trials to its tables."""

from functools import cached_property
from typing import Any

import pandas as pd

from workbench.experiments import statistics, trial
from workbench.experiments.plan import RESULTS
from workbench.history.frames import TOKENS, frame, total
from workbench.history.history import Row
from workbench.history.plain import SHORT_OF_COMPLETE
from workbench.models.gateway import Gateway

COMPARISONS = {"variant": "str", "metric": "str"}
COMPARISONS |= dict.fromkeys(("difference", "low", "high", "p", "p_adjusted"), "float64")
COMPARISONS |= {"winner": "str", "cases": "int64"}
USAGE = {"variant": "str", "node": "str", "calls": "int64", **TOKENS}
USAGE |= {"spent_input_tokens": "Int64", "spent_output_tokens": "Int64"}
USAGE |= {"cost": "Float64", "model_seconds": "Float64"}


def succeeded(result: dict[str, Any]) -> bool:
    """A pipeline that reports itself degraded or failed has not succeeded."""
    return result["status"] == "finished" and result["outcome"] not in SHORT_OF_COMPLETE


class Analysis:
    def __init__(self, gateway: Gateway, plan: dict[str, Any], trials: list[Row]) -> None:
        self.gateway, self.plan = gateway, plan
        self.variants: list[str] = list(plan["variants"])
        self.baseline = self.variants[0]
        ended = [row for row in trials if row.result]
        self.trials = sorted(
            ended, key=lambda t: (self.variants.index(t.variant), t.case, t.repeat)
        )
        rated = any(row.rating for row in ended)
        self.scores: list[str] = [*plan["scorers"], *(["rating"] if rated else [])]

    def of(self, variant: str) -> list[dict[str, Any]]:
        return [row.result for row in self.trials if row.variant == variant]

    def gave_up(self, row: Row) -> bool:
        """An empty report is short, but that is no merit unless the case expects a failure."""
        expected = [each for each in self.plan["cases"][row.case].values() if type(each) is str]
        return row.result["outcome"] == "failed" and "failed" not in expected

    def lower_is_better(self, metric: str) -> bool:
        return metric == "tokens" or self.plan["scorers"].get(metric, {}).get(
            "lower_is_better", False
        )

    def is_rate(self, metric: str) -> bool:
        return bool(self.results[metric].dtype == bool)

    def _cost(self, parts: list[dict[str, Any]]) -> Any:
        cost = self.gateway.cost
        costs = [cost(part["model"], part["input_tokens"], part["output_tokens"]) for part in parts]
        return total(costs) if self.gateway.prices else None

    @cached_property
    def results(self) -> pd.DataFrame:
        records = [
            row._asdict()
            | row.result
            | {"tokens": trial.tokens(row.result), "cost": self._cost(row.result["usage"])}
            | {"spent_tokens": trial.tokens(row.result, spent=True)}
            for row in self.trials
        ]
        table = frame(records, RESULTS)
        for name in self.plan["scorers"]:
            scores = [
                None if self.gave_up(t) else t.result["scores"].get(name) for t in self.trials
            ]
            seen, lower = [s for s in scores if s is not None], self.lower_is_better(name)
            rate = all(isinstance(score, bool) for score in seen)
            worst = lower if rate else (max if lower else min)(seen)
            filled = [worst if score is None else score for score in scores]
            table[name] = pd.Series(filled, dtype=bool if rate else float)
        if "rating" in self.scores:
            table["rating"] = pd.Series([row.rating for row in self.trials], dtype="Int64")
        return table

    def by_case(self, metric: str) -> pd.DataFrame:
        """A row per case and a column per variant, with repeats averaged."""
        table = self.results.assign(value=self.results[metric].astype("Float64").astype(float))
        means = table.groupby(["case", "variant"])["value"].mean(skipna=metric == "rating")
        return means.unstack().reindex(columns=self.variants)

    def pairs(self, metric: str, variant: str) -> tuple["pd.Series[float]", "pd.Series[float]"]:
        both = self.by_case(metric)[[variant, self.baseline]].dropna()
        return both[variant], both[self.baseline]

    @cached_property
    def summary(self) -> pd.DataFrame:
        records = []
        for variant in self.variants:
            results, rows = self.of(variant), self.results[self.results.variant == variant]
            record: dict[str, Any] = {"variant": variant, "runs": len(rows)}
            for metric in [*self.scores, "tokens"] if results else []:
                values = self.by_case(metric)[variant].dropna()
                # Repeats of a case are not independent: n is the cases.
                low, high = statistics.mean_interval(values, rate=self.is_rate(metric))
                record |= {metric: values.mean(), f"{metric}_low": low, f"{metric}_high": high}
            seconds = pd.Series([result["uncached_seconds"] for result in results], dtype=float)
            counts = pd.DataFrame(
                results, columns=["nodes", "failed_nodes", "tool_calls", "retries"]
            )
            busy = total(part["model_seconds"] for result in results for part in result["usage"])
            figures = {
                "spent_tokens": rows.spent_tokens.mean(skipna=False),
                "cost": rows.cost.mean(skipna=False),
                "model_seconds": busy / len(rows) if results and busy is not None else pd.NA,
                "completed": pd.Series(map(succeeded, results), dtype=float).mean(),
                "p95_seconds": seconds.quantile(0.95),
                "max_seconds": seconds.max(),
                "tool_calls": counts.tool_calls.mean(),
                "retries": counts.retries.mean(),
                "node_failure_rate": counts.failed_nodes.sum() / max(1, counts.nodes.sum()),
            }
            records.append(record | {k: v for k, v in figures.items() if k not in record})
        return pd.DataFrame(records)

    @cached_property
    def usage(self) -> pd.DataFrame:
        parts: dict[tuple[str, str], list[dict[str, Any]]] = {}
        for row in self.trials:
            for part in row.result["usage"]:
                parts.setdefault((row.variant, part["node"]), []).append(part)
        records = [
            {"variant": variant, "node": node, "cost": self._cost(group)}
            | {name: total(p[name] for p in group) for name in ("calls", *TOKENS, "model_seconds")}
            | {f"spent_{name}": total(p[name] for p in group if p["live"]) for name in TOKENS}
            for (variant, node), group in parts.items()
        ]
        return frame(records, USAGE)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        records = []
        for family in (self.scores, ["tokens"]) if self.trials else ():
            tests = [self._compare(metric, v) for v in self.variants[1:] for metric in family]
            for test, p in zip(tests, statistics.holm([test["p"] for test in tests]), strict=True):
                records.append({**test, "p_adjusted": p, "winner": self._winner(test, p)})
        return frame(records, COMPARISONS)

    def _compare(self, metric: str, variant: str) -> dict[str, Any]:
        ours, theirs = self.pairs(metric, variant)
        if self.is_rate(metric) and self.plan["repeats"] == 1 and len(ours):
            cells = [(1, 1), (1, 0), (0, 1), (0, 0)]
            low, high = statistics.newcombe(
                *(int(((ours == a) & (theirs == b)).sum()) for a, b in cells)
            )
        else:
            low, high = statistics.t_interval(ours - theirs)
        test = {"variant": variant, "metric": metric, "cases": len(ours), "low": low, "high": high}
        return {
            **test,
            "difference": (ours - theirs).mean(),
            "p": statistics.sign_flip(ours - theirs),
        }

    def _winner(self, test: dict[str, Any], p: float) -> str | None:
        if p >= statistics.ALPHA:
            return None
        better = (test["difference"] < 0) == self.lower_is_better(test["metric"])
        winner, loser = (test["variant"], self.baseline)[:: 1 if better else -1]
        broken = [sum(not succeeded(r) for r in self.of(each)) for each in (winner, loser)]
        # A run that breaks off early is not cheap.
        return None if test["metric"] == "tokens" and broken[0] > broken[1] else str(winner)
