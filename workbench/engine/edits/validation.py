"""Checking a value against the type that a graph declares for it."""

import dataclasses
import types
import typing
from collections import abc
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_args, get_origin

import typing_extensions
from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.graph.message import add_messages
from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from workbench.errors import WorkbenchError, did_you_mean, in_words
from workbench.history.channels import TRANSCRIPT
from workbench.history.history import History
from workbench.history.structure import Graph, type_name

_REQUESTS = ("topic", "task", "request", "text", "question", "messages")


def hints(schema: Any) -> dict[str, Any]:
    """The fields of a TypedDict, dataclass or pydantic model, with their types."""
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return {name: field.annotation for name, field in schema.model_fields.items()}
    with suppress(NameError, TypeError):
        return typing.get_type_hints(schema)
    return {}


def input_fields(graph: Any) -> dict[str, Any] | None:
    """What a graph takes, with the types. None if its input is not made of fields."""
    builder = getattr(graph, "builder", None)
    if builder is None or "__root__" in builder.channels:
        return None
    declared = hints(builder.input_schema)
    return {
        name: declared.get(name, channel.ValueType)
        for name, channel in builder.schemas[builder.input_schema].items()
        if hasattr(channel, "ValueType")
    }


def required_fields(graph: Any) -> set[str]:
    schema = graph.builder.input_schema
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return {name for name, field in schema.model_fields.items() if field.is_required()}
    if schema is graph.builder.state_schema:  # Most of its fields are for the nodes to write.
        return set()
    if dataclasses.is_dataclass(schema):
        absent = dataclasses.MISSING
        return {
            f.name for f in dataclasses.fields(schema) if f.default is f.default_factory is absent
        }
    return set(schema.__required_keys__) if typing_extensions.is_typeddict(schema) else set()


def checked_fields(
    graph: Graph, values: object, history: History, state: Mapping[str, Any]
) -> dict[str, Any]:
    """An edit's values, as the graph's fields take them."""
    if not isinstance(values, Mapping):
        raise WorkbenchError('An edit is a dict, such as {"topic": "coal"}.')
    for name in values:
        history.structure.check_field(name, " Nothing was changed.")
    dumps = history.values.codec.dumps
    checked = {}
    for name, value in values.items():
        unchanged = name in state and dumps(value) == dumps(state[name])
        checked[name] = value if unchanged else _checked_field(graph, name, value, state.get(name))
    _check_model(graph, state, checked)
    return checked


def _checked_field(graph: Graph, name: str, value: Any, current: Any) -> Any:
    channel: Any = graph.channels[name]
    merges_messages = _merges_messages(channel)
    holds_messages = isinstance(current, list) and any(
        isinstance(item, BaseMessage) for item in current
    )
    if not (merges_messages or holds_messages or _names_messages(channel.ValueType)):
        return conform(name, value, channel.ValueType)
    try:
        if isinstance(value, list):
            return add_messages([], value) if merges_messages else convert_to_messages(value)
        cause = f"got {type(value).__name__}"
    except (ValueError, NotImplementedError, KeyError, TypeError) as error:
        cause = str(error).splitlines()[0]
    raise WorkbenchError(f"Field {name!r} takes a list of messages: {cause}. Nothing was changed.")


def _merges_messages(channel: Any) -> bool:
    """Whether its reducer is one of LangGraph's for messages, with or without options."""
    reducer = getattr(channel, "operator", None) or getattr(channel, "reducer", None)
    home = getattr(getattr(reducer, "func", reducer), "__module__", None)
    return home == add_messages.__module__ or isinstance(channel, TRANSCRIPT)


def _names_messages(kind: Any) -> bool:
    """Whether it declares nothing but messages, as `list[AnyMessage]` does."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (typing.Annotated, typing.Required, typing.NotRequired):
        return _names_messages(parts[0])
    return origin in (list, abc.Sequence) and any(map(_is_message_type, parts))


def _is_message_type(kind: Any) -> bool:
    if get_origin(kind) is typing.Annotated:
        return _is_message_type(get_args(kind)[0])
    if get_origin(kind) in (typing.Union, types.UnionType):
        return all(map(_is_message_type, get_args(kind)))
    return isinstance(kind, type) and issubclass(kind, BaseMessage)


def _check_model(graph: Graph, state: Mapping[str, Any], values: Mapping[str, Any]) -> None:
    """A pydantic state has validators of its own, which may look at several fields."""
    schema = getattr(getattr(graph, "builder", None), "state_schema", None)
    if not (isinstance(schema, type) and issubclass(schema, BaseModel)):
        return
    try:
        schema.model_validate({**state, **values}, by_name=True)
    except ValidationError as error:
        if faults := [each for each in error.errors() if each["type"] != "missing"]:
            reason = in_words(faults)
            raise WorkbenchError(f"The edit is not valid: {reason} Nothing was changed.") from None


def checked_payload(graph: Any, node: str, payload: Any, old: Any) -> Any:
    """A Send's new payload, of the same kind as the `old` one."""
    if isinstance(old, BaseModel):
        return conform(node, payload, type(old))
    if not isinstance(old, dict):
        return payload
    payload = conform(node, payload, dict)
    kinds = {**dict.fromkeys(old, Any), **hints(graph.builder.nodes[node].input_schema)}
    for key in payload:
        if key not in kinds:
            raise WorkbenchError(f"The payload has no field {key!r}. {did_you_mean(key, kinds)}")
    return {key: conform(key, value, kinds[key]) for key, value in payload.items()}


def conform(name: str, value: Any, kind: Any) -> Any:
    """`value`, if it is a `kind`. JSON that spells one, such as a dict for a model, becomes one.

    The parts of it that fit already keep their values and their types.
    """
    try:
        return _fitted(value, kind)
    except ValidationError as error:
        fault = error.errors()[0]
        inside = "".join(f"[{part!r}]" for part in fault["loc"][1:])
        where = f" (at {inside})" if inside and get_origin(kind) in (list, dict) else ""
        raise WorkbenchError(
            f"Field {name!r} takes {type_name(kind)}, and got {value!r:.60}{where}: "
            f"{fault['msg']}. Nothing was changed."
        ) from None


def _fitted(value: Any, kind: Any) -> Any:
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(
            typing.cast(Any, tuple)[_checkable(kind)],
            config=ConfigDict(arbitrary_types_allowed=True),
        )
        validated = adapter.validate_python((value,), strict=True)[0]
    except (PydanticUserError, NameError, TypeError):  # a type that cannot be checked
        return value
    except ValidationError:
        with suppress(ValueError, TypeError):
            rebuilt = _fitted_by_parts(value, kind)
            adapter.validate_python((rebuilt,), strict=True)
            return rebuilt
        with suppress(ValueError, TypeError):
            spelt = TypeAdapter(Any).dump_json([value], fallback=_refuse)
            return adapter.validate_json(spelt, strict=True)[0]
        raise
    return _with_models(value, validated)


def _with_models(value: Any, validated: Any) -> Any:
    """Even strict validation reads a dict as a model. Take that from it, and no other change."""
    if isinstance(value, dict) and isinstance(validated, BaseModel):
        return validated
    if type(value) in (list, tuple) and type(validated) is type(value):
        return type(value)(map(_with_models, value, validated))
    if type(value) is dict and isinstance(validated, dict):
        return {key: _with_models(item, validated.get(key)) for key, item in value.items()}
    return value


def _fitted_by_parts(value: Any, kind: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (typing.Annotated, typing.Required, typing.NotRequired):
        return _fitted(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        for alternative in arguments:
            with suppress(ValidationError):
                return _fitted(value, alternative)
    elif isinstance(value, list) and origin in (list, abc.Sequence):
        return [_fitted(item, arguments[0]) for item in value]
    elif isinstance(value, dict) and origin in (dict, abc.Mapping):
        return {_fitted(k, arguments[0]): _fitted(v, arguments[1]) for k, v in value.items()}
    elif isinstance(value, dict) and (declared := hints(kind)):
        fields = {key: _fitted(item, declared.get(key, Any)) for key, item in value.items()}
        if issubclass(kind, BaseModel):
            return kind.model_validate(fields)
        is_dataclass = bool(dataclasses.is_dataclass(kind))
        return kind(**fields) if is_dataclass else fields
    return value


def _refuse(value: Any) -> None:
    raise TypeError


def _checkable(kind: Any, depth: int = 0) -> Any:
    """Before Python 3.12, pydantic checks only the TypedDict of `typing_extensions`."""
    origin = get_origin(kind)
    if depth > 8:
        return Any
    if origin in (typing.Required, typing.NotRequired):
        return _checkable(get_args(kind)[0], depth)
    if typing_extensions.is_typeddict(kind):
        fields = {name: _checkable(each, depth + 1) for name, each in hints(kind).items()}
        for name in kind.__optional_keys__ & fields.keys():
            fields[name] = typing.NotRequired[fields[name]]
        twin = typing.cast(Any, typing_extensions.TypedDict)(kind.__name__, fields)
        twin.__pydantic_config__ = ConfigDict(extra="allow", arbitrary_types_allowed=True)
        return twin
    if origin is None or origin in (typing.Literal, typing.Annotated):
        return kind
    parts = tuple(_checkable(each, depth + 1) for each in get_args(kind))
    return typing.Union[parts] if origin is types.UnionType else origin[parts]  # noqa: UP007


def as_input(graph: Graph, text: str) -> Any:
    """`text` in the field that holds the graph's request."""
    if not (fields := input_fields(graph)):
        return text
    field = next((name for name in _REQUESTS if name in fields), next(iter(fields)))
    return {field: [{"role": "user", "content": text}] if field == "messages" else text}
