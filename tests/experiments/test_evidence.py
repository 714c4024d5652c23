import shutil

import pytest

import workbench as wb
from tests.support.experiments import CASES, answering, figures, questions
from tests.support.graphs import writer
from tests.support.needs import ROOT
from workbench.store.encoding.fingerprint import value_key


@pytest.fixture
def labelled(compare):
    cases = [{"question": str(n), "answer": "even" if n % 2 == 0 else "odd"} for n in range(4)]
    variants = {"even": wb.Variant(), "high": answering(lambda q: "Odd" if int(q) > 1 else "even")}
    scorers = {"right": wb.scorers.exact_label("answer")}
    return compare(cases, answering(lambda question: "even"), variants=variants, scorers=scorers)


def test_changes_has_each_fixed_and_broken_case_with_both_outputs(labelled):
    changes = labelled.changes
    assert changes[["variant", "metric", "case", "change"]].values.tolist() == [
        ["high", "right", 2, "broken"],
        ["high", "right", 3, "fixed"],
    ]
    assert (changes.baseline_output[0]["answer"], changes.output[0]["answer"]) == ("even", "Odd")


def test_where_lower_is_better_a_rise_is_broken(compare):
    size = {"size": wb.scorers.lower_is_better(lambda output, case: len(output["report"]))}
    assert compare(CASES[:2], scorers=size).changes.change.tolist() == ["broken", "broken"]
    assert compare(CASES[:2], scorers={}).changes.empty


def test_a_right_label_is_shown_as_written_beside_what_was_expected(labelled):
    evidence = labelled.evidence
    first = evidence.analysis().trials[0]
    assert evidence.written(first) == evidence.expected(0) == {"answer": "even"}
    assert evidence.given(0) == {"question": "0"}
    assert evidence.labels("right").given.tolist() == [*["even"] * 6, "odd", "odd"]


def test_a_rating_belongs_to_a_case_and_an_output_wherever_they_recur(compare, labelled):
    labelled.rate("even", 0, 5)
    labelled.rate("even", 3, 1)
    assert labelled.results.rating.fillna(0).tolist() == [5, 0, 0, 1, 5, 0, 0, 0]
    graph = answering(lambda question: "even")
    again = compare(questions(4)[::-1], graph, variants={"x": wb.Variant()}, scorers={})
    assert again.results.rating.fillna(0).tolist() == [1, 0, 0, 5]


def test_an_experiment_keeps_what_it_scored_whatever_is_done_to_the_run(compare, bench):
    def kept(experiment):
        return figures(experiment), experiment.changes.to_csv(), experiment.snapshots.to_csv()

    experiment = compare(CASES[:2])
    before = kept(experiment)
    run = experiment.run("long", 0).edit({"report": "changed", "count": 3}).resume()
    run.edit({"report": "changed again"}).resume()
    assert run.output["report"] == "changed again"
    bench.delete(run.fork().id)  # This frees whatever nothing refers to.
    assert kept(bench.experiment(experiment.id)) == kept(experiment) == before


def test_a_lone_variant_gets_its_scores(compare):
    right = {"right": lambda output, case: output["answer"] < "3"}
    experiment = compare(questions(4), answering(str), variants={"a": wb.Variant()}, scorers=right)
    assert experiment.verdict.startswith("'a' scores 75% on right over 4 cases (95% interval 30%")


def test_an_experiment_of_the_last_release_opens_whole():
    shutil.copy(ROOT / "tests/data/experiment-0002.db", "old.db")
    for _ in range(2):  # The first opening migrates it.
        with wb.Bench("old.db") as bench:
            experiment = bench.experiment("writer", writer())
            assert "'long' wins on long over 7 cases" in experiment.verdict
            assert experiment.results.tokens.tolist() == [43] * 7 + [45] * 7
            assert experiment.results.rating.dropna().tolist() == [2, 5]
            assert "at length" in experiment.changes.output[0]["report"]
            assert (len(experiment.calls), len(experiment.snapshots)) == (14 * 3, 14 * 4)
            assert experiment.gate()
            given = experiment.run("long", 1)._history.setup("input")
            assert experiment.evidence.design.input_keys[1] == value_key(given)
            assert experiment.run("long", 0).edit({"report": "changed"})
            assert "at length" in experiment.export("old.html").read_text(encoding="utf-8")
            unfinished = bench.experiment("unfinished")
            assert "Only 4 of 14 runs" in unfinished.verdict
