"""A folder of documents that agents can search and read."""

import os
import threading
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.agents.documents import SUFFIXES, Passage, read_document, split_passages
from workbench.agents.language import terms
from workbench.errors import WorkbenchError, WorkbenchWarning, did_you_mean

__all__ = ["Corpus", "Passage"]

# Looking at every file of a large folder takes longer than a search, so it is done less often.
LARGE_FOLDER = 1_000
LARGE_FOLDER_SECONDS = 30


@dataclass
class _Document:
    stamp: tuple[int, ...]
    text: str = ""
    problem: str = ""
    passages: list[Passage] = field(default_factory=list)
    terms: list[list[str]] = field(default_factory=list)


class Corpus:
    """The Markdown, text, HTML, PDF, Word and Excel files in a folder and its sub-folders.

    Files are read at the first search, and again only when they change. One that cannot be read
    is skipped with a warning, and stays listed in `skipped`.

    >>> passage = Corpus("fixtures/corpus/en").search("kelp prices", k=3)[0]
    >>> passage.source, passage.text
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()
        if not self.folder.is_dir():
            what = "is a file" if self.folder.exists() else "does not exist"
            raise WorkbenchError(
                f"The corpus {os.fspath(folder)!r} {what}. Give the folder that holds your "
                f"documents (a relative path starts from {Path.cwd()})."
            )
        self._documents: dict[str, _Document] = {}
        self._index: tuple[Any, list[Passage]] | None = None
        self._checked = 0.0
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"Corpus({str(self.folder)!r})"

    @property
    def sources(self) -> list[str]:
        """The paths, inside the folder, of the documents that could be read."""
        return [source for source, each in self._current().items() if not each.problem]

    @property
    def skipped(self) -> dict[str, str]:
        """The files that could not be read, each with the reason."""
        return {source: each.problem for source, each in self._current().items() if each.problem}

    def search(self, query: str, k: int = 5) -> list[Passage]:
        """Up to `k` passages that share words with the query, best first (by BM25).

        A passage is also found by its document's title and its section's heading.
        """
        if k < 1:
            raise WorkbenchError(f"k is how many passages to return: give 1 or more, not {k}.")
        index, passages = self._indexed()
        known = [term for term in dict.fromkeys(terms(query)) if term in index.vocab_dict]
        if not known:
            return []
        scores = index.get_scores(known)
        matches = scores.nonzero()[0]
        # A stable sort settles ties by file name, so that every machine builds the same prompts.
        best = (-scores[matches].round(4)).argsort(kind="stable")[:k]
        return [passages[position] for position in matches[best]]

    def share(self, term: str) -> float:
        """The share of passages that hold a search term. 0 means that no document has it."""
        index, passages = self._indexed()
        if term not in index.vocab_dict:
            return 0.0
        return int((index.get_scores([term]) > 0).sum()) / len(passages)

    def read(self, source: str) -> str:
        """The whole text of one document. `source` is a passage's, or one of `sources`."""
        return self._document(source).text

    def passages(self, source: str) -> list[Passage]:
        """All the passages of one document, in order."""
        return list(self._document(source).passages)

    def refresh(self) -> None:
        """Reads new and changed files now.

        Every search does this, except that a folder of over 1,000 files is checked at most
        every 30 seconds.
        """
        with self._lock:
            before, now, fresh = self._documents, {}, []
            for source, stamp in sorted(_walk(self.folder)):
                if source in before and before[source].stamp == stamp:
                    now[source] = before[source]
                else:
                    now[source] = self._load(source, stamp)
                    fresh.append(source)
            if fresh or len(now) != len(before):
                self._documents, self._index = now, None
            self._checked = time.monotonic()
        if problems := [f"{each} ({now[each].problem})" for each in fresh if now[each].problem]:
            warnings.warn(f"Skipped {_some(problems)}.", WorkbenchWarning, stacklevel=2)

    def _current(self) -> dict[str, _Document]:
        with self._lock:
            small = len(self._documents) <= LARGE_FOLDER
            if small or time.monotonic() - self._checked > LARGE_FOLDER_SECONDS:
                self.refresh()
            return self._documents

    def _document(self, source: str) -> _Document:
        # A model chooses `source`, so it is looked up and never opened as a path.
        document = self._current().get(source)
        if document is None:
            hint = did_you_mean(source, self.sources)
            hint = hint if len(hint) < 400 else "Use the source of a passage that a search gave."
            raise WorkbenchError(f"The corpus has no document {source!r}. {hint}")
        if document.problem:
            raise WorkbenchError(f"{source} cannot be read: {document.problem}.")
        return document

    def _load(self, source: str, stamp: tuple[int, ...]) -> _Document:
        try:
            text = read_document(self.folder / source)
        except Exception as error:  # Each format's parser has its own errors for a damaged file.
            problem = getattr(error, "strerror", None) or str(error) or type(error).__name__
            return _Document(stamp, problem=problem.splitlines()[0][:200].rstrip("."))
        passages = split_passages(text, source.encode(errors="replace").decode())
        # Title and heading count double: under "China", a list of figures never says the word.
        words = [terms(each.context) * 2 + terms(each.text) for each in passages]
        return _Document(stamp, text, passages=passages, terms=words)

    def _indexed(self) -> tuple[Any, list[Passage]]:
        with self._lock:
            documents = self._current().values()
            if self._index is None:
                words = [each for document in documents for each in document.terms]
                if not any(words):
                    raise WorkbenchError(self._why_empty())
                import bm25s

                index = bm25s.BM25()
                index.index(words, show_progress=False)
                self._index = index, [each for document in documents for each in document.passages]
            return self._index

    def _why_empty(self) -> str:
        problems = [f"{source} ({problem})" for source, problem in self.skipped.items()]
        return (
            f"The corpus {str(self.folder)!r} has no documents that can be read. "
            "Put Markdown, text, HTML, PDF, Word (.docx) or Excel (.xlsx) files in it."
            + (f" Skipped {_some(problems)}." if problems else "")
        )


def _walk(root: Path) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each document's source, with a stamp that changes when the file does."""
    closed: list[OSError] = []
    for folder, folders, names in os.walk(root, onerror=closed.append):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        inside = Path(folder).relative_to(root).as_posix()
        for name in names:
            # Office leaves ~$ lock files beside the documents that are open.
            if name.startswith((".", "~$")) or name[name.rfind(".") :].lower() not in SUFFIXES:
                continue
            source = name if inside == "." else f"{inside}/{name}"
            try:
                status = os.stat(f"{folder}/{name}")  # noqa: PTH116 (a Path for each is 3x slower)
                yield source, (status.st_mtime_ns, status.st_ctime_ns, status.st_size)
            except OSError:
                yield source, ()  # Reading it fails too, and gives the reason.
    for error in closed:
        yield Path(error.filename).relative_to(root).as_posix(), ()


def _some(items: list[str], most: int = 10) -> str:
    return "; ".join(items[:most]) + (f" and {len(items) - most} more" if items[most:] else "")
