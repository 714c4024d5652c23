"""On a real model, nothing but the run that was started touches the support project's world."""

import pytest

import workbench as wb
from tests.support.live import MODEL, real_ollama
from tests.support.shops import approve, opened_shop


def paid_back(output, case):
    return any(each.type == "tool" and "Refunded" in each.text for each in output["messages"])


@pytest.mark.timeout(900)
def test_forks_and_searches_leave_the_database_and_the_memory_alone(bench, tmp_path, monkeypatch):
    with real_ollama() as server:
        monkeypatch.setenv("OLLAMA_BASE_URL", server.url)
        monkeypatch.setenv("OLLAMA_MODEL", MODEL)
        with opened_shop(tmp_path / "shop") as shop:
            run = bench.debug(shop.graph, {"messages": [("user", "Refund order 108.")]}).resume()
            run.answer(approve(run.interrupts[0], None)).resume()
            world = shop.world
            assert shop.refunds == [108] and world[1]

            fork = run.fork(at=0).resume()
            fork.answer(approve(fork.interrupts[0], None)).resume()
            assert fork.output["messages"][-1].text == run.output["messages"][-1].text

            cases = [{"messages": [("user", f"Refund order {n}.")]} for n in range(101, 113)]
            plan = {"scorers": {"paid": paid_back}, "answers": approve}
            with pytest.raises(wb.HeldError):
                bench.compare(shop.graph, cases[:2], variants={"now": wb.Variant()}, **plan)
            bench.allow = ["get_order", "remember"]
            bench.stubs["refund"] = lambda order: f"Refunded order {order}."
            now = bench.compare(shop.graph, cases[:2], variants={"now": wb.Variant()}, **plan)
            assert now.results.paid.all()
            assert len(run.blame(lambda output, case: False, budget=4_000).evidence) > 1
            bench.improve(shop.graph, cases, budget=20_000, **plan)
            assert shop.world == world
