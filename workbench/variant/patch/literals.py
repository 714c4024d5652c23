"""Changing text where the user wrote it: in a string literal, or in a template file."""

import ast
import copy
import inspect
import json
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from workbench.variant.patch import sources
from workbench.variant.patch.code import Piece, Project
from workbench.variant.patch.sources import CannotPlace, Edit, Source

TEMPLATE_FILES = (".txt", ".md", ".jinja", ".jinja2", ".j2", ".prompt", ".tmpl")
_FILLING = ("format", "format_map", "from_template", "from_messages")
_TRIMMING: dict[str, Callable[[str], str]] = {
    each.__name__: each
    for each in (str.strip, str.lstrip, str.rstrip, textwrap.dedent, inspect.cleandoc)
}


def quoted(text: str) -> str:
    """As a Python literal, with Chinese left readable and in the quotes that need no escapes."""
    return repr(text) if '"' in text else json.dumps(text, ensure_ascii=False)


def braces_doubled(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def replacing(piece: Piece, text: str) -> Edit:
    return Edit(piece.source, *piece.source.span(piece.node), text)


def called_name(node: ast.AST) -> str:
    """`f` of `f(...)` and of `x.f(...)`."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name
    return ""


def is_template_call(node: ast.AST) -> bool:
    name = called_name(node)
    return name in _FILLING or name.endswith("PromptTemplate")


def only(pieces: list[Piece], what: str) -> Piece:
    if not pieces:
        raise CannotPlace(f"your own source has no {what}")
    if len(pieces) > 1:
        places = "; ".join(piece.where for piece in pieces[:4])
        raise CannotPlace(f"your source has more than one {what} ({places})")
    return pieces[0]


def strings(reach: list[Piece]) -> Iterator[Piece]:
    """The literals and f-strings, without docstrings and keys."""
    for piece in reach:
        parent = piece.source.parents.get(piece.node)
        is_text = isinstance(piece.node, ast.JoinedStr) or _is_string(piece.node)
        is_key = isinstance(parent, ast.Subscript) or piece.node in getattr(parent, "keys", ())
        is_part = isinstance(parent, ast.Expr | ast.JoinedStr | ast.FormattedValue)
        if is_text and not is_key and not is_part:
            yield piece


def swapped(
    project: Project, reach: list[Piece], swaps: dict[str, str]
) -> Iterator[tuple[Piece, Edit]]:
    """The edits for `replace`, each with the literal that holds its text or names its file."""
    by_literal: dict[Piece, dict[str, str]] = {}
    for old, new in swaps.items():
        files = {piece: file for piece, file in _template_files(reach) if old in file.text}
        holders = [
            each for each in strings(reach) if any(old in p.value for p in _parts(each.node))
        ]
        holder = only([*holders, *files], f"literal or template file that holds {old!r}")
        text = files[holder].text if holder in files else holder.source.segment(holder.node)
        _check_placeholders(holder, text, reach, old, new)
        if holder in files:
            yield from ((holder, edit) for edit in _file_edits(files[holder], old, new))
        else:
            _check_not_compared(project, reach, holder)
            _check_white_space(holder, old, new)
            by_literal.setdefault(holder, {})[old] = new
    for holder, own in by_literal.items():
        yield holder, _literal_edit(holder, own)


def _check_placeholders(holder: Piece, text: str, reach: list[Piece], old: str, new: str) -> None:
    """In a text that is filled in later, some signs are no longer text."""
    if isinstance(holder.node, ast.JoinedStr):
        return
    signs = ""
    if any(_fills_in(each.node) for each in reach):
        signs += "{}"
    if any(isinstance(getattr(each.node, "op", None), ast.Mod) for each in reach):
        signs += "%"
    if clash := set(signs) & set(old + new):
        raise CannotPlace(f"{min(clash)!r} may be read as a placeholder in {holder.where}")
    if "{" in signs and any(old in each for each in re.findall(r"{[^{}]*}", text)):
        raise CannotPlace(f"{old!r} is part of a placeholder in {holder.where}")


def _check_not_compared(project: Project, reach: list[Piece], holder: Piece) -> None:
    """A list of labels may both go into the prompt and check the reply."""
    for test in (each for each in reach if isinstance(each.node, ast.Compare)):
        for side in (test.node.left, *test.node.comparators):
            value = project.followed(test.at(side)).node
            if holder.node in (value, *getattr(value, "elts", ())):
                raise CannotPlace(f"{test.where} compares a value with that text too")


def _check_white_space(holder: Piece, old: str, new: str) -> None:
    """The Variant changed the text after it was trimmed, and the source has it from before."""
    names = (getattr(each, "attr", called_name(each)) for each in holder.around)
    trims = [_TRIMMING[name] for name in dict.fromkeys(names) if name in _TRIMMING]

    def trimmed(text: str) -> str:
        for trim in trims:
            text = trim(text)
        return text

    parts = getattr(holder.node, "values", [holder.node])
    text = "".join(part.value if _is_string(part) else "{}" for part in parts)
    if trimmed(text.replace(old, new)) != trimmed(text).replace(old, new):
        raise CannotPlace(f"the text in {holder.where} is trimmed, so its white space would differ")


def _fills_in(node: ast.AST) -> bool:
    return is_template_call(node) or called_name(node) in ("prompt", "render")


def _literal_edit(piece: Piece, swaps: dict[str, str]) -> Edit:
    wanted = copy.deepcopy(piece.node)
    typed = piece.source.segment(piece.node)
    for old, new in swaps.items():
        for part in _parts(wanted):
            part.value = part.value.replace(old, new)
        typed = typed.replace(old, new)
    # The user's own quotes and line breaks stay, unless they would then mean something else.
    if not _means(typed, wanted):
        typed = quoted(wanted.value) if _is_string(wanted) else ast.unparse(wanted)
    return replacing(piece, typed)


def _means(typed: str, wanted: ast.AST) -> bool:
    try:
        return ast.dump(ast.parse(f"({typed})", mode="eval").body) == ast.dump(wanted)
    except SyntaxError:
        return False


def _template_files(reach: list[Piece]) -> Iterator[tuple[Piece, Source]]:
    """The files that literals name, from the working folder or under the module's folder."""
    for piece in strings(reach):
        name = piece.node.value if _is_string(piece.node) else ""
        if name.lower().endswith(TEMPLATE_FILES) and "\n" not in name:
            folder = Path(piece.source.filename).parent
            nearby = [Path(name), folder / name, *folder.glob(f"*/{Path(name).name}")]
            for path in {each.resolve() for each in nearby if each.is_file()}:
                yield piece, sources.read(str(path))


def _file_edits(file: Source, old: str, new: str) -> Iterator[Edit]:
    data, wanted, end = file.text.encode(), old.encode(), 0
    while (start := data.find(wanted, end)) >= 0:
        end = start + len(wanted)
        yield Edit(file, start, end, new)


def _is_string(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _parts(node: Any) -> list[Any]:
    """The fixed text of a literal or an f-string."""
    return [each for each in getattr(node, "values", [node]) if _is_string(each)]
