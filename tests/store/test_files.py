"""A file is replaced whole, or left as it was."""

import errno
import shutil
from pathlib import Path

import pytest

import workbench as wb
from tests.support.graphs import writer
from workbench.common.files import write_atomically


def test_an_export_that_fails_leaves_the_old_file_and_no_other(bench, monkeypatch):
    def half_a_copy(source, target):
        Path(target).write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    run = bench.debug(writer(), {"topic": "x"}).step()
    Path("out").mkdir()
    old = run.export("out/run.db").read_bytes()
    monkeypatch.setattr(shutil, "copyfile", half_a_copy)
    with pytest.raises(wb.WorkbenchError, match="No space left"):
        run.resume().export("out/run.db")
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == {"run.db": old}


def test_an_interrupted_write_leaves_the_old_file():
    def write():
        with write_atomically("a.txt") as draft:
            draft.write_text("new")
            raise KeyboardInterrupt

    Path("a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write()
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_the_home_folder_is_expanded(bench, monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    run = bench.debug(writer(), {"topic": "x"})
    assert run.export("~/run.db") == tmp_path / "run.db"
    assert bench.load("~/run.db").id == run.id


@pytest.mark.parametrize(
    ("path", "message"),
    [("missing/run.db", "there is no folder"), (".", "is a folder"), ("bench.db", "store itself")],
)
def test_a_place_that_cannot_take_an_export_is_named(bench, path, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        bench.debug(writer(), {"topic": "x"}).export(path)


def test_loading_what_is_no_export_names_that_file(bench):
    Path("notes.db").write_bytes(b"not a database" * 99)
    with pytest.raises(wb.StoreError, match=r"store at notes\.db"):
        bench.load("notes.db")
