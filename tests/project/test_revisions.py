"""Loading a project as git has it, and comparing the working tree with that."""

import gc
import importlib
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import workbench as wb
from tests.support.projects import agent, commit, git, project, said, write
from workbench.cli import app
from workbench.project.loader import has_changed, reloaded

NEW = {"prompts.py": "WORDS = 'new'"}


@pytest.mark.parametrize("where", [".", "agent.py:graph", "agent:graph"])
@pytest.mark.parametrize("source", [agent(), agent("", "from prompts import WORDS")])
def test_a_revision_is_loaded_and_nothing_is_touched(where, source):
    project(".", source)
    commit()
    write(NEW)
    git("add", "prompts.py")
    before = git("status", "--porcelain", "--ignored"), Path(".git/index").read_bytes()
    working, committed = wb.load_graph(where), wb.load_graph(where, revision="HEAD")
    assert (said(committed), said(working)) == ("old", "new")
    assert Path(".git/index").read_bytes() == before[1]
    assert git("status", "--porcelain", "--ignored") == before[0]
    assert (has_changed(committed), said(reloaded(committed))) == (False, "new")


def test_an_import_by_hand_never_gives_the_module_of_a_revision():
    project(".")
    commit()
    write(NEW)
    committed = wb.load_graph(".", revision="HEAD")
    assert (importlib.import_module("prompts").WORDS, said(committed)) == ("new", "old")


def test_a_package_that_is_installed_for_editing_comes_from_the_revision():
    project("shop", graphs={"a": "store.graph:graph"})
    package = {"__init__.py": "", "graph.py": agent("from store.words import WORDS")}
    write(package | {"words.py": "WORDS = 'old'"}, "shop/src/store")
    sys.path.append(str(Path("shop/src").absolute()))
    commit()
    write({"shop/src/store/words.py": "WORDS = 'new'"})
    assert [said(wb.load_graph("shop", revision=each)) for each in (None, "HEAD")] == ["new", "old"]


def test_a_revision_has_the_files_that_git_ignores_and_is_removed_with_its_graph():
    top = "import os, pathlib\nWORDS = pathlib.Path(__file__).parent / 'data' / os.getenv('FILE')"
    project(".", agent(top))
    write({".gitignore": "data/", "data/index.txt": "kelp"})
    commit()
    write({".env": "FILE=index.txt"})
    file = said(wb.load_graph(".", revision="HEAD"))
    assert file.read_text() == "kelp"
    wb.load_graph(".")
    gc.collect()
    assert (file.parents[1].exists(), Path("data/index.txt").exists()) == (False, True)


def test_what_a_revision_lacks_is_not_taken_from_the_working_tree():
    project(".", agent("from later import WORDS"))
    commit()
    write({"later.py": "WORDS = 'new'", "other.py": agent()})
    with pytest.raises(wb.WorkbenchError, match=r"at revision 'HEAD'.*No module named 'later'"):
        wb.load_graph(".", revision="HEAD")
    with pytest.raises(wb.WorkbenchError, match=r"no file .*other\.py at revision 'HEAD'"):
        wb.load_graph("other.py:graph", revision="HEAD")


@pytest.mark.parametrize("revision", ["HEDA", "--all", ""])
def test_a_revision_that_git_does_not_know_is_named(revision):
    project(".")
    with pytest.raises(wb.WorkbenchError, match="not a git repository"):
        wb.load_graph(".", revision=revision)
    commit()
    with pytest.raises(wb.WorkbenchError, match=f"Cannot load revision '{revision}'"):
        wb.load_graph(".", revision=revision)


def compare(*options):
    write({"cases.csv": "said\n" + "\n".join("abcdefgh")})
    command = ["compare", ".", "cases.csv", "--scorer", "checks:right", *options]
    return CliRunner().invoke(app, command, catch_exceptions=False)


@pytest.mark.parametrize(("right", "code"), [("new", 0), ("old", 1)])
def test_the_command_gates_uncommitted_changes(ollama, right, code):
    project(".")
    commit()
    write(NEW | {"checks.py": f"def right(output, case): return output['said'] == {right!r}"})
    result = compare("--against", "HEAD")
    assert (result.exit_code, "working tree, right" in result.stdout) == (code, True)
    write(NEW | {"prompts.py": "WORDS = 'old'"})
    assert compare("--against", "HEAD").exit_code == 0


def test_the_setup_resets_both_versions(ollama):
    project(".", agent("from prompts import WORDS as seen", "seen.append(1); WORDS = len(seen)"))
    write({"prompts.py": "WORDS = []"})
    write({"checks.py": "def right(output, case): return output['said'] == 1"})
    commit()
    write({"resets.py": "import prompts\ndef reset(case): prompts.WORDS.clear()"})
    options = ["--against", "HEAD", "--setup", "resets:reset", "--name", "both"]
    with pytest.raises(wb.WorkbenchError, match="must be in the revision too"):
        compare(*options)
    commit()
    del sys.modules["resets"], sys.modules["checks"]  # as in a new process
    compare(*options)
    with wb.Bench() as bench:
        assert bench.experiment("both").results.right.tolist() == [1] * 16


def test_the_command_needs_variants_or_a_revision():
    project(".")
    with pytest.raises(wb.WorkbenchError, match="--against HEAD"):
        compare()
