"""An experiment that is interrupted and goes on must end as one that never was."""

import _thread
import itertools
import random
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool

import workbench as wb
from tests.support.experiments import CASES, SCORERS, VARIANTS, figures
from tests.support.graphs import chain, model, writer
from tests.support.needs import eventually
from tests.support.ollama import Reply, StandIn, prompt_of

REQUESTS = 6 * 4  # of the experiment below
KILLED = """
import workbench as wb
from tests.experiments.test_interruptions import compared
compared(wb.Bench("bench.db"))
"""


def compared(bench):
    graph = writer(temperature=0.7, client_kwargs={"timeout": 2})
    return bench.compare(graph, CASES[:6], variants=VARIANTS, scorers=SCORERS)


class BadDay:
    """Each way to interrupt an experiment, at the request numbered `at`."""

    def __init__(self, bench, ollama, at):
        self.bench, self.ollama, self.at = bench, ollama, at
        self.plain, self.seen = ollama.script, itertools.count()

    def when_reached(self, act, length=1):
        def script(request):
            is_due = self.at <= next(self.seen) < self.at + length
            return (act() if is_due else None) or self.plain(request)

        self.ollama.script = script

    def kill(self):
        with subprocess.Popen([sys.executable, "-c", KILLED]) as child:
            self.when_reached(child.kill)
            assert child.wait(120) < 0

    def ctrl_c(self):
        self.when_reached(lambda: _thread.interrupt_main() or Reply(wait=1.5))
        with pytest.raises(KeyboardInterrupt):
            compared(self.bench)

    def full_disk(self):
        def allow(pages):
            with (store := self.bench._store).transaction():
                store.connection.exec_driver_sql(f"PRAGMA max_page_count = {pages}")

        self.when_reached(lambda: allow(1))
        with suppress(wb.StoreError):  # The rest may still fit in pages that are half empty.
            compared(self.bench)
        allow(10**6)

    def long_outage(self):
        self.when_reached(lambda: Reply(status=500), length=10**6)
        with pytest.raises(wb.ModelUnavailableError, match="goes on"):
            compared(self.bench)

    def short_outage(self):
        self.when_reached(lambda: Reply(status=500), length=4)

    def one_500(self):
        self.when_reached(lambda: Reply(status=500))

    def hang(self):
        self.when_reached(lambda: Reply(wait=3))

    def aborted_reply(self):
        self.when_reached(lambda: Reply("Half a", finish=None))


STOPPING = ["kill", "ctrl_c", "full_disk", "long_outage"]
PASSING = ["short_outage", "one_500", "hang", "aborted_reply"]


@pytest.mark.parametrize(
    ("way", "seed"),
    [(way, seed) for way in STOPPING + PASSING for seed in range(2 if way in STOPPING else 1)],
)
def test_an_interrupted_experiment_ends_as_an_uninterrupted_one(bench, ollama, way, seed):
    with wb.Bench("calm.db") as calm:
        whole = compared(calm)
        expected, spent = figures(whole), whole.results.spent_tokens.sum()
    day = BadDay(bench, ollama, random.Random(f"{way} {seed}").randrange(REQUESTS))
    getattr(day, way)()
    if way in STOPPING:
        ollama.script = day.plain
    finished_anyway = bench.experiments.status.tolist() == ["finished"]
    experiment = bench.experiment(bench.experiments.id[0]) if finished_anyway else compared(bench)
    assert figures(experiment) == expected
    assert (len(bench.experiments), len(bench.runs)) == (1, 12)
    if way not in ("kill", "full_disk"):  # Those two keep a call from being written down.
        assert experiment.results.spent_tokens.sum() >= spent


def test_a_server_that_is_down_stops_it_and_nothing_is_asked_twice(compare, bench, ollama):
    partial = compare(budget=100, name="mine")
    ollama.close()
    with pytest.raises(wb.ModelUnavailableError, match="goes on"):
        compare(name="mine")
    back = StandIn(port=ollama.port)
    whole = compare(name="mine")
    back.close()
    assert (whole.id, len(whole.results), len(bench.runs)) == (partial.id, 16, 16)
    assert not set(back.prompts) & set(ollama.prompts)
    with wb.Bench("bench.db") as again:
        assert again.experiment("mine").verdict == whole.verdict


def test_an_outage_that_a_node_swallows_is_no_result(compare, ollama):
    def write(state):
        try:
            return {"report": model().invoke("Write briefly").text}
        except Exception:
            return {"report": "sorry"}

    BadDay(None, ollama, 0).short_outage()
    experiment = compare(CASES[:2], chain(write))
    assert experiment.results.long.tolist() == [False, False, True, True]
    assert "sorry" not in experiment.snapshots.report.tolist()


def test_a_request_that_keeps_failing_while_others_work_is_the_variants(compare, ollama):
    plain = ollama.script
    ollama.script = lambda r: (
        Reply(status=500) if "length" in str(r) and "t0" in str(r) else plain(r)
    )
    experiment = compare(CASES[:3])
    assert "In 1 of 3 runs of 'long', a request kept failing" in experiment.verdict
    assert experiment.results.long.tolist() == [False, False, False, False, True, True]
    assert experiment.usage.notna().drop(columns="cost").all(axis=None)


def test_an_outage_of_the_judge_is_no_score(compare, ollama):
    plain = ollama.script
    failures = iter([Reply(status=500)] * 2)
    ollama.script = lambda r: next(failures, '{"yes": true}') if r.get("format") else plain(r)
    experiment = compare(CASES[:1], scorers={"good": wb.scorers.model_judge("Is it good?")})
    assert (experiment.results.good.tolist(), experiment.warnings) == ([True, True], [])


def test_a_tool_of_an_interrupted_run_does_not_run_again(bench, compare, ollama):
    sent, bench.allow = [], ["send"]

    @tool
    def send(to: str) -> str:
        """Sends an email."""
        sent.append(to)
        return "sent"

    graph = chain(
        ("send", lambda state: {"facts": [send.invoke({"to": state["topic"]})]}),
        ("write", lambda state: {"report": model().invoke(state["topic"]).text}),
    )
    alone = {"graph": graph, "variants": {"a": wb.Variant()}}
    compare(CASES[:3], budget=1, **alone)
    plain, ollama.script = ollama.script, lambda request: Reply(status=500)
    with pytest.raises(wb.ModelUnavailableError):
        compare(CASES[:3], **alone)
    ollama.script = plain
    assert len(compare(CASES[:3], **alone).results) == 3
    assert sorted(sent) == ["t0", "t1", "t2"]


class Program:
    """Whatever a user may change between an interruption and going on."""

    def __init__(self):
        self.template = ChatPromptTemplate([("user", "Write briefly on {topic}")])
        self.llm, self.finish, self.threshold, self.asks = model(), str.strip, 3, 1

    def compare(self, bench, **options):
        def write(state):
            replies = [(self.template | self.llm).invoke(state) for _ in range(self.asks)]
            return {"report": self.finish(replies[0].text)}

        scorers = {"long": lambda output, case: len(output["report"]) > self.threshold}
        return bench.compare(chain(write), CASES[:3], variants=VARIANTS, scorers=scorers, **options)


@pytest.mark.parametrize(
    ("part", "value", "why"),
    [
        ("template", lambda: ChatPromptTemplate([("user", "briefly: {topic}")]), "makes a call"),
        ("llm", lambda: model(model="other"), "makes a call"),
        ("llm", lambda: model(num_predict=9), "makes a call"),
        ("llm", lambda: model().bind(stop=["x"]), "makes a call"),
        ("asks", lambda: 2, "other model calls"),
        ("finish", lambda: str.upper, "another output"),
        ("threshold", lambda: 300, "another score from 'long'"),
    ],
)
def test_after_a_change_it_starts_anew_and_says_why(bench, part, value, why):
    program = Program()
    first = program.compare(bench, budget=1)
    setattr(program, part, value())
    with pytest.warns(wb.WorkbenchWarning, match=f"does not go on with {first.id}.*{why}"):
        second = program.compare(bench)
    assert second.id != first.id
    assert (len(second.results), len(bench.runs)) == (6, 8)


def test_other_arguments_start_anew_and_other_objects_for_the_same_do_not(compare):
    first = compare(budget=1).id
    assert compare(budget=1).id == first
    assert compare(budget=1, context={"tone": "dry"}).id != first
    assert len({compare(budget=1, context={"lock": threading.Lock()}).id for _ in range(2)}) == 1


def test_what_cannot_be_replayed_is_not_asked_again_and_is_said(compare):
    asked, foreign = [], FakeListChatModel(responses=["fine"])

    def write(state):
        asked.append(state["topic"])
        return {"facts": [foreign.invoke("hi").text], "report": model().invoke(state["topic"]).text}

    alone = {"graph": chain(write), "variants": {"a": wb.Variant()}}
    first = compare(CASES[:2], budget=1, **alone)
    second = compare(CASES[:2], **alone)
    assert (second.id, asked) == (first.id, ["t0", "t1"])
    assert "1 finished run called a model whose replies cannot be replayed" in second.warnings[0]


def test_progress_moves_before_any_run_has_ended(compare, ollama, monkeypatch):
    shown, plain = [], ollama.script
    monkeypatch.setattr(
        "workbench.experiments.runner.progress.Progress.show",
        lambda self, done, note, partly=0: shown.append((done, partly)),
    )

    def script(request):
        if prompt_of(request).startswith("Write"):
            eventually(lambda: any(done or partly for done, partly in shown))
        return plain(request)

    ollama.script = script
    compare(CASES[:2])
    assert any(done == 0 and partly > 0 for done, partly in shown)


def test_progress_shows_the_scores_so_far(compare, ollama, monkeypatch):
    notes, plain, early = [], ollama.script, []
    monkeypatch.setattr(
        "workbench.experiments.runner.progress.Progress.show",
        lambda self, done, note, partly=0: notes.append(note),
    )

    def script(request):
        if "t11" in prompt_of(request) and not early:
            eventually(lambda: notes and "long: brief 0%, long 100%" in notes[-1])
            early.append(notes[-1])
        return plain(request)

    ollama.script = script
    compare([{"topic": f"t{n}"} for n in range(12)])
    assert "tokens spent; long: brief 0%, long 100%" in early[0]


def test_an_interrupt_is_one_line_that_says_what_is_kept(compare, monkeypatch):
    released = threading.Event()

    def interrupt(self, done, note, partly=0):
        if done == 2:
            released.set()
            raise KeyboardInterrupt

    def setup(case):
        if case["topic"] == "t1":
            released.wait(60)

    monkeypatch.setattr("workbench.experiments.runner.progress.Progress.show", interrupt)
    with pytest.raises(KeyboardInterrupt) as raised:
        compare(setup=setup)
    (line,) = raised.value._render_traceback_()
    assert line.endswith("of 16 runs are kept, and the same call goes on from there.")
    assert len(raised.traceback) < 7
