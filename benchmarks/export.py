"""The size of an experiment's CSV export, beside its data: each case once, and every reply."""

import random
import sys
import tempfile
from pathlib import Path
from string import ascii_lowercase

from langchain_core.messages import AIMessage
from langgraph.graph import MessagesState

from benchmarks.common import stand_in

VARIANTS, REPEATS = 3, 3
REPLY = 200  # characters


class State(MessagesState):
    document: str


def made_up(length: int) -> str:
    return "".join(random.choices(ascii_lowercase + " " * 5, k=length))


def case(shape: str) -> tuple[dict, int]:
    """A made-up case, and the characters of text in it."""
    if shape == "chat":
        turns = [{"role": role, "content": made_up(500)} for role in ("user", "assistant") * 20]
        return {"messages": turns}, 500 * len(turns)
    length = 20_000 if shape == "document" else 80
    return {"document": made_up(length)}, length


if __name__ == "__main__":
    stand_in()
    import workbench as wb
    from tests.support.graphs import chain

    random.seed(0)
    graph = chain(("reply", lambda state: {"messages": [AIMessage(made_up(REPLY))]}), state=State)
    variants = {f"variant {n}": wb.Variant() for n in range(VARIANTS)}
    for count in map(int, sys.argv[1:] or (10, 100)):
        for shape in ("document", "chat", "short text"):
            cases, lengths = zip(*(case(shape) for _ in range(count)), strict=True)
            data = sum(lengths) + count * VARIANTS * REPEATS * REPLY
            with tempfile.TemporaryDirectory() as folder, wb.Bench(f"{folder}/bench.db") as bench:
                experiment = bench.compare(graph, cases, variants=variants, repeats=REPEATS)
                size = Path(experiment.export(f"{folder}/results.csv")).stat().st_size
            print(f"{count} cases, {shape}: {size / 1e6:.2f} MB, {size / data:.2f} times its data")
