"""A run that came from someone else's file. Its settings may not say where anything is sent.

The user's graph would bring the user's keys to that place.
"""

import re
import unicodedata
from enum import Enum
from typing import Any
from urllib.parse import unquote

from workbench.store.encoding.codec import Lost
from workbench.store.encoding.nested import Names, map_leaves

PART = "foreign"  # of the setup of such a run and its forks: the Variant that came with it
ADDRESS = "server's address from someone else's file"  # the kind of a `Lost` that stands for one

_NAME = re.compile(
    r"url|uri\b|host|endpoint|base\b|server|proxy|proxies|domain|dsn|port\b(?<![a-z]port)|provider",
    re.IGNORECASE,
)
_TEXT = re.compile(
    r"//|\\\\|localhost|\w[.。][^\W\d]{2}|\d\.\d+\.\d|[a-z\]]:\d{2,5}\b|\[[\da-f]*:", re.IGNORECASE
)


def without_addresses(settings: Any, lost: list[str] | None = None) -> Any:
    """With a `Lost` for whatever could name a machine. Its kind is added to `lost`."""

    def change(leaf: Any, names: Names) -> Any:
        if leaf is None or isinstance(leaf, bool | float | Enum | Lost):
            return leaf
        text = unicodedata.normalize("NFKC", unquote(" ".join([*names, str(leaf)])))
        if not _TEXT.search(text) and not any(map(_NAME.search, names)):
            return leaf
        if lost is not None:
            lost.append(ADDRESS)
        return Lost(ADDRESS)

    return map_leaves(settings, change)
