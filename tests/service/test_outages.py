"""A task waits out an outage, unless to run its node again could repeat an act."""

from pathlib import Path

import pytest
from langchain_core.tools import tool

import workbench as wb
from tests.service.test_approvals import Service
from tests.support.graphs import chain


@pytest.mark.parametrize(
    ("marks", "state"), [(None, "queued"), ({"readOnlyHint": True}, "queued"), ({}, "dead")]
)
def test_an_outage_is_waited_out_unless_a_tool_may_have_acted(bench, ollama, marks, state):
    def answer(state):
        if marks is not None:
            used = tool("used", description="Does something.")(lambda: "done")
            used.model_copy(update={"metadata": marks}).invoke({})
        return {"report": wb.chat_model().invoke("x").text}

    ollama.close()
    assert Service(bench, chain(answer)).work()["status"] == state


def test_a_node_whose_own_code_has_acted_is_not_run_again(bench, ollama):
    def pay(state):
        Path("paid.txt").write_text("once")
        return {"report": wb.chat_model().invoke("x").text}

    ollama.close()
    assert Service(bench, chain(pay)).work()["status"] == "dead"
