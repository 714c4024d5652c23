"""How often two equally good prompts get a winner, with repeated cases and outages."""

import os
import sys
import tempfile

import workbench as wb
from tests.support.experiments import has_false_winner
from tests.support.ollama import StandIn
from workbench.experiments import outages

if __name__ == "__main__":
    count, ollama = int(sys.argv[1]) if sys.argv[1:] else 200, StandIn()
    os.environ |= {"OLLAMA_BASE_URL": ollama.url, "OLLAMA_MODEL": "stand-in"}
    outages.PAUSES = (0.01,) * len(outages.PAUSES)  # These outages are counted in requests.
    with tempfile.TemporaryDirectory() as folder, wb.Bench(f"{folder}/bench.db") as bench:
        winners = sum(has_false_winner(bench, ollama, seed) for seed in range(count))
    print(f"{winners} of {count} experiments named a winner ({winners / count:.1%}).")
