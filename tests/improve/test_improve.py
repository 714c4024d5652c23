"""Improve finds what helps, proves it on cases that it never saw, and says so when it cannot."""

import _thread
import json
import random
from typing import TypedDict

import pytest
from langgraph.graph import MessagesState

import workbench as wb
from tests.support.graphs import chain, model
from tests.support.learners import KINDS, answer, cases, guesser, learner, sorter
from tests.support.ollama import Reply, prompt_of
from workbench.improve import examples
from workbench.improve.examples import Example
from workbench.improve.halves import split
from workbench.improve.spelling import spelling_of

RIGHT = {"right": wb.scorers.exact_label("text")}


def knowing(request):
    return answer(KINDS[int(request["messages"][-1]["content"][-1])])


def test_examples_from_expected_values_are_found_proven_and_shipped(bench, ollama):
    ollama.script, graph = learner, sorter()
    better = bench.improve(graph, cases(30), scorers=RIGHT)
    assert better.proven and better.verdict.startswith("Proven: "), better.verdict
    assert {said for _, said in better.variant.examples["sort"]} == set(map(answer, KINDS))
    assert better.experiment.summary.variant.tolist() == ["current", "improved"]
    assert better.experiment.summary.right[1] == 1
    assert better.variant.apply(graph).invoke({"topic": "new code2"})["text"] == KINDS[2]
    assert bench.experiments.id.tolist() == [better.experiment.id] and len(bench.runs) == 30

    set_aside = set(better.experiment.cases.topic)
    asked_of_them = []
    for request in ollama.requests:
        *shown, asked = (each["content"] for each in request["messages"])
        assert not any(topic in text for topic in set_aside for text in shown)
        asked_of_them += [topic for topic in set_aside if topic in asked]
    assert sorted(asked_of_them) == sorted([*set_aside] * 2)  # As it is, and under the best.

    better.experiment.export("baseline.json", variant="improved")
    assert (
        better.experiment.gate("baseline.json")
        .checks.query("variant == 'current'")
        .passed.eq(False)
        .any()
    )


def wordy(request):
    """Right, but it rambles until it is cut off, unless it has examples."""
    code = request["messages"][-1]["content"].split()[-1]
    if len(request["messages"]) > 2:
        return code
    return Reply(f"Well, {code} is what I would", finish="length")


@pytest.mark.parametrize("is_chat", [False, True])
def test_the_expected_column_is_found_for_a_users_own_scorer_that_no_case_passes(
    bench, ollama, is_chat
):
    ollama.script, llm = wordy, model()
    rows = [{"source": f"page {n}", "wanted": f"code{n}"} for n in range(24)]
    if is_chat:
        graph = chain(
            ("reply", lambda state: {"messages": [llm.invoke(state["messages"])]}),
            state=MessagesState,
        )
        rows = [row | {"messages": [("user", f"Say {row['wanted']}")]} for row in rows]
    else:
        graph = chain(("reply", lambda state: {"report": llm.invoke(state["topic"]).text}))
        rows = [row | {"topic": f"Say {row['wanted']}"} for row in rows]

    def is_exact(output, case):
        return (output["messages"][-1].text if is_chat else output["report"]) == case["wanted"]

    better = bench.improve(graph, rows, scorers={"right": is_exact})
    assert better.proven, better.verdict
    assert all(asked == f"Say {said}" for asked, said in better.variant.examples["reply"])


def test_a_teacher_gives_examples_where_the_cases_hold_no_reply(bench, ollama):
    ollama.script = lambda r: (
        knowing(r) if r["model"] == "other" and "Sort" in prompt_of(r)[:4] else learner(r)
    )
    scorers = {"right": lambda out, case: out["text"] == KINDS[int(case["topic"][-1])]}
    bare = [{"topic": case["topic"]} for case in cases(30)]
    better = bench.improve(sorter(), bare, scorers=scorers, teacher="other")
    assert better.proven and set(better.variant.overrides()) == {"examples"}, better.verdict


def test_the_node_is_chosen_from_the_losses(bench, ollama):
    def careless(request):
        """`clean` spoils the code unless it has an example, or is asked again."""
        last, options = request["messages"][-1]["content"], request["options"]
        if not last.startswith("Repeat"):
            return knowing(request)
        careful = len(request["messages"]) > 1 or options["temperature"] > 0
        return last[8:] if careful else f"{last[8:-1]}0"

    ollama.script = careless
    better = bench.improve(sorter(tidy=True), cases(30), scorers=RIGHT)
    assert better.proven and list(better.variant.examples) == ["clean"], better.verdict
    assert "node 'clean', since blame points to it in 3 of 3" in better.verdict


def test_a_candidate_that_won_by_chance_is_not_shipped(bench, ollama):
    ollama.script = guesser(0)
    better = bench.improve(sorter(), cases(24), scorers=RIGHT)
    assert better.candidates.score[better.candidates.best].item() > better.candidates.score[0]
    assert not better.proven and better.variant == wb.Variant()
    assert better.verdict.startswith("Not proven") and "settle it" in better.verdict


def test_with_too_few_losses_for_a_proof_no_search_is_made(bench, ollama):
    ollama.script = learner
    rows = [case for n, case in enumerate(cases(60)) if case["text"] == KINDS[0] or n < 8]
    better = bench.improve(sorter(), rows, scorers=RIGHT)
    assert better.verdict.startswith("Nothing is proven: the graph passes 20 of the 25 cases")
    assert len(ollama.requests) == 25 and list(better.candidates.candidate) == ["no change"]


def test_another_scorer_must_not_get_worse(bench, ollama):
    ollama.script = learner
    cheap = {"cheap": lambda output, case, run: run.calls.input_tokens.sum() < 10}
    better = bench.improve(sorter(), cases(24), scorers=RIGHT | cheap)
    assert not better.proven and better.candidates.score.max() > better.candidates.score[0]


def test_harm_that_shows_only_on_the_unseen_cases_denies_the_proof(bench, ollama):
    ollama.script = learner
    unseen = set(bench.improve(sorter(), cases(24), scorers=RIGHT).experiment.cases.topic)

    def cheap(output, case, run):
        return case["topic"] not in unseen or run.calls.input_tokens.sum() < 10

    better = bench.improve(sorter(), cases(24), scorers=RIGHT | {"cheap": cheap})
    assert not better.proven and "it is worse on cheap" in better.verdict


def test_a_shorter_prompt_is_proven_no_worse_within_a_stated_margin(bench, ollama):
    ollama.script = lambda r: knowing(r) if "Mind the code" in prompt_of(r) else answer(KINDS[0])
    padding = "You are a very thorough and friendly sorter of things. Take your time over it. "
    graph = sorter(f"{padding}Mind the code at the end. ")
    better = bench.improve(graph, cases(30), scorers=RIGHT, goal="tokens")
    assert better.proven and "margin for being no worse is 21 points" in better.verdict
    assert "".join(better.variant.replace["sort"]) == padding
    assert (better.candidates.cases < 15).any()  # Those that cut too much were dropped early.


def test_thinking_is_turned_on_where_it_helps(bench, ollama):
    ollama.capabilities.append("thinking")
    ollama.script = lambda r: knowing(r) if r.get("think") else answer(KINDS[0])
    better = bench.improve(sorter(), cases(30), scorers=RIGHT)
    assert better.proven and better.variant.overrides() == {"think": {"sort": True}}


def test_thinking_is_turned_off_where_it_only_costs(bench, ollama):
    def thinker(request):
        if request.get("think", True):
            return Reply(knowing(request), thinking="hm")
        return knowing(request).replace(": ", ":")  # One word fewer, and so one token.

    ollama.capabilities.append("thinking")
    ollama.script = thinker
    better = bench.improve(sorter(), cases(30), scorers=RIGHT, goal="tokens")
    assert better.proven and better.variant.overrides() == {"think": {"sort": False}}


def test_the_smallest_model_that_is_no_worse_is_chosen(bench, ollama):
    ollama.sizes = {"stand-in": 900, "small": 300, "tiny": 100}
    ollama.models = dict.fromkeys(ollama.sizes, "digest")
    ollama.script = lambda r: answer(KINDS[0]) if "tiny" in r["model"] else knowing(r)
    better = bench.improve(sorter(), cases(30), scorers=RIGHT, goal="tokens")
    assert better.proven and better.variant.overrides() == {"model": {"sort": "small:latest"}}


def test_too_few_cases_are_refused_before_anything_is_spent(bench, ollama):
    with pytest.raises(wb.WorkbenchError, match="5 different inputs are too few"):
        bench.improve(sorter(), cases(5) * 10, scorers=RIGHT)
    with pytest.raises(wb.WorkbenchError, match="Did you mean 'sort'"):
        bench.improve(sorter(), cases(), scorers=RIGHT, node="srot")
    assert ollama.requests == []


def test_the_budget_is_kept_and_a_higher_one_goes_on_without_asking_twice(bench, ollama):
    ollama.script = learner
    first = bench.improve(sorter(), cases(24), scorers=RIGHT, budget=400)
    assert "budget ended the search" in first.verdict and not first.proven
    assert sum(len(prompt.split()) + 3 for prompt in ollama.prompts) <= 400
    assert bench.improve(sorter(), cases(24), scorers=RIGHT).proven
    assert len({str(request) for request in ollama.requests}) == len(ollama.requests)


def test_an_interrupted_search_leaves_nothing_and_goes_on(bench, ollama):
    def interrupting(request):
        if len(ollama.requests) == 25:
            _thread.interrupt_main()
            return Reply(learner(request), wait=0.7)
        return learner(request)

    ollama.script = interrupting
    with pytest.raises(KeyboardInterrupt):
        bench.improve(sorter(), cases(24), scorers=RIGHT)
    assert bench.runs.empty and bench.experiments.empty
    assert bench.improve(sorter(), cases(24), scorers=RIGHT).proven
    assert len({str(request) for request in ollama.requests}) >= len(ollama.requests) - 1


class Ticket(TypedDict, total=False):
    id: str
    topic: str
    text: str


def by_heart(request):
    *shown, last = [message["content"].lower().strip() for message in request["messages"]]
    return dict(zip(shown[::2], shown[1::2], strict=False)).get(last, KINDS[0])


def desk(signs=False):
    """No prompt shows the ticket's id, unless a second node signs it off."""
    llm = model()

    def sort(state):
        return {"text": llm.invoke(state["topic"]).text}

    def sign(state):
        return {"id": llm.invoke(f"Sign {state['id']}").text}

    return chain(sort, *([sign] if signs else []), state=Ticket)


def tickets(texts):
    return [
        {"id": f"{n}.{copy}", "topic": topic, "text": KINDS[n % 3]}
        for n in range(texts)
        for copy, topic in enumerate([f"Note {n}", f"Note {n}", f"note {n} "])
    ]


@pytest.mark.parametrize("signs", [False, True])
def test_learning_by_heart_proves_nothing(bench, ollama, signs):
    ollama.script = by_heart
    better = bench.improve(desk(signs), tickets(12), scorers=RIGHT, node="sort")
    assert len(better.candidates) > 1 and better.candidates.best[0]
    assert not better.proven and better.experiment.changes.empty


def test_cases_in_which_the_taught_node_is_asked_what_the_search_saw_are_no_test(bench, ollama):
    def taught(request):
        *shown, last = [message["content"] for message in request["messages"]]
        return KINDS[int(last[-1]) if shown else 0]

    ollama.script = taught
    rows = [case | {"id": f"{n}.{copy}"} for n, case in enumerate(cases(18)) for copy in range(2)]
    better = bench.improve(desk(signs=True), rows, scorers=RIGHT, node="sort")
    assert "is asked what the search saw" in better.verdict
    assert better.experiment.cases.topic.value_counts().eq(2).all()


def test_too_few_different_requests_are_refused(bench):
    with pytest.raises(wb.WorkbenchError, match="5 different sets of requests are too few"):
        bench.improve(desk(), tickets(5), scorers=RIGHT)
    assert bench.runs.empty


@pytest.mark.parametrize(
    ("harm", "fault"),
    [
        (lambda: False, "it is worse on safe"),
        (lambda: None, "lacks a score that the baseline had"),
        (lambda: 1 / 0, "The scorer raised on 1 run"),
    ],
)
def test_one_case_that_would_fail_the_gate_denies_the_proof(bench, ollama, harm, fault):
    ollama.script = learner
    unseen = bench.improve(sorter(), cases(30), scorers=RIGHT).experiment.cases.topic[0]

    def safe(output, case, run):
        return harm() if case["topic"] == unseen and len(run.calls.messages[0]) > 1 else True

    better = bench.improve(sorter(), cases(30), scorers=RIGHT | {"safe": safe})
    assert not better.experiment.gate(tokens=None, p95=None)
    assert not better.proven and fault in better.verdict and "settle it" not in better.verdict


def test_equal_inputs_fall_on_one_side():
    keys = random.Random(1).choices("abcdefghijklmnop", k=200)
    searched, set_aside = split(keys)
    assert sorted(searched + set_aside) == list(range(200))
    assert not {keys[n] for n in searched} & {keys[n] for n in set_aside}


def said(text):
    return {"role": "assistant", "content": text}


def test_examples_stay_within_the_room_that_the_context_leaves():
    pool = [Example((), said("a" * size), density=1) for size in [50, 400, 30, 40]]
    assert examples.fitting(pool, 100) == [pool[0], pool[2]]


@pytest.mark.parametrize(
    ("value", "reply", "taught"),
    [
        ("tech", "It sounds like tech. Label: tech", None),
        ("A", '{"answer": "A", "why": "it is so"}', None),
        ("A", '{"answer": "A"}', '{"answer": "账单"}'),
        ("A", '{\n  "answer": "A"\n}', '{\n  "answer": "账单"\n}'),
        ("其他", '{"kind": "\\u5176\\u4ed6"}', '{"kind": "账单"}'),
    ],
)
def test_a_reply_is_corrected_only_where_it_holds_the_answer(value, reply, taught):
    found = spelling_of("kind", [(value, said(reply))] * 2)
    corrected = found and found[1].corrected(said(reply), {"kind": "账单"})
    assert (corrected and corrected["content"]) == taught


def test_a_corrected_reply_keeps_no_field_that_went_with_the_wrong_answer():
    replies = {kind: {"kind": kind, "desk": f"desk {n}", "v": 1} for n, kind in enumerate("xyz")}
    seen = [(kind, said(json.dumps(reply))) for kind, reply in replies.items()]
    (_, spelling), wrong = spelling_of("kind", seen), seen[0][1]
    assert spelling.corrected(wrong, {"kind": "y"}) is None
    right = spelling.corrected(wrong, {"kind": ["y", "z"], "desk": "desk 1"})
    assert json.loads(right["content"]) == replies["y"]


def test_a_search_is_recorded_whole_and_deleted_with_its_experiment(bench, ollama):
    ollama.script = learner
    better = bench.improve(sorter(), cases(12), scorers=RIGHT)
    recording = bench.record("search.json")
    bench.delete(better.experiment.id)
    assert '"calls": []' in bench.record("after.json").read_text()
    ollama.requests.clear()
    with wb.Bench("other.db", recordings=recording) as other:
        again = other.improve(sorter(), cases(12), scorers=RIGHT)
    assert again.candidates.equals(better.candidates) and not ollama.requests
