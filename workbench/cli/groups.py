"""Options that several commands share are declared once, as the fields of a dataclass."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer must see it, with a dataclass's fields in place of its parameter."""
    options, groups = list[inspect.Parameter](), dict[str, Any]()
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            options += inspect.signature(groups[name]).parameters.values()
        else:
            options.append(parameter)

    @wraps(command)
    def gathering(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(*(given.pop(each) for each in inspect.signature(group).parameters))
        command(**given)

    named = [each.replace(kind=each.KEYWORD_ONLY) for each in options]
    vars(gathering)["__signature__"] = inspect.Signature(named)
    gathering.__annotations__ = {each.name: each.annotation for each in options}
    return gathering
