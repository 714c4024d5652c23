import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

import workbench as wb
from tests.support.needs import FIXTURES
from workbench.agents import Corpus, calculator, corpus, sql_tool, tools, web, web_search


def test_the_calculator_does_arithmetic():
    assert calculator("round((1,412 - 320) / 320 * 100, 1)") == 341.3


@pytest.mark.parametrize(
    "expression", ["9**9**9**9", "open('x')", "(1).real", "'a' * 9", "1/0", ""]
)
def test_the_calculator_does_nothing_else(expression):
    with pytest.raises(wb.WorkbenchError):
        calculator(expression)


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM sales",
        "ATTACH 'other.db' AS other",
        "SELECT 1; DROP TABLE sales",
        "SELECT randomblob(1e9)",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n",
    ],
)
def test_sql_only_reads_and_is_bounded(query, monkeypatch):
    monkeypatch.setattr(tools, "SQL_SECONDS", 0.3)
    sql = sql_tool(FIXTURES / "sales.db")
    with pytest.raises(wb.WorkbenchError):
        sql(query)
    assert sql("SELECT count(*) AS n FROM sales") == [{"n": 6}]


@pytest.fixture
def site(tmp_path):
    Path("page.html").write_text(
        f"<html><body><p>{'Kelp grows fast in cold water. ' * 20}</p></body></html>"
    )
    Path("large.html").write_text("x" * 3_000_000)
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_web_search_refuses_a_private_address(site):
    with pytest.raises(wb.WorkbenchError, match="private address"):
        web.fetch(f"{site}/page.html", time.monotonic() + 5)


@pytest.mark.filterwarnings("ignore:SOCKS support")
def test_web_search_reads_pages_and_skips_one_that_is_too_large(site, monkeypatch):
    monkeypatch.setattr(web, "public_address", lambda host: "127.0.0.1")
    (passage,) = web_search(lambda query: [f"{site}/large.html", f"{site}/page.html"])("kelp")
    assert passage.text.startswith("Kelp grows fast")


def test_a_corpus_reads_again_only_what_changed_and_names_what_it_cannot(monkeypatch):
    Path("docs/deep").mkdir(parents=True)
    documents, read, plain = Corpus("docs"), [], corpus.read_document
    with pytest.raises(wb.WorkbenchError, match="has no documents"):
        documents.search("kelp")
    monkeypatch.setattr(corpus, "read_document", lambda path: read.append(path.name) or plain(path))
    Path("docs/deep/a.TXT").write_text("\ufeff海带价格下降。", encoding="utf-8")
    Path("docs/bad.pdf").write_text("not a PDF")
    with pytest.warns(wb.WorkbenchWarning, match="bad.pdf"):
        assert documents.search("价格")[0].source == "deep/a.TXT"
    Path("docs/b.md").write_text("Kelp prices fell.")
    assert documents.search("price")[0].source == "b.md"
    assert sorted(read) == ["a.TXT", "b.md", "bad.pdf"]


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_answer_is_in_the_top_five_passages(public_data, language):
    documents = Corpus(public_data / "xquad" / language)
    questions = wb.read_cases(public_data / f"xquad/questions.{language}.csv")
    found = [
        any(q.answer in p.text for p in documents.search(q.question, 5))
        for q in questions.itertuples()
    ]
    print(f"{sum(found)} of {len(found)}")
    assert sum(found) / len(found) >= 0.95


@pytest.mark.filterwarnings("ignore")
def test_every_format_is_read(public_data):
    documents = Corpus(public_data / "formats")
    for row in wb.read_cases(public_data / "formats/expected.csv").itertuples():
        assert "".join(row.phrase.split()) in "".join(documents.read(row.file).split()), row.file
        documents.read(row.file).encode()
