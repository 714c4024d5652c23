"""What an experiment costs beside a bare LangGraph loop, with an instant stand-in model."""

import resource
import sys
import tempfile
import time
from functools import partial

from benchmarks.common import stand_in, timed

ROUNDS = 5  # They take turns, since a shared machine's speed drifts.


def loop(graph, cases):
    return [graph.invoke(case) for case in cases]


def experiment(graph, cases, **permissions):
    plan = {"variants": {"a": wb.Variant()}, "scorers": {"n": lambda output, case: 1}}
    with (
        tempfile.TemporaryDirectory() as folder,
        wb.Bench(f"{folder}/bench.db", **permissions) as bench,
    ):
        return timed(partial(bench.compare, graph, cases, **plan), time.process_time)


if __name__ == "__main__":
    stand_in()
    import workbench as wb
    from tests.support.graphs import writer

    graph = writer()
    for count in map(int, sys.argv[1:] or (100, 1_000)):
        cases, bare, ours, unheld = [{"topic": f"topic {n}"} for n in range(count)], [], [], []
        for _ in range(ROUNDS):
            bare.append(timed(partial(loop, graph, cases), time.process_time))
            ours.append(experiment(graph, cases))
            unheld.append(experiment(graph, cases, allow=True))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        ratios = sorted(a / b for a, b in zip(ours, bare, strict=True))
        print(
            f"{count} cases: {sum(ours) / ROUNDS / count * 1000:.1f} ms of CPU a case, "
            f"{sum(ours) / sum(bare):.2f} times the bare loop's ({ratios[0]:.1f} to "
            f"{ratios[-1]:.1f} over {ROUNDS} rounds), and "
            f"{sum(ours) / sum(unheld):.2f} times its own with no hold; peak memory {peak:.0f} MB"
        )
