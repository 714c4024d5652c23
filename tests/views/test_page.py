"""The exported page says what it is of, and grows with what a run holds and no faster."""

from datetime import UTC, datetime

from bs4 import BeautifulSoup

from benchmarks.page import chat, long_graph, words
from tests.support.graphs import writer


def test_a_message_is_in_the_page_once_however_many_steps_and_calls_show_it(bench, ollama):
    ollama.script = lambda request: "ok"
    page = chat(bench, 20).resume().to_html("run.html").read_text()
    assert {page.count(words(n)) for n in range(40)} == {1}


def test_the_page_of_200_nodes_is_under_3_mb(bench):
    assert long_graph(bench, 200).resume().to_html("run.html").stat().st_size < 3_000_000


def test_the_last_step_leaves_nothing_out(bench):
    facts = [f"fact {n} " + "x" * 200 for n in range(300)]
    run = bench.debug(writer(), {"topic": "", "facts": facts, "report": "y" * 30_000 + "the end"})
    page = run.to_html("run.html").read_text()
    assert all(fact in page for fact in facts) and "the end" in page


def test_it_says_what_graph_which_model_and_when(bench, ollama):
    run = bench.debug(writer(), {"topic": "kelp"}).resume()
    about = BeautifulSoup(run.to_html("run.html").read_text(), "html.parser").select_one("h1 + *")
    began = datetime.fromtimestamp(run._history.origin.created, UTC)
    assert f"Graph {writer().name}, of 2 nodes · on {run.calls.model[0]} · " in about.text
    assert f"{began:%B %Y, %H:%M} UTC · run {run.id}" in about.text
