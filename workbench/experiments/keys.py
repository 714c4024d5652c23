"""Short names for values, which are the same in every process."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from workbench.models.request import key_of
from workbench.store.records import CallRecord

# What a request, a message or a tool call carries for the server's books. No model reads it.
_TAGS = ("id", "tool_call_id", "user", "metadata", "safety_identifier", "prompt_cache_key")
_SPACE_BESIDE_A_SIGN = re.compile(r" (?=\W)|(?<=\W) ")


def asked_key(calls: Iterable[CallRecord]) -> str | None:
    """Equal for runs that asked their models the same things. None if there were no calls."""
    requests = {key_of([_words(call.request)]) for call in calls}
    return key_of(sorted(requests)) if requests else None


def _words(part: Any) -> Any:
    """A request or a part of one, without letter case, spacing and tags."""
    if isinstance(part, dict):
        tags = _TAGS if part.keys() & {"model", "role", "function"} else ()
        return {name: _words(part[name]) for name in sorted(part) if name not in tags}
    if isinstance(part, list):
        return [_words(item) for item in part]
    return _SPACE_BESIDE_A_SIGN.sub("", folded(part)) if isinstance(part, str) else part


def folded(text: str) -> str:
    """A text without its letter case, its spacing and the way that its letters are composed."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def pieces_of_evidence(
    input_keys: Sequence[str], asked: Mapping[int, Sequence[str | None]]
) -> dict[str, str]:
    """For each input, the first one that is the same evidence: it caused the same requests.

    `asked` has the `asked_key` of each variant, by case. An input that was not seen to cause
    any request stands for itself.
    """
    first_to_ask: dict[tuple[str | None, ...], str] = {}
    pieces: dict[str, str] = {}
    for case, key in enumerate(input_keys):
        if key not in pieces:
            requests = tuple(asked.get(case, ()))
            pieces[key] = first_to_ask.setdefault(requests, key) if any(requests) else key
    return pieces
