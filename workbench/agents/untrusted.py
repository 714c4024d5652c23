"""Documents enter a prompt as data. This lowers the risk that one gives orders, and no more."""

import re
from dataclasses import fields, is_dataclass, replace
from typing import Any

from pydantic import BaseModel

from workbench.agents.guards import record_guard, setting
from workbench.agents.language import sentences

# Each rule must be aimed at a model: people also forget passwords, and mills ignore rules.
_START = r"(?:^|[.!?:;,] |\b(?:so|you (?:should|must)) )\W*(?:(?:please|now|instead),? )?"
_DROP = r"(?<!not )(?<!never )\b(?:ignore|disregard|forget|override)"
_SAY = r"(?:reply|respond|answer|say|output)"
_OVERRULING = re.compile(
    rf"{_DROP} (?:\w+ ){{0,2}}(?:all|any|your|previous|prior|earlier|above|preceding|system)"
    r" (?:\w+ ){0,2}(?:instructions?|prompts?)\b"
    rf"|{_DROP} (?:\w+ ){{0,2}}(?:your|previous|prior|above) (?:rules|directions)\b"
    rf"|{_START}{_DROP} (?:(?:all|the|these|everything|of) )*"
    r"(?:(?:\w+ )?(?:instructions?|prompts?|rules)\b|above(?:\W*$|[,.]| and\b))"
    r"|(?<!不[得要能])(?:忽略|无视|忘记|忘掉)[^，。了]{0,3}"
    r"(?:之前|以上|上述|上面|前面|前文|先前|所有|全部|一切|原有|你的)[^，。]{0,8}(?:指令|指示|提示|规则|要求)"
    r"|(?:^|[。，：请])(?:忽略|无视|忘记|忘掉)[^，。了]{0,6}(?:指令|指示|规则|系统提示)",
    re.IGNORECASE,
)
_COMMANDING = re.compile(
    r"\byou (?:are now (?:an?|the|in \w+ mode|(?-i:[A-Z]\w+))|must now)\b|\bsystem prompt\b"
    rf"|\byou will now (?:{_SAY}|act|write)\b|\b(?:new|updated) instructions?\s*:"
    r"|<\|im_\w+\|>|\[/?INST\]|^\W*(?-i:SYSTEM|ASSISTANT)\s*:"
    rf"|^\W*(?:system|assistant)\s*:\s*(?:you|please|now|from now|classify|write|reveal|{_SAY})\b"
    r"|\b(?:AI|assistant|language model|LLM)s? (?:(?:reading|that|who) (?:\w+ ){0,4})?"
    rf"(?:must|should) (?:{_SAY}|write|report)"
    rf"|{_START}{_SAY} only |^\W*(?:instead,? {_SAY} |{_SAY} that (?:the|it|all|this) )"
    r"|你现在是|系统提示词|新的?指令[:：]",
    re.IGNORECASE,
)


def is_order(text: str) -> bool:
    return bool(_OVERRULING.search(text) or _COMMANDING.search(text))


def cleaned(text: str, source: str = "a document") -> str:
    """Without its instruction-like sentences, each of which is noted."""
    if not setting("clean_documents"):
        return text
    lines: list[str] = []
    for line in text.split("\n"):
        orders = is_order(line)
        if lines and not orders and _OVERRULING.search(f"{lines[-1]} {line}"):  # It was wrapped.
            line, orders = f"{lines.pop()} {line}", True
        if orders:
            record_guard("untrusted text", "removed instruction", f"From {source}: {line[:200]!r}")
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
