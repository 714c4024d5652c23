"""Blame on faults that are planted at known nodes, with a stand-in model."""

import os
import tempfile

import pandas as pd

import workbench as wb
from tests.support.ollama import StandIn
from tests.support.planted import is_right, script, shapes

LENGTH = 10  # of the chain and the loop
RESCUE_RATES = (0.5, 0.8)  # how often asking the faulty node again gives a good reply


def words(server):
    """The stand-in counts a word as a token, and replies with two."""
    return sum(len(prompt.split()) + 2 for prompt in server.prompts)


def measure(server, planted, fault, way, rescue):
    server.script = script(fault, rescue=rescue)
    other, given = wb.Variant(model="other"), {"topic": f"{fault} at {rescue}"}
    with tempfile.TemporaryDirectory() as folder, wb.Bench(f"{folder}/bench.db") as bench:
        server.requests.clear()
        run = bench.debug(planted.graph, given).resume()
        own = words(server)
        against = other if way == "a Variant" else None
        if way == "a good run":
            against = bench.debug(planted.graph, given, variant=other).resume()
        server.requests.clear()
        blame = run.blame(is_right, against=against)
    right = (blame.step, blame.node) == planted.places[fault]
    accused = blame.step is not None
    return {"right": right, "wrong": accused and not right, "tokens": words(server) / own}


if __name__ == "__main__":
    server = StandIn()
    os.environ |= {"OLLAMA_BASE_URL": server.url, "TQDM_DISABLE": "1"}
    ways = [("a Variant", 0), ("a good run", 0), *(("none", rate) for rate in RESCUE_RATES)]
    rows = [
        {"reference": way, "rescue": rescue, **measure(server, planted, fault, way, rescue)}
        for way, rescue in ways
        for planted in shapes(LENGTH).values()
        for fault in planted.places
    ]
    figures = {"faults": ("right", "size"), "right": ("right", "sum"), "wrong": ("wrong", "sum")}
    table = pd.DataFrame(rows).groupby(["reference", "rescue"])
    print(table.agg(**figures, tokens=("tokens", "mean")).round(1))
