"""The three nearest examples on 77 labels, with no search: python -m benchmarks.nearest [CASES]"""

import json
import sys
import time

import workbench as wb
from benchmarks.improve import LABEL, labels
from workbench.experiments.plan import CaseSet, Plan, arms_of
from workbench.improve.copying import score_of_copying
from workbench.improve.halves import split

if __name__ == "__main__":
    graph, cases, _ = labels()
    scorers = {"right": LABEL}
    plan = Plan(
        arms_of(graph, {"bare": wb.Variant()}), CaseSet.of(cases, [graph], scorers), scorers
    )
    searched, set_aside = split(plan.cases.keys)
    tested = set_aside[: int(sys.argv[1])] if sys.argv[1:] else set_aside
    examples = [
        (f"Classify this message.\n\nMessage: {text}\nTopic:", json.dumps(label.replace("_", " ")))
        for text, label in cases.iloc[searched][["topic", "category"]].itertuples(index=False)
    ]
    variant = wb.Variant(examples={"classify": examples}, nearest={"classify": 3})
    started = time.monotonic()
    with wb.Bench(".workbench/nearest.db") as bench:
        found = bench.compare(graph, cases.iloc[tested], variants={"3": variant}, scorers=scorers)
        print(found.summary[["runs", "right", "right_low", "right_high", "tokens"]].to_string())
    print(f"{len(examples)} examples, {(time.monotonic() - started) / 60:.1f} minutes")
    print(f"With no model: {score_of_copying(plan, searched, tested):.0%}")
