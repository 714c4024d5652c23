"""Searching 10,000 made-up documents."""

import random
import statistics
import tempfile
from itertools import accumulate
from pathlib import Path

from benchmarks.common import timed
from workbench.agents import Corpus

if __name__ == "__main__":
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghiklmnoprstu", k=7)) for _ in range(30_000)]
    zipf = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(length: int) -> str:
        return " ".join(rng.choices(words, cum_weights=zipf, k=length))

    with tempfile.TemporaryDirectory() as folder:
        for n in range(10_000):
            Path(folder, f"{n}.md").write_text("\n\n".join(text(60) for _ in range(3)))
        corpus = Corpus(folder)
        first = timed(lambda: corpus.search(text(5)))
        times = sorted(timed(lambda: corpus.search(text(5))) * 1000 for _ in range(200))
    print(
        f"Indexing {first:.0f} s; "
        f"a search {statistics.median(times):.1f} ms, P95 {times[189]:.1f} ms"
    )
