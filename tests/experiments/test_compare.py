from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import workbench as wb
from tests.support.experiments import CASES, SCORERS, VARIANTS
from tests.support.graphs import Notes, chain, model, writer
from tests.support.ollama import Reply, prompt_of
from workbench.agents import report_outcome


def test_each_request_is_sent_once_and_costs_stay_true(compare, ollama):
    first = compare().results
    assert len(ollama.prompts) == len(set(ollama.prompts)) == 8 * 4
    assert first.groupby("variant").tokens.mean().to_dict() == {"brief": 43, "long": 45}
    assert first.spent_tokens.sum() == first.tokens.sum() - 8 * 18
    again = compare().results
    assert (again.spent_tokens.sum(), again.tokens.tolist()) == (0, first.tokens.tolist())
    compare(variants={**VARIANTS, "long": wb.Variant(replace={"write": {"briefly": "more"}})})
    assert len(ollama.requests) == 8 * 5


def test_a_clear_winner_is_named(compare):
    experiment = compare()
    assert experiment.comparisons.set_index("metric").winner.to_dict() == {
        "long": "long",
        "tokens": "brief",
    }
    assert experiment.comparisons.p[0] == pytest.approx(2 / 2**8)
    assert experiment.warnings == []
    assert experiment.verdict.startswith("'long' wins on long over 8 cases")
    assert list(experiment.calls)[:4] == ["variant", "case", "repeat", "step"]
    assert experiment.run("long", case=3).state["topic"] == "t3"
    lower = compare(scorers={"size": wb.scorers.lower_is_better(lambda o, c: len(o["report"]))})
    assert lower.comparisons.winner[0] == "brief"


def test_with_few_cases_there_is_no_winner(compare):
    assert "cases would settle it" in compare(CASES[:4]).verdict


def test_repeats_get_other_seeds(compare, ollama):
    compare(CASES[:1], writer(temperature=1), variants={"a": wb.Variant()}, repeats=3)
    seeds = [r["options"].get("seed") for r in ollama.requests if prompt_of(r) == "fact 0 on t0"]
    assert len(set(seeds)) == 3 and None in seeds


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (
            {"variants": {"a": wb.Variant(), "b": wb.Variant(replace={"write": {"typo": ""}})}},
            "'typo'",
        ),
        ({"variants": {"a": wb.Variant(), "b": wb.Variant()}}, "identical"),
        ({"scorers": {"bad": lambda output, case: output["nothing"]}}, "KeyError"),
        ({"repeats": 2}, "temperature 0"),
        ({"budget": 50}, "Only"),
    ],
)
def test_a_problem_comes_first(compare, options, problem):
    experiment = compare(CASES[:3], **options)
    assert problem in experiment.warnings[0]
    assert experiment.verdict.startswith(experiment.warnings[0])


def test_a_failed_run_gets_the_worst_score_and_fails_the_gate(compare, ollama):
    plain = ollama.script
    ollama.script = lambda r: (
        Reply(status=500) if "length" in str(r) and "t0" in str(r) else plain(r)
    )
    experiment = compare(scorers={**SCORERS, "size": lambda output, case: len(output["report"])})
    failed = experiment.results.query("status == 'failed'")
    assert failed[["long", "size"]].values.tolist() == [[False, experiment.results["size"].min()]]
    assert not experiment.gate()
    ollama.script = plain
    assert compare().gate()


def test_one_node_is_compared_with_upstream_held_fixed(compare, bench):
    runs = [bench.debug(writer(), case).resume() for case in CASES[:2]]
    assert set(compare(runs, node="write").calls.node) == {"write"}


def test_a_variant_may_be_another_graph(compare):
    single = chain(("write", lambda s: {"report": model().invoke(s["topic"]).text}))
    usage = compare(variants={"team": wb.Variant(), "one": single}).usage
    assert usage.groupby("variant").calls.sum().to_dict() == {"one": 8, "team": 24}


def test_cost_needs_prices_and_a_judge_is_marked_and_not_charged(compare, bench, ollama):
    plain = ollama.script
    ollama.script = lambda request: '{"yes": true}' if request.get("format") else plain(request)
    experiment = compare(CASES[:2], scorers={"good": wb.scorers.model_judge("Is it good?")})
    assert experiment.results.cost.isna().all()
    bench.prices = {"stand-in": (1e6, 1e6)}
    assert experiment.results.cost.tolist() == [43, 43, 45, 45]
    assert "judged by a model" in experiment.verdict


def test_exports_keep_formulas_and_markup_as_text(compare):
    experiment = compare([{"topic": "=1+1"}, {"topic": "<script>x</script>\x07"}])
    experiment.rate("long", 0, 5)
    assert pd.read_csv(experiment.export("a.csv"))["case.topic"][0] == "'=1+1"
    cells = [
        cell for row in openpyxl.load_workbook(experiment.export("a.xlsx")).active for cell in row
    ]
    assert {cell.data_type for cell in cells if cell.value == "=1+1"} == {"s"}
    assert "<script>x" not in Path(experiment.export("a.html")).read_text(encoding="utf-8")


def test_a_run_that_gave_up_is_neither_short_nor_cheap(compare):
    class Result(Notes, total=False):
        outcome: str

    def write(state):
        return {"report": "", "outcome": report_outcome("failed")}

    gives_up = chain(("write", write), state=Result)
    short = {"short": lambda output, case: len(output["report"]) < 9}
    experiment = compare(variants={"old": wb.Variant(), "new": gives_up}, scorers=short)
    assert "had the outcome 'failed'" in experiment.warnings[0]
    assert experiment.comparisons.winner.isna().all()
    right = {"right": wb.scorers.exact_label("outcome", "want")}
    assert compare([{"topic": "x", "want": "failed"}], gives_up, scorers=right).results.right.all()


def test_a_field_named_outcome_is_a_field_like_any_other(compare):
    class Claim(Notes, total=False):
        outcome: str

    sorter = chain(("sort", lambda s: {"outcome": s["topic"]}), state=Claim)
    cases = [{"topic": label, "want": label.title()} for label in ("failed", "degraded", "paid")]
    right = {"right": wb.scorers.exact_label("outcome", "want")}
    experiment = compare(cases, sorter, variants={"now": wb.Variant()}, scorers=right)
    assert experiment.results.right.all()
    assert experiment.gate()


def test_the_expected_label_is_kept_from_the_graph(compare):
    silent = chain(("a", lambda s: {}))
    right = {"right": wb.scorers.exact_label("report")}
    assert not compare([{"topic": "x", "report": "a"}], silent, scorers=right).results.right.any()
