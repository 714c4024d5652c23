"""The store's size and speed beside LangGraph's SqliteSaver, and the cost of importing."""

import operator
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver

import workbench as wb
from benchmarks.common import timed
from tests.support.graphs import looping

CONFIG = {"recursion_limit": 6_000, "configurable": {"thread_id": "t"}}


class State(TypedDict):
    constant: str
    log: Annotated[list[str], operator.add]
    count: int


def megabytes(folder: Path, name: str) -> float:
    return sum(file.stat().st_size for file in folder.glob(f"{name}*") if file.is_file()) / 1e6


def sizes(folder: Path, steps: int) -> None:
    rng = random.Random(0)
    graph = looping(
        lambda s: {"log": [rng.randbytes(50).hex()]}, lambda s: len(s["log"]) >= steps, State
    )
    given = {"constant": rng.randbytes(25_000).hex()}
    with SqliteSaver.from_conn_string(str(folder / "theirs.db")) as saver:
        graph.copy({"checkpointer": saver}).invoke(given, CONFIG)
    with wb.Bench(folder / "ours.db") as bench:
        run = bench.debug(graph, given, config=CONFIG).resume().id
    with wb.Bench(folder / "ours.db") as bench:
        opening = timed(lambda: bench.open(run).state)
        history = bench.open(run)._history
        jump = max(timed(lambda at=at: history.state(at)) for at in rng.sample(range(steps), 20))
    ours, theirs = megabytes(folder, "ours"), megabytes(folder, "theirs")
    print(f"{steps} steps: {ours:.1f} MB against {theirs:.1f} MB ({ours / theirs:.3f}); ", end="")
    print(f"open {opening * 1000:.0f} ms, slowest of 20 jumps {jump * 1000:.0f} ms")


def step_cost(folder: Path, steps: int = 400) -> None:
    graph = looping(lambda s: {"count": s["count"] + 1}, lambda s: s["count"] >= steps, State)

    def cpu(work) -> float:
        return timed(work, time.process_time) / steps * 1000

    with SqliteSaver.from_conn_string(str(folder / "theirs.db")) as saver:
        theirs = cpu(lambda: graph.copy({"checkpointer": saver}).invoke({"count": 0}, CONFIG))
    with wb.Bench(folder / "ours.db") as bench:
        first, second = (bench.debug(graph, {"count": 0}, config=CONFIG) for _ in range(2))
        resumed, stepped = cpu(first.resume), cpu(lambda: [second.step() for _ in range(steps)])
    print(
        f"CPU a step: resume() {resumed:.1f} ms, step() {stepped:.1f} ms, "
        f"SqliteSaver {theirs:.1f} ms"
    )


def import_cost(modules: str) -> float:
    def children() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    command = [sys.executable, "-c", f"import {modules}"]
    return min(timed(lambda: subprocess.run(command, check=True), children) for _ in range(3))


if __name__ == "__main__":
    ratio = import_cost("workbench") / import_cost("langgraph.graph, langchain_ollama, pandas")
    print(f"import workbench: {ratio:.2f} times the CPU of langgraph, langchain-ollama and pandas")
    with tempfile.TemporaryDirectory() as name:
        step_cost(Path(name))
    for count in map(int, sys.argv[1:] or (100, 1_000, 5_000)):
        with tempfile.TemporaryDirectory() as name:
            sizes(Path(name), count)
