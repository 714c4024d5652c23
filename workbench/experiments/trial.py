"""What is kept of one run of an experiment: its totals, its scores and the evidence for checks."""

import math
import threading
from collections import defaultdict
from typing import Any

import numpy as np

from workbench.experiments.cases import Case
from workbench.experiments.plan import Scorers
from workbench.history.diff import comparable
from workbench.history.frames import overrides_used, total
from workbench.history.history import History, Position
from workbench.models.gateway import Gateway
from workbench.models.request import is_sampled, key_of
from workbench.models.scope import CURRENT, NodeScope, RunScope
from workbench.store import tables
from workbench.variant import Variant


def judging(run: str) -> str:
    """What a scorer's own model calls are filed under. They are no part of the variant's cost."""
    return f"{run}/scorers"


def measured(history: History, position: Position) -> dict[str, Any]:
    with history.store.transaction():
        calls, events = history.rows(tables.calls), history.rows(tables.events)
        steps = history.executions()
    by_node = defaultdict(list)
    for call in calls:
        by_node[call.node, call.model, call.source == "live"].append(call)
    longest: dict[int, float] = {}
    for row in steps:  # Parallel nodes overlap, and inner nodes are part of outer ones.
        longest[row.step] = max(longest.get(row.step, 0), row.seconds or 0)
    spared = sum((c.model_seconds or c.seconds) - c.seconds for c in calls if c.source != "live")
    output, codec = position.output, history.values.codec
    retries = sum(e.kind == "guard" and e.data["action"] == "retry" for e in events)
    return {
        "status": position.status,
        "message": position.message,
        "outcome": str(output["outcome"])
        if isinstance(output, dict) and "outcome" in output
        else None,
        "seconds": sum(longest.values()),
        "uncached_seconds": max(0, sum(longest.values()) + spared),
        "usage": [
            {
                "node": node,
                "model": model,
                "live": live,
                "calls": len(group),
                "input_tokens": total(call.input_tokens for call in group),
                "output_tokens": total(call.output_tokens for call in group),
                "model_seconds": total(call.model_seconds for call in group),
            }
            for (node, model, live), group in by_node.items()
        ],
        "nodes": len(steps),
        "failed_nodes": sum(row.status == "failed" for row in steps),
        "tool_calls": sum(event.kind == "tool" for event in events),
        "retries": retries or sum(call.finish == "error" for call in calls),
        "cut": sum(call.finish in ("length", "aborted") for call in calls),
        "sampled": any(is_sampled(call.request) for call in calls) if calls else None,
        "used": sorted(map(list, overrides_used(calls, events))),
        "requests": key_of(sorted(call.key or key_of(call.request) for call in calls)),
        "result": key_of(codec.dumps(comparable(output))),
    }


def scored(gateway: Gateway, history: History, scorers: Scorers, case: Case) -> dict[str, Any]:
    scores: dict[str, bool | float] = {}
    errors: dict[str, str] = {}
    run = RunScope(gateway, judging(history.id), Variant())
    for name, scorer in scorers.items():
        token = CURRENT.set(NodeScope(run, 0, name, name, threading.Event()))
        try:
            # Each gets its own copies, so that one cannot change what the next sees.
            score = scorer(history.position().output, Case(case))
            if isinstance(score, bool | np.bool_):
                scores[name] = bool(score)
            elif isinstance(score, int | float | np.number) and math.isfinite(score):
                scores[name] = float(score)
            else:
                errors[name] = f"it returned {score!r:.60}, and not True, False or a number"
        except Exception as error:
            errors[name] = f"{type(error).__name__}: {error}"[:300]
        finally:
            CURRENT.reset(token)
    return {"scores": scores, "errors": errors}


def tokens(result: dict[str, Any], *, spent: bool = False) -> int | None:
    parts = [part for part in result["usage"] if part["live"] or not spent]
    count: int | None = total(
        part[side] for part in parts for side in ("input_tokens", "output_tokens")
    )
    return count
