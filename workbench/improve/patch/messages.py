"""The ways to give a node's model calls a system message or examples, from where they were seen."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import PromptValue
from langchain_core.prompts import BasePromptTemplate, SystemMessagePromptTemplate
from langchain_core.prompts.message import BaseMessagePromptTemplate
from langgraph.pregel import Pregel

from workbench.improve.patch.sightings import Sighting, Sightings
from workbench.improve.patch.sources import INDENT, Edit, Piece, as_code
from workbench.models.overrides import SYSTEM_ROLES
from workbench.variant.examples import Message

_MIDDLEWARE = '''\
class ShowExamples(AgentMiddleware):
    """Puts examples before the conversation, in what the model is sent."""

    def wrap_model_call(self, request, handler):
        examples = convert_to_messages(EXAMPLES)
        return handler(request.override(messages=[*examples, *request.messages]))

    async def awrap_model_call(self, request, handler):
        return await self.wrap_model_call(request, handler)


'''


@dataclass(frozen=True)
class Addition:
    """Messages to add after the node's system messages, or one to take the first one's place."""

    messages: Sequence[Message]

    @property
    def is_system(self) -> bool:
        return _role(self.messages[0]) == "system"

    def written(self, *, as_dicts: bool = False, doubled: bool = False) -> list[str]:
        """A template reads a brace as a placeholder's, unless it is doubled."""
        written = []
        for message in self.messages:
            text = message["content"]
            text = text.replace("{", "{{").replace("}", "}}") if doubled else text
            is_plain = len(message) == 2 and not as_dicts
            written.append(as_code((message["role"], text) if is_plain else dict(message)))
        return written


def additions(seen: Sightings, nodes: set[str], added: Addition) -> Iterator[list[Edit]]:
    """The neatest first: in a list that is written out, at the calls, or where an agent is made."""
    own = [each for each in seen if each.node in nodes]
    near = [*own, *(each for each in seen if each.node is None)]
    for each in own:
        yield from _in_list(each, added)
    yield [edit for given, _ in seen.model_calls(nodes) for edit in _at_call(given, added)]
    for each in near:
        yield from _in_list(each, added)
        yield from _in_template(each, added)
        yield from _in_agent(each, added)


def _role(message: Any) -> str | None:
    """None if it is no message."""
    match message:
        case (str(role), _) | {"role": str(role)} | BaseMessage(type=role):
            return "system" if role in SYSTEM_ROLES else role
        case SystemMessagePromptTemplate():
            return "system"
    return "other" if isinstance(message, BaseMessagePromptTemplate) else None


def _are_messages(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_role, value))


def _system_messages(messages: Sequence[Any]) -> int:
    """How many it starts with."""
    return len(list(takewhile(lambda each: _role(each) == "system", messages)))


def _lines(items: Sequence[str], indent: str) -> str:
    return "".join(f"\n{indent}{INDENT}{item}," for item in items)


def _in_list(listed: Sighting, added: Addition) -> Iterator[list[Edit]]:
    piece = listed.piece
    if not isinstance(piece.node, ast.List) or not _are_messages(listed.value):
        return
    items = [piece.at(each) for each in piece.node.elts]
    systems = _system_messages(listed.value)
    if any(isinstance(each.node, ast.Starred) for each in items[:systems]):
        return
    first = items[0]
    start, end = (0, min(systems, 1)) if added.is_system else (systems, systems)
    for doubled in (False, True):
        new = added.written(as_dicts=isinstance(listed.value[0], dict), doubled=doubled)
        gap = f",\n{first.indent}"
        if end > start:
            yield [first.replaced(new[0])]
        elif first.node.lineno == piece.node.lineno:  # It gets a line for each message.
            texts = [each.text for each in items]
            lines = _lines([*texts[:start], *new, *texts[start:]], piece.indent)
            yield [piece.replaced(f"[{lines}\n{piece.indent}]")]
        elif start:
            yield items[start - 1].wrapped(after=gap + gap.join(new))
        else:
            yield first.wrapped(before=gap.join(new) + gap)


def _at_call(given: Sighting, added: Addition) -> list[Edit]:
    piece, value, indent = given.piece, given.value, given.piece.indent
    new = added.written(as_dicts=isinstance(piece.parent, ast.keyword))
    if isinstance(value, str):
        return piece.wrapped(f'[{_lines(new, indent)}\n{indent}{INDENT}("user", ', f"),\n{indent}]")
    is_simple = isinstance(piece.node, ast.Name | ast.Attribute | ast.Subscript | ast.Call)
    own = piece.text if is_simple else f"({piece.text})"
    if isinstance(value, PromptValue):
        own, value = f"{own}.to_messages()", value.to_messages()
    if not isinstance(value, list | tuple):
        return []
    items = [*new, f"*{own}"]
    if (systems := _system_messages(value)) and added.is_system:
        items = [*new, f"*{own}[1:]"]
    elif systems:
        items = [f"*{own}[:{systems}]", *new, f"*{own}[{systems}:]"]
    return [piece.replaced(f"[{_lines(items, indent)}\n{indent}]")]


def _in_template(made: Sighting, added: Addition) -> Iterator[list[Edit]]:
    """A template of one text becomes a template of messages."""
    piece = made.piece
    if isinstance(made.value, BasePromptTemplate) and isinstance(piece.node, ast.Call):
        named = [each.value for each in piece.node.keywords if each.arg == "template"]
        for text in [*piece.node.args, *named][:1]:
            items = [*added.written(doubled=True), f'("user", {piece.at(text).text})']
            listed = f"[{_lines(items, piece.indent)}\n{piece.indent}]"
            if not isinstance(text, ast.List):
                imports = "from langchain_core.prompts import ChatPromptTemplate"
                code = f"ChatPromptTemplate.from_messages({listed})"
                yield [piece.replaced(code), *piece.source.importing(imports)]


def _in_agent(made: Sighting, added: Addition) -> Iterator[list[Edit]]:
    piece = made.piece
    if not isinstance(made.value, Pregel) or not isinstance(piece.node, ast.Call):
        return
    maker = ast.unparse(piece.node.func).rpartition(".")[2]
    keyword = {"create_agent": "system_prompt", "create_react_agent": "prompt"}.get(maker)
    if keyword and added.is_system:
        yield piece.with_keywords({keyword: as_code(added.messages[0]["content"])})
    elif maker == "create_agent":
        yield [*_with_middleware(piece, added)]


def _with_middleware(call: Piece, added: Addition) -> Iterator[Edit]:
    yield from call.source.importing(
        "from langchain.agents.middleware import AgentMiddleware",
        "from langchain_core.messages import convert_to_messages",
    )
    yield call.preceded(f"EXAMPLES = [{_lines(added.written(), '')}\n]\n\n\n{_MIDDLEWARE}")
    match [each.value for each in call.node.keywords if each.arg == "middleware"]:
        case [ast.List(elts=[*_, last])]:
            yield from call.at(last).wrapped(after=", ShowExamples()")
        case [given]:
            yield from call.at(given).wrapped("[*", ", ShowExamples()]")
        case _:
            yield from call.with_keywords({"middleware": "[ShowExamples()]"})
