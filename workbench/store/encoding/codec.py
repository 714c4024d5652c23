"""Python values as JSON, and back, exactly.

Anything that JSON lacks is `{"$": tag, "v": parts}`. Decoding never imports a module or calls a
constructor that the data names, so a stranger's store cannot run code.
"""

import dataclasses
import json
import sys
from contextlib import suppress
from enum import Enum
from typing import Any, get_args, get_type_hints
from uuid import uuid4
from weakref import WeakValueDictionary

from langchain_core.runnables import Runnable
from pydantic import BaseModel

from workbench.store.encoding import secrets
from workbench.store.encoding.forms import FORMS, form_of
from workbench.store.encoding.nested import Leaf

_PLAIN = frozenset({str, float, bool, type(None)})
SECRET = "key or password"  # the kind of a `Lost` that stands for one
LONGEST_INT_BITS = 1_000  # Python may refuse to write or read a longer one as decimal digits.
_as_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

# Loading a project takes its earlier modules out of `sys.modules`, and their classes live on.
_stored = WeakValueDictionary[str, type]()


@dataclasses.dataclass(frozen=True)
class Lost(Leaf):
    """Stands for a value that could not be stored, and whose process has ended."""

    kind: str
    token: str = ""

    def __repr__(self) -> str:
        return f"<{self.kind}, which could not be stored>"


@dataclasses.dataclass(frozen=True)
class Untracked:
    """A value that its graph does not want stored. It is kept in memory alone."""

    value: Any


class Codec:
    """One per run, because it keeps that run's unstorable values and local classes alive."""

    def __init__(self, parent: "Codec | None" = None) -> None:
        self.live: dict[str, Any] = dict(parent.live) if parent else {}
        self.classes: dict[str, type] = dict(parent.classes) if parent else {}
        self.secrets: dict[str, Any] = {}  # those of its store, which `Values` puts here
        self.salt: str = parent.salt if parent else uuid4().hex[:8]

    def dumps(self, value: Any, unstored: list[str] | None = None) -> str:
        """Names of the types that had to stay in memory are added to `unstored`."""
        unstored = [] if unstored is None else unstored
        try:
            tree = self._encode(value, unstored)
        except RecursionError:  # It contains itself.
            tree = self._keep(value, unstored)
        return _as_json(tree)

    def loads(self, text: str | bytes, lost: list[str] | None = None) -> Any:
        """Names of the types that could not be brought back are added to `lost`."""
        lost = [] if lost is None else lost
        return json.loads(text, object_hook=lambda d: self._decode(d, lost) if "$" in d else d)

    def learn(self, annotation: Any, seen: set[type] | None = None) -> None:
        """Note the classes in a type, so that local and redefined ones can be found."""
        seen = set() if seen is None else seen
        parts = list(get_args(annotation))
        if isinstance(annotation, type) and annotation not in seen:
            seen.add(annotation)
            self.classes[_name(annotation)] = annotation
            if issubclass(annotation, BaseModel):
                parts += [field.annotation for field in annotation.model_fields.values()]
            else:
                with suppress(NameError, TypeError):
                    parts += get_type_hints(annotation).values()
        for part in parts:
            self.learn(part, seen)

    def _encode(self, value: Any, unstored: list[str]) -> Any:
        kind = type(value)
        if kind in _PLAIN or (kind is int and value.bit_length() < LONGEST_INT_BITS):
            return value
        if kind is list:
            return [v if type(v) in _PLAIN else self._encode(v, unstored) for v in value]
        if kind is dict and "$" not in value and all(type(key) is str for key in value):
            return {
                k: v if type(v) in _PLAIN else self._encode(v, unstored) for k, v in value.items()
            }
        if kind is Lost:
            return {"$": "live", "v": [value.kind, value.token]}
        if kind is Untracked:
            return self._keep(value.value, [])
        try:
            form = form_of(value)
            state = None if form else _state(value)
        except (ValueError, TypeError):  # an exotic array or index, or an unprintable error
            return self._keep(value, unstored)
        if form:
            return {"$": form[0], "v": self._encode(form[1], unstored)}
        if state is None:
            return self._keep(value, unstored)
        self.classes[_name(kind)] = kind
        if "<locals>" not in kind.__qualname__:
            _stored[_name(kind)] = kind
        return {"$": "object", "v": [_name(kind), *self._encode(state, unstored)]}

    def _keep(self, value: Any, unstored: list[str]) -> dict[str, Any]:
        token = f"{self.salt}{id(value):x}"
        self.live[token] = value
        unstored.append(type(value).__name__)
        return {"$": "live", "v": [type(value).__name__, token]}

    def _decode(self, tagged: dict[str, Any], lost: list[str]) -> Any:
        tag, parts = tagged["$"], tagged["v"]
        if tag == "live":
            kept = self.secrets if parts[0] == SECRET else self.live
            if parts[1] not in kept:
                lost.append(parts[0])
            return kept.get(parts[1], Lost(*parts))
        if tag != "object":
            return FORMS[tag](parts)
        name, family, fields, *rest = parts
        kind = self._find(name)
        if kind is not None and _family(kind) == family:
            with suppress(TypeError, ValueError, AttributeError):  # The class has changed.
                return _rebuild(kind, family, fields, *rest)
        lost.append(name.rpartition(":")[2])
        return fields

    def _find(self, name: str) -> type | None:
        if name in self.classes:
            return self.classes[name]
        module, _, path = name.partition(":")
        found: Any = sys.modules.get(module)
        for part in path.split("."):
            found = getattr(found, "__dict__", {}).get(part)  # getattr could import lazily
        return found if isinstance(found, type) else _stored.get(name)


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _family(kind: type) -> str | None:
    """The kinds of class whose instances are nothing but data."""
    if issubclass(kind, Runnable) or hasattr(kind, "__del__"):
        return None
    for family, base in (("model", BaseModel), ("enum", Enum), ("error", BaseException)):
        if issubclass(kind, base):
            return family
    if dataclasses.is_dataclass(kind):
        return "dataclass"
    return "record" if issubclass(kind, tuple) and hasattr(kind, "_fields") else None


def _state(value: Any) -> list[Any] | None:
    match family := _family(type(value)):
        case "model":
            hidden = [value.__pydantic_extra__, value.__pydantic_private__]
            return [family, vars(value), sorted(value.model_fields_set), *hidden]
        case "dataclass":
            names = [f.name for f in dataclasses.fields(value) if hasattr(value, f.name)]
            return [family, {n: getattr(value, n) for n in names} | getattr(value, "__dict__", {})]
        case "enum":
            return [family, value.value]
        case "error":
            secrets.learn(str(value))
            simple = {k: v for k, v in vars(value).items() if type(v) in {*_PLAIN, int, list, dict}}
            return [family, str(value), _builtin(type(value)).__reduce__(value)[1], simple]
        case "record":
            return [family, value._asdict()]
    return None


def _builtin(error: type) -> Any:
    return next(kind for kind in error.__mro__ if kind.__module__ == "builtins")


def _rebuild(kind: Any, family: str, fields: Any, *rest: Any) -> Any:
    if family == "enum":
        return kind(fields)
    if family == "record":
        return tuple.__new__(kind, fields.values())
    if family == "error":
        arguments, attributes = rest or ([fields], {})
        _builtin(kind).__init__(value := _builtin(kind).__new__(kind, *arguments), *arguments)
        vars(value).update(attributes)
        return value
    value = object.__new__(kind)
    if family == "model":
        defaults = {
            name: field.get_default(call_default_factory=True, validated_data=fields)
            for name, field in kind.model_fields.items()
            if name not in fields and not field.is_required()
        }
        fields = {
            "__dict__": fields | defaults,
            "__pydantic_fields_set__": set(rest[0]),
            "__pydantic_extra__": rest[1],
            "__pydantic_private__": rest[2],
        }
    for name, item in fields.items():
        object.__setattr__(value, name, item)
    return value
