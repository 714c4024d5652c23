"""A small file is read or refused, and never takes all memory."""

import json
import zipfile
from pathlib import Path
from typing import Any, TypedDict

import openpyxl
import pytest
from openpyxl.styles import Font

import workbench as wb
from tests.support.graphs import chain
from workbench.agents import Corpus


def sheet():
    book = openpyxl.Workbook()
    for row in (["topic", "kind"], ["tea", "drink"], ["milk"]):
        book.active.append(row)
    return book.active


def skipped(name):
    corpus = Corpus(".")
    with pytest.warns(wb.WorkbenchWarning, match=name):
        return corpus.skipped[name]


def test_formats_and_merges_that_reach_the_end_of_a_sheet_cost_nothing():
    cells = sheet()
    cells["Z1048576"].font = cells["XFD2"].font = Font(bold=True)
    cells.merged_cells.add("B2:B1048576")
    cells.merged_cells.add("D5:XFD1048575")
    cells.parent.save("a.xlsx")
    assert wb.read_cases("a.xlsx").kind.tolist() == ["drink", "drink"]
    assert Corpus(".").read("a.xlsx").endswith("- topic: milk; kind: drink")


def test_values_that_are_scattered_over_a_sheet_are_refused():
    cells = sheet()
    for row in range(1, 200):
        cells[f"XFD{row}"] = 1
    cells.parent.save("a.xlsx")
    with pytest.raises(wb.WorkbenchError, match=r"a\.xlsx.* 50 MB.* column XFD"):
        wb.read_cases("a.xlsx")
    assert "column XFD" in skipped("a.xlsx")


@pytest.mark.parametrize("name", ["a.xlsx", "a.docx"])
def test_an_archive_that_unzips_to_too_much_is_refused(name):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("word/document.xml", " " * 6_000_000)
    assert "unzips to more than 5 MB" in skipped(name)


def doubling(first, next):
    levels = [f"  a{n}: &a{n} " + next.replace("*", f"*a{n - 1}") for n in range(1, 20)]
    return "\n".join([f"- a0: &a0 {first}", *levels])


def nested(levels):
    return "[" * levels + "]" * levels


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.yaml", doubling("[x]", "[*, *, *]"), "50 MB: use fewer aliases"),
        ("a.yaml", doubling("{x: 1}", "{<<: [*, *, *]}"), "50 MB: use fewer aliases"),
        ("a.yaml", "- topic: &a [*a]", "50 levels"),
        ("a.yaml", f"- topic: {nested(5_000)}", "50 levels"),
        ("a.json", f'[{{"topic": {nested(200)}}}]', "50 levels"),
        ("a.jsonl", f'{{"topic": {nested(100_000)}}}', "50 levels"),
        ("a.csv", ",".join(f"c{n}" for n in range(2_000)) + "\nx,y" * 2_000, "50 MB"),
    ],
    ids=range(7),
)
def test_a_case_file_that_grows_is_refused_with_the_limit(name, text, cause):
    Path(name).write_text(text)
    with pytest.raises(wb.WorkbenchError, match=f"{name}.*{cause}"):
        wb.read_cases(name)


def test_aliases_in_ordinary_use_are_read():
    Path("a.yaml").write_text("- &first {topic: a, tags: [x]}\n- {<<: *first, topic: b}")
    assert wb.read_cases("a.yaml").to_dict("list") == {"topic": ["a", "b"], "tags": [["x"]] * 2}


@pytest.mark.parametrize("kind", [list, list[Any]])
@pytest.mark.parametrize("levels", [45, 150, 100_000])
def test_a_deep_cell_is_run_or_refused(bench, kind, levels):
    Path("a.csv").write_text(f"value\n{nested(levels)}")
    graph = chain(("idle", lambda state: {}), state=TypedDict("State", {"value": kind}))
    if levels < 50:
        experiment = bench.compare(graph, "a.csv", variants={"a": wb.Variant()})
        assert experiment.run("a", 0).output == {"value": json.loads(nested(levels))}
    else:
        with pytest.raises(wb.WorkbenchError, match=r"'value' of case 0.* 50 levels"):
            bench.compare(graph, "a.csv", variants={"a": wb.Variant()})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.html", "<table><tr>" + "<td rowspan=999 colspan=999>x" * 50 + "<tr>" * 999, "50 MB"),
        (
            "a.html",
            "<table><tr><td>a<td>b<tr><td rowspan=3>" * 30 + "<td>c<tr><td>d<tr><td>e</table>" * 30,
            "50 MB",
        ),
        ("a.md", f"|{'x' * 20_000}|b|\n" + "|1|2|\n" * 5_000, "50 MB"),
        ("a.html", "<div>" * 2_000 + "x", "nested too deeply"),
    ],
    ids=range(4),
)
def test_a_document_that_grows_is_skipped_with_the_limit(name, text, cause):
    Path(name).write_text(text)
    assert cause in skipped(name)
