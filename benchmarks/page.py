"""What `to_html` costs for a long chat and for a large graph, and for ten times as much."""

import random
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

from langgraph.graph import END, START, MessagesState, StateGraph

import workbench as wb
from benchmarks.common import stand_in, timed
from tests.support.graphs import chain, model
from workbench.views.debugger import replays

TURNS, NODES = 50, 200


def words(seed: int) -> str:
    return random.Random(seed).randbytes(130).hex(" ", 4)


def chat(bench: wb.Bench, turns: int) -> wb.Run:
    """Each turn sends the whole history to the model, and adds about 580 characters to it."""
    llm = model()

    def turn(state):
        count, asked = len(state["messages"]), ("user", words(len(state["messages"])))
        reply = llm.invoke([*state["messages"], asked])
        return {"messages": [asked, reply.model_copy(update={"content": words(count + 1)})]}

    graph = StateGraph(MessagesState).add_node(turn).add_edge(START, "turn")
    graph.add_conditional_edges(
        "turn", lambda s: END if len(s["messages"]) == 2 * turns else "turn"
    )
    return bench.debug(graph.compile(), {"messages": []}, config={"recursion_limit": turns + 9})


def long_graph(bench: wb.Bench, size: int) -> wb.Run:
    nodes = ((f"node{n}", lambda s, n=n: {"count": n, "facts": [f"fact {n}"]}) for n in range(size))
    return bench.debug(chain(*nodes), {"topic": "kelp"}, config={"recursion_limit": size + 9})


if __name__ == "__main__":
    stand_in(reply="ok")
    with tempfile.TemporaryDirectory() as folder, wb.Bench(Path(folder) / "bench.db") as bench:
        page = Path(folder) / "run.html"
        long_graph(bench, 2).resume().to_html(page)  # The imports are not what is measured.
        for make, usual, unit in ((chat, TURNS, "turns"), (long_graph, NODES, "nodes")):
            for size in (usual, 10 * usual):
                run = make(bench, size).resume()
                write = partial(run.to_html, page)
                with patch.object(replays, "MOST_REPLAYS", 0):
                    bare = median(timed(write, time.process_time) for _ in range(3))
                seconds = timed(write, time.process_time)
                megabytes = page.stat().st_size / 1e6
                cpu = f"{seconds:.2f} s of CPU, {bare:.2f} s with no replay"
                print(f"{size:,} {unit}: {cpu}, {megabytes:.2f} MB", flush=True)
