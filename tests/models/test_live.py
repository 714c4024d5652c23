"""Against a real Ollama, with the 360M model."""

import pytest

import workbench as wb
from tests.support.graphs import chain
from tests.support.needs import need
from tests.support.scripted import job
from workbench.models import hub, server
from workbench.models.wire import full_name
from workbench.service.cluster import free_port

MODEL = "smollm2-360m-instruct"
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def url():
    need(server.program("ollama"), "Ollama is not installed.")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OLLAMA_BASE_URL", address := f"http://127.0.0.1:{free_port()}")
        with server.running():
            try:
                if full_name(MODEL) not in server.models():
                    hub.get(MODEL)
            except wb.ModelError as error:
                need(False, str(error))
            yield address
            patch.setenv("OLLAMA_BASE_URL", address)
        assert server.models() is None


@pytest.fixture(autouse=True)
def real(url, ollama, monkeypatch):
    monkeypatch.setenv("OLLAMA_BASE_URL", url)
    monkeypatch.setenv("OLLAMA_MODEL", MODEL)


def asking(prompt, **options):
    llm = wb.chat_model(temperature=0, **options)
    return chain(("ask", lambda state: {"report": llm.invoke(prompt).text}))


def test_research_gives_a_grounded_report(bench):
    graph, given = job("research")
    run = bench.debug(graph, given).resume()
    assert wb.scorers.numbers_consistent()(run.output, given)
    assert wb.scorers.citations_valid()(run.output, given)
    assert "market.md" in run.output["report"]
    assert (run.calls.input_tokens > 0).all() and set(run.calls.source) == {"live"}


def test_a_cut_reply_is_flagged_and_counted(bench):
    calls = bench.debug(asking("Tell a long story.", num_predict=5), {"topic": ""}).resume().calls
    assert (calls.finish[0], calls.output_tokens[0]) == ("length", 5)


def test_a_prompt_that_does_not_fit_is_refused_and_not_cut(bench):
    with pytest.raises(wb.ModelError, match="512-token context"):
        bench.debug(asking("kelp " * 2000, num_ctx=512), {"topic": ""}).resume()
