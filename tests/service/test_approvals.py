"""With nobody at a debugger, a graph acts no more often than it would under `invoke()`."""

from pathlib import Path

import pytest
from langgraph.types import RetryPolicy, interrupt
from typer.testing import CliRunner

import workbench as wb
from tests.support.graphs import chain
from workbench.cli import app
from workbench.common import loop
from workbench.service.executor import Executor
from workbench.service.intake import Intake
from workbench.service.responses import report


def plan(state):
    return {"facts": ["plan"]}


def pay(state):
    with Path("paid.txt").open("a") as file:
        file.write("x")
    return {"report": "paid"}


def paid():
    return len(Path("paid.txt").read_text()) if Path("paid.txt").exists() else 0


before = chain(plan, pay, interrupt_before=["pay"])
GRAPHS = {
    "before": before,
    "after": chain(plan, pay, interrupt_after=["plan"]),
    "before the first node": chain(pay, interrupt_before="*"),
    "before and after": chain(plan, pay, interrupt_before=["pay"], interrupt_after=["plan"]),
    "in a subgraph": chain(("inner", before)),
    "in a subgraph that a node calls": chain(("outer", lambda state: before.invoke(state))),
}


class Service:
    def __init__(self, bench, graph):
        self.intake = Intake(bench, {"graph": graph})
        self.id = self.intake.accept_task({"topic": "x"}, None, "normal", None, None).run

    def work(self):
        """What a caller is told once a worker has done all that it would."""
        self.delay = loop.wait(Executor(self.intake).execute(self.id))
        return report(self.intake.store, self.intake.store.requests.find(self.id))

    def answer(self, value):
        self.intake.answer(self.id, value, None)
        return self.work()


@pytest.mark.parametrize("name", GRAPHS)
def test_the_service_waits_at_a_breakpoint_until_the_answer_is_yes(bench, name):
    service = Service(bench, GRAPHS[name])
    (question,) = service.work()["questions"]
    assert "Answer yes" in question["value"]
    assert "not approved" in service.answer(False)["error"]
    service.intake.retry(service.id)
    assert (service.work()["status"], paid()) == ("waiting", 0)
    assert (service.answer(True)["report"], paid()) == ("paid", 1)


def test_each_breakpoint_and_question_takes_its_own_answer(bench):
    ask = ("ask", lambda state: {"facts": [interrupt("How much?")]})
    service = Service(bench, chain(ask, pay, interrupt_before="*"))
    told = [service.work(), service.answer("yes"), service.answer("12")]
    assert [each["questions"][0]["value"][:26] for each in told] == [
        "The graph stops before ask",
        "How much?",
        "The graph stops before pay",
    ]
    assert service.answer("yes")["output"]["facts"] == ["12"]


def test_the_command_waits_and_a_notebook_goes_on():
    result = CliRunner().invoke(app, ["run", f"{__name__}:before", "x"])
    assert ("stops before pay" in result.output, paid()) == (True, 0)
    with wb.Bench() as bench:
        run = bench.open(bench.runs.id[0], before)
        assert run.status == "waiting"
        run.answer(True)
        assert (run.resume().output["report"], paid()) == ("paid", 1)


@pytest.mark.parametrize(("answer", "payments"), [("yes", 1), ("no", 0)])
def test_the_command_asks_a_person_at_a_terminal(monkeypatch, answer, payments):
    monkeypatch.setattr("typer.testing._NamedTextIOWrapper.isatty", lambda self: True)
    result = CliRunner().invoke(app, ["run", f"{__name__}:before", "x"], input=f"{answer}\n")
    assert (result.exit_code, paid()) == (1 - payments, payments)


@pytest.mark.parametrize("attempts", [1, 2])
def test_a_node_is_run_again_only_as_its_graph_says(bench, attempts):
    def pay_and_fail(state):
        pay(state)
        raise ConnectionResetError("The receipt was not sent.")

    policy = RetryPolicy(max_attempts=attempts, initial_interval=0, jitter=False)
    service = Service(bench, chain(pay_and_fail).copy({"retry_policy": [policy]}))
    assert (service.work()["status"], service.delay, paid()) == ("dead", None, attempts)
