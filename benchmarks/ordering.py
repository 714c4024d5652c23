"""A writer-prompt A/B on real Ollama with the 360M model, beside a bare LangGraph loop."""

import tempfile
from pathlib import Path

import workbench as wb
from benchmarks.common import timed
from tests.support.graphs import chain

CORPUS = Path(__file__).parent.parent / "fixtures/corpus/en"
TOPICS = ["prices", "exports", "jobs", "farms", "mills", "demand"]
llm = wb.chat_model(model="smollm2-360m-instruct", temperature=0, num_predict=30)


def writer(instructions: str):
    def write(state):
        return {
            "report": llm.invoke(
                [("system", instructions), ("user", f"Write on {state['topic']}.")]
            ).text
        }

    return chain(write)


def race(name: str, a: str, b: str) -> None:
    graphs, cases = {"a": writer(a), "b": writer(b)}, [{"topic": topic} for topic in TOPICS]
    bare = timed(lambda: [graph.invoke(case) for case in cases for graph in graphs.values()])
    llm.invoke("Hello.")  # so that neither starts with its prefix in the server's cache
    with tempfile.TemporaryDirectory() as folder, wb.Bench(f"{folder}/bench.db") as bench:
        ours = timed(lambda: bench.compare(graphs["a"], cases, variants=graphs))
        busy = bench.experiment(bench.experiments.id[0]).calls.model_seconds.sum()
    print(f"{name} prompts: {bare / ours:.2f} times the bare loop's speed; ", end="")
    print(f"wall time {ours / busy - 1:.1%} over the server's own")


if __name__ == "__main__":
    llm.invoke("Hello.")
    guides = [
        (CORPUS / name).read_text(encoding="utf-8")[80:] for name in ("market.md", "producers.md")
    ]
    race("Long", *(f"{guide}\nWrite in the style of the text above." for guide in guides))
    race("Short", "Be brief.", "Write warmly.")
