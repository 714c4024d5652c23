"""A writer-prompt A/B on a real Ollama, beside a bare LangGraph loop.

It uses the model in the settings. Name "long" or "short" to run one kind of prompt alone.
"""

import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import workbench as wb
from benchmarks.common import timed
from tests.support.graphs import chain

CORPUS = Path(__file__).parent.parent / "fixtures/corpus/en"
CASES = [{"topic": topic} for topic in ("prices", "exports", "jobs", "farms", "mills", "demand")]
ROUNDS = 4  # The two take turns at going first, since a shared machine's speed drifts.
llm = wb.chat_model(temperature=0, num_predict=30)


def writer(instructions: str, busy: list[float]):
    def write(state):
        reply = llm.invoke([("system", instructions), ("user", f"Write on {state['topic']}.")])
        busy.append(reply.response_metadata["total_duration"] / 1e9)
        return {"report": reply.text}

    return chain(write)


def bare(graphs) -> float:
    return timed(lambda: [graph.invoke(case) for case in CASES for graph in graphs.values()])


def ours(graphs) -> float:
    with tempfile.TemporaryDirectory() as folder, wb.Bench(f"{folder}/bench.db") as bench:
        return timed(partial(bench.compare, graphs["a"], CASES, variants=graphs))


def race(name: str, a: str, b: str) -> None:
    busy: list[float] = []
    graphs = {"a": writer(a, busy), "b": writer(b, busy)}
    ratios, idle = [], {bare: [], ours: []}
    for round in range(ROUNDS):
        seconds = {}
        for way in (bare, ours) if round % 2 else (ours, bare):
            llm.invoke("Hello.")  # so that neither starts with its prefix in the server's cache
            busy.clear()
            seconds[way] = way(graphs)
            idle[way].append(1 - sum(busy) / seconds[way])
        ratios.append(seconds[bare] / seconds[ours])
    print(
        f"{name} prompts on {llm.model}: {statistics.median(ratios):.2f} times the bare loop's "
        f"speed (by round: {', '.join(f'{ratio:.2f}' for ratio in ratios)}). The server is idle "
        f"for {statistics.median(idle[ours]):.1%} of our time, and "
        f"{statistics.median(idle[bare]):.1%} of the loop's."
    )


if __name__ == "__main__":
    kinds = sys.argv[1:] or ["long", "short"]
    if "long" in kinds:
        guides = [
            (CORPUS / name).read_text(encoding="utf-8")[80:]
            for name in ("market.md", "producers.md")
        ]
        race("Long", *(f"{guide}\nWrite in the style of the text above." for guide in guides))
    if "short" in kinds:
        race("Short", "Be brief.", "Write warmly.")
