"""A report says what its sources say, of this request, and its outcome admits what is missing."""

import json
from pathlib import Path

import pytest

import workbench as wb
from tests.support.needs import FIXTURES
from tests.support.scripted import CORPUS, but, competent, job
from workbench import pipelines
from workbench.cli.loading import NEEDS
from workbench.pipelines import prose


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
        ("en", "Explain kelp fibre prices in plain English", "complete", ""),
        ("zh", "帮我分析一下海藻纤维的价格", "complete", ""),
        ("en", "Outline kelp fibre prices", "complete", ""),
        ("en", "Tell me about Chinese kelp fibre exports", "failed", "'Chinese'"),
        ("zh", "海藻纤维价格走势怎么样", "complete", ""),
        ("en", "Kelp fibre price dynamics", "complete", "'dynamics'"),
        ("en", "Japan kelp fibre exports", "degraded", "'Japan'"),
        ("en", "Kelp fibre prices in 1995", "failed", "'1995'"),
        ("zh", "日本的海藻纤维出口", "failed", "'日本'"),
    ],
)
def test_what_the_documents_never_mention_is_named(language, topic, outcome, named):
    output = pipelines.research(FIXTURES / "corpus" / language).invoke({"topic": topic})
    assert output["outcome"] == outcome
    assert [note.split("never mention ")[1].split(".")[0] for note in output["notes"]] == (
        [named] if named else []
    )


def test_a_comparison_with_one_side_missing_is_degraded():
    request = "Compare kelp fibre exports and kelp fibre smuggling"
    assert pipelines.orchestrator(CORPUS).invoke({"request": request})["outcome"] == "degraded"


@pytest.mark.parametrize(
    "sentence",
    [
        "The price of kelp fibre rose to $7.90 in 2031, from $7.10 in 2030.",
        "The price of kelp fibre did not fall in 2031.",
        "The price of kelp fibre fell to ninety dollars in 2031.",
    ],
)
def test_a_sentence_that_reverses_its_fact_or_spells_a_new_figure_is_refused(sentence):
    claim = "The price of kelp fibre fell to $7.10 in 2031, from $7.90 in 2030."
    facts = [{"id": 1, "claim": claim, "quote": claim, "source": "a"}]
    assert prose.grounded(claim.replace("fell", "dropped"), facts, "price")
    with pytest.raises(ValueError, match=r"opposite|figure 90"):
        prose.grounded(sentence, facts, "price")


@pytest.mark.parametrize(
    ("claim", "sentence"),
    [
        ("Kelp fibre exports fell to 12% of sales.", "Kelp fibre exports made up 12% of sales."),
        ("Kelp fibre sales reached $412m.", "Kelp fibre sales reached $412 million."),
        ("Kelp fibre sales rose 12 per cent.", "Kelp fibre sales rose 12%."),
        ("The kelp industry has 12 mills.", "The kelp industry has twelve mills."),
        ("Kelp fibre exports face no tariff.", "Kelp fibre exports do not face a tariff."),
    ],
)
def test_a_sentence_that_says_its_fact_in_other_words_is_kept(claim, sentence):
    facts = [{"id": 1, "claim": claim, "quote": claim, "source": "a"}]
    assert prose.grounded(sentence, facts, "kelp") == f"{sentence[:-1]} [1]."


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
    "text", ["Late again. Thanks, Sue", "Not urgent: a typo", "点击立即购买没反应"]
)
def test_an_ordinary_ticket_is_neither_risky_nor_urgent(text):
    graph, given = job("triage", text=text)
    assert graph.invoke(given)["priority"] == "normal"


def test_a_limit_that_is_no_number_is_named():
    graph, given = job("research")
    with pytest.raises(wb.WorkbenchError, match="'max_facts' takes a number"):
        graph.invoke(given, {"configurable": {"max_facts": "3"}})
