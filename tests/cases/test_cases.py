import csv
import json
import random
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import workbench as wb
from tests.support.graphs import chain, writer
from tests.support.scripted import job
from workbench.cases.case import load
from workbench.cases.text import plain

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
    assert wb.read_cases(saved(name, text)).rename(columns=plain).to_dict("records") == EXPECTED


def test_a_workbook_with_a_title():
    book = openpyxl.Workbook()
    for row in (["My cases"], [], ["Topic", "Expected label"], ["007", "NA"], ["煤, coal", "b"]):
        book.active.append(row)
    book.save("a.xlsx")
    assert wb.read_cases("a.xlsx").columns.tolist() == ["Topic", "Expected label"]
    assert read("a.xlsx") == EXPECTED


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
    assert wb.read_cases(path).Topic.tolist() == ["x", "a; b"]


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


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


def read(path, *fields):
    return [{plain(name): case[name] for name in case} for case in load(path, fields)]


AWKWARD = ["    return a\n", 'pick("red" , "blue")', 'say "no" \nstop', " a\tb ", '"', "a;b|c，d"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("columns", [["topic"], ["topic", "note"]])
def test_a_quoted_or_spreadsheet_cell_is_kept_exactly(suffix, columns):
    table = pd.DataFrame(dict.fromkeys(columns, AWKWARD))
    table.to_csv("a.csv", index=False, quoting=csv.QUOTE_ALL)
    table.to_excel("a.xlsx", index=False)
    assert read(f"a.{suffix}") == table.to_dict("records")


def test_any_quoted_text_is_read_back():
    draw = random.Random(0)
    for separator in ",;\t" * 20:
        cells = ["x" + "".join(draw.choices(' ",;\t\r\n|a煤', k=8)) for _ in range(8)]
        table = pd.DataFrame({"topic": cells[:4], "note": cells[4:]})
        table.to_csv("a.csv", index=False, sep=separator, quoting=csv.QUOTE_ALL)
        assert read("a.csv", "topic") == table.to_dict("records")


TABLE = [["topic", "expected label"], ["007", "NA"], ["煤, coal", "b"]]


@pytest.mark.parametrize("fields", [(), ("topic",)])
@pytest.mark.parametrize(
    "cover", [[["Read me"], ["By us"]], [["Author", "us"], ["Date", "today"]], [["Topic", "coal"]]]
)
def test_a_cover_sheet_is_passed_over(cover, fields):
    assert read(workbook(Cover=cover, Data=TABLE, Notes=[["None"], ["yet"]]), *fields) == EXPECTED


def test_sheets_that_cannot_be_told_apart_are_named():
    with pytest.raises(wb.WorkbenchError, match="sheet 'A' or 'B'"):
        read(workbook(A=[["a", "b"], [1, 2]], B=[["c", "d"], [1, 2]]))


@pytest.mark.parametrize(
    "more",
    [
        TABLE,
        [row[::-1] for row in TABLE],
        [["Topic"], ["not labelled yet"]],
        [["oil", "b"], ["gas", "c"]],
    ],
)
def test_cases_that_go_on_in_a_second_sheet_are_refused(more):
    with pytest.raises(wb.WorkbenchError, match="sheet 'One' or 'Two'"):
        read(workbook(One=TABLE, Two=more), "topic", "expected_label")


def test_a_sheet_that_lists_the_labels_holds_no_cases():
    path = workbook(Data=TABLE, Lists=[["expected label"], ["NA"], ["b"]])
    assert read(path, "topic", "expected_label") == EXPECTED


def test_a_merged_cell_belongs_to_each_of_its_rows():
    book = openpyxl.load_workbook(workbook(Data=[["topic", "kind"], ["a", "x"], ["b"]]))
    book.active.merge_cells("B2:B3")
    book.save("a.xlsx")
    assert [case["kind"] for case in read("a.xlsx")] == ["x", "x"]


def test_a_formula_with_no_result_and_an_error_cell_are_named():
    with pytest.raises(wb.WorkbenchError, match="cell A2 is a formula"):
        read(workbook(Data=[["topic", "n"], ["=1+1", 1]]))
    with pytest.raises(wb.WorkbenchError, match="cell B2 holds the error #N/A"):
        read(workbook(Data=[["topic", "n"], ["a", "#N/A"]]))


def test_a_first_line_that_may_be_the_header_is_not_dropped_in_silence():
    path = saved("a.csv", "subject\na,b\nc,d")
    assert read(path, "subject") == [{"subject": "a,b"}, {"subject": "c,d"}]
    with pytest.warns(wb.WorkbenchWarning, match="row 2 is taken as the header"):
        wb.read_cases(path)


def test_group_names_above_the_header_are_passed_over():
    text = "Input,,Output\ntopic,note,label\na,b,c"
    assert read(saved("a.csv", text), "topic") == [{"topic": "a", "note": "b", "label": "c"}]
    with pytest.warns(wb.WorkbenchWarning, match="row 2 is taken as the header"):
        assert read(saved("a.csv", "In,Out\ntopic,n\na,1"), "topic") == [{"topic": "a", "n": "1"}]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "Input,Expected\ntext,category\na,b\nc,d", "row 2 .* second row of a header"),
        ("a.csv", "topic,expected,\n,label,why\na,b,c", "column 3 .* header has two rows"),
        ("a.csv", "Left,,Right\nx,y,z\n1,2,3", "column 2 .* header has two rows"),
        ("a.csv", "topic,weight\n,kg\na,1\nb,2", "row 2 .* units"),
        ("a.csv", "topic,kind\n(free text),(a or b)\nx,a", "row 2 .* units"),
        ("a.csv", 'topic,n\n"a\nb",1\nc,2\nTotal,3', "row 5 .* totals"),
        ("a.csv", "topic,n,kind\na,1,x\nb,2,y\n合计：,3,", "row 4 .* totals"),
        ("a.csv", "topic,n\na,1\nb,2\nTotal (2),3 kg\nBy us", "row 4 .* totals"),
        ("a.csv", "topic,n\na,1\nb, c,2", "row 3 has more cells"),
        ("a.csv", "topic,n\na,1\nb,#N/A", "row 3 holds the error #N/A"),
        ("a.parquet", "PAR1", "pass a DataFrame"),
        ("a.jsonl", '{"topic": "a"}\n\n{"topic": b}', "line 3"),
        ("a.jsonl", '["a"]\n["b"]', "Case 0 of a.jsonl"),
        ("a.json", '{"train": [{"topic": "a"}], "test": [{"topic": "b"}]}', "'train' or 'test'"),
        ("a.json", '[{"topic": "a", "topic": "b"}]', "'topic' twice"),
        ("a.json", '[{"topic": "a", "Topic": "b"}]', "two keys for 'topic'"),
        ("a.yaml", "- topic: a\n  topic: b", "line 2 .* second time"),
        ("a.yaml", "- topic: a\n\tn: 1", "not valid YAML.*line 2"),
        ("a.xls", "topic\na", r"from a \.xls file"),
        ("a.xlsx", "topic\na", "not an Excel workbook"),
    ],
)
def test_a_file_that_could_be_misread_is_refused_with_its_cause(name, text, cause):
    with pytest.raises(wb.WorkbenchError, match=cause):
        wb.read_cases(saved(name, text))


@pytest.mark.parametrize(
    "text",
    [
        "topic,n\nhello,n/a\nb,1\nc,2",
        "topic,kind\n,billing\nb,billing\nc,other",
        "topic,kind\na,x\nb,y\nTotal,maths",
        "message,kind\nhi,question\nbye,task\nso,text",
        "topic,n\n[1],1\n[2],2\n[3],3",
    ],
)
def test_a_case_that_only_resembles_a_header_or_a_total_is_kept(text):
    assert len(wb.read_cases(saved("a.csv", text))) == 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", json.dumps(EXPECTED, indent=1)),
        ("a.json", "\n".join(map(json.dumps, EXPECTED))),
        ("a.json", json.dumps({"version": 2, "examples": EXPECTED})),
        ("a.json", json.dumps({"data": {"rows": EXPECTED}, "authors": [{"name": "us"}]})),
        ("a.json", f"```json\n{json.dumps(EXPECTED)}\n```\n"),
        ("a.yaml", "- topic: 007\n  expected label: NA\n- {topic: '煤, coal', expected_label: b}"),
        ("a.yml", f"tests: {json.dumps(EXPECTED)}"),
        ("a.csv", 'topic,expected_label\n007,NA\ntopic,expected_label\n"煤, coal",b'),
        ("a.csv", ',topic,expected_label\n0,007,NA\n1,"煤, coal",b'),
    ],
)
def test_cases_are_found_wherever_the_file_keeps_them(name, text):
    assert read(saved(name, text)) == read(name, "topic") == EXPECTED


def test_one_case_with_a_list_in_it_is_one_case():
    case = {"topic": "a", "facts": [{"claim": "b"}]}
    assert read(saved("a.json", json.dumps(case)), "topic") == [case]


def test_yaml_has_only_the_types_of_json():
    text = "- {a: no, b: 1:30, c: 010, d: 3, e: true, f: null, g: 1.5e3}"
    assert read(saved("a.yaml", text)) == [
        {"a": "no", "b": "1:30", "c": "010", "d": 3, "e": True, "f": None, "g": 1500.0}
    ]


def test_a_text_that_looks_like_an_error_is_kept_in_quotes(bench):
    wb.add_case("a.csv", bench.debug(writer(), {"topic": "#N/A"}))
    assert read("a.csv") == [{"topic": "#N/A"}]


@pytest.mark.parametrize("through", [str, wb.read_cases])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "userQuery,Must avoid\ntea,jam"),
        ("a.json", '[{"userQuery": "tea", "Must avoid": "jam"}]'),
    ],
)
def test_scorers_and_graphs_get_the_names_that_the_user_wrote(bench, through, name, text):
    seen = []

    def scorer(output, case):
        seen.extend([output, dict(case)])
        spellings = ["Must avoid", "must_avoid"]
        found = all(each in case and case.get(each) == case[each] == "jam" for each in spellings)
        return found and "other" not in case and case.get("other", 1) == 1

    graph, cases = chain(("echo", lambda state: state), state=dict), through(saved(name, text))
    experiment = bench.compare(graph, cases, variants={"a": wb.Variant()}, scorers={"s": scorer})
    assert experiment.results.s.tolist() == [True]
    assert seen == [{"userQuery": "tea", "Must avoid": "jam"}] * 2


def test_objects_that_spell_a_key_in_two_ways_share_a_column():
    path = saved("a.jsonl", '{"Topic": "a"}\n{"topic": "b"}')
    assert wb.read_cases(path).to_dict("list") == {"Topic": ["a", "b"]}


@pytest.mark.parametrize("path", ["a.csv", "a.jsonl"])
def test_add_case_keeps_the_names(bench, path):
    run = bench.debug(writer(), {"topic": "tea"})
    wb.add_case(path, run, expectedOutput="TEA")
    wb.add_case(path, run, expectedoutput="TEA")
    assert wb.read_cases(path).to_dict("records") == [{"topic": "tea", "expectedOutput": "TEA"}]


def test_a_parquet_file_keeps_its_lists_and_its_whole_numbers():
    pytest.importorskip("pyarrow")
    rows = [
        {"topic": "a", "n": 2**60 + 1, "facts": [{"tags": ["x", "y"]}]},
        {"topic": "b", "n": None, "facts": []},
    ]
    pd.DataFrame(rows, dtype=object).set_index("topic").to_parquet("a.parquet")
    assert repr(read("a.parquet")) == repr(rows)
    pd.DataFrame({"n": [0] * 2_000_000}).to_parquet("b.parquet")
    with pytest.raises(wb.WorkbenchError, match="more than 50 MB"):
        read("b.parquet")
