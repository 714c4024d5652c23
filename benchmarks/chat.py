"""What long chats, images and long inputs cost in the store, with an instant stand-in model.

python -m benchmarks.chat [TURNS ...]
"""

import base64
import random
import sqlite3
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

from langchain_core.messages import HumanMessage
from langgraph.graph import MessagesState

import workbench as wb
from benchmarks.common import stand_in, timed
from tests.support.chats import LIMITLESS, chat, prose
from tests.support.graphs import chain, model
from tests.support.views import Screen

SAMPLES = 5
VARIANTS = {"a": wb.Variant(), "b": wb.Variant(model="other")}


@contextmanager
def new_bench() -> Iterator[wb.Bench]:
    with tempfile.TemporaryDirectory() as folder, wb.Bench(Path(folder, "bench.db")) as bench:
        yield bench


def kilobytes(bench: wb.Bench) -> float:
    """The size of the file once its log has been written back."""
    with closing(sqlite3.connect(bench._store.path)) as db:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return db.execute(query).fetchone()[0] / 1e3


def long_chat(turns: int) -> None:
    with new_bench() as bench:
        run = bench.debug(chat(turns), {"messages": []}, config=LIMITLESS).resume()
        whole = kilobytes(bench)
        run.fork()
        forked = kilobytes(bench)
        run.fork(at=turns).step().step()
        stepped = kilobytes(bench)
        reading = timed(lambda: run.snapshots, time.process_time)
        tracemalloc.start()
        rows, peak = len(run.snapshots), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    print(
        f"A chat of {turns} turns ({turns * 0.58:.0f} KB of text): {whole:.0f} KB; "
        f"a fork {forked - whole:.0f} KB, and one from the middle with another turn "
        f"{stepped - forked:.0f} KB; {rows} snapshots: {peak / 1e6:.1f} MB at most, {reading:.1f} s"
    )


def step_costs(turns: int) -> None:
    """The CPU of one more turn: in LangGraph alone, on a bench, and with a debugger open on it."""

    def cost(work: Callable[[], object]) -> str:
        return f"{1e3 * median(timed(work, time.process_time) for _ in range(SAMPLES)):.0f} ms"

    def say(state: MessagesState) -> dict[str, object]:
        return {"messages": [llm.invoke(state["messages"])]}

    def send() -> None:
        nonlocal run
        run = run.send(prose(run.id)).resume()
        if screen:
            screen.settle()

    llm, screen = model(), None
    with new_bench() as bench:
        run = bench.debug(chat(turns + 99), {"messages": []}, config=LIMITLESS)
        for _ in range(2 * turns):
            run.step()
        bare = chat(turns + 99).stream(run.state, LIMITLESS)
        alone, hidden = cost(lambda: (next(bare), next(bare))), cost(lambda: run.step().step())
        screen = on_screen(run)
        shown = cost(lambda: (screen.send("step"), screen.send("step")))
        print(f"Two steps after {turns} turns: {alone} bare, {hidden}, {shown} with repaints")
    with new_bench() as bench:
        screen = None
        run = bench.debug(chain(say, state=MessagesState), {"messages": ["Hello."]}).resume()
        for _ in range(turns):
            send()
        hidden, screen = cost(send), on_screen(run)
        print(f"A message after {turns} sent ones: {hidden}, {cost(send)} with repaints")


def on_screen(run: wb.Run) -> Screen:
    """As in a browser, where the picture for a saved notebook is drawn too."""
    screen = Screen(run)
    screen.view._replace_still, screen.view.widget.was_shown = lambda *_: None, True
    return screen


def repeated(name: str, content: object, size: int, repeats: int) -> None:
    """One case, through two calls, under two variants."""

    def look(state: MessagesState) -> dict[str, object]:
        return {"messages": [model().invoke(state["messages"])]}

    graph = chain(("first", look), ("second", look), state=MessagesState)
    with new_bench() as bench:
        empty = kilobytes(bench)
        case = {"messages": [HumanMessage(content)]}
        calls = len(bench.compare(graph, [case], variants=VARIANTS, repeats=repeats).calls)
        print(f"{name} of {size / 1e3:.0f} KB in {calls} calls: {kilobytes(bench) - empty:.0f} KB")


def image(size: int) -> list[dict[str, object]]:
    pixels = base64.b64encode(random.Random(0).randbytes(size)).decode()
    return [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{pixels}"}}]


if __name__ == "__main__":
    stand_in(reply=lambda request: prose(f"reply {len(request['messages'])}"))
    for count in map(int, sys.argv[1:] or (50, 500)):
        long_chat(count)
        step_costs(count)
    for scale in (1, 10):
        repeated("An image", image(300_000 * scale), 300_000 * scale, repeats=3)
        repeated("A text", prose("input", 100_000 * scale), 100_000 * scale, repeats=3)
