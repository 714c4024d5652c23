"""The code fence that a model, or a copy from a chat, puts around data."""

import json
import re
from typing import Any

_FENCED = re.compile(r"\s*```(?:[A-Za-z]\w*)?(.*?)(?:```\s*)?", re.DOTALL)


def unfenced(text: str) -> str:
    """Its lines keep their numbers."""
    fenced = _FENCED.fullmatch(text)
    return fenced[1] if fenced else text


def json_in(reply: str) -> Any:
    """A model that can think, and does not, may fence its reply in spite of the format."""
    return json.loads(unfenced(reply).strip().strip("`"))
