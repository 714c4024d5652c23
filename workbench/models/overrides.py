"""Applies a Variant to one request, and reports what took effect.

A Variant field that changes requests is one function here, listed in `_STEPS`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.models.protocols import protocol_of
from workbench.models.protocols.base import Json, Protocol
from workbench.models.request import text_of
from workbench.variant import examples
from workbench.variant.record import OverrideKey, Variant, for_node, node_options, shared_options

SYSTEM_ROLES = ("system", "developer")


class Hit(NamedTuple):
    """A message in which a `replace` found its text."""

    node: str  # as the Variant names it
    old: str
    position: int  # among the messages that the node sent
    role: str


@dataclass
class Varied:
    """A request under a Variant."""

    request: Json
    protocol: Protocol
    node: str
    used: list[OverrideKey] = field(default_factory=list)
    hits: list[Hit] = field(default_factory=list)
    unsent: list[str] = field(default_factory=list)  # what the protocol has no way to say

    @property
    def messages(self) -> list[Json]:
        return self.protocol.messages(self.request)

    def change(self, request: Json | None, key: OverrideKey, what: str = "") -> None:
        if request is None:
            self.unsent.append(what or key[0])
            return
        self.request = request
        if key not in self.used:
            self.used.append(key)

    def change_messages(self, messages: list[Json], key: OverrideKey) -> None:
        self.change(self.protocol.with_messages(self.request, messages), key)

    def chosen(self, name: str, value: Any) -> list[tuple[OverrideKey, Any]]:
        """Of a field that is for every node or by node, the one value for this node, if any."""
        if isinstance(value, Mapping):
            return [((name, node), value[node]) for node in for_node(value, self.node)[:1]]
        return [] if value is None else [((name,), value)]


def varied(request: Json, variant: Variant, node: str) -> Varied:
    call = Varied(request, protocol_of(request), node)
    if call.protocol.generates and variant.model_fields_set:
        for step in _STEPS:
            step(call, variant)
    return call


def _model(call: Varied, variant: Variant) -> None:
    for key, model in call.chosen("model", variant.model or None):
        call.change({**call.request, "model": model}, key)


def _options(call: Varied, variant: Variant) -> None:
    by_node = node_options(variant.options)
    layers: dict[OverrideKey, dict[str, Any]] = {("options",): shared_options(variant.options)}
    for node in reversed(for_node(by_node, call.node)):  # The closest comes last, and wins.
        layers["options", node] = by_node[node]
    winners = {name: key for key, options in layers.items() for name in options}
    for name, key in winners.items():
        request = call.protocol.with_option(call.request, name, layers[key][name])
        call.change(request, key, f"the option {name}")


def _think(call: Varied, variant: Variant) -> None:
    for key, think in call.chosen("think", variant.think):
        call.change(call.protocol.with_think(call.request, think), key)


def _replace(call: Varied, variant: Variant) -> None:
    for node in for_node(variant.replace, call.node):
        for old, new in variant.replace[node].items():
            before = call.messages
            after = [_swapped(message, old, new) for message in before]
            hits = [
                Hit(node, old, position, message.get("role", ""))
                for position, message in enumerate(before)
                if after[position] is not message
            ]
            if hits:
                call.hits += hits
                call.change_messages(after, ("replace", node, old))


def _swapped(holder: Json, old: str, new: str, key: str = "content") -> Json:
    """A message, or a part of one, with its text swapped. The same object if it has no `old`."""
    content = holder.get(key)
    if isinstance(content, str) and old in content:
        return {**holder, key: content.replace(old, new)}
    if isinstance(content, list):
        parts = [_swapped(part, old, new, "text") for part in content]
        if any(part is not original for part, original in zip(parts, content, strict=True)):
            return {**holder, key: parts}
    return holder


def _system(call: Varied, variant: Variant) -> None:
    for key, text in call.chosen("system", variant.system):
        messages = call.messages
        position = system_position(messages)
        if position is None:
            messages.insert(0, _like(messages, {"role": "system", "content": text}))
        else:
            messages[position] = {**messages[position], "content": text}
        call.change_messages(messages, key)


def _like(messages: list[Json], new: Json) -> Json:
    """With its fields in the client's own order, so that a patched graph sends the very same."""
    order = [*(messages[-1] if messages else ()), *new]
    return {name: new[name] for name in order if name in new}


def system_position(messages: list[Json]) -> int | None:
    """Which message `Variant.system` stands in for."""
    found = (n for n, message in enumerate(messages) if message.get("role") in SYSTEM_ROLES)
    return next(found, None)


def _examples(call: Varied, variant: Variant) -> None:
    for key, shown in call.chosen("examples", variant.examples):
        messages = call.messages
        if count := variant.nearest.get(key[1]):
            asked = "\n".join(text_of(each) for each in messages if each.get("role") == "user")
            shown = examples.nearest(shown, asked, count)
        others = (n for n, each in enumerate(messages) if each.get("role") not in SYSTEM_ROLES)
        start = next(others, len(messages))
        is_openai = call.protocol.name == "openai"
        messages[start:start] = [
            _like(messages, examples.as_sent(message, is_openai))
            for message in examples.messages_in(shown)
        ]
        call.change_messages(messages, key)


def _tools(call: Varied, variant: Variant) -> None:
    for name, description in variant.tools.items():
        tools = list(call.request.get("tools") or ())
        for position, tool in enumerate(tools):
            if tool.get("function", {}).get("name") == name:
                function = {**tool["function"], "description": description}
                tools[position] = {**tool, "function": function}
                call.change({**call.request, "tools": tools}, ("tools", name))


# `replace` comes before the messages that a Variant adds, which are sent as they were given.
_STEPS = (_model, _options, _think, _replace, _system, _examples, _tools)
