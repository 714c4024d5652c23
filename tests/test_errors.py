"""What a notebook shows of an error."""

from pathlib import Path

import pytest
from langchain_openai import ChatOpenAI

import workbench as wb
from tests.support.graphs import chain, writer


def shown(action):
    """The lines that IPython shows in place of a traceback, or None if it shows the traceback."""
    with pytest.raises(Exception) as raised:
        action()
    error = raised.value
    return error._render_traceback_() if hasattr(error, "_render_traceback_") else None


def test_an_outage_is_one_line_and_its_finding_does_not_blame_the_graph(bench, ollama):
    run = bench.debug(writer(), {"topic": "kelp"})
    ollama.close()
    [line] = shown(run.resume)
    assert line.startswith("Ollama does not answer") and run.message == f"Unreachable: {line}"
    assert run.findings[["step", "message", "cure"]].values.tolist() == [
        [1, f"'collect' failed: {line}", "Once the server answers, go on with run.resume()."]
    ]


def test_so_is_an_outage_that_openais_client_raises_its_own_error_for(bench, ollama):
    llm = ChatOpenAI(base_url=f"{ollama.url}/v1", api_key="none", model="any", max_retries=0)
    run = bench.debug(chain(("ask", lambda s: {"report": llm.invoke("Hi").text})), {"topic": ""})
    ollama.close()
    [line] = shown(run.resume)
    assert "does not answer at" in line and run.findings.message[0] == f"'ask' failed: {line}"
    assert run.findings.cure[0].startswith("Once the server answers")


def test_a_refusal_is_one_line(bench):
    run = bench.debug(writer(), {"topic": "kelp"})
    assert shown(lambda: run.edit({"fact": []})) == [
        "The blackboard has no field 'fact'. Did you mean 'facts'? Nothing was changed."
    ]


class Mine(wb.WorkbenchError):
    pass


@pytest.mark.parametrize("kind", [ValueError, Mine, wb.WorkbenchError])
def test_what_a_node_raises_keeps_its_traceback_and_its_words(bench, kind):
    def check(state):
        raise kind("Busy: the till is in use.")

    run = bench.debug(chain(check), {"topic": ""})
    assert shown(run.resume) is None
    assert run.findings.message[0].endswith(" Busy: the till is in use.")


def test_a_file_that_cannot_be_imported_keeps_its_traceback():
    Path("flow.py").write_text("1 / 0")
    assert shown(lambda: wb.load_graph("flow.py:graph")) is None
