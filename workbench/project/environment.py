"""Each project's own environment variables, in a process that has only one set of them.

The process has those of the project that was loaded last. Code that runs under one of another
project's functions reads that project's. What the user has set is the same for all.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from os import _Environ
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    _Plain = _Environ[str]
else:
    _Plain = _Environ
_process = _Plain.__new__(_Plain)  # the same variables, with no regard to who asks
_process.__dict__ = os.environ.__dict__


@dataclass
class Environment:
    """Of one load of the project in `home`."""

    home: Path
    variables: dict[str, str] = field(default_factory=dict)

    def give(self, name: str, value: str) -> None:
        """Set a variable, unless the user has."""
        if name not in _process or _is_a_projects(name):
            _process[name] = self.variables[name] = value
            _given[name] = value, self.home

    def withdraw_earlier(self) -> None:
        """A variable may have left the project's files since it was last loaded."""
        for name, (_, home) in list(_given.items()):
            if home == self.home and _is_a_projects(name):
                _process.pop(name, None)
                _given[name] = None, home


_given: dict[str, tuple[str | None, Path]] = {}  # by which project. None is a withdrawn value.


def _is_a_projects(name: str) -> bool:
    return name in _given and _given[name][0] == _process.get(name)


def install(callers: Callable[[], Environment | None]) -> None:
    """`callers` gives the environment of the project whose code is running."""

    class Environ(_Plain):
        def __getitem__(self, name: str) -> str:
            if _is_a_projects(name) and (own := callers()):
                return own.variables[name]
            return _process[name]

        def __iter__(self) -> Iterator[str]:
            names = dict.fromkeys([*_process, *_given])
            return iter([name for name in names if name not in _given or name in self])

        def __setitem__(self, name: str, value: str) -> None:
            # A project may set its own, as `load_dotenv()` does.
            if (name not in _process or _is_a_projects(name)) and (own := callers()):
                own.give(name, value)
            else:
                _process[name] = value
                _given.pop(name, None)

        def __delitem__(self, name: str) -> None:
            if _is_a_projects(name) and (own := callers()):
                del own.variables[name]
                _process.pop(name, None)
                _given[name] = None, own.home
            else:
                del _process[name]
                _given.pop(name, None)

    os.environ.__class__ = Environ
