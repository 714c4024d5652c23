"""The order in which waiting calls reach the server, which decides how much it must read again."""

import threading

from langgraph.graph import START, StateGraph
from langgraph.types import Send

from tests.support.calling import (
    scope_of,
)
from tests.support.graphs import Notes, model
from tests.support.needs import eventually
from workbench.models.servers import queue
from workbench.models.servers.queue import CallQueue, Ticket


def arrivals(bench, ollama, calls):
    """Each (model, prompt) joins the queue after the one before, while the first is answered."""
    llms = {name: model(model=name) for name, _ in calls}
    graph = StateGraph(Notes).add_conditional_edges(
        START, lambda state: [Send("call", n) for n in range(len(calls))]
    )

    def have_joined(count):
        servers = scope_of(run).gateway.servers._known.values()
        return ollama.requests and 1 + sum(len(each.queue._waiting) for each in servers) >= count

    def call(n):
        eventually(lambda: n == 0 or have_joined(n))
        llms[calls[n][0]].invoke(calls[n][1])

    def hold_the_first(request):
        eventually(lambda: len(ollama.requests) > 1 or have_joined(len(calls)))
        return "ok"

    ollama.script = hold_the_first
    run = bench.debug(graph.add_node(call).compile(), {"topic": ""})
    run.resume()
    return [
        (request["model"], prompt)
        for request, prompt in zip(ollama.requests, ollama.prompts, strict=True)
    ]


def alternating():
    return [("stand-in", letter * 400 + str(n)) for n in range(3) for letter in "AB"]


def test_calls_that_begin_alike_arrive_together(bench, ollama):
    order = [prompt[0] + prompt[-1] for _, prompt in arrivals(bench, ollama, alternating())]
    assert order == ["A0", "A1", "A2", "B0", "B1", "B2"]


def test_a_model_gets_all_its_calls_before_another_is_loaded(bench, ollama):
    calls = [(name, f"case {n}") for n in range(3) for name in ("stand-in", "other")]
    assert [name for name, _ in arrivals(bench, ollama, calls)] == ["stand-in"] * 3 + ["other"] * 3


def test_a_call_is_not_overtaken_for_ever(bench, ollama, monkeypatch):
    monkeypatch.setattr(queue, "LONGEST_OVERTAKING", 0)
    assert arrivals(bench, ollama, alternating()) == alternating()


def test_a_reserved_share_is_kept_for_calls_with_priority():
    calls = CallQueue()
    ordinary = [Ticket("m", "", slots=10, reserved_share=0.3) for _ in range(8)]
    for ticket in ordinary:
        threading.Thread(target=calls.enter, args=[ticket], daemon=True).start()
    eventually(lambda: len(calls._waiting) == 1)
    assert calls.enter(Ticket("m", "", priority=True, slots=10, reserved_share=0.3))
    assert sum(ticket.decided.is_set() for ticket in ordinary) == 7
