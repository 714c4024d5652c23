"""Names the timestamp or id that made a request new, and so kept it from the cache."""

import json
import re

from workbench.models.protocols.base import Json
from workbench.models.request import messages_of
from workbench.models.scope import NodeScope

VOLATILE = re.compile(
    r"""
      [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}                    # a UUID
    | (?:\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d(?::\d\d(?:\.\d+)?)?         # a time, with its date
    | \d{4}-\d\d-\d\d                                                # a date
    | \b1\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b                             # a Unix time
    | \b[0-9a-f]{16,}\b | \b0x[0-9a-f]{8,}\b                         # a hash, an address
    """,
    re.VERBOSE | re.IGNORECASE,
)


def explanation(scope: NodeScope, request: Json, own_key: str) -> str | None:
    """If an earlier run made this call but for such a value, a warning that names it."""
    calls = scope.run.gateway.store.calls
    for run in scope.run.earlier_runs():
        for call in calls.of(run, step=scope.step, node=scope.node):
            node_asks_the_same = own_key == (call.details.get("own_key") or call.key)
            if node_asks_the_same or call.details.get("lane") != scope.lane:
                continue
            if change := only_change(call.request, request):
                return (
                    f"The prompt of node {scope.node!r} has {change[1]!r} where an earlier run had "
                    f"{change[0]!r}, and is otherwise the same. A timestamp or id that is new in "
                    "every run defeats the cache. Leave it out, or pass it in with the input."
                )
    return None


def only_change(before: Json, after: Json) -> tuple[str, str] | None:
    """The old and the new value, if the prompts differ in timestamps and ids alone."""
    old, new = (json.dumps(messages_of(each), ensure_ascii=False) for each in (before, after))
    if old == new or VOLATILE.sub("", old) != VOLATILE.sub("", new):
        return None
    pairs = zip(VOLATILE.findall(old), VOLATILE.findall(new), strict=False)
    return next(((was, now) for was, now in pairs if was != now), None)
