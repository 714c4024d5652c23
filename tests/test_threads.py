"""What a view, a search and a run may do at the same moment."""

import threading
from concurrent.futures import ThreadPoolExecutor

from workbench.caching import cached_property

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
