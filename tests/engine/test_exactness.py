"""Stepping to the end gives what `invoke()` gives, and runs each node as often."""

import asyncio
import random
from collections import Counter

import pytest
from langgraph.errors import GraphRecursionError
from langgraph.graph import END
from langgraph.types import Command, Send

from tests.support.shapes import SHAPES, wired
from workbench.store.encoding.fingerprint import comparable

pytestmark = pytest.mark.filterwarnings("ignore::langgraph.warnings.LangGraphDeprecationWarning")


def plainly(build):
    graph, given = build(ran := Counter())
    sync = build is not SHAPES["async_only"]
    return comparable(graph.invoke(given) if sync else asyncio.run(graph.ainvoke(given))), ran


def check_stepping(bench, build, edit):
    expected, executions = plainly(build)
    run = bench.debug(*build(ran := Counter()))
    while run.status != "finished":
        if edit:
            run.edit(run.state)
        run.step()
    assert comparable(run.output) == expected
    assert ran == executions
    assert run.findings.empty
    return run


@pytest.mark.parametrize("name", SHAPES)
def test_stepping_and_forking_from_any_step_end_as_invoke_does(bench, name):
    run = check_stepping(bench, SHAPES[name], edit=False)
    for step in run.snapshots.step:
        assert comparable(run.fork(at=step).resume().output) == comparable(run.output), step


@pytest.mark.parametrize("name", SHAPES)
def test_an_edit_that_changes_nothing_changes_nothing(bench, name):
    check_stepping(bench, SHAPES[name], edit=True)


@pytest.mark.parametrize("name", SHAPES)
def test_stepping_into_subgraphs_changes_nothing(bench, name):
    expected, executions = plainly(SHAPES[name])
    run = bench.debug(*SHAPES[name](ran := Counter()))
    while run.status != "finished":
        run.step(into=True)
    assert (comparable(run.output), ran) == (expected, executions)
    assert run.findings.empty


def test_the_recursion_limit_holds_across_edits_and_forks(bench):
    def build(ran):
        return wired(ran, "START>a a>a").compile().with_config(recursion_limit=5)

    with pytest.raises(GraphRecursionError):
        build(expected := Counter()).invoke({"n": 0})
    run = bench.debug(build(ran := Counter()), {"n": 0}).step().step().edit({"n": 1}).fork()
    with pytest.raises(GraphRecursionError):
        run.resume()
    assert ran == expected


def random_graph(seed):
    def build(ran):
        rng, names = random.Random(seed), "abcdefg"
        nodes, options, edges, routers = {}, {}, ["START>a"], {}
        for at, name in enumerate(names):
            later = names[at + 1 :]
            picks = rng.sample(later, min(len(later), rng.randint(1, 2)))
            kind = rng.choice(["plain", "plain", "router", "goto", "send", "back", "join"])
            update = lambda s, name=name: {"log": [f"{name}{len(s['log'])}:{s['n']}"]}  # noqa: E731
            nodes[name], options[name] = update, {"defer": at > 2 and rng.random() < 0.15}
            if kind == "goto":
                nodes[name] = lambda s, f=update, to=picks: Command(update=f(s), goto=to)
            elif kind == "router" and picks:
                routers[name] = lambda s, to=picks: to[(len(s["log"]) + s["n"]) % len(to)]
            elif kind == "send":
                routers[name] = lambda s, to=picks: [Send(n, {"log": [], "n": 9}) for n in to]
            elif kind == "back":
                routers[name] = lambda s, to=picks: "a" if len(s["log"]) < 5 else to or END
            elif kind == "join" and picks and at:
                edges += [f"{names[at - 1]}+{name}>{picks[0]}", f"{name}>{picks[-1]}"]
            else:
                edges += [f"{name}>{pick}" for pick in picks]
        graph = wired(ran, " ".join(edges), nodes=nodes, **options)
        for name, router in routers.items():
            graph.add_conditional_edges(name, router)
        return graph.compile(), {"n": 0, "log": []}

    return build


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs_edits_and_forks(bench, seed):
    rng = random.Random(seed)
    run = check_stepping(bench, random_graph(seed), edit=seed % 2)
    before, steps = run.snapshots, len(run.snapshots)
    there_and_back = run.fork(at=rng.randrange(steps)).edit({"n": 1}).edit({"n": 0})
    assert there_and_back.resume().output == run.output
    graph, given = random_graph(seed)(Counter())
    assert run.fork(at=0).edit({"n": 1}).resume().output == graph.invoke({**given, "n": 1})
    assert run.snapshots.equals(before)
