"""A project as it was at a git revision, in a folder of its own."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from weakref import finalize

from workbench.errors import WorkbenchError


class Checkout:
    """It leaves the working tree, the index and the repository as they are."""

    def __init__(self, inside: Path, revision: str) -> None:
        self.revision = revision
        self._top = next(each for each in (inside, *inside.parents) if each.is_dir())
        self._top = Path(self._git("rev-parse", "--show-toplevel").strip()).resolve()
        tree = self._git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")
        scratch = Path(mkdtemp(prefix="workbench-")).resolve()
        finalize(self, _remove, scratch, os.getpid())
        self._folder = scratch / "tree" / self._top.name
        self._folder.mkdir(parents=True)
        index = {"GIT_INDEX_FILE": str(scratch / "index")}
        self._git("read-tree", "--no-sparse-checkout", tree.strip(), **index)
        self._git("checkout-index", "--all", f"--prefix={self._folder.as_posix()}/", **index)
        self._link_ignored()

    def counterpart(self, path: Path) -> Path:
        """Where a path of the working tree is at this revision. Any other path stays."""
        real = path.resolve()
        if path.is_relative_to(self._folder) or not real.is_relative_to(self._top):
            return path
        return self._folder / real.relative_to(self._top)

    def _link_ignored(self) -> None:
        """An env file, a database or an index belongs to no revision, and so to every one."""
        listed = self._git("ls-files", "-z", "--others", "-i", "--exclude-standard", "--directory")
        for name in filter(None, listed.split("\0")):
            link = self._folder / name
            if link.name != "__pycache__":
                with suppress(OSError):  # The revision has its own, or Windows allows no links.
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(self._top / name)

    def _git(self, *arguments: str, **variables: str) -> str:
        command, environment = ["git", *arguments], {**os.environ, **variables}
        problem = f"Cannot load revision {self.revision!r} of {self._top}"
        try:
            done = subprocess.run(
                command, cwd=self._top, env=environment, capture_output=True, check=False
            )
        except OSError:
            raise WorkbenchError(f"{problem}: git is not installed.") from None
        if done.returncode:
            said = " ".join(os.fsdecode(done.stderr).removeprefix("fatal: ").split()).rstrip(".")
            raise WorkbenchError(f"{problem}. Git says: {said}. See `git log` there.")
        return os.fsdecode(done.stdout)


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        rmtree(folder, ignore_errors=True)
