"""What a view, a search and a run may do at the same moment."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.support.graphs import chain, model
from workbench.common.properties import cached_property

PATIENCE = 30  # seconds, which only a deadlock uses up


def test_a_thread_that_waits_inside_a_property_holds_up_no_other():
    store, entered = threading.RLock(), threading.Event()

    class History:
        @cached_property
        def origin(self):
            entered.set()
            assert store.acquire(timeout=PATIENCE)
            store.release()
            return "read"

    with ThreadPoolExecutor() as pool:
        with store:
            waiting = pool.submit(lambda: History().origin)
            assert entered.wait(PATIENCE)
            assert History().origin == "read"
        assert waiting.result() == "read"


def test_threads_that_compute_a_property_at_once_get_one_object():
    both_inside = threading.Barrier(2, timeout=PATIENCE)

    class Scope:
        @cached_property
        def turns(self):
            both_inside.wait()
            return object()

    scope = Scope()
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: scope.turns, range(2))
    assert first is second is scope.turns


def test_a_call_that_blocks_the_loop_does_not_wait_for_a_lookup_that_needs_it(bench):
    looking_up, done = asyncio.Event(), asyncio.Event()

    async def hook(request):  # A client with a hook sends on the loop, and not from a thread.
        looking_up.set()
        await done.wait()

    hooked = model(async_client_kwargs={"event_hooks": {"request": [hook]}})

    async def node(state):
        first = asyncio.create_task(hooked.ainvoke("one"))
        await looking_up.wait()
        model().invoke("two")
        done.set()
        return {"report": (await first).text}

    run = bench.debug(chain(node), {"topic": "kelp"}).resume()
    assert (run.status, len(run.calls)) == ("finished", 2)
