"""A frozen set of overrides."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Annotated, Any, Literal, NoReturn, TypeVar, get_args

from langgraph.pregel import Pregel
from ollama import Options
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from workbench.common.node_path import NodePath
from workbench.errors import WorkbenchError, did_you_mean, in_words
from workbench.variant.application import applied, check_nodes
from workbench.variant.examples import Example, checked

G = TypeVar("G", bound=Pregel[Any, Any, Any, Any])
Think = bool | Literal["low", "medium", "high"]
# Names one override: its field, then its keys there, as in ("replace", node, old).
OverrideKey = tuple[str, ...]

# The client still lists these, and the server no longer reads them.
IGNORED_OPTIONS = frozenset(
    {"mirostat", "mirostat_eta", "mirostat_tau", "tfs_z", "penalize_newline", "numa", "low_vram"}
    | {"f16_kv", "logits_all", "vocab_only", "use_mlock", "embedding_only"}
)
# Ollama ignores an option that it does not know, so a misspelt one would change nothing.
_OPTIONS = [name for name in (*Options.model_fields, "min_p") if name not in IGNORED_OPTIONS]


class _Frozen(dict[str, Any]):
    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A Variant cannot be changed. Make a new one.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return _Frozen, (dict(self),)


class Variant(BaseModel):
    """What to change in a graph without touching its code. `Variant()` changes nothing.

    Args:
        model: A model for every node, or `{node: model}`.
        options: Ollama options for every call, such as `{"temperature": 0.7}`, or
            `{node: options}`. A node's own win over those for every call.
        replace: `{node: {old: new}}` swaps text in the messages that a node sends.
        prompts: `{name: template}`, in Jinja, for Agents and nodes that call `wb.prompt`.
        config: Merged into `configurable`. The shipped pipelines take their limits from it.
        system: `{node: text}` is that node's system message. One is added if it sends none.
        examples: `{node: [(asked, answered), ...]}`, placed after the system message. An example
            may also be a list of messages, with tool calls and their results.
        nearest: `{node: 3}` sends only so many of that node's examples: those most like the
            request, the closest last.
        think: `False`, `True`, `"low"`, `"medium"` or `"high"`, for every node or by node.
        tools: `{name: description}` is what the model is told about a tool.
        context: Merged into the run's `context`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True)

    model: str | dict[str, str] | None = None
    options: dict[str, Any] = {}
    replace: dict[str, dict[str, str]] = {}
    prompts: dict[str, str] = {}
    config: dict[str, Any] = {}
    system: dict[str, str] = {}
    examples: dict[str, tuple[Annotated[Example, BeforeValidator(checked)], ...]] = {}
    nearest: dict[str, Annotated[int, Field(strict=True, gt=0)]] = {}
    think: Think | dict[str, Think] | None = None
    tools: dict[str, str] = {}
    context: dict[str, Any] = {}

    def __init__(self, **overrides: Any) -> None:
        try:
            super().__init__(**overrides)
        except ValidationError as error:
            raise _refusal(error) from None
        for options in (shared_options(self.options), *node_options(self.options).values()):
            _check_options(options)
        if any("" in swaps for swaps in self.replace.values()):
            raise WorkbenchError("Variant(replace=...) needs some text to look for, not ''.")
        for node in self.nearest.keys() - self.examples.keys():
            raise WorkbenchError(
                f"Variant(nearest=...) chooses among the examples of node {node!r}, and it has "
                f"none. Give examples={{{node!r}: [...]}} too."
            )

    @field_validator("*")
    @classmethod
    def _freeze(cls, value: Any) -> Any:
        return _rebuilt(value, _Frozen)

    def overrides(self) -> dict[str, Any]:
        """The arguments that make this Variant, as plain dicts."""
        given = {name: _rebuilt(value, dict) for name, value in self if value or value is False}
        if self.examples:
            given["examples"] = {node: list(each) for node, each in given["examples"].items()}
        return given

    def patch(self, graph: Any) -> str:
        """These overrides as a unified diff of your own files or cells. Nothing is written.

        A copy of the project is patched, and must send the very same requests on stored runs of
        the graph. So a bench that has run it must be open.
        """
        return str(import_module("workbench.improve.patch.placement").patch(self, graph))

    def apply(self, graph: G) -> G:
        """A copy of a compiled graph that runs with these overrides, with no Bench and no store."""
        carrier = applied(graph, self)
        check_nodes(graph, {each.node for each in each_override(self.overrides()) if each.node})
        return carrier

    def __repr__(self) -> str:
        secrets = import_module("workbench.store.encoding.secrets")
        return spelled(secrets.with_settings(self.overrides(), secrets.without_secrets))

    __str__ = __repr__

    def __hash__(self) -> int:
        return hash(frozenset(self.prompts.items()))


def spelled(overrides: Mapping[str, Any]) -> str:
    """The call that makes a Variant. Unlike its repr, this holds any key or password."""
    return f"Variant({', '.join(f'{name}={value!r}' for name, value in overrides.items())})"


def restored(overrides: Mapping[str, Any]) -> Variant:
    """A stored Variant as it was, even with an option that a new one would be refused."""
    rest = Variant(**{name: value for name, value in overrides.items() if name != "options"})
    return rest.model_copy(update={"options": _rebuilt(overrides.get("options", {}), _Frozen)})


def _refusal(error: ValidationError) -> WorkbenchError:
    fault = error.errors()[-1]
    name = str(fault["loc"][0])
    if fault["type"] == "extra_forbidden":
        hint = did_you_mean(name, Variant.model_fields)
        return WorkbenchError(f"A Variant has no {name!r}. {hint}")
    forms = {
        "system": "It takes {node: text}",
        "examples": "It takes {node: [(asked, answered), ...]}, all of them text, or in place of "
        "a pair a list of messages from the user, the assistant and the tools that it called",
        "nearest": "It takes {node: how many}, from 1",
        "think": "It takes False, True, 'low', 'medium' or 'high', or {node: one of these}",
    }
    cause = forms.get(name) or in_words([fault], skip=len(fault["loc"])).rstrip(".")
    return WorkbenchError(f"Variant({name}=...) cannot take {fault['input']!r:.60}: {cause}.")


def _check_options(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if name in IGNORED_OPTIONS:
            raise WorkbenchError(
                f"Ollama no longer reads the option {name!r}, so it would change nothing. "
                "Leave it out."
            )
        if name not in _OPTIONS:
            raise WorkbenchError(f"Ollama has no option {name!r}. {did_you_mean(name, _OPTIONS)}")
        if value is not None and (wanted := _wanted_instead(name, value)):
            raise WorkbenchError(f"The option {name!r} takes {wanted}, not {value!r:.60}.")


def _wanted_instead(name: str, value: Any) -> str | None:
    """A server refuses a value of another type, or ignores it."""
    field = Options.model_fields.get(name)
    kind = get_args(field.annotation)[0] if field else float
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if kind is bool:
        return None if isinstance(value, bool) else "True or False"
    if kind is int:
        return None if is_number and value % 1 == 0 else "a whole number"
    if kind is float:
        return None if is_number and math.isfinite(value) else "a number"
    is_texts = isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)
    return None if is_texts else "a list of texts"


def _rebuilt(value: Any, kind: type) -> Any:
    if type(value) in (dict, _Frozen):
        return kind({key: _rebuilt(item, kind) for key, item in value.items()})
    if type(value) in (tuple, list):
        return type(value)(_rebuilt(item, kind) for item in value)
    return value


def shared_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The part of `Variant.options` that is for every call."""
    return {name: value for name, value in options.items() if not isinstance(value, dict)}


def node_options(options: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The part of `Variant.options` that is by node. No option's own value is a dict."""
    return {node: value for node, value in options.items() if isinstance(value, dict)}


def for_node(by_node: Mapping[str, Any], node: str) -> list[str]:
    """The keys that name `node`, the closest first: its path, its name, a graph around it."""
    return [name for name in NodePath(node).aliases if name in by_node]


@dataclass(frozen=True)
class Override:
    """One thing that a Variant changes in model calls. A call lists the keys of those it used."""

    key: OverrideKey
    words: str  # follows "its override"
    node: str | None = None  # the node that it is for, if it is for one


def each_override(overrides: Mapping[str, Any]) -> Iterator[Override]:
    """Those in `Variant.overrides()`, except `config` and `context`, whose use cannot be seen.

    `nearest` counts as a part of its examples.
    """
    for name, value in overrides.items():
        if name == "options":
            if shared := shared_options(value):
                yield Override((name,), f"options={shared!r}")
            for node in node_options(value):
                yield Override((name, node), f"of the options for node {node!r}", node)
        elif name == "replace":
            for node, swaps in value.items():
                for old in swaps:
                    yield Override((name, node, old), f"of {old!r} in node {node!r}", node)
        elif name in ("prompts", "tools"):
            for key in value:
                yield Override((name, key), f"of the {name.removesuffix('s')} {key!r}")
        elif name in ("config", "context", "nearest"):
            continue
        elif isinstance(value, dict):
            what = {"system": "system message", "think": "thinking"}.get(name, name)
            for node in value:
                yield Override((name, node), f"of the {what} for node {node!r}", node)
        else:
            yield Override((name,), f"{name}={value!r}")


def unused(overrides: Mapping[str, Any], used: Collection[OverrideKey]) -> list[str]:
    """In words, the overrides that never took effect."""
    return [each.words for each in each_override(overrides) if each.key not in used]
