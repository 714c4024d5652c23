"""An experiment as a spreadsheet."""

import csv
import json
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any, TypedDict

import openpyxl
import pandas as pd
import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from langgraph.graph import MessagesState
from openpyxl.utils.escape import unescape

import workbench as wb
from tests.support import sorting
from tests.support.graphs import chain
from workbench.views.experiment import spreadsheets


class Holder(TypedDict, total=False):
    n: int
    value: Any


def giving(bench, *values):
    graph = chain(("give", lambda state: {"value": values[state["n"]]}), state=Holder)
    return bench.compare(
        graph, [{"n": n} for n in range(len(values))], variants={"a": wb.Variant()}
    )


def rows(path, sheet="results"):
    if path.suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
    header, *body = openpyxl.load_workbook(path)[sheet].values
    return [dict(zip(header, row, strict=True)) for row in body]


def values(path):
    return [row["output.value"] for row in rows(path)]


def test_a_right_answer_is_exported_beside_what_was_expected(bench):
    row = pd.read_csv(sorting.compare(bench).export("a.csv")).iloc[0]
    assert (row["case.category"], row["output.category"]) == ("billing", "billing")
    assert row["short_reason"] == "7 letters"


def test_a_workbook_rounds_no_number(bench):
    path = giving(bench, 10**15 - 1, 2**63 + 1, None, 0.1 + 0.2, float("inf")).export("a.xlsx")
    assert values(path) == [10**15 - 1, str(2**63 + 1), None, 0.1 + 0.2, "inf"]


@pytest.mark.parametrize("whole", ["abc" * 11_000, "😀" * 17_000, "\x1b" * 5_000], ids=len)
def test_a_text_too_long_for_a_cell_goes_on_in_another_sheet(bench, whole):
    path = giving(bench, whole).export("a.xlsx")
    assert "The whole is text 1 on the sheet 'long texts'" in values(path)[0]
    assert "".join(unescape(row["content"]) for row in rows(path, "long texts")) == whole


def test_text_is_neither_run_nor_changed(bench):
    texts = ["=1+1", "#N/A", "\x1b[1mbold", "_x0041_", " a\r\nb "]
    experiment = giving(bench, *texts)
    path = experiment.export("a.xlsx")
    assert list(map(unescape, values(path))) == texts
    column = list(openpyxl.load_workbook(path)["results"].columns)[-1]
    assert {cell.data_type for cell in column} == {"s"}
    assert values(experiment.export("a.csv")) == ["'=1+1", *texts[1:]]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.html"])
def test_odd_values_are_exported(bench, name):
    noon = datetime(2024, 1, 31, 12, tzinfo=timezone(timedelta(hours=8)))
    odd = [datetime.max, noon, 10**5000, "a\ud800b"]
    path = giving(bench, *odd, odd).export(name)
    spelt = [
        "9999-12-31T23:59:59.999999",
        "2024-01-31T12:00:00+08:00",
        "1" + "0" * 5000,
        r"a\ud800b",
    ]
    if name == "a.html":
        assert all(each in path.read_text(encoding="utf-8") for each in spelt[2:])
    else:
        *cells, nested = values(path)
        assert cells == spelt
        assert json.loads(nested) == [*spelt[:3], odd[3]]


def test_a_document_keeps_its_fields(bench):
    [cell] = values(giving(bench, [Document("coal", metadata={"page": 1})]).export("a.csv"))
    assert json.loads(cell)[0].items() >= {"page_content": "coal", "metadata": {"page": 1}}.items()


def test_thinking_is_exported_with_its_message(bench):
    experiment = giving(bench, AIMessage("4", additional_kwargs={"reasoning_content": "two twos"}))
    for name in ("a.csv", "a.html"):
        assert "two twos" in experiment.export(name).read_text(encoding="utf-8")


def test_a_long_input_is_written_once(bench):
    class Chat(MessagesState):
        document: str

    case = {"document": "coal " * 500, "messages": [("user", "kelp " * 500)]}
    graph = chain(("reply", lambda state: {"messages": [AIMessage("Fine.")]}), state=Chat)
    variants = {"a": wb.Variant(), "b": graph}
    path = bench.compare(graph, [case], variants=variants, repeats=2).export("a.csv")
    text, last = path.read_text(encoding="utf-8"), rows(path)[-1]
    assert (text.count("coal"), text.count("kelp"), text.count("Fine.")) == (500, 500, 4)
    assert last["case.document"] == last["output.document"] == "[see case.document of case 0]"
    assert json.loads(last["output.messages"])[0] == "[see case.messages of case 0]"


def test_a_failed_export_leaves_the_old_file(bench, monkeypatch):
    def fill_the_disk(path, rows):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    experiment = giving(bench, 1)
    before = experiment.export("a.csv").read_bytes()
    monkeypatch.setattr(spreadsheets, "write_csv", fill_the_disk)
    with pytest.raises(wb.WorkbenchError, match="No space left"):
        experiment.export("a.csv")
    assert Path("a.csv").read_bytes() == before


def test_a_path_may_start_at_home_and_must_be_usable(bench, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    experiment = giving(bench, 1)
    assert experiment.export("~/a.csv").samefile(tmp_path / "a.csv")
    for path, cause in {"missing/a.xlsx": "there is no folder", "a.db": "not to 'a.db'"}.items():
        with pytest.raises(wb.WorkbenchError, match=cause):
            experiment.export(path)


def test_what_a_node_wrote_is_in_full_even_if_it_equals_the_input(bench):
    graph = chain(("copy", lambda state: {"report": state["topic"]}))
    bench.compare(graph, [{"topic": "长" * 400}], variants={"a": wb.Variant()}).export("out.csv")
    assert pd.read_csv("out.csv")["output.report"][0] == "长" * 400
