"""A report says what its sources say, of this request, and its outcome admits what is missing."""

import json
from pathlib import Path

import pytest

import workbench as wb
from tests.support.needs import FIXTURES
from tests.support.scripted import CORPUS, but, competent, job
from workbench import pipelines
from workbench.cli.arguments import NEEDS


@pytest.fixture(autouse=True)
def scripted(ollama):
    ollama.script = competent


@pytest.mark.parametrize("name", NEEDS)
def test_a_threads_next_request_inherits_neither_failure_nor_report(bench, name):
    graph, good = job(name)
    bad = dict.fromkeys(good, "..." if name in ("content", "triage") else "Wheat in Canada")

    def ask(given, after=None):
        run = bench.debug(graph, given, after=after).resume()
        return run.answer("no").resume() if run.status == "waiting" else run

    first = ask(bad)
    second = ask(good, first)
    assert second.output == graph.invoke(good)
    third = ask(bad, second).output
    assert (third["outcome"], third["notes"]) == ("failed", first.output["notes"])


def test_a_second_industry_report_is_on_its_own_topic(bench):
    graph, given = job("industry_report")
    first, other = bench.debug(graph, given).resume(), {"topic": "Jobs in kelp farming"}
    assert bench.debug(graph, other, after=first).resume().output == graph.invoke(other)


@pytest.mark.parametrize(
    ("language", "topic", "outcome", "named"),
    [
        ("zh", "帮我分析一下海藻纤维的价格", "complete", "read as '海藻纤维的价格'"),
        ("en", "Outline kelp fibre prices", "complete", "read as 'kelp fibre prices'"),
        ("en", "Tell me about kelp", "complete", "read as 'kelp'"),
        ("en", "Tell me about Chinese kelp fibre exports", "failed", "'Chinese'"),
        ("zh", "海藻纤维价格走势怎么样", "complete", "read as '海藻纤维价格'"),
        ("en", "Kelp fibre price dynamics", "degraded", "never mention 'dynamics'"),
        ("en", "Japan kelp fibre exports", "degraded", "never mention 'Japan'"),
        ("en", "wheat prices", "failed", "never mention 'wheat'"),
        ("en", "Kelp fibre prices in 1995", "failed", "never mention '1995'"),
        ("zh", "日本的海藻纤维出口", "failed", "never mention '日本'"),
    ],
)
def test_how_a_request_was_read_is_said(language, topic, outcome, named):
    output = pipelines.research(FIXTURES / "corpus" / language).invoke({"topic": topic})
    assert output["outcome"] == outcome
    assert [named in note for note in output["notes"]] == [True]


@pytest.mark.parametrize("subject", ["kelp fibre exports", "kelp fibre prices"])
def test_the_model_may_neither_add_to_a_subject_nor_drop_its_year(ollama, subject):
    ollama.script = but("subject", lambda request: json.dumps({"subject": subject}))
    output = pipelines.research(CORPUS).invoke({"topic": "Outline kelp fibre prices in 2031"})
    assert output["notes"] == ["The documents never mention 'Outline'."]


def test_a_comparison_with_one_side_missing_is_degraded():
    request = "Compare kelp fibre exports and kelp fibre smuggling"
    assert pipelines.orchestrator(CORPUS).invoke({"request": request})["outcome"] == "degraded"


def test_content_keeps_a_figures_scale(ollama):
    text = "Sales reached $412 million in 2031."
    ollama.script = lambda r: json.dumps({"title": "Sales", "points": [text.replace(" m", " b")]})
    assert "$412 million" in pipelines.content().invoke({"text": text})["article"]


def test_a_figure_that_a_query_spells_out_is_no_fact(ollama):
    ollama.script = but("sql", lambda r: '{"sql": "SELECT 987654 AS tonnes FROM sales"}')
    graph, given = job("agent_team")
    assert "987654" not in str(graph.invoke(given)["facts"])


@pytest.mark.parametrize(
    ("page", "outcome"),
    [
        ("## Pro plan: ${0} a month\n\nAll features are included.", "complete"),
        ("## Pro\n\n${0}/mo", "complete"),
        ("## Basic\n\n- Price: ${0} a month\n\n## Pro\n\n- Price: ${1} a month", "complete"),
        ("## {2}\n\nAll features are included.", "degraded"),
    ],
)
def test_a_watch_misses_no_change(page, outcome):
    for folder, values in (("before", (49, 99, "Pro")), ("after", (99, 49, "Plus"))):
        Path(folder).mkdir()
        Path(folder, "acme.md").write_text(f"# Acme\n\n{page.format(*values)}\n")
    output = pipelines.competitor_watch("before", "after").invoke({"topic": "Acme"})
    assert (output["outcome"], "$99" in output["report"]) == (outcome, outcome == "complete")


@pytest.mark.parametrize(
    ("topic", "outcome", "pages"),
    [
        ("Brinethread", "complete", 1),
        ("What changed?", "degraded", 3),
        ("News of Acme", "failed", 0),
    ],
)
def test_a_watch_reports_on_the_pages_that_its_topic_names(topic, outcome, pages):
    graph, given = job("competitor_watch", text=topic)
    output = graph.invoke(given)
    files = {fact["source"].partition("/")[2] for fact in output.get("facts", [])}
    assert (output["outcome"], len(files)) == (outcome, pages)


@pytest.mark.parametrize(
    ("text", "policy", "priority"),
    [
        ("Late again. Thanks, Sue", {}, "normal"),
        ("Where is my box?", {}, "low"),
        ("我的包裹被盗了", {}, "high"),
        ("My box was stolen.", {"urgent_words": ["loom stop"]}, "normal"),
        ("Our looms have stopped.", {"urgent_words": ["loom stop"]}, "high"),
    ],
)
def test_a_tickets_priority_follows_the_policy(text, policy, priority):
    graph, given = job("triage", text=text)
    assert graph.invoke(given, {"configurable": policy})["priority"] == priority


@pytest.mark.parametrize(
    ("claim", "change"),
    [
        ("Sales were $5 million in 2030, and $4 million in 2031.", "is a fall of 20%."),
        ("In 2031 it had 1,500 hives, against 1,000 hives in 2029.", "is a rise of 50%."),
        ("2031年，销售额达到4.12亿美元，高于2030年的3.2亿美元。", "从3.2亿到4.12亿，增长了28.8%。"),
        ("It had 5 mills in 2030 and 300 workers in 2031.", None),
        ("Its share was 5% in 2030 and 7% in 2031.", None),
    ],
)
def test_the_analyst_works_out_a_change_only_between_two_years_in_one_unit(bench, claim, change):
    facts = [{"id": 1, "claim": claim, "quote": claim, "source": "a"}]
    analyst = wb.isolate(pipelines.industry_report(CORPUS), "analyst")
    state = bench.debug(analyst, {"topic": "Sales", "facts": facts}).resume().state
    derived = [fact["claim"] for fact in state["facts"] if fact["source"] == "calculator"]
    assert [each.endswith(change) for each in derived] == ([True] if change else [])


def test_a_limit_that_is_no_number_is_named():
    graph, given = job("research")
    with pytest.raises(wb.WorkbenchError, match="'max_facts' takes a number"):
        graph.invoke(given, {"configurable": {"max_facts": "3"}})


def test_a_misspelt_setting_is_reported_and_fails_the_gate(bench):
    graph, given = job("research")
    settings = {"usual": {}, "fewer": {"max_facts": 3}, "misspelt": {"max_fact": 3}}
    variants = {name: wb.Variant(config=config) for name, config in settings.items()}
    experiment = bench.compare(graph, [given], variants=variants)
    (warning,) = [each for each in experiment.warnings if "max_fact" in each]
    assert "'misspelt'" in warning and "Did you mean 'max_facts'?" in warning
    assert not experiment.gate()
