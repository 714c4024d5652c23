"""What the benchmarks share."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path


def public_data() -> Path:
    if not (folder := os.environ.get("WORKBENCH_PUBLIC_DATA")):
        print("Skipped: set WORKBENCH_PUBLIC_DATA to the public data (see docs/measurements.md).")
        sys.exit(0)
    return Path(folder)


def timed(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    started = clock()
    work()
    return clock() - started


def stand_in(wait: float = 0, reply: str | Callable[[dict], str] = ""):
    """An Ollama that only waits, in a process of its own so that its CPU is not counted as ours."""
    import multiprocessing

    from tests.support.ollama import Reply, StandIn, prompt_of

    def serve(urls):
        def script(request):
            said = reply(request) if callable(reply) else reply
            return Reply(said or f"About {prompt_of(request)}", wait=wait)

        urls.put(StandIn(script).url)
        time.sleep(86_400)

    context = multiprocessing.get_context("fork")
    context.Process(target=serve, args=[urls := context.Queue()], daemon=True).start()
    os.environ |= {"OLLAMA_BASE_URL": urls.get(), "OLLAMA_MODEL": "stand-in", "TQDM_DISABLE": "1"}
