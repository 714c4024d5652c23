"""What a graph is given for a case."""

import copy
import json
import operator
from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path
from typing import (  # noqa: UP035
    Annotated,
    Any,
    List,
    Literal,
    TypedDict,
)

import numpy as np
import pandas as pd
import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from pydantic import BaseModel

import workbench as wb
from tests.support.graphs import chain
from workbench.cases.case import load
from workbench.cases.inputs import inputs_for

CHAT = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "你好"}]


def graph_of(schema=None, **fields):
    schema = schema or TypedDict("State", fields)
    return StateGraph(schema).add_node("idle", lambda _: {}).add_edge(START, "idle").compile()


def given(graph, cases):
    return inputs_for(graph, load(cases, graph.channels))


def from_cell(kind, cell):
    pd.DataFrame({"id": [1], "value": [cell]}).to_csv("a.csv", index=False)
    return given(graph_of(value=kind), "a.csv")[0]["value"]


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        (float | int, "3", 3),
        (int, "12.0", 12),
        (int, "12345678901234567890", 12345678901234567890),
        (bool, "TRUE", True),
        (Literal[1, 2], "2", 2),
        (date, "2024-01-31", date(2024, 1, 31)),
        (list[str], "['a', 'b']", ["a", "b"]),
        (str | None, "null", "null"),
        (int | None, "", None),
        (str, "", ""),
        (Any, "007", "007"),
    ],
)
def test_a_cell_gets_the_type_of_its_field(kind, cell, value):
    assert repr(from_cell(kind, cell)) == repr(value)


@pytest.mark.parametrize(
    ("kind", "cell"),
    [(int, "1.000"), (int, "1,200"), (float, "12,5"), (date, "01/02/2024"), (datetime, "45366")],
)
def test_an_ambiguous_cell_is_named(kind, cell):
    with pytest.raises(wb.WorkbenchError, match=f"Case 0 has '{cell}' as 'value'.* Write"):
        from_cell(kind, cell)


@pytest.mark.parametrize("through", [str, wb.read_cases])
def test_null_stays_none_and_a_whole_number_stays_whole(through):
    cases = [{"n": 2**60 + 1, "x": 1, "note": None}, {"n": None, "x": 1.5, "note": ""}, {"x": 2}]
    Path("a.json").write_text(json.dumps(cases))
    graph = graph_of(TypedDict("State", {"n": Any, "x": float, "note": str}, total=False))
    assert repr(given(graph, through("a.json"))) == repr(cases)


def test_null_leaves_a_default_or_a_reducer_that_cannot_take_it():
    class State(BaseModel):
        topic: str
        limit: int = 3
        note: str | None = "none yet"
        log: Annotated[list[str], operator.add] = []

    case = {"topic": "a", "limit": None, "note": None, "log": None}
    assert given(graph_of(State), [case]) == [{"topic": "a", "note": None}]


@pytest.mark.parametrize("cell", [json.dumps(CHAT), json.dumps(CHAT, indent=1), repr(CHAT)])
def test_a_chat_in_a_cell_is_a_chat(cell):
    assert from_cell(Annotated[list, add_messages], cell) == CHAT


def test_other_text_for_a_chat_is_one_message_unless_it_is_broken_json():
    kind = Annotated[list, add_messages]
    assert from_cell(kind, "[1] is wrong") == [{"role": "user", "content": "[1] is wrong"}]
    with pytest.raises(wb.WorkbenchError, match="starts like a chat"):
        from_cell(kind, json.dumps(CHAT)[:-1])
    with pytest.raises(wb.WorkbenchError, match="Write each message as"):
        from_cell(kind, '[{"from": "human", "value": "Hi"}]')


class Retrieval(BaseModel):
    question: str
    documents: list[Document]
    day: date
    note: str | None


CALL = {"name": "add", "args": {"a": 1}, "id": "1"}
TOOL_CHAT = [
    HumanMessage("Hi"),
    AIMessage("", tool_calls=[CALL]),
    ToolMessage("1", tool_call_id="1"),
]
RETRIEVAL = {
    "question": "  why,\r\nthen ",
    "documents": [Document("煤", metadata={"page": 1})],
    "day": date(2024, 1, 31),
    "note": None,
}


@pytest.mark.parametrize("path", ["a.csv", "a.tsv", "a.jsonl"])
@pytest.mark.parametrize(
    ("schema", "case"),
    [
        (MessagesState, {"messages": CHAT}),
        (MessagesState, {"messages": [("system", "Be kind."), ("user", "Hello")]}),
        (MessagesState, {"messages": TOOL_CHAT}),
        (Retrieval, RETRIEVAL),
    ],
)
def test_what_add_case_wrote_is_read_back(bench, path, schema, case):
    graph = graph_of(schema)
    for _ in range(2):
        wb.add_case(path, bench.debug(graph, copy.deepcopy(case)))
    assert given(graph, path) == [case]


def test_add_case_refuses_what_a_cell_would_change(bench):
    run = bench.debug(graph_of(value=Any), {"value": [1]})
    with pytest.raises(wb.WorkbenchError, match=r"Use a \.jsonl file"):
        wb.add_case("a.csv", run)
    assert not Path("a.csv").exists()


def arrays(*cells):
    return pd.Series([np.array(cell, dtype=object) for cell in cells], dtype=object)


def test_the_arrays_of_a_parquet_table_are_lists_at_any_depth():
    nested = [{"tags": np.array(["x", "y"], dtype=object)}]
    table = pd.DataFrame({"texts": arrays(["a", "b"]), "facts": arrays(nested)})
    lists = [{"texts": ["a", "b"], "facts": [{"tags": ["x", "y"]}]}]
    assert repr(given(graph_of(dict), table)) == repr(lists)
    typed = graph_of(texts=list[str], facts=list[dict])
    assert repr(given(typed, table.to_dict("records"))) == repr(lists)
    chat = pd.DataFrame({"messages": arrays(CHAT)})
    assert given(graph_of(MessagesState), chat) == [{"messages": CHAT}]


def test_an_array_that_is_meant_as_one_stays_one():
    vector = np.ones(3, dtype="float32")
    assert (
        given(graph_of(value=np.ndarray), pd.DataFrame({"value": [vector]}))[0]["value"] is vector
    )
    assert given(graph_of(value=Any), [{"value": vector}])[0]["value"] is vector


def test_a_file_that_gives_the_graph_nothing_is_refused():
    Path("a.csv").write_text("Customer wrote,answer\nHi,\nBye,\n")
    with pytest.raises(wb.WorkbenchError, match=r"no input.* empty in 'answer'.* 'question'"):
        given(graph_of(question=str, answer=str), "a.csv")


class Asked(TypedDict):
    question: str
    answer: str
    metadata: dict


@pytest.mark.parametrize("suffix", ["json", "jsonl", "csv"])
@pytest.mark.parametrize("keys", [("inputs", "outputs"), ("input", "expectedOutput")])
@pytest.mark.parametrize("written", ["answer", "question"])
def test_a_datasets_export_is_read(bench, suffix, keys, written):
    inputs, outputs = keys
    row = {inputs: {"question": "tea"}, outputs: {written: "TEA!"}, "metadata": {"split": "a"}}
    cells = {name: json.dumps(value) for name, value in row.items()}
    path = Path(f"a.{suffix}")
    path.write_text(pd.DataFrame([cells]).to_csv() if suffix == "csv" else json.dumps(row))
    got = []

    def shout(state):
        got.append(state)
        return {written: state["question"].upper() + "!"}

    experiment = bench.compare(
        chain(shout, state=Asked),
        path,
        variants={"a": wb.Variant()},
        scorers={
            "right": wb.scorers.exact_label(written),
            "own": lambda output, case: case["question"] == "tea" and outputs in case,
        },
    )
    assert got == [{"question": "tea"}]
    assert experiment.results[["right", "own"]].all(axis=None) and not experiment.warnings


def test_an_exports_bare_input_is_given_only_where_one_field_can_take_it():
    assert given(graph_of(MessagesState), [{"input": CHAT}]) == [{"messages": CHAT}]
    assert given(graph_of(input=str), [{"input": {"input": "Hi"}}]) == [{"input": "Hi"}]
    assert given(graph_of(input=dict, a=int), [{"input": {"a": 1}}]) == [{"input": {"a": 1}}]
    with pytest.raises(wb.WorkbenchError, match="knows none of the columns 'input'"):
        given(graph_of(question=str, context=str), [{"input": "Hi"}])


@pytest.mark.parametrize("kind", [List[str], Sequence[str], list[str] | None])  # noqa: UP006
def test_texts_named_messages_are_no_chat(kind):
    graph = graph_of(TypedDict("Log", {"messages": kind}))
    assert given(graph, [{"messages": '["disk full"]'}]) == [{"messages": ["disk full"]}]
