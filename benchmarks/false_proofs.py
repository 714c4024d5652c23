"""How often improve proves a gain where there is none. The stand-in model answers at random."""

import os
import sys
import tempfile

import workbench as wb
from tests.support.learners import cases, guesser, sorter
from tests.support.ollama import StandIn

CASES = 30

if __name__ == "__main__":
    searches = int(sys.argv[1]) if sys.argv[1:] else 100
    server = StandIn()
    os.environ |= {"OLLAMA_BASE_URL": server.url, "TQDM_DISABLE": "1"}
    graph, scorers = sorter(), {"right": wb.scorers.exact_label("text")}
    tested = proven = 0
    for seed in range(searches):
        server.script = guesser(seed)
        with tempfile.TemporaryDirectory() as folder, wb.Bench(f"{folder}/bench.db") as bench:
            better = bench.improve(graph, cases(CASES), scorers=scorers)
        tested += not better.candidates.best[0]
        proven += better.proven
    print(f"{searches} searches: {tested} found a candidate to test, and {proven} proved it.")
