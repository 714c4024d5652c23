import operator
from typing import Annotated

import pytest
from langchain_core.tools import tool
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

import workbench as wb
from tests.support.graphs import Notes, chain, looping, model, writer
from tests.support.ollama import Reply


class Plain(TypedDict, total=False):
    count: int
    facts: list[str]
    report: str


def found(bench, body, passes=5):
    graph = looping(
        lambda s: {"count": s["count"] + 1, **body(s)}, lambda s: s["count"] >= passes, Plain
    )
    run = bench.debug(graph, {"count": 0, "facts": [], "report": "x"}).resume()
    return run.findings.set_index("kind")


def test_overwritten(bench):
    findings = found(bench, lambda s: {"facts": [model().invoke(f"find {s['count']}").text]})
    assert findings.wasted_tokens.to_dict() == {"overwritten": 20}
    assert "reducer" in findings.cure.iloc[0]


def test_a_loop_that_asks_the_same_and_gets_nowhere(bench):
    findings = found(bench, lambda s: {"report": model().invoke("again").text})
    assert findings.wasted_tokens.to_dict() == {"repeated_call": 12, "stuck_loop": 6}


def test_growing_prompt(bench, ollama):
    ollama.script = lambda request: "word " * 500
    findings = found(bench, lambda s: {"report": s["report"] + model().invoke(s["report"]).text})
    assert list(findings.index) == ["growing_prompt"]


def test_swollen_state(bench):
    assert list(found(bench, lambda s: {"report": s["report"] * 2}, 16).index) == ["swollen_state"]


def test_unknown_field(bench):
    assert (
        "Did you mean 'report'"
        in found(bench, lambda s: {"reprot": ""}, 1).message["unknown_field"]
    )


def test_cut_reply(bench, ollama):
    ollama.script = lambda request: Reply("half a", finish="length")
    run = bench.debug(writer(), {"topic": "x"}).step()
    assert run.findings[["kind", "node"]].values.tolist() == [["cut_reply", "collect"]]


def test_a_broken_contract_blames_the_node_upstream(bench):
    class Needs(BaseModel):
        facts: list[str] = Field(min_length=1)

    agent = wb.Agent("write", "{{ facts }}", reads=["facts"], writes=["report"], inputs=Needs)
    run = bench.debug(chain(("collect", lambda s: {"facts": []}), agent), {"topic": "x"})
    for _ in range(3):
        with pytest.raises(wb.WorkbenchError, match="upstream"):
            run.resume()
    assert run.findings[["kind", "node"]].values.tolist() == [["broken_contract", "collect"]]


@pytest.mark.parametrize(
    "body",
    [
        lambda s: {},
        lambda s: {"facts": [*s["facts"], str(s["count"])][-3:]},
        lambda s: {"facts": list("abcdefg")[s["count"] :]},
        lambda s: {"report": model().invoke(f"improve draft {s['count']}").text},
        lambda s: {"report": model().invoke(f"is item {s['count']} fine?").text[:5]},
    ],
    ids=["counter", "window", "queue", "revision", "same verdicts"],
)
def test_healthy_loops_get_none(bench, body):
    assert found(bench, body).empty


@pytest.mark.parametrize(
    "progress", [{"facts": ["same"]}, {"total": 7}], ids=["a list grows", "a total grows"]
)
def test_a_loop_that_adds_the_same_each_pass_is_not_stuck(bench, progress):
    class Sum(Notes):
        total: Annotated[int, operator.add]

    def body(state):
        model().invoke("again")
        return {"count": state["count"] + 1, **progress}

    run = bench.debug(looping(body, lambda s: s["count"] >= 5, Sum), {"count": 0}).resume()
    assert "stuck_loop" not in set(run.findings.kind)


@pytest.mark.parametrize("result", [{"reprot": ""}, Command(update={"reprot": ""})])
def test_an_unknown_field_is_found_when_it_is_all_that_the_last_node_wrote(bench, result):
    run = bench.debug(chain(("last", lambda s: result)), {"topic": ""}).resume()
    assert run.findings[["kind", "node"]].values.tolist() == [["unknown_field", "last"]]


def test_a_failure_is_one_finding_that_names_the_innermost_node(bench):
    run = bench.debug(chain(("outer", chain(("inner", lambda s: 1 / 0)))), {"topic": ""})
    for _ in range(3):
        with pytest.raises(ZeroDivisionError):
            run.resume()
    assert run.findings[["kind", "node"]].values.tolist() == [["failed", "outer/inner"]]
    assert "run.reload()" in run.findings.cure[0]


def test_a_tool_call_before_a_nodes_questions_is_no_repetition(bench):
    @tool
    def look() -> str:
        """Look."""
        return "same"

    graph = chain(("ask", lambda s: {"facts": [look.invoke({}), interrupt(1), interrupt(2)]}))
    run = bench.debug(graph, {}).resume().answer("a").resume().answer("b").resume()
    assert (len(run.tools), run.findings.empty) == (3, True)
