"""When two tool calls are the same: by the value of their arguments, and the code of their tool.

Stored tool results are found by these keys, so their bytes must not change. That is why this is not
`value_key`, which also tells 7 from 7.0 and cannot compare objects that are not storable.
"""

import inspect
import json
import uuid
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import BaseMessage

from workbench.models.request import key_of
from workbench.store.encoding.codec import Codec
from workbench.store.encoding.fingerprint import comparable

_SCALARS = (str, bytes, int, float, type(None))
_instances = WeakKeyDictionary[Any, str]()


def arguments_key(value: Any) -> str:
    """Equal values give equal text, whatever the order of their keys and the ids of messages."""
    return json.dumps(_in_order(value, ()))


def _in_order(item: Any, around: tuple[int, ...]) -> Any:
    if isinstance(item, _SCALARS):
        return repr(int(item) if isinstance(item, float) and item.is_integer() else item)
    if id(item) in around:
        return "itself"
    around = (*around, id(item))
    if isinstance(item, dict):
        pairs = ([repr(key), _in_order(each, around)] for key, each in item.items())
        return sorted(pairs, key=str)
    if isinstance(item, set | frozenset):
        return sorted((_in_order(each, around) for each in item), key=str)
    if isinstance(item, list | tuple):
        return [_in_order(each, around) for each in item]
    if isinstance(item, BaseMessage):
        return _in_order(comparable(item), around)
    stored = Codec().dumps(item, unstored := list[str]())
    if not unstored:
        return stored
    if inspect.isroutine(item) or inspect.isclass(item) or not hasattr(item, "__dict__"):
        return repr(item)
    return [type(item).__qualname__, _in_order(vars(item), around)]


def code_key(function: Any) -> str:
    """It changes when the function's own body does, and not with its comments or its place."""
    function = inspect.unwrap(getattr(function, "func", function))
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return key_of(_parts(code)) if code else ""


def _parts(code: CodeType) -> list[Any]:
    constants = [
        _parts(each) if isinstance(each, CodeType) else _in_order(each, ())
        for each in code.co_consts
    ]
    return [code.co_code.hex(), code.co_names, constants]


def instance_key(function: Any) -> str:
    """The same for one function object, in this process. Any other gets its own."""
    fresh = uuid.uuid4().hex[:12]
    return _instances.setdefault(function, fresh) if inspect.isfunction(function) else fresh
