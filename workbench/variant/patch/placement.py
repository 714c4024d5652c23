"""Finds the one place in the source for each override, or says why there is none."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from langchain_ollama import ChatOllama

from workbench.common.node_path import NodePath
from workbench.errors import WorkbenchError, did_you_mean
from workbench.variant.patch import literals, messages
from workbench.variant.patch.code import Piece, Project
from workbench.variant.patch.literals import called_name, only, quoted, replacing
from workbench.variant.patch.sources import CannotPlace, Edit, unified_diff

if TYPE_CHECKING:
    from workbench.variant.record import Variant

_PLACED = {"model", "options", "think", "replace", "system", "examples", "prompts", "tools"}
Placed = list[tuple[Piece, Edit]]
Overrides = Mapping[str, Any]


def patch(variant: "Variant", graph: Any) -> str:
    for name in variant.overrides().keys() - _PLACED:
        raise _cannot_place(f"`{name}`", "it has no place in a graph's own source")
    with _explained("these overrides"):
        found = Patch(graph)
        found.check_nodes(variant)
        for node in found.project.reach:
            found.add_node(node, variant)
        for name, template in variant.prompts.items():
            found.add_prompt(name, template)
        for name, description in variant.tools.items():
            found.add_tool(name, description)
        diff = found.diff()
    if variant.overrides() and not diff:
        raise _cannot_place("these overrides", "they would change nothing that your source shows")
    return diff


class Patch:
    def __init__(self, graph: Any) -> None:
        self.project = Project(graph)
        self._edits: list[Edit] = []
        # Each piece that changes, with the nodes that it is meant to change for.
        self._meant_for: dict[Piece, set[NodePath]] = defaultdict(set)

    def diff(self) -> str:
        for piece, meant in self._meant_for.items():
            self._check_unshared(piece, meant)
        return unified_diff(self._edits)

    def check_nodes(self, variant: "Variant") -> None:
        known = [alias for node in self.project.reach for alias in node.aliases]
        by_node = [variant.replace, variant.system, variant.examples, variant.model, variant.think]
        named = [name for each in by_node if isinstance(each, dict) for name in each]
        named += [name for name, value in variant.options.items() if isinstance(value, dict)]
        for name in named:
            if name not in known:
                hint = did_you_mean(name, dict.fromkeys(known))
                raise WorkbenchError(f"The graph has no node {name!r}. {hint}")

    def add_node(self, node: NodePath, variant: "Variant") -> None:
        for swaps in _for_node(variant.replace, node):
            self.add_replace(node, swaps)
        system = next(iter(_for_node(variant.system, node)), None)
        examples = next(iter(_for_node(variant.examples, node)), ())
        if system is not None or examples:
            self.add_messages(node, system, examples)
        if settings := _settings(variant, node):
            self.add_settings(node, settings)

    def add_replace(self, node: NodePath, swaps: dict[str, str]) -> None:
        with _explained(f"`replace` for node {node!r}"):
            self._keep(node, list(literals.swapped(self.project, self.project.reach[node], swaps)))

    def add_messages(self, node: NodePath, system: str | None, examples: messages.Turns) -> None:
        reach = self.project.reach[node]
        with _explained(f"`{'examples' if examples else 'system'}` for node {node!r}"):
            if node not in self.project.prebuilt:
                self._keep(node, messages.edits(self.project, reach, system, examples))
            elif examples or system is None:
                raise CannotPlace("a library's code builds its messages")
            else:
                makers = [each for each in reach if called_name(each.node) == "create_agent"]
                maker = only(makers, "module-level variable that create_agent gave this graph")
                self._keep(node, self._with_keywords(maker, {"system_prompt": system}))

    def add_settings(self, node: NodePath, settings: dict[str, Any]) -> None:
        reach = self.project.reach[node]
        makers = [each for each in reach if messages.makes_a_model(each.node)]
        if reach and not makers and not any(messages.may_ask(each.node) for each in reach):
            return  # plain code
        with _explained(f"{', '.join(f'`{name}`' for name in settings)} for node {node!r}"):
            maker = only(makers, "line that makes this node's chat model")
            is_ollama = called_name(maker.node) in ("ChatOllama", "chat_model")
            known = ChatOllama.model_fields if is_ollama else ("model", "temperature", "top_p")
            if unknown := settings.keys() - set(known):
                raise CannotPlace(f"the model in {maker.where} takes no {min(unknown)!r}")
            _check_not_overruled(reach, maker, settings)
            if "model" in settings:
                settings = settings | {"model": self._model_as_written(maker, settings["model"])}
            self._keep(node, self._with_keywords(maker, settings))

    def _model_as_written(self, maker: Piece, model: str) -> str:
        """`init_chat_model` may have the provider in the name, as in "ollama:qwen3"."""
        given = _arguments(maker)
        if "model" not in given and (maker.node.args or "model_name" in given):
            raise CannotPlace(f"the model in {maker.where} is not named by `model=`")
        if called_name(maker.node) != "init_chat_model" or "model_provider" in given:
            return model
        name = self.project.followed(maker.at(given.get("model", maker.node))).node
        provider, colon, _ = str(getattr(name, "value", "")).partition(":")
        if not isinstance(name, ast.Constant) or not colon:
            raise CannotPlace(f"it cannot be seen which provider {maker.where} uses")
        return f"{provider}:{model}"

    def add_prompt(self, name: str, template: str) -> None:
        calls = [each for each in self._everything() if _is_named_prompt(each.node, name)]
        with _explained(f"the prompt {name!r}"):
            call = only(calls, f"call of wb.prompt({name!r}, ...)")
            default = call.at(call.node.args[1])
            self._edits.append(messages.set_text(self.project, default, quoted(template))[1])

    def add_tool(self, name: str, description: str) -> None:
        functions = [each for each in self._everything() if _is_plain_tool(each.node, name)]
        with _explained(f"the description of the tool {name!r}"):
            function = only(functions, f"function {name!r} with a docstring under a bare @tool")
            self._edits.append(replacing(function.at(function.node.body[0]), quoted(description)))

    def _everything(self) -> list[Piece]:
        return list(dict.fromkeys(each for reach in self.project.reach.values() for each in reach))

    def _with_keywords(self, call: Piece, values: Overrides) -> Placed:
        given = _arguments(call)
        if None in given and values.keys() - given.keys():
            raise CannotPlace(f"the arguments in {call.where} come from `**`")
        edits, missing = [], []
        for name, value in values.items():
            literal = quoted(value) if isinstance(value, str) else repr(value)
            if name in given:
                edits.append(replacing(call.at(given[name]), literal))
            else:
                missing.append(f"{name}={literal}")
        if missing:
            arguments = [*call.node.args, *call.node.keywords]
            closing = call.source.span(call.node)[1] - 1
            end = max((call.source.span(each)[1] for each in arguments), default=closing)
            edits.append(Edit(call.source, end, end, ", " * bool(arguments) + ", ".join(missing)))
        return [(call, edit) for edit in edits]

    def _keep(self, node: NodePath, placed: Placed) -> None:
        for piece, edit in placed:
            self._edits.append(edit)
            self._meant_for[piece].add(node)

    def _check_unshared(self, piece: Piece, meant: set[NodePath]) -> None:
        prebuilt = self.project.prebuilt
        for node, reach in self.project.reach.items():
            # All nodes of a prebuilt agent are reached through the one call that made it.
            same_agent = node in prebuilt and any(e.parent == node.parent for e in meant & prebuilt)
            wraps = any(node in each.ancestors for each in meant)
            if node not in meant and not same_agent and not wraps and piece in reach:
                raise CannotPlace(f"node {node!r} uses {piece.where} too, and would change with it")


def _arguments(call: Piece) -> dict[str | None, ast.expr]:
    """By name. That of `**` is None."""
    first = ["model"] if called_name(call.node) == "init_chat_model" else []
    named = {each.arg: each.value for each in call.node.keywords}
    return dict(zip(first, call.node.args, strict=False)) | named


def _check_not_overruled(reach: list[Piece], maker: Piece, settings: Overrides) -> None:
    """A call's own `options=` takes the place of all that the model was made with."""
    names = {*settings, *(["options"] if settings.keys() - {"model", "reasoning"} else [])}
    for call in reach:
        is_later = called_name(call.node) == "bind" or messages.may_ask(call.node)
        if is_later and (clash := names & _arguments(call).keys()):
            raise CannotPlace(f"`{min(clash)}=` in {call.where} would overrule {maker.where}")


def _for_node(by_node: Any, node: NodePath) -> list[Any]:
    """What a field of a Variant has for this node, the closest first."""
    if isinstance(by_node, dict):
        return [by_node[name] for name in node.aliases if name in by_node]
    return [] if by_node is None else [by_node]


def _settings(variant: "Variant", node: NodePath) -> dict[str, Any]:
    """The arguments that the node's chat model needs."""
    settings = {k: v for k, v in variant.options.items() if not isinstance(v, dict)}
    for options in reversed(_for_node(variant.options, node)):
        settings |= options
    for name, by_node in (("model", variant.model), ("reasoning", variant.think)):
        if chosen := _for_node(by_node, node):
            settings[name] = chosen[0]
    return settings


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except CannotPlace as reason:
        raise _cannot_place(what, str(reason)) from None


def _cannot_place(what: str, reason: str) -> WorkbenchError:
    return WorkbenchError(
        f"Cannot write {what} as a diff: {reason}. Make that change by hand, or ship "
        "variant.apply(graph), which needs no change to the source."
    )


def _is_named_prompt(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Call(args=[ast.Constant(value=first), _]):
            return called_name(node) == "prompt" and first == name
    return False


def _is_plain_tool(node: ast.AST, name: str) -> bool:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() if node.name == name:
            decorators = [ast.unparse(each) for each in node.decorator_list]
            return decorators == ["tool"] and ast.get_docstring(node) is not None
    return False
