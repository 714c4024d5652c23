"""A frozen set of overrides."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NoReturn

from ollama import Options
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from workbench.errors import WorkbenchError, did_you_mean

# Ollama ignores an option that it does not know, so a misspelt one would change nothing.
_OPTIONS = [*Options.model_fields, "min_p"]


class _Frozen(dict[str, Any]):
    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A Variant cannot be changed. Make a new one.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return _Frozen, (dict(self),)


class Variant(BaseModel):
    """What to change in a graph without touching its code. `Variant()` changes nothing.

    Args:
        model: An Ollama model for every node, or `{node: model}`.
        options: Ollama options for every call, such as `{"temperature": 0.7}`.
        replace: `{node: {old: new}}` swaps text in the messages that a node sends.
        prompts: `{name: template}`, in Jinja, for Agents and nodes that call `wb.prompt`.
        config: Merged into `configurable`. The shipped pipelines take their limits from it.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True)

    model: str | dict[str, str] | None = None
    options: dict[str, Any] = {}
    replace: dict[str, dict[str, str]] = {}
    prompts: dict[str, str] = {}
    config: dict[str, Any] = {}

    def __init__(self, **overrides: Any) -> None:
        try:
            super().__init__(**overrides)
        except ValidationError as error:
            fault = error.errors()[-1]
            name = fault["loc"][0]
            if fault["type"] == "extra_forbidden":
                hint = did_you_mean(name, Variant.model_fields)
                raise WorkbenchError(f"A Variant has no {name!r}. {hint}") from None
            raise WorkbenchError(
                f"Variant({name}=...) cannot take {fault['input']!r:.60}: {fault['msg']}."
            ) from None
        for name in self.options.keys() - _OPTIONS:
            raise WorkbenchError(f"Ollama has no option {name!r}. {did_you_mean(name, _OPTIONS)}")
        if any("" in swaps for swaps in self.replace.values()):
            raise WorkbenchError("Variant(replace=...) needs some text to look for, not ''.")

    @field_validator("*")
    @classmethod
    def _freeze(cls, value: Any) -> Any:
        return _rebuilt(value, _Frozen)

    def overrides(self) -> dict[str, Any]:
        """The arguments that make this Variant, as plain dicts."""
        return {name: _rebuilt(value, dict) for name, value in self if value}

    def __repr__(self) -> str:
        return f"Variant({', '.join(f'{k}={v!r}' for k, v in self.overrides().items())})"

    __str__ = __repr__

    def __hash__(self) -> int:
        return hash(frozenset(self.prompts.items()))


def _rebuilt(value: Any, kind: type) -> Any:
    if type(value) in (dict, _Frozen):
        return kind({key: _rebuilt(item, kind) for key, item in value.items()})
    return value


def for_node(by_node: Mapping[str, Any], node: str) -> list[str]:
    """The keys that name `node` ("outer/inner"): its path, its own name or a graph around it."""
    parts = node.split("/")
    names = [node, parts[-1], *("/".join(parts[:n]) for n in range(len(parts) - 1, 0, -1))]
    return [name for name in dict.fromkeys(names) if name in by_node]


def unused(overrides: dict[str, Any], used: Collection[tuple[str, ...]]) -> list[str]:
    """In words, the overrides that never took effect."""
    return [what for key, what in _overrides(overrides) if key not in used]


def _overrides(variant: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], str]]:
    model = variant.get("model")
    if isinstance(model, str):
        yield ("model",), f"model={model!r}"
    for node in model if isinstance(model, dict) else ():
        yield ("model", node), f"of the model for node {node!r}"
    if "options" in variant:
        yield ("options",), f"options={variant['options']!r}"
    for node, swaps in variant.get("replace", {}).items():
        yield from ((("replace", node, old), f"of {old!r} in node {node!r}") for old in swaps)
    for name in variant.get("prompts", {}):
        yield ("prompts", name), f"of the prompt {name!r}"
