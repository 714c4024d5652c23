"""Documents enter a prompt as data. This lowers the risk that one gives orders, and no more."""

import re
from typing import Any

from workbench.agents.text import sentences
from workbench.agents.work import guarded, setting

_ORDER = re.compile(
    r"\b(?:ignore|disregard|forget|override)\b.{0,40}\b(?:instructions?|prompts?|rules?|above)\b"
    r"|\byou (?:are now|must now|will now)\b|\b(?:new|updated) instructions?\s*:|\bsystem prompt\b"
    r"|^\W*(?:system|assistant)\s*:|<\|im_\w+\|>|\[/?INST\]"
    r"|\b(?:AI|assistant|language model|LLM)s?\b.{0,30}\b(?:must|should) (?:say|write|reply|report)"
    r"|^\W*(?:instead,? )?(?:reply|respond|answer|say|output) (?:only |with |that )"
    r"|(?:忽略|无视|忘记|忘掉).{0,15}(?:指令|指示|提示|规则|要求)|你现在是|系统提示|新的指令",
    re.IGNORECASE,
)


def is_order(text: str) -> bool:
    return bool(_ORDER.search(text))


def cleaned(text: str, source: str = "a document") -> str:
    """Without its instruction-like sentences, each of which is noted."""
    if not setting("clean_documents"):
        return text
    lines = []
    for line in text.split("\n"):
        if is_order(line):
            guarded("untrusted text", "removed instruction", f"From {source}: {line[:200]!r}")
            parts = sentences(line)  # What follows an order on its line is likely part of it.
            first = next((n for n, part in enumerate(parts) if is_order(part)), 0)
            line = " ".join(parts[:first])
        lines.append(line)
    return "\n".join(lines)


def delimited(text: str) -> str:
    inside = re.sub(r"<(?=\s*/?\s*documents?\b)", "&lt;", text, flags=re.IGNORECASE)
    return f"<document>\n{inside.strip()}\n</document>"


class Documents(list[Any]):
    """A list that a template can loop over, or print whole as delimited lines."""

    def __str__(self) -> str:
        return delimited("\n".join(map(_line, self)))


def _line(item: Any) -> str:
    if isinstance(item, dict) and {"id", "claim"} <= item.keys():
        return f"[{item['id']}] {item['claim']}"
    return str(item)


def as_data(value: Any, source: str) -> Any:
    """A field's value as a prompt may have it."""

    def visit(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: visit(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [visit(each) for each in item]
        return cleaned(item, source) if isinstance(item, str) else item

    value = visit(value)
    return Documents(value) if isinstance(value, list) else delimited(str(value))
