"""An experiment's results, summary and usage, as DataFrames."""

from collections import defaultdict
from collections.abc import Callable

import pandas as pd

from workbench.experiments.records import Result, Usage, known_tokens, tokens
from workbench.experiments.results import statistics
from workbench.experiments.results.measures import Measures
from workbench.history.frames import TOKENS, frame, total

RESULTS = {"variant": "str", "case": "int64", "repeat": "int64", "run": "str", "status": "str"}
RESULTS |= {"tokens": "Int64", "spent_tokens": "Int64", "cost": "Float64", "seconds": "float64"}
USAGE = {"variant": "str", "node": "str", "calls": "int64", **TOKENS}
USAGE |= {"spent_input_tokens": "Int64", "spent_output_tokens": "Int64"}
USAGE |= {"cost": "Float64", "model_seconds": "Float64"}
Price = Callable[[str, int | None, int | None], float | None]  # of a model's tokens in and out


def _cost(price: Price | None, usage: list[Usage]) -> float | None:
    return total(price(p.model, p.input_tokens, p.output_tokens) for p in usage) if price else None


def results(measures: Measures, price: Price | None) -> pd.DataFrame:
    records = []
    for trial in measures.trials:
        result = trial.result
        record = vars(trial) | {"status": result.status, "seconds": result.seconds}
        if measures.is_counted(trial):
            record |= {"tokens": tokens(result.usage), "cost": _cost(price, result.usage)}
            if (sent := tokens([part for part in result.usage if part.live])) is not None:
                # The server gives no count for a call that was cut short, so the waste is a floor.
                record["spent_tokens"] = sent + known_tokens(result.wasted)
        records.append(record)
    table = frame(records, RESULTS)
    for name in measures.design.scorers:
        scores = measures.values(name)
        yes_or_no = "boolean" if None in scores else "bool"
        table[name] = pd.Series(scores, dtype=yes_or_no if measures.is_rate(name) else float)
        if any(reasons := [trial.result.reasons.get(name) for trial in measures.trials]):
            table[f"{name}_reason"] = pd.Series(reasons, dtype="str")
    for name in measures.judged:
        kind = "boolean" if measures.is_rate(name) else "Int64"
        table[name] = pd.Series(measures.values(name), dtype=kind)
    return table


def summary_of(measures: Measures, variant: str, table: pd.DataFrame) -> dict[str, object]:
    """Its row of the summary. `table` is the results."""
    results, rows = measures.of(variant), table[table.variant == variant]
    record: dict[str, object] = {"variant": variant, "runs": len(rows)}
    for metric in [*measures.scores, "tokens"] if results else []:
        values = measures.by_evidence(metric)[variant].dropna()
        low, high = statistics.mean_interval(
            values, rate=measures.is_rate(metric), level=measures.level(len(values))
        )
        record |= {metric: values.mean(), f"{metric}_low": low, f"{metric}_high": high}

    def column(figure: Callable[[Result], float]) -> "pd.Series[float]":
        return pd.Series([figure(result) for result in results], dtype=float)

    seconds = column(lambda result: result.uncached_seconds)
    busy = total(part.model_seconds for result in results for part in result.usage)
    is_timed = results and busy is not None and variant not in measures.unseen
    nodes = sum(result.nodes for result in results)
    figures = {
        "spent_tokens": rows.spent_tokens.mean(skipna=False),
        "cost": rows.cost.mean(skipna=False),
        "model_seconds": busy / len(rows) if is_timed else pd.NA,
        "completed": column(lambda result: result.succeeded).mean(),
        "p95_seconds": seconds.quantile(0.95),
        "max_seconds": seconds.max(),
        "tool_calls": column(lambda result: result.tool_calls).mean(),
        "retries": column(lambda result: result.retries).mean(),
        "node_failure_rate": sum(result.failed_nodes for result in results) / max(1, nodes),
    }
    return record | {name: value for name, value in figures.items() if name not in record}


def usage(measures: Measures, price: Price | None) -> pd.DataFrame:
    counted: dict[tuple[str, str], list[Usage]] = defaultdict(list)
    wasted: dict[tuple[str, str], list[Usage]] = defaultdict(list)
    for trial in measures.trials:
        for part in trial.result.usage:
            counted[trial.variant, part.node].append(part)
        for part in trial.result.wasted:
            wasted[trial.variant, part.node].append(part)
    records = []
    for variant, node in {**counted, **wasted}:
        parts = counted[variant, node]
        record = {"variant": variant, "node": node, "cost": _cost(price, parts)}
        for name in ("calls", *TOKENS, "model_seconds"):
            record[name] = total(getattr(part, name) for part in parts)
        for name in TOKENS:
            sent = [getattr(part, name) for part in parts if part.live]
            lost = [getattr(part, name) or 0 for part in wasted[variant, node]]
            record[f"spent_{name}"] = total(sent + lost)
        records.append(record)
    return frame(records, USAGE)
