"""A case with turns is played whole by each variant, and counts once."""

import json
from pathlib import Path
from typing import Annotated, TypedDict

import pandas as pd
import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, add_messages
from pydantic import BaseModel

import workbench as wb
from tests.support.experiments import answering, figures
from tests.support.graphs import chain, model
from tests.support.ollama import Reply
from tests.support.shops import approve, clerk
from workbench.experiments.runner.attempts import MOST_TURNS

TALKS = [{"turns": [f"hi {n}", "more", "bye"]} for n in range(3)]
STYLES = {"plain": wb.Variant(), "warm": wb.Variant(replace={"talk": {"plainly": "warmly"}})}
ALONE = {"now": wb.Variant()}


def talker(fails_on=None, **options):
    def talk(state):
        if state["messages"][-1].text == fails_on:
            raise ValueError("lost for words")
        return {"messages": model().invoke([("system", "Talk plainly."), *state["messages"]])}

    return chain(talk, state=MessagesState, **options)


@pytest.fixture(autouse=True)
def echo(ollama):
    def script(request):
        system, *_, last = request["messages"][0], *request["messages"]
        return f"{system['content']} {last['content']}"

    ollama.script = script


def said(run):
    return [message.text for message in run.output["messages"]]


def test_each_variant_plays_the_whole_conversation_on_its_own_history(bench):
    scorers = {"turns seen": lambda output, case, run: len(run.turns) == len(case["turns"])}
    experiment = bench.compare(talker(), TALKS, variants=STYLES, scorers=scorers)
    warm = experiment.run("warm", 1)
    assert said(warm)[::2] == ["hi 1", "more", "bye"]
    assert said(warm)[1::2] == [f"Talk warmly. {text}" for text in ("hi 1", "more", "bye")]
    results, calls = experiment.results, experiment.calls
    assert results["turns seen"].tolist() == [True] * 6
    assert calls.turn.tolist() == [1, 2, 3] * 6
    assert results.tokens.sum() == calls.input_tokens.sum() + calls.output_tokens.sum()
    assert experiment.comparisons.cases.tolist() == [3, 3]
    assert experiment.gate()
    assert len(bench.runs) == 6
    with wb.Bench("bench.db") as other:
        assert said(other.experiment(experiment.id).run("warm", 1)) == said(warm)
    bench.delete(experiment.id)
    assert bench._store.runs.ids() == []


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.jsonl", "a.json", "a.yaml", "a.parquet"])
def test_turns_come_from_any_file(bench, name):
    table, path = pd.DataFrame(TALKS[:1]), Path(name)
    match path.suffix:
        case ".csv":
            table.to_csv(path, index=False)
        case ".xlsx":
            table.to_excel(path, index=False)
        case ".parquet":
            pytest.importorskip("pyarrow")
            table.to_parquet(path)
        case _:
            path.write_text(json.dumps(TALKS[0]))
    assert (
        said(bench.compare(talker(), path, variants=ALONE).run("now", 0))[::2] == TALKS[0]["turns"]
    )


def test_a_turn_that_fails_ends_the_case_and_the_gate(bench):
    variants = {"old": wb.Variant(), "new": talker(fails_on="more")}
    scorers = {"fine": lambda output, case: True}
    experiment = bench.compare(talker(), TALKS[:1], variants=variants, scorers=scorers)
    assert experiment.results[["status", "fine"]].values.tolist()[1] == ["failed", False]
    assert len(experiment.run("new", 0).turns) == 2
    assert not experiment.gate()


def test_other_columns_go_with_the_first_turn_and_required_ones_with_each(bench):
    class Desk(BaseModel):
        messages: Annotated[list, add_messages] = []
        customer: str
        mood: str = ""

    def talk(state):
        return {"messages": [("ai", f"{state.customer} {state.mood}")]}

    turns = ["hi", {"messages": "again", "mood": "cross"}, {"role": "user", "content": "bye"}]
    cases = [{"customer": "ada", "mood": "calm", "turns": turns}]
    run = bench.compare(chain(talk, state=Desk), cases, variants=ALONE).run("now", 0)
    assert said(run) == ["hi", "ada calm", "again", "ada cross", "bye", "ada cross"]


@pytest.mark.parametrize(
    ("case", "cure"),
    [
        ({"turns": "hi | bye"}, "Write them as a list"),
        ({"turns": '["hi", "bye"'}, "Write them as a list"),
        ({"turns": ["hi"], "messages": "hello"}, "both as a column and"),
        ({"turns": ["hi", {"role": "assistant", "content": "yes"}]}, "only what the user says"),
        ({"turns": ["hi", {"mesages": "bye"}]}, "Did you mean 'messages'"),
    ],
)
def test_turns_that_cannot_be_played_are_refused_before_any_call(bench, ollama, case, cure):
    with pytest.raises(wb.WorkbenchError, match=cure):
        bench.compare(talker(), [case], variants=ALONE)
    assert not ollama.requests


def test_a_graph_keeps_its_own_field_named_turns(bench):
    graph = chain(("count", lambda s: {}), state=TypedDict("Game", {"turns": list[str]}))
    run = bench.compare(graph, [{"turns": ["a", "b"]}], variants=ALONE).run("now", 0)
    assert (run.output, len(run.turns)) == ({"turns": ["a", "b"]}, 1)


def test_a_plain_list_of_questions_is_cases(bench):
    assert said(bench.compare(talker(), ["a", "b"], variants=ALONE).run("now", 1))[0] == "b"
    with pytest.raises(wb.WorkbenchError, match=r"Name the field, as in \{'question'"):
        bench.compare(answering(str), ["a"], variants=ALONE)


def customer(output, case):
    if len(output["messages"]) >= 6:
        return None
    return model().invoke([("system", case["goal"]), ("user", "go on")]).text


def test_a_model_plays_the_user_at_no_cost_to_the_variant(bench):
    cases = [{"messages": "hi", "goal": goal} for goal in ("Haggle.", "Complain.")]
    experiment = bench.compare(talker(), cases, variants=STYLES, user=customer)
    assert said(experiment.run("warm", 1))[::2] == ["hi", "Complain. go on", "Complain. go on"]
    assert experiment.usage[["node", "calls"]].values.tolist() == [["talk", 6]] * 2
    assert experiment.comparisons.cases.tolist() == [2]


def test_a_user_who_never_ends_is_cut_off_and_one_who_raises_is_no_result(bench):
    silent = chain(("listen", lambda state: {}), state=MessagesState)
    experiment = bench.compare(silent, ["hi"], variants=ALONE, user=lambda *_: "and")
    assert len(experiment.run("now", 0).turns) == MOST_TURNS
    assert f"scored after {MOST_TURNS} turns" in experiment.verdict
    with pytest.raises(wb.WorkbenchError, match=r"user= raised KeyError\('goal'\) on case 0"):
        bench.compare(talker(), ["hi"], variants=ALONE, user=customer)


def test_an_interrupted_conversation_ends_with_the_same_figures(bench):
    cases = [{"turns": [f"hi {n}", "more"], "goal": "Haggle."} for n in range(3)]
    breaks = []

    def user(output, case):
        if breaks and case["turns"][0] == "hi 2":
            raise breaks.pop()
        return customer(output, case)

    options = {"variants": STYLES, "user": user, "setup": lambda case: None}
    with wb.Bench("whole.db") as other:
        whole = figures(other.compare(talker(), cases, **options))
    breaks.append(OSError("gone"))
    with pytest.raises(wb.WorkbenchError, match="gone"):
        bench.compare(talker(), cases, **options)
    assert figures(bench.compare(talker(), cases, **options)) == whole
    assert len(bench.experiments) == 1


def test_conversations_stop_early(bench):
    cases = [{"turns": [f"hi {n}", "bye"]} for n in range(20)]
    warm = {"warm": lambda output, case: "warmly" in output["messages"][-1].text}
    experiment = bench.compare(talker(), cases, variants=STYLES, scorers=warm, stop_early=True)
    assert "It stopped early" in experiment.verdict


def test_a_later_turn_gets_no_tool_result_from_an_earlier_one(bench, ollama):
    polls = []

    @tool
    def status() -> str:
        """Says how far it is."""
        polls.append(1)
        return f"poll {len(polls)}"

    def script(request):
        last = request["messages"][-1]
        return last["content"] if last["role"] == "tool" else Reply("", tool_calls=[("status", {})])

    ollama.script, bench.allow = script, ["status"]
    variants = {"a": wb.Variant(), "b": wb.Variant(options={"seed": 1})}
    cases = [{"turns": ["well?", "well?"]}]
    experiment = bench.compare(create_agent(model(), [status]), cases, variants=variants)
    for name in variants:
        assert said(experiment.run(name, 0))[3::4] == ["poll 1", "poll 2"]


def test_memory_and_approvals_last_through_a_conversation(bench, ollama, shop):
    ollama.script, world = clerk, shop.world
    bench.allow, bench.stubs = ["remember"], {"refund": lambda **_: "Refunded."}
    cases = [{"turns": ["Remember that I am Ada.", "Refund 101."]}]
    run = bench.compare(shop.graph, cases, variants=ALONE, answers=approve).run("now", 0)
    assert said(run)[-1] == "Refunded."
    assert "I am Ada" in ollama.requests[-1]["messages"][0]["content"]
    assert shop.world == world


def third_turn(bench, graph):
    run = None
    for text in TALKS[0]["turns"]:
        run = bench.debug(graph, {"messages": [("user", text)]}, after=run).resume()
    return run


@pytest.mark.parametrize("path", ["kept.jsonl", "kept.csv"])
def test_add_case_and_a_shadow_run_keep_the_conversation(bench, path):
    run = third_turn(bench, talker())
    for _ in range(2):
        wb.add_case(path, run, reply="bye")
    for cases in (path, [run]):
        experiment = bench.compare(talker(), cases, variants=ALONE)
        assert experiment.cases.turns.tolist() == [TALKS[0]["turns"]]
        assert said(experiment.run("now", 0)) == said(run)


def test_add_case_keeps_what_a_run_took_over_from_its_thread(bench):
    graph, config = talker(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "t"}}
    graph.invoke({"messages": [("user", "hi")]}, config)
    run = bench.debug(graph, {"messages": [("user", "bye")]}, config=config).resume()
    kept = bench.compare(talker(), wb.add_case("kept.jsonl", run), variants=ALONE)
    assert said(kept.run("now", 0)) == said(run)
