"""What an experiment costs beside a bare LangGraph loop, with an instant stand-in model."""

import resource
import sys
import tempfile
import time

from benchmarks.common import stand_in, timed

if __name__ == "__main__":
    stand_in()
    import workbench as wb
    from tests.support.graphs import writer

    graph = writer()
    for count in map(int, sys.argv[1:] or (100, 1_000)):
        cases = [{"topic": f"topic {n}"} for n in range(count)]
        bare = timed(lambda cases=cases: [graph.invoke(case) for case in cases], time.process_time)
        with tempfile.TemporaryDirectory() as folder, wb.Bench(f"{folder}/bench.db") as bench:
            started = time.process_time()
            bench.compare(graph, cases, variants={"a": wb.Variant()}, scorers={"n": lambda o, c: 1})
            ours = time.process_time() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{count} cases: {ours / count * 1000:.1f} ms of CPU a case, ", end="")
        print(f"{ours / bare:.2f} times the bare loop's; peak memory {peak:.0f} MB")
