"""Checking a value against the type that a graph declares for it."""

import dataclasses
import types
import typing
from contextlib import suppress
from typing import Any, get_args, get_origin

import typing_extensions
from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from workbench.errors import WorkbenchError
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


def conform(name: str, value: Any, kind: Any) -> Any:
    """`value`, if it is a `kind`. JSON that spells one, such as a dict for a model, becomes one."""
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(
            typing.cast(Any, tuple)[_checkable(kind)],
            config=ConfigDict(arbitrary_types_allowed=True),
        )
        adapter.validate_python((value,), strict=True)
    except (PydanticUserError, NameError, TypeError):  # a type that cannot be checked
        return value
    except ValidationError as error:
        with suppress(ValueError, TypeError):
            spelt = TypeAdapter(Any).dump_json([value], fallback=_refuse)
            return adapter.validate_json(spelt, strict=True)[0]
        fault = error.errors()[0]
        inside = (
            "".join(f"[{part!r}]" for part in fault["loc"][1:])
            if get_origin(kind) in (list, dict)
            else ""
        )
        raise WorkbenchError(
            f"Field {name!r} takes {type_name(kind)}, and got {value!r:.60}"
            f"{f' (at {inside})' if inside else ''}: {fault['msg']}. Nothing was changed."
        ) from None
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
