from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import workbench as wb
from tests.support.graphs import chain, writer
from tests.support.scripted import job

EXPECTED = [{"topic": "007", "expected_label": "NA"}, {"topic": "煤, coal", "expected_label": "b"}]


def saved(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'topic,expected_label\n007,NA\n"煤, coal",b'),
        ("a.CSV", "\ufeffTopic; Expected Label \r\n\r\n007;NA\r\n;\r\n煤, coal;b\r\n"),
        ("a.csv", 'My cases\n\nTOPIC,expected-label\n007,NA\n"煤, coal",b'),
        ("a.csv", "My cases;\ntopic;expected_label\n007;NA\n煤, coal;b"),
        ("a.tsv", "topic\texpected_label\n007\tNA\n煤, coal\tb"),
        ("a.csv", "topic，expected_label\n007，NA\n煤, coal，b"),
        ("a.csv", 'topic,expected_label\n"007" ,NA\n"煤, coal" ,b'),
        ("a.json", str(EXPECTED).replace("'", '"')),
        ("a.json", pd.DataFrame(EXPECTED).to_json()),
        ("a.jsonl", "\n\n".join(map(str, EXPECTED)).replace("'", '"')),
    ],
)
def test_files_as_people_save_them(name, text):
    assert wb.read_cases(saved(name, text)).to_dict("records") == EXPECTED


def test_a_workbook_with_a_title():
    book = openpyxl.Workbook()
    for row in (["My cases"], [], ["Topic", "Expected label"], ["007", "NA"], ["煤, coal", "b"]):
        book.active.append(row)
    book.save("a.xlsx")
    assert wb.read_cases("a.xlsx").to_dict("records") == EXPECTED


@pytest.mark.parametrize("title", ["", "My cases\n"])
def test_a_single_column_keeps_its_commas(title):
    assert wb.read_cases(saved("a.csv", f"{title}topic\ncoal, oil\ngas")).topic.tolist() == [
        "coal, oil",
        "gas",
    ]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_another_encoding_is_named(encoding):
    with pytest.raises(wb.WorkbenchError, match="Save it as UTF-8"):
        wb.read_cases(saved("a.csv", "topic\n海带价格", encoding))


def test_a_number_field_gets_a_number(bench):
    graph = chain(("a", lambda s: {"report": repr((s["topic"], s["count"]))}))
    experiment = bench.compare(
        graph, saved("a.csv", "Topic,Count\n007,007"), variants={"a": wb.Variant()}
    )
    assert experiment.run("a", 0).output["report"] == "('007', 7)"


def test_a_missing_column_is_named_before_any_call(bench, ollama):
    for graph, message in ((writer(), "knows none of"), (job("research")[0], "needs 'topic'")):
        with pytest.raises(wb.WorkbenchError, match=message):
            bench.compare(graph, saved("a.csv", "subject\ncoal"), variants={"a": wb.Variant()})
    assert not ollama.requests


def test_a_run_joins_the_regression_set_once(bench):
    run, path = bench.debug(writer(), {"topic": "a; b"}), saved("a.csv", "Topic;Note\nx;y")
    for _ in range(2):
        wb.add_case(path, run)
    assert wb.read_cases(path).topic.tolist() == ["x", "a; b"]


def test_a_quote_that_never_closes_swallows_no_rows():
    cells = ['"Free" delivery', '"I never got it', "third"]
    tabs = "text\tlabel\n" + "".join(f"{cell}\ta\n" for cell in cells)
    assert wb.read_cases(saved("a.tsv", tabs)).text.tolist() == cells
    assert wb.read_cases(saved("a.csv", "\n".join(["text", *cells]))).text.tolist() == cells
    mixed = 'text,label\n"first,a\n"Free" box,b\n"third, too",c\n"two\nlines",d\n'
    texts = wb.read_cases(saved("a.csv", mixed)).text.tolist()
    assert texts == ['"first', '"Free" box', "third, too", "two\nlines"]


def test_a_single_chinese_column_keeps_its_commas():
    texts = ["你好，我的快递丢了", "扣了两次款，请退款"]
    assert wb.read_cases(saved("a.csv", "\n".join(["text", *texts]))).text.tolist() == texts
