"""What is stored is stored once, and a fork costs what it adds."""

import base64
import random
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage
from langgraph.graph import MessagesState

import workbench as wb
from tests.support.chats import LIMITLESS, chat, prose
from tests.support.graphs import chain, looping, model, writer
from tests.support.tables import rows
from workbench.store import blobs
from workbench.store.database import Store
from workbench.store.encoding import outlines, plain_json
from workbench.store.encoding.fingerprint import comparable
from workbench.store.values import SharedValues, Values


@pytest.fixture
def talkative(ollama):
    ollama.script = lambda request: prose(f"reply {len(request['messages'])}")


def story(run):
    tables = (run.snapshots, run.steps, run.calls)
    return comparable([rows(table) for table in tables])


def counting(steps):
    return looping(
        lambda s: {"facts": [model().invoke(prose(len(s["facts"]))).text]},
        lambda s: len(s["facts"]) >= steps,
    )


def test_a_chat_grows_in_line_with_its_turns_and_its_fork_costs_little(bench, size, talkative):
    def growth(work):
        before = size()
        return work(), size() - before

    run = bench.debug(chat(40), {"messages": []}, config=LIMITLESS).step().step()
    _, first_half = growth(lambda: [run.step() for _ in range(39)])
    _, second_half = growth(run.resume)
    fork, forked = growth(run.fork)
    assert second_half < 20 * 10_000
    assert second_half < 1.5 * first_half  # Growth with the square would make it 3 times.
    assert forked < 30_000
    assert [len(sent) for sent in fork.calls.messages] == list(range(1, 80, 2))
    assert fork.calls.reply.tolist() == [each.content for each in run.state["messages"][1::2]]


def test_the_snapshots_of_a_chat_hold_each_message_once(bench, talkative):
    run = bench.debug(chat(30), {"messages": []}, config=LIMITLESS).resume()
    tracemalloc.start()
    try:
        snapshots = run.snapshots
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert snapshots.messages.iloc[-1] == run.state["messages"]
    assert held < 1_500_000  # A copy for each step would take 4 MB.


def test_a_long_message_is_stored_once_across_state_calls_and_cache(bench, size, ollama):
    def noise(seed):
        return random.Random(seed).randbytes(30_000).hex()

    ollama.script = lambda request: noise(len(request["messages"]))
    before = size()
    bench.debug(chat(5), {"messages": []}).resume()
    assert size() - before < 1.5 * 5 * 30_000 + 5 * 10_000


def test_an_image_is_stored_once_over_calls_variants_and_repeats(bench, size, ollama):
    ollama.script = lambda request: "A picture."
    pixels = base64.b64encode(random.Random(0).randbytes(500_000)).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{pixels}"}}

    def look(state):
        return {"messages": [model().invoke(state["messages"])]}

    graph = chain(("first", look), ("second", look), state=MessagesState)
    case = {"messages": [HumanMessage([{"type": "text", "text": "What is it?"}, image])]}
    variants = {"a": wb.Variant(), "b": wb.Variant(model="other")}
    before = size()
    experiment = bench.compare(graph, [case], variants=variants, repeats=2)
    assert size() - before < 1.8 * 500_000
    assert [sent[0]["images"] for sent in experiment.calls.messages] == [[pixels]] * 8


def test_a_document_is_stored_once_inside_different_prompts(bench, size, ollama):
    ollama.script = lambda request: "Short."
    graph = chain(("read", lambda s: {"report": model().invoke(f"Sum up: {s['topic']} Go.").text}))
    variants = {f"v{n}": wb.Variant(replace={"read": {"Sum up": "Tell" * n}}) for n in range(1, 7)}
    before = size()
    bench.compare(graph, [{"topic": prose("document", 400_000)}], variants=variants)
    assert size() - before < 1.3 * 400_000


def test_forks_of_forks_keep_their_past_whichever_ancestors_are_deleted(location):
    with wb.Bench(location) as bench:
        first = bench.debug(counting(8), {"topic": ""}).resume()
        second = first.fork(at=5).edit({"topic": "second"}).resume()
        third = second.fork(at=7).resume()
        early = third.fork(at=2)
        stories = {run.id: story(run) for run in (first, second, third, early)}
        for doomed in (second, first, third):
            bench.delete(doomed.id)
            del stories[doomed.id]
            with wb.Bench(location) as again:
                assert {id: story(again.open(id)) for id in stories} == stories
        assert early.resume().output["facts"] == counting(8).invoke({"topic": ""})["facts"]


def test_a_forks_tokens_include_the_past_that_it_shares(bench):
    fork = bench.debug(counting(4), {"topic": ""}).resume().fork(at=3)
    counted = fork.calls.input_tokens.sum() + fork.calls.output_tokens.sum()
    assert (len(fork.calls), bench.runs.tokens.iloc[-1]) == (3, counted)


def test_an_edit_of_the_parent_or_the_fork_does_not_reach_the_other(bench):
    run = bench.debug(writer(), {"topic": "coal"}).step().step()
    fork, before = run.fork(), story(run)
    run.edit({"facts": []}).resume()
    assert story(fork) == before
    after = story(run)
    fork.edit({"facts": ["one"]}).resume()
    assert story(run) == after


def test_the_export_of_a_fork_stands_alone(bench):
    fork = bench.debug(counting(4), {"topic": ""}).resume().fork(at=3).resume()
    with wb.Bench("theirs.db") as theirs:
        assert story(theirs.load(fork.export("fork.db"))) == story(fork)


def test_a_deleted_parent_can_be_loaded_again_beside_its_fork(bench):
    run = bench.debug(counting(4), {"topic": ""}).resume()
    fork, expected, file = run.fork(at=3), story(run), run.export("run.db")
    forks = story(fork)
    bench.delete(run.id)
    assert (story(bench.load(file)), story(fork)) == (expected, forks)


RUNS = st.sampled_from(['"', "\\", "\x01", "\x02", "\x03", "a", "煤", "\ud800", "some words "])
TEXTS = st.lists(st.tuples(RUNS, st.sampled_from([1, 2, 130, 3_000])), max_size=5).map(
    lambda runs: "".join(text * times for text, times in runs)
)


@settings(derandomize=True, max_examples=60, database=None, deadline=None)
@given(st.lists(TEXTS, max_size=4), st.sampled_from([1, 60]))
def test_any_text_comes_back_from_its_outline(texts, times):
    text, pieces = plain_json.dumps([texts] * times).encode(), {}
    body = outlines.folded(outlines.outline_of(text, pieces), pieces)
    assert outlines.text_of(outlines.unfolded(body, lambda _: pieces), lambda _: pieces) == text


def test_every_version_survives_a_sweep_that_keeps_only_it(monkeypatch):
    monkeypatch.setattr(blobs, "LONGEST_CHAIN", 3)
    messages = [{"n": n, "text": prose(n)} for n in range(1_000)]
    versions = [messages[n * 7 : 900 + n * 10] for n in range(9)]
    for kept in (0, 2, 5, 8):
        store = Store(f"{kept}.db")
        values = Values(store)
        refs = [values.put(version, "messages") for version in versions]
        store.blobs.sweep([refs[kept]])
        store.close()
        store = Store(f"{kept}.db")
        assert Values(store).get(refs[kept]) == versions[kept]
        store.close()


def test_lists_that_begin_alike_are_read_exactly(bench):
    values = Values(bench._store)
    shared = SharedValues(values)
    for value in ([1, 2], [12, 2], [1, [2, "],"]], [1], [], [1, 2, {"a": (3,)}], "[1]", (1, 2)):
        assert shared.get(values.put(value)) == value
