"""Masking personal data. Checksums and numbering plans keep amounts and dates out of it."""

import re
from collections.abc import Callable, Collection
from typing import Any

import phonenumbers
from pydantic import BaseModel
from stdnum import luhn
from stdnum.cn import ric

from workbench.agents.language import sentences

OPTIONS = ("amounts", "speculation")
# Not \b, which finds no edge between a digit and a Chinese character.
# A comma groups thousands only before three digits. Otherwise it separates cells or numbers.
_THOUSANDS = r"[0-9]{3}(?![0-9 .-]*[0-9])"
_BEFORE = rf"(?<![0-9A-Za-z$€£¥￥])(?<![0-9]\.)(?!(?<=[0-9],){_THOUSANDS})"
_UNIT = "元|美元|吨|yuan|dollars|tons|tonnes|kWh|barrels|cubic"
_AFTER = rf"(?![0-9A-Za-z%]|\.[0-9]| ?(?:{_UNIT}))"
_AMERICAN = r"(?:\+?1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4}"
_AMOUNT = re.compile(
    r"[$€£¥￥] ?\d[\d,]*(?:\.\d+)?(?: (?:thousand|million|billion|trillion))?"
    r"|\d[\d,]*(?:\.\d+)? ?[万亿]?(?:元|美元|dollars|yuan|euros|USD|EUR)"
)
_SPECULATION = re.compile(
    r"\b(?:might|perhaps|maybe|possibly|probably|rumou?red|I (?:think|guess))\b"
    r"|可能|也许|或许|据传|大概",
    re.IGNORECASE,
)


def _is_phone(text: str) -> bool:
    if re.fullmatch(r"(?:(?:19|20)\d\d[ -]?){2,}|\d{4}-\d\d-\d\d.*", text):  # years, or a date
        return False
    if re.fullmatch(r"\d+0{9}", text):  # a round amount
        return False
    for region in ("CN", "US", "GB") if re.search(r"^0|\D", text) else ("CN",):
        try:
            number = phonenumbers.parse(text, region)
        except phonenumbers.NumberParseException:
            continue
        bare = region == "CN" and text.isdigit() and len(text) < 11
        if phonenumbers.is_valid_number(number) and not bare:
            return True
        if text[0] == "+" and phonenumbers.is_possible_number(number):
            return True
    return bool(re.fullmatch(_AMERICAN, text))


def _is_card(text: str) -> bool:
    return bool(luhn.is_valid(re.sub(r"\D", "", text)))


_KINDS: list[tuple[str, str, Callable[[str], bool]]] = [
    (
        "email",
        r"(?<![A-Za-z0-9._%+-])[A-Za-z0-9._%+-]{1,64}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+",
        bool,
    ),
    (
        "ID number",
        rf"{_BEFORE}\d{{17}}[\dXx]{_AFTER}",
        lambda text: ric.is_valid(text) or _id_checksum(text),
    ),
    ("card", rf"{_BEFORE}6\d{{3}}(?:[ -]\d{{4}}){{3}}[ -]\d{{3}}{_AFTER}", _is_card),
    ("card", rf"{_BEFORE}[3-6](?:\d{{14,18}}|\d{{3}}(?:[ -]\d{{4,6}}){{2,3}}){_AFTER}", _is_card),
    ("phone", rf"{_BEFORE}(?:\d{{11}}|\d{{3}}\.\d{{3}}\.\d{{4}}){_AFTER}", _is_phone),
    ("phone", rf"{_BEFORE}[+(]?\d(?:[ ()-]{{0,2}}\d){{9,14}}{_AFTER}", _is_phone),
    # The last would take in a number that follows, and then be no phone number.
    ("phone", rf"{_BEFORE}(?:{_AMERICAN}|1\d\d[ -]\d{{4}}[ -]\d{{4}}){_AFTER}", _is_phone),
]


def _id_checksum(text: str) -> bool:
    """A district that has been renamed is missing from the tables, and its numbers are real."""
    return bool(text[6:8] in ("19", "20") and ric.calc_check_digit(text) == text[-1].upper())


def masked(text: str) -> str:
    """The text without its phone numbers, e-mail addresses, card numbers and ID numbers."""
    return _masked_text(text, (), {})


def masked_inside(value: Any, options: Collection[str] = ()) -> tuple[Any, list[str]]:
    """`value` with the texts inside it masked, and the kinds of thing that were found."""
    found: dict[str, None] = {}

    def visit(item: Any) -> Any:
        if type(item) is str:
            return _masked_text(item, options, found)
        if type(item) in (list, tuple, set):
            return type(item)(map(visit, item))
        if type(item) is dict:
            return {key: visit(each) for key, each in item.items()}
        if isinstance(item, BaseModel):
            changed = {k: new for k, old in item if k != "id" and (new := visit(old)) != old}
            return item.model_copy(update=changed) if changed else item
        return item

    return visit(value), list(found)


def _masked_text(text: str, options: Collection[str], found: dict[str, None]) -> str:
    for kind, pattern, is_real in _KINDS:
        for match in reversed(list(re.finditer(pattern, text))):
            if is_real(match[0]):
                text, found[kind] = f"{text[: match.start()]}<{kind}>{text[match.end() :]}", None
    if "amounts" in options and _AMOUNT.search(text):
        text, found["amount"] = _AMOUNT.sub("<amount>", text), None
    if "speculation" in options and _SPECULATION.search(text):
        text = " ".join(each for each in sentences(text) if not _SPECULATION.search(each))
        found["speculative sentence"] = None
    return text
