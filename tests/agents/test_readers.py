"""Made-up documents, whose values must be read as a person sees them."""

import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest

import workbench as wb
from workbench.agents import Corpus


def read(name):
    return Corpus(".").read(name)


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        ("NA", "General", "NA"),
        ("NaN", "General", "NaN"),
        ("-", "General", "-"),
        ("00123", "@", "00123"),
        ("2*3*4 | a_b [x](y)", "General", "2*3*4 | a_b [x](y)"),
        (123, "00000", "00123"),
        (0.125, "0.0%", "12.5%"),
        (0.125, "0%", "13%"),
        (12.5, '0.0"%"', "12.5%"),
        (0.1 + 0.2, "General", "0.3"),
        (0, "General", "0"),
        (1500, "General", "1500"),
        (13812345678, "General", "13812345678"),
        (-1234.5, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "-$1,234.50"),
        (1200, "#,##0\\ [$€-407]", "1,200 €"),
        (2.5, '0.0#" tonnes"', "2.5 tonnes"),
        (1500000, "0.00E+00", "1500000"),
        (1500000, "#,##0,", "1500000"),
        (datetime(2031, 5, 6), "d/m/yy", "2031-05-06"),
        (True, "General", "TRUE"),
        ("=1+2", "General", "=1+2"),
    ],
)
def test_an_excel_cell_is_read_as_it_is_shown(value, number_format, shown):
    book = openpyxl.Workbook()
    for row in (["mill", "value"], ["North", value], ["South", None]):
        book.active.append(row)
    book.active["B2"].number_format = number_format
    book.save("a.xlsx")
    assert f"- mill: North; value: {shown}" in read("a.xlsx").splitlines()


def test_a_hidden_sheet_is_not_read():
    book = openpyxl.Workbook()
    book.active.append(["Final prices"])
    draft = book.create_sheet("Draft")
    draft.append(["Old prices"])
    draft.sheet_state = "hidden"
    book.save("a.xlsx")
    assert read("a.xlsx") == "## Sheet\n\n- Final prices"


def test_word_keeps_superscripts_and_adds_no_marks_to_a_value():
    raised, bold = '<w:vertAlign w:val="superscript"/>', "<w:b/>"
    runs = [("10", ""), ("6", raised), (" m", ""), ("2", raised), (" on the 1", ""), ("st", raised)]
    runs += [(", lot_a is 2*1", ""), ("5", bold)]
    body = "".join(
        f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'
        for text, style in runs
    )
    space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    with zipfile.ZipFile("a.docx", "w") as file:
        document = f"<w:document {space}><w:body><w:p>{body}</w:p></w:body></w:document>"
        file.writestr("word/document.xml", document)
    assert read("a.docx") == "10^6 m^2 on the 1st, lot_a is 2*15"


def test_an_html_cell_stays_under_its_own_column_beside_merged_cells():
    Path("a.html").write_text(
        "<h1>Mills</h1><script>hidden()</script><table><tr><th>coast<th>mill<th>tonnes"
        "<tr><td rowspan=2>North<td>A|B<td>10<sup>3</sup><tr><td>C<td>NA"
        "<tr><td colspan=2>Total<td>1,000</table>"
    )
    assert read("a.html").splitlines() == [
        "# Mills",
        "",
        "- coast; mill; tonnes",
        "- coast: North; mill: A|B; tonnes: 10^3",
        "- coast: North; mill: C; tonnes: NA",
        "- coast: Total; tonnes: 1,000",
    ]


@pytest.mark.parametrize("name", ["a.html", "a.txt"])
def test_text_that_is_not_utf_8_is_named_and_not_misread(name):
    Path(name).write_bytes("<p>Café</p>".encode("cp1252"))
    with pytest.warns(wb.WorkbenchWarning, match="save it as UTF-8"):
        assert Corpus(".").sources == []


@pytest.mark.parametrize(
    ("rows", "last"),
    [
        (
            [["", "2030", "", "2031", ""], ["mill", "Q1", "Q2", "Q1", "Q2"], ["North", 1, 2, 3, 4]],
            "mill: North; 2030 Q1: 1; 2030 Q2: 2; 2031 Q1: 3; 2031 Q2: 4",
        ),
        (
            [["Source", "Made up"], ["mill", "coast", "tonnes"], ["A", "North", 5]],
            "mill: A; coast: North; tonnes: 5",
        ),
        ([["", "dry", "wet"], ["A", "yes", "no"], ["B", "no", "yes"]], "B; dry: no; wet: yes"),
    ],
)
def test_a_figure_gets_the_name_of_its_own_column_under_a_longer_header(rows, last):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("a.xlsx")
    assert read("a.xlsx").splitlines()[-1] == f"- {last}"


def test_code_is_kept_as_it_is():
    code = "# Pick one\nhandlers[name](request)\n|a|b|\n|c|d|\n\ntitle\n---"
    text = f"# Guide\n\nCall `f[x](y)`.\n\n```py\n{code}\n```\n\n    g[x](y)\n\nSee "
    Path("a.md").write_text(text + "[the `api`](api.md).")
    Path("b.txt").write_text("Call handlers[name](request).")
    assert read("a.md") == text + "the `api`."
    assert read("b.txt") == "Call handlers[name](request)."
    assert {passage.context for passage in Corpus(".").passages("a.md")} == {"Guide"}


@pytest.mark.parametrize("name", ["a.xlsx", "a.html"])
@pytest.mark.parametrize(
    ("rows", "merged", "last"),
    [
        (
            [["coast", "mill", "tonnes"], ["North", "A", 1], [None, "B", 2]],
            ["A2:A3"],
            "coast: North; mill: B; tonnes: 2",
        ),
        (
            [["mill", "Sales", None], [None, "dry", "wet"], ["A", 1, 2]],
            ["A1:A2", "B1:C1"],
            "mill: A; Sales dry: 1; Sales wet: 2",
        ),
        (
            [["", "Sales", None], ["mill", "dry", "wet"], ["A", 1, 2]],
            ["B1:C1"],
            "mill: A; Sales dry: 1; Sales wet: 2",
        ),
        (
            [
                ["mill", "Sales", None, None],
                [None, "dry", None, "wet"],
                [None, "Q1", "Q2", "Q1"],
                ["A", 1, 2, 3],
            ],
            ["A1:A3", "B1:D1", "B2:C2"],
            "mill: A; Sales dry Q1: 1; Sales dry Q2: 2; Sales wet Q1: 3",
        ),
        ([["mill", "price", None], ["A", 1, 2]], ["B1:C1"], "mill: A; price: 1; price: 2"),
        ([["mill", "May", "June"], ["A", "shut", None]], ["B2:C2"], "mill: A; May, June: shut"),
        ([["Mills", None], ["mill", "tonnes"], ["A", 1]], ["A1:B1"], "mill: A; tonnes: 1"),
    ],
)
def test_a_merged_cell_labels_all_that_it_covers(name, rows, merged, last):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    spans = {}
    for each in merged:
        book.active.merge_cells(each)
        left, top, right, bottom = openpyxl.utils.range_boundaries(each)
        spans[top, left] = f" rowspan={bottom - top + 1} colspan={right - left + 1}"
    book.save("a.xlsx")
    html = "<table>"
    for top, row in enumerate(rows, start=1):
        cells = ((left, cell) for left, cell in enumerate(row, start=1) if cell is not None)
        html += "<tr>" + "".join(f"<td{spans.get((top, left), '')}>{cell}" for left, cell in cells)
    Path("a.html").write_text(html)
    assert read(name).splitlines()[-1] == f"- {last}"
