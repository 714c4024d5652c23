"""Giving a node's model call another system message, and example turns."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from workbench.variant.patch.code import Piece, Project
from workbench.variant.patch.literals import (
    braces_doubled,
    called_name,
    is_template_call,
    only,
    quoted,
    replacing,
)
from workbench.variant.patch.sources import CannotPlace, Edit

_ASKING = ("invoke", "ainvoke", "stream", "astream")
_CLASS_ROLES = {"SystemMessage": "system", "HumanMessage": "user", "AIMessage": "assistant"}
_STRING_METHODS = ("format", "join", "strip", "replace", "render", "prompt", "str", "dumps")
INDENT = "    "
Turns = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Messages:
    """The expression that a node's messages come from."""

    piece: Piece
    is_template: bool = False  # LangChain fills it in later, so braces are placeholders
    as_dicts: bool = False  # a bare client takes no tuples

    def text(self, words: str) -> str:
        return quoted(braces_doubled(words) if self.is_template else words)

    def message(self, role: str, words: str) -> str:
        if self.as_dicts:
            return f'{{"role": "{role}", "content": {self.text(words)}}}'
        return f'("{role}", {self.text(words)})'


def edits(
    project: Project, reach: list[Piece], system: str | None, examples: Turns
) -> list[tuple[Piece, Edit]]:
    messages = _find(project, reach)
    added = []
    for asked, answered in examples:
        added += [messages.message("user", asked), messages.message("assistant", answered)]
    opening = [] if system is None else [messages.message("system", system)]
    if _is_text(project, messages.piece):
        return [(messages.piece, edit) for edit in _wrapped(messages.piece, opening + added)]

    listed = project.followed(messages.piece)
    while isinstance(listed.node, ast.BinOp):  # [SystemMessage(...)] + state["messages"]
        listed = project.followed(listed.at(listed.node.left))
    if not isinstance(listed.node, ast.List) or not listed.node.elts:
        raise CannotPlace(f"the messages in {messages.piece.where} are not written out as a list")
    _check_order_is_final(project, reach, listed)
    items = [listed.at(each) for each in listed.node.elts]
    first = project.followed(items[0])
    role, content = _parts(first)
    if role != "system":
        if system is not None:
            _check_no_system_message(reach)
        return [(items[0], _inserted(items[0], opening + added, after=False))]
    found = []
    if added:
        *_, last = takewhile(lambda item: _is_system(project.followed(item)), items)
        found.append((last, _inserted(last, added, after=True)))
    if system is not None:
        is_filled_in = not isinstance(first.node, ast.Call)  # A message object is left as it is.
        literal = messages.text(system) if is_filled_in else quoted(system)
        found.append(set_text(project, content, literal))
    return found


def _check_order_is_final(project: Project, reach: list[Piece], listed: Piece) -> None:
    for call in reach:
        if called_name(call.node) == "insert" and listed == _receiver(project, call):
            raise CannotPlace(f"{call.where} changes the order of the messages")


def _check_no_system_message(reach: list[Piece]) -> None:
    for piece in filter(_is_system, reach):
        raise CannotPlace(f"the system message in {piece.where} is not the first of the list")


def _receiver(project: Project, call: Piece) -> Piece | None:
    """What `x` stands for in `x.f(...)`."""
    function = call.node.func
    return project.followed(call.at(function.value)) if type(function) is ast.Attribute else None


def _is_system(message: Piece) -> bool:
    try:
        return _parts(message)[0] == "system"
    except CannotPlace:
        return False


def set_text(project: Project, value: Piece, literal: str) -> tuple[Piece, Edit]:
    """Where a name stands for a plain literal, the literal changes and the name stays."""
    defined = project.followed(value)
    target = defined if isinstance(defined.node, ast.Constant) else value
    return target, replacing(target, literal)


def _find(project: Project, reach: list[Piece]) -> Messages:
    calls = [piece for piece in reach if isinstance(piece.node, ast.Call)]
    if templates := [each for each in calls if _is_chat_template(each.node)]:
        template = only(templates, "chat template for this node")
        _check_plain_template(project, calls, template)
        return Messages(template.at(template.node.args[0]), is_template=True)
    found: dict[Piece, Messages] = {}
    for call in calls:
        name = called_name(call.node)
        keywords = {each.arg: each.value for each in call.node.keywords}
        if name in ("chat", "create", "parse") and "messages" in keywords:
            found[call] = Messages(call.at(keywords["messages"]), as_dicts=True)
        elif name in _ASKING and call.node.args and _asks_a_model(project, call):
            found[call] = Messages(call.at(call.node.args[0]))
    return found[only(list(found), "call of a chat model in this node")]


def _check_plain_template(project: Project, calls: list[Piece], template: Piece) -> None:
    if template.node.args[1:] or any(k.arg == "template_format" for k in template.node.keywords):
        raise CannotPlace(f"the template in {template.where} has a format of its own")
    for call in calls:
        name = called_name(call.node)
        is_formatted = name in ("format", "aformat") and _receiver(project, call) == template
        if is_formatted or name == "to_string":
            raise CannotPlace(f"{call.where} joins the messages into one text")


def _is_chat_template(call: ast.Call) -> bool:
    return called_name(call) in ("from_messages", "ChatPromptTemplate") and bool(call.args)


def _asks_a_model(project: Project, call: Piece) -> bool:
    """Tools and retrievers have `invoke` too."""
    receiver = project.reached_from([call.at(call.node.func)])
    if any(is_template_call(each.node) for each in receiver):
        raise CannotPlace(f"the prompt for {call.where} is a template of one text, not of messages")
    return any(makes_a_model(each.node) for each in receiver)


def may_ask(node: ast.AST) -> bool:
    return called_name(node) in (*_ASKING, "chat", "generate", "create", "batch", "abatch")


def makes_a_model(node: ast.AST) -> bool:
    name = called_name(node)
    is_class = name.startswith("Chat") and not name.endswith(("Template", "Message"))
    return is_class or name in ("chat_model", "init_chat_model")


def _is_text(project: Project, piece: Piece) -> bool:
    piece = project.followed(piece)
    match piece.node:
        case ast.JoinedStr() | ast.Constant(value=str()):
            return True
        case ast.BinOp(left=left, right=right):
            return _is_text(project, piece.at(left)) or _is_text(project, piece.at(right))
        case ast.Subscript(slice=ast.Constant(value=str(field))) | ast.Attribute(attr=field):
            return getattr(project.graph.channels.get(field), "ValueType", None) is str
    return called_name(piece.node) in _STRING_METHODS


def _parts(message: Piece) -> tuple[str, Piece]:
    """The role and the content of a message, as it is written."""
    match message.node:
        case ast.Tuple(elts=[ast.Constant(value=str(role)), content]):
            return role, message.at(content)
        case ast.Dict(keys=keys, values=values):
            items = {getattr(k, "value", None): v for k, v in zip(keys, values, strict=True)}
            if isinstance(named := items.get("role"), ast.Constant) and "content" in items:
                return str(named.value), message.at(items["content"])
        case ast.Call(args=args, keywords=keywords) if called_name(message.node) in _CLASS_ROLES:
            given = [*args, *(each.value for each in keywords if each.arg == "content")]
            if given:
                return _CLASS_ROLES[called_name(message.node)], message.at(given[0])
    raise CannotPlace(f"it cannot be seen whether {message.where} is a system message")


def _wrapped(text: Piece, before: list[str]) -> list[Edit]:
    """A prompt that was one text becomes the last message of a list."""
    start, end = text.source.span(text.node)
    indent = text.source.indent(text.node)
    lines = "".join(f"\n{indent}{INDENT}{message}," for message in before)
    return [
        Edit(text.source, start, start, f'[{lines}\n{indent}{INDENT}("user", '),
        Edit(text.source, end, end, f"),\n{indent}]"),
    ]


def _inserted(first: Piece, messages: list[str], *, after: bool) -> Edit:
    start, end = first.source.span(first.node)
    indent = first.source.indent(first.node)
    starts_its_line = first.node.col_offset == len(indent)
    separator = f",\n{indent}" if starts_its_line else f",\n{indent}{INDENT}"
    if after:
        return Edit(first.source, end, end, "".join(separator + each for each in messages))
    return Edit(first.source, start, start, "".join(each + separator for each in messages))
