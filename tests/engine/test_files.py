"""Writing a run to a file."""

from pathlib import Path

import pytest

import workbench as wb
from tests.support.graphs import writer

WRITERS = {
    ".db": wb.Run.export,
    ".html": wb.Run.to_html,
    ".py": lambda run, path: run.to_test(path, "write", graph="tests.support.graphs:writer"),
}


@pytest.fixture
def run(bench):
    return bench.debug(writer(), {"topic": "x"}).resume()


@pytest.mark.parametrize("own", WRITERS)
def test_a_suffix_of_another_format_is_refused(run, own):
    for suffix in {*WRITERS, ".CSV", ".json", ".xlsx", ".ipynb", ".db.gz"} - {own}:
        with pytest.raises(wb.WorkbenchError, match="Nothing was written"):
            WRITERS[own](run, f"run{suffix}")
    assert not list(Path().glob("run.*"))


@pytest.mark.parametrize("own", WRITERS)
def test_the_home_folder_is_expanded_and_a_missing_one_is_named(run, own, monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    assert WRITERS[own](run, f"~/run{own}").samefile(tmp_path / f"run{own}")
    with pytest.raises(wb.WorkbenchError, match="no folder"):
        WRITERS[own](run, f"missing/run{own}")


@pytest.mark.parametrize("own", [".html", ".py"])
def test_a_write_that_fails_leaves_the_old_file(run, own, monkeypatch):
    def fill_the_disk(path, text, **options):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    Path(f"run{own}").write_text("old")
    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(wb.WorkbenchError, match="No space"):
        WRITERS[own](run, f"run{own}")
    assert Path(f"run{own}").read_text() == "old"
