"""Recognising keys and passwords, and keeping them out of what is stored or shared.

A secret is recognised where secrets are put: under a name such as `api_key` in settings, or in a
URL in settings or in an error. One that is too distinctive to occur by chance is then *known* to
this process, and is also found wherever a node has copied it: a field, a prompt, a tool call.
"""

import copy
import dataclasses
import hashlib
import re
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from langchain_core.runnables import Runnable
from pydantic import AnyUrl, BaseModel, SecretStr

HIDDEN = "***"
MOST_KNOWN = 500  # Each text that is stored is searched for each of them.

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_NAME = re.compile(
    r"api ?key|(password|passwd|passphrase|secret|token)$|secrets$|passwords$| keys?$"
    r"|\b(auth|authorization|bearer|cookies?|credentials?|jwt)$|\w (pass|pwd)$"
)
# Keys and tokens that open nothing.
_PLAIN_NAME = re.compile(
    r"\b(cache|foreign|group|id|idempotency|index|input|memory|messages?|output|partition|primary"
    r"|prompt|public|routing|sort|state|text|bos|end|eos|pad|page|start|stop) (keys?|token)$"
)
_SECRET_PARAMETER = re.compile(r"key|sig|.*signature|appid|pass|pwd", re.IGNORECASE)
_LOGIN = re.compile(r"://[^\s/:@'\"]*:(?P<secret>[^\s/'\"]+)@|://(?P<alone>[\w-]{20,})@")
_PARAMETER = re.compile(r"[?&](?:amp;)?(?P<name>[\w.-]+)=(?P<secret>[^\s&#'\"<>{}()\\]+)")
_CREDENTIAL = re.compile(
    r"(?:^|(?<=[ ;]))(?i:password|pwd)=(?P<secret>[^\s;,'\"()]+)"
    r"|\bBearer (?P<bearer>[\w.~+/=-]{12,})"
    r"|\b(?P<issued>(?:sk[-_]|gh[pos]_|github_pat_|xox[abp]-|hf_|lsv2_|AIza)(?=[\w-]*\d)[\w-]{20,})"
)
# How httpx, requests and urllib3 name the address in an error, which a node may keep as text.
_URL_OF_ERROR = re.compile(r" url[: ][ '\\\"]{0,3}([^\s'\"\\]+)")
# Its characters are spelt alike in JSON, HTML and Python, so it is found in any of them.
_DISTINCTIVE = re.compile(r"(?=.*[A-Za-z])(?=.*\d)(?![./~])[\w.~+/=%!@#$^*:-]{10,}", re.ASCII)
_SEAL = re.compile(r"\*\*\*sealed:[0-9a-f]{16}")

_known: dict[str, str] = {}  # each secret's seal. The latest seen comes last.
_learning = threading.Lock()


def without_secrets(value: Any) -> Any:
    """Settings or an error's text, with `***` for each secret. The value itself is not changed.

    >>> without_secrets({"api_key": "abc", "db": "postgresql://me:hunter2@host/shop"})
    {'api_key': '***', 'db': 'postgresql://me:***@host/shop'}
    """
    return replace_secrets(value, lambda secret, hidden: hidden)


def replace_secrets(value: Any, replacement: Callable[[Any, str], Any]) -> Any:
    """With `replacement(text, its hidden form)` for each text that is or holds a secret.

    It looks inside containers, dataclasses and pydantic objects, and copies only those that change.
    """

    def visit(part: Any, is_secret: bool, within: tuple[int, ...]) -> Any:
        if isinstance(part, SecretStr):  # It is never stored, and never shows itself.
            _remember(part.get_secret_value())
            return part
        if isinstance(part, AnyUrl) or type(part) in (str, bytes):
            text = part.decode(errors="replace") if isinstance(part, bytes) else str(part)
            hidden = _hidden_whole(text) if is_secret and text else _hidden_parts(text)
            return part if hidden == text else replacement(part, hidden)
        if id(part) in within:
            return part
        changes = {}
        for key, name, item in _members(part):
            new = visit(item, is_secret or is_secret_name(name), (*within, id(part)))
            if new is not item:
                changes[key] = new
        return _changed(part, changes) if changes else part

    return visit(value, False, ())


def learn(value: Any) -> None:
    """Get to know the secrets in these settings, or in this error's text."""
    replace_secrets(value, lambda secret, hidden: secret)


def without_known(text: str) -> str:
    """Any text, JSON and HTML included, with `***` for each known secret. Nothing is guessed."""
    for secret, _ in _known_in(text):
        text = text.replace(secret, HIDDEN)
    return text


def sealed(text: str) -> str:
    """As the store keeps a text: with a digest in place of each known secret."""
    for secret, seal in _known_in(text):
        text = text.replace(secret, seal)
    return text


def unsealed(text: str) -> str:
    """The text again, with `***` for each secret that this process has not been given."""
    if "***sealed:" not in text:
        return text
    secrets = {seal: secret for secret, seal in _known.copy().items()}
    return _SEAL.sub(lambda match: secrets.get(match[0], HIDDEN), text)


def is_secret_name(name: object) -> bool:
    """Whether a field, header or variable of this name holds a secret."""
    return isinstance(name, str) and _is_secret_name(name)


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    words = " ".join(_WORD.findall(name)).lower()
    return bool(_SECRET_NAME.search(words)) and not _PLAIN_NAME.search(words)


def _members(value: Any) -> list[tuple[Any, object, Any]]:
    """For each part of a value: where it is, what it is called, and the part."""
    if isinstance(value, Mapping):
        return [(key, key, item) for key, item in value.items()]
    if isinstance(value, list | tuple | set | frozenset):
        names = getattr(value, "_fields", [None] * len(value))
        if type(value) is tuple and len(value) == 2:  # such as a header and its value
            names = [None, value[0]]
        return [(index, names[index], item) for index, item in enumerate(value)]
    if isinstance(value, BaseModel) and not isinstance(value, Runnable):
        fields = vars(value) | (value.__pydantic_extra__ or {}) | (value.__pydantic_private__ or {})
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
        fields |= getattr(value, "__dict__", {})
    else:
        return []
    return [(name, name, item) for name, item in fields.items()]


def _changed(value: Any, changes: dict[Any, Any]) -> Any:
    """A copy with other members. No validator runs, since they may be of another type."""
    if isinstance(value, Mapping):
        return {**value, **changes}
    if isinstance(value, list | tuple | set | frozenset):
        items = [changes.get(index, item) for index, item in enumerate(value)]
        return getattr(value, "_make", type(value))(items)
    changed = copy.copy(value)
    for name, item in changes.items():
        for place in ("__pydantic_extra__", "__pydantic_private__"):
            if name in (held := getattr(changed, place, None) or {}):
                held[name] = item
                break
        else:
            object.__setattr__(changed, name, item)
    return changed


def _hidden_whole(secret: str) -> str:
    _remember(secret.removeprefix("Bearer ").removeprefix("Basic "))
    return HIDDEN


def _hidden_parts(text: str) -> str:
    for pattern in (_LOGIN, _PARAMETER, _CREDENTIAL):
        text = pattern.sub(_hidden_match, text)
    return without_known(text)


def _hidden_match(match: re.Match[str]) -> str:
    name = match.groupdict().get("name")
    if name and not (is_secret_name(name) or _SECRET_PARAMETER.fullmatch(name)):
        return match[0]
    start, end = match.span(match.lastgroup or 0)
    before, after = match.string[match.start() : start], match.string[end : match.end()]
    return before + _hidden_whole(match.string[start:end]) + after


def _known_in(text: str) -> list[tuple[str, str]]:
    """Each with its seal. The longest comes first, since it may hold another."""
    for url in _URL_OF_ERROR.findall(text):
        learn(url)
    found = [(secret, seal) for secret, seal in _known.copy().items() if secret in text]
    return sorted(found, key=lambda pair: -len(pair[0]))


def _remember(secret: str) -> None:
    if not _DISTINCTIVE.fullmatch(secret):
        return
    with _learning:
        _known[secret] = _known.pop(secret, None) or _seal_of(secret)
        if len(_known) > MOST_KNOWN:
            del _known[next(iter(_known))]


def _seal_of(secret: str) -> str:
    """The same in every process, and slow to compute, so that guessing from it is too."""
    digest = hashlib.scrypt(secret.encode(), salt=b"workbench", n=2**12, r=8, p=1, dklen=8)
    return f"***sealed:{digest.hex()}"
