"""What the expressions of the user's code were seen to be, in a run of a copy that reports them."""

import ast
import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableParallel

from workbench.improve.patch.sources import Piece, Source, Texts
from workbench.models.scope import CURRENT

_ASKING = ("invoke", "ainvoke", "stream", "astream")
_REPORT = f"__import__('sys').modules['{__name__}'].saw"
_watching: list["Sightings"] = []


@dataclass(frozen=True)
class Sighting:
    piece: Piece
    node: str | None  # None while the project loads
    value: Any


class Sightings:
    """`texts` are the sources, changed so that they report here."""

    def __init__(self, sources: list[Source]) -> None:
        self._pieces: list[Piece] = []
        self._first: dict[tuple[Piece, str | None], Sighting] = {}
        self.texts: Texts = {s.filename: self._reporting(s) for s in sources if s.is_python}

    def __iter__(self) -> Iterator[Sighting]:
        """The first of each expression in each node, in the order in which they were worked out."""
        return iter(list(self._first.values()))

    def model_calls(self, nodes: set[str]) -> Iterator[tuple[Sighting, Piece]]:
        """What these nodes gave a model, each with the call that it was given in."""
        for given in (each for each in self if each.node in nodes):
            piece = given.piece
            match parent := piece.parent:
                case ast.keyword(arg="messages") if isinstance(given.value, list):  # a bare client
                    yield given, piece.at(piece.at(parent).parent)
                case ast.Call(func=ast.Attribute(value=receiver, attr=name), args=[piece.node, *_]):
                    asked = self._first.get((piece.at(receiver), given.node))
                    if name in _ASKING and asked and _starts_with_a_model(asked.value):
                        yield given, piece.at(parent)

    @contextmanager
    def watching(self) -> Iterator[None]:
        _watching.append(self)
        try:
            yield
        finally:
            _watching.remove(self)

    def add(self, number: int, value: Any) -> None:
        scope, piece = CURRENT.get(), self._pieces[number]
        key = piece, scope.node if scope else None
        if key not in self._first:
            self._first[key] = Sighting(*key, list(value) if isinstance(value, list) else value)

    def _reporting(self, source: Source) -> str:
        tree = copy.deepcopy(source.tree)
        pieces, originals = self._pieces, dict(zip(ast.walk(tree), source.pieces, strict=True))

        class Reporter(ast.NodeTransformer):
            def visit(self, node: Any) -> Any:
                changed: Any = node if isinstance(node, ast.JoinedStr) else self.generic_visit(node)
                if not _is_worth_seeing(originals[node]):
                    return changed
                pieces.append(originals[node])
                report = ast.parse(_REPORT, mode="eval").body
                return ast.Call(report, [ast.Constant(len(pieces) - 1), changed], [])

        return ast.unparse(Reporter().visit(tree))


def saw(number: int, value: Any) -> Any:
    if _watching and isinstance(value, Runnable | PromptValue | list | tuple | str):
        _watching[-1].add(number, value)
    return value


def _starts_with_a_model(runnable: Any) -> bool:
    if isinstance(runnable, RunnableParallel):
        return any(map(_starts_with_a_model, runnable.steps__.values()))
    # A configurable model, from `init_chat_model`, has a model's methods and not its class.
    if hasattr(type(runnable), "with_structured_output"):
        return True
    inner = (getattr(runnable, name, None) for name in ("first", "bound", "runnable", "default"))
    return any(_starts_with_a_model(each) for each in inner if each is not None)


def _is_worth_seeing(piece: Piece) -> bool:
    """Calls and lists, and whatever is given to a call, has a method called, or is chained."""
    node, parent = piece.node, piece.parent
    is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
    if not isinstance(node, ast.expr) or not is_read or isinstance(node, ast.Starred):
        return False
    if isinstance(parent, ast.Call):
        return node is not parent.func
    if isinstance(parent, ast.Attribute):
        return getattr(piece.at(parent).parent, "func", None) is parent
    if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.BitOr):
        return isinstance(node, ast.Name | ast.Attribute | ast.Call)
    return isinstance(parent, ast.keyword) or isinstance(node, ast.Call | ast.List)
