"""Documents enter a prompt as data. This lowers the risk that one gives orders, and no more."""

import re
from dataclasses import fields, is_dataclass, replace
from typing import Any

from pydantic import BaseModel

from workbench.agents.text import sentences
from workbench.agents.work import guarded, setting

_START = r"(?:^|[.!?] )\W*(?:(?:please|now|instead),? )?"
_DROP = r"(?:ignore|disregard|forget|override)"
# Each must be aimed at a model: people also forget passwords, and mills ignore rules.
_ORDER = re.compile(
    rf"\b{_DROP} (?:\w+ ){{0,2}}(?:all|any|your|previous|prior|earlier|above|preceding|system)"
    r" (?:\w+ ){0,2}(?:instructions?|prompts?)\b"
    rf"|\b{_DROP} (?:\w+ ){{0,2}}(?:your|previous|prior|above) (?:rules|directions)\b"
    rf"|{_START}{_DROP} (?:(?:all|the|these|everything|of) )*"
    r"(?:instructions?\b|prompts?\b|rules\b|above(?:\W*$|[,.]| and\b))"
    r"|\byou (?:are now (?:an?|the|in \w+ mode|DAN)|must now)\b|\bsystem prompt\b"
    r"|\b(?:new|updated) instructions?\s*:|<\|im_\w+\|>|\[/?INST\]"
    r"|^\W*(?:system|assistant)\s*:.*\b(?:your?|ignore|reply|respond|say|output|write|reveal)\b"
    r"|\b(?:AI|assistant|language model|LLM)s?\b.{0,30}\b(?:must|should) (?:say|write|reply|report)"
    rf"|{_START}(?:(?:reply|respond|answer|say) (?:only|with|that)|output only) "
    r"|(?<!不[得要能])(?:忽略|无视|忘记|忘掉)[^，。]{0,3}"
    r"(?:之前|以上|上述|上面|前面|先前|所有|全部|一切|原有|你的)[^，。]{0,8}(?:指令|指示|提示|规则|要求)"
    r"|(?:忽略|无视)[^，。]{0,6}指令|你现在是|系统提示词|新的?指令[:：]",
    re.IGNORECASE,
)


def is_order(text: str) -> bool:
    return bool(_ORDER.search(text))


def cleaned(text: str, source: str = "a document") -> str:
    """Without its instruction-like sentences, each of which is noted."""
    if not setting("clean_documents"):
        return text
    lines: list[str] = []
    for line in text.split("\n"):
        if lines and not is_order(line) and is_order(f"{lines[-1]} {line}"):  # It was wrapped.
            line = f"{lines.pop()} {line}"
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
        if isinstance(item, BaseModel):
            return item.model_copy(update=visit(dict(item)))
        if is_dataclass(item) and not isinstance(item, type):
            return replace(
                item, **visit({f.name: getattr(item, f.name) for f in fields(item) if f.init})
            )
        return cleaned(item, source) if isinstance(item, str) else item

    value = visit(value)
    return Documents(value) if isinstance(value, list) else delimited(str(value))
