"""The manual's examples run as they are written."""

import json
import re
import shlex
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.graphs import writer
from tests.support.learners import learner, write_project
from tests.support.needs import ROOT
from tests.support.ollama import Reply
from tests.support.scripted import competent
from tests.support.shops import clerk
from workbench.cli import app
from workbench.cli.setup import copy_course

README, PAGES = ROOT / "README.md", sorted((ROOT / "docs").rglob("*.md"))


def name_of(page):
    return str(page.relative_to(ROOT))


def examples_in(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [README, *PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_a_pages_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_examples_run(page, ollama, monkeypatch):
    text, names, plain = page.read_text(encoding="utf-8"), {"graph": writer()}, ollama.script

    def script(request):
        if "<document>" in str(request) or request.get("format"):
            return competent(request)
        return learner(request) if "Sort this." in str(request) else plain(request)

    ollama.script = script
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "app", raising=False)
    copy_course(Path.cwd())
    write_project()
    for example in examples_in(page):
        exec(example, names)
    for command in re.findall(r"^workbench ((?:run|compare|improve) .*)", text, re.MULTILINE):
        assert not app(shlex.split(command), standalone_mode=False)
    for opened in (names.get("bench"), getattr(names.get("monitor"), "_store", None)):
        if opened:
            opened.close()


def literal_clerk(request):
    """It takes "money back" for a refund only once it is told of such a request."""
    *earlier, last = request["messages"]
    if last["role"] == "user" and "I want my money back" in last["content"]:
        is_taught = "I want my money back" in str([earlier, request.get("tools")])
        order = {"order": int(re.search(r"\d+", last["content"])[0])}
        return Reply("", tool_calls=[("refund" if is_taught else "get_order", order)])
    return clerk(request)


def test_the_readmes_example_mends_the_support_agent_and_pays_nothing(shop, ollama, capsys):
    asked = {"refund": "I want my money back for order {}.", "get_order": "Where is order {}?"}
    chats = [
        {"messages": text.format(order), "calls": [{"name": tool, "args": {"order": order}}]}
        for order in range(120, 134)
        for tool, text in asked.items()
    ]
    Path("chats.jsonl").write_text("\n".join(map(json.dumps, chats)))
    ollama.script, names = literal_clerk, {}
    (example,) = examples_in(README)
    exec(example, names)
    with names["bench"], closing(sys.modules["tools"].db):
        assert names["run"].tools.tool.tolist() == ["get_order"]
        assert names["blame"].suspects.node[0] == "model"
        assert names["better"].proven, names["better"].verdict
    assert re.search(r"(?m)^\+.*I want my money back", capsys.readouterr().out)
    assert Path("baseline.json").exists() and "get_order" in Path("tour.ipynb").read_text()
    assert shop.refunds == []
