import itertools
from typing import TypedDict

import pytest
from langchain_core.tools import tool

import workbench as wb
from tests.support.experiments import CASES, VARIANTS, answering, has_false_winner, questions
from tests.support.graphs import chain, model
from workbench.agents import setting


def asking(prompt, **options):
    llm = model(**options)
    return chain(("write", lambda state: {"report": llm.invoke(prompt.format(**state)).text}))


def test_equal_inputs_are_one_piece_of_evidence(compare):
    pasted = [{"topic": "t", "note": n} for n in range(10)]
    experiment = compare(pasted)
    assert experiment.comparisons.cases.tolist() == [1, 1]
    assert experiment.comparisons.winner.isna().all()
    assert "10 cases hold only 1 different input" in experiment.warnings[0]
    assert len(experiment.results) == 20


def test_equal_prompts_get_no_winner_from_repeated_cases_and_outages(bench, ollama):
    assert not any(has_false_winner(bench, ollama, seed) for seed in range(3))


def test_a_setting_that_nothing_asked_for_is_named(compare):
    graph = chain(("write", lambda state: {"report": str(setting("max_facts"))}))
    variants = {"a": wb.Variant(), "b": wb.Variant(config={"max_fact": 3, "max_facts": 2})}
    experiment = compare(CASES[:2], graph, variants=variants)
    assert "'max_fact', so that changed nothing. Did you mean 'max_facts'" in experiment.warnings[0]
    assert len(experiment.warnings) == 1 and not experiment.gate()


def test_inputs_are_equal_whatever_the_order_of_their_keys(compare):
    class Nested(TypedDict, total=False):
        data: dict

    cases = [{"data": {"a": 1, "b": 2}}, {"data": {"b": 2, "a": 1}}, {"data": {"a": "1", "b": 2}}]
    graph = chain(("write", lambda state: {}), state=Nested)
    experiment = compare(cases, graph, variants={"a": wb.Variant()}, scorers={})
    assert "3 cases hold only 2" in experiment.warnings[0]


@pytest.mark.parametrize(
    "scorer",
    [
        lambda output, case: output["answer"] == case["answer"],
        lambda output, case: output.get("answer", "") == case["Answer"],
        lambda output, case: output["answer"] == "42",
    ],
)
def test_an_answer_that_only_the_case_supplied_is_named(compare, scorer):
    variants = {"tries": wb.Variant(), "silent": answering(lambda question: None)}
    cases, graph = questions(6, answer="42"), answering(lambda question: "41")
    experiment = compare(cases, graph, variants=variants, scorers={"right": scorer})
    assert "6 of 6 runs of 'silent', no node wrote 'answer'" in experiment.warnings[0]
    assert len(experiment.warnings) == 1 and not experiment.gate()


def test_a_scorer_may_look_for_the_input_in_the_output(compare):
    on_topic = {"on topic": lambda output, case: output["topic"] in output["report"]}
    assert compare(CASES[:2], scorers=on_topic).warnings == []


def test_an_arm_with_no_call_that_was_seen_is_not_free(compare, bench):
    bench.prices = {"stand-in": (1, 1)}
    hidden = chain(("write", lambda state: {"report": "at length"}))
    experiment = compare(variants={"seen": wb.Variant(), "hidden": hidden})
    assert experiment.results.query("variant == 'hidden'")[["tokens", "cost"]].isna().all(axis=None)
    assert experiment.comparisons.set_index("metric").winner.isna()["tokens"]
    assert "tokens and cost are unknown" in experiment.warnings[0]
    assert not experiment.gate() and experiment.gate(tokens=None)


def test_the_verdict_says_how_many_cases_each_override_reached(compare):
    def verdict(old):
        variants = {"a": wb.Variant(), "b": wb.Variant(replace={"write": {old: "More:"}})}
        cases = [{"topic": f"t{n}", "count": min(n, 3)} for n in range(8)]
        return compare(cases, asking("Level {count}: {topic}"), variants=variants)

    assert "in only 1 of 8 cases" in verdict("Level 0:").warnings[0]
    most, every = verdict("Level 3:"), verdict("Level")
    assert (most.warnings, every.warnings) == ([], [])
    assert "in 5 of 8 cases" in most.verdict and "reached 8 of 8 cases" in every.verdict


def test_a_replacement_that_rewrote_the_case_is_named(compare):
    cases = [{"topic": "tea"}, {"topic": "Say briefly why the tide turns twice in every day."}]
    assert "In 1 of 2 cases" in compare(cases, asking("Write briefly: {topic}")).warnings[0]
    assert "rewrote" not in compare(cases, asking("Write briefly.")).verdict


def test_a_rating_leaves_the_other_scorers_as_they_were(compare):
    experiment = compare(CASES[:6])
    before = experiment.comparisons
    experiment.rate("long", 0, 4)
    assert before.winner[0] == "long"
    assert experiment.comparisons.query("metric != 'rating'").reset_index(drop=True).equals(before)


def searching():
    hits = itertools.count()

    @tool
    def search(query: str) -> str:
        """Gives another result each time."""
        return f"hit {next(hits)}"

    def write(state):
        found = search.invoke({"query": state["topic"]})
        return {"facts": [found], "report": model().invoke(f"Write briefly: {found}").text}

    return chain(write), hits


def test_with_replayed_tools_every_arm_gets_the_same_result():
    graph, hits = searching()
    with wb.Bench("replaying.db", allow=["search"]) as bench:
        experiment = bench.compare(graph, CASES[:3], variants=VARIANTS)
        assert (experiment.warnings, next(hits)) == ([], 3)
        for case in range(3):
            assert len({experiment.run(name, case).output["facts"][0] for name in VARIANTS}) == 1
