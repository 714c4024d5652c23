"""Recognising keys and passwords, and keeping them out of what is stored or shared.

A secret is recognised where secrets are put: under a name such as `api_key` in settings, or in a
URL in settings or in an error. One that is too distinctive to occur by chance is then *known* to
this process, and is also found wherever a node has copied it: a field, a prompt, a tool call.
"""

import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import AnyUrl, SecretStr

from workbench.store.encoding.nested import Names, map_leaves

HIDDEN = "***"
SETTINGS = ("config", "context")  # the parts of a run's setup, and of a Variant, that take secrets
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
_PARAMETER = re.compile(r"(?<=[?&;])(?P<name>[\w.-]+)=(?P<secret>[^\s&#'\"<>{}()\\]+)")
_CREDENTIAL = re.compile(
    r"(?:^|(?<=[ ;]))(?i:password|pwd)=(?P<secret>[^\s;,'\"()]+)"
    r"|\bBearer (?P<bearer>[\w.~+/=-]{12,})"
    r"|\b(?P<issued>(?:sk[-_]|gh[pos]_|github_pat_|xox[abp]-|hf_|lsv2_|AIza)(?=[\w-]*\d)[\w-]{20,})"
)
# How httpx, requests and urllib3 name the address in an error, which a node may keep as text.
_URL_OF_ERROR = re.compile(r" url[: ][ '\\\"]{0,3}([^\s'\"\\]+)")
# Its characters are spelt alike in JSON, HTML and Python, so it is found in any of them.
_DISTINCTIVE = re.compile(r"(?=.*[A-Za-z])(?=.*\d)(?![./~*])[\w.~+/=%!@#$^*:-]{10,}", re.ASCII)
_SEAL = re.compile(r"\*\*\*sealed:[0-9a-f]{16}")


class _Known(NamedTuple):
    secret: str
    seal: str
    # A weak one is known only between these, as in its URL.
    before: str = ""
    after: str = ""


_known: dict[str, _Known] = {}  # by the text to look for. The latest seen comes last.
_SALT = os.urandom(16)  # It is never stored, so a weak secret cannot be guessed from its token.
_learning = threading.Lock()


def without_secrets(value: Any) -> Any:
    """Settings or an error's text, with `***` for each secret. The value itself is not changed.

    >>> without_secrets({"api_key": "abc", "db": "postgresql://me:hunter2@host/shop"})
    {'api_key': '***', 'db': 'postgresql://me:***@host/shop'}
    """
    return replace_secrets(value, lambda secret, hidden: hidden)


def with_settings(parts: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """A run's setup or a Variant's overrides, with `change` made to its config and context."""
    return {name: change(part) if name in SETTINGS else part for name, part in parts.items()}


def replace_secrets(value: Any, replacement: Callable[[Any, str], Any]) -> Any:
    """With `replacement(text, its hidden form)` for each text that is or holds a secret."""
    if value is None:
        return None

    def change(leaf: Any, names: Names) -> Any:
        if isinstance(leaf, SecretStr):  # It is never stored, and never shows itself.
            _remember(leaf.get_secret_value())
        if not isinstance(leaf, AnyUrl) and type(leaf) not in (str, bytes):
            return leaf
        text = leaf.decode(errors="replace") if isinstance(leaf, bytes) else str(leaf)
        if text and any(map(is_secret_name, names)):
            _remember(text)
            return replacement(leaf, HIDDEN)
        hidden = _hidden_parts(text)
        return leaf if hidden == text else replacement(leaf, hidden)

    return map_leaves(value, change)


def learn(value: Any) -> None:
    """Get to know the secrets in these settings, or in this error's text."""
    replace_secrets(value, lambda secret, hidden: secret)


def learn_environment() -> dict[str, str]:
    """Its distinctive secrets, by token. A node may put one in any part of a URL."""
    values = [os.environ.get(name, "") for name in list(os.environ) if is_secret_name(name)]
    for value in values:
        _remember(value)
    return {token_of(value): value for value in values if _DISTINCTIVE.fullmatch(value)}


def token_of(secret: Any) -> str:
    """Equal for equal secrets. That of a distinctive one is the same in every process."""
    if isinstance(secret, str) and _DISTINCTIVE.fullmatch(secret):
        return _digest(secret)
    return hashlib.blake2b(ascii(secret).encode(), key=_SALT, digest_size=8).hexdigest()


def without_known(text: str) -> str:
    """Any text, JSON and HTML included, with `***` for each known secret. Nothing is guessed."""
    for found, known in _known_in(text):
        text = text.replace(found, known.before + HIDDEN + known.after)
    return text


def sealed(text: str) -> str:
    """As the store keeps a text: with a seal in place of each known secret."""
    for found, known in _known_in(text):
        text = text.replace(found, known.before + known.seal + known.after)
    return text


def unsealed(text: str) -> str:
    """The text again, with `***` for each secret that this process has not been given."""
    if "***sealed:" not in text:
        return text
    secrets = {known.seal: known.secret for known in _known.copy().values()}
    return _SEAL.sub(lambda match: secrets.get(match[0], HIDDEN), text)


def is_secret_name(name: object) -> bool:
    """Whether a field, header or variable of this name holds a secret."""
    return isinstance(name, str) and _is_secret_name(name)


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    words = " ".join(_WORD.findall(name)).lower()
    return bool(_SECRET_NAME.search(words)) and not _PLAIN_NAME.search(words)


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
    is_in_url = match.re is not _CREDENTIAL
    _remember(match.string[start:end], *((before, after) if is_in_url else ()))
    return before + HIDDEN + after


def _known_in(text: str) -> list[tuple[str, _Known]]:
    """The longest comes first, since it may hold another."""
    for url in _URL_OF_ERROR.findall(text):
        learn(url)
    found = [pair for pair in _known.copy().items() if pair[0] in text]
    return sorted(found, key=lambda pair: -len(pair[0])) if found else found


def _remember(secret: str, before: str = "", after: str = "") -> None:
    secret = secret.removeprefix("Bearer ").removeprefix("Basic ")
    if _DISTINCTIVE.fullmatch(secret):
        before = after = ""
    elif not before or secret.startswith(HIDDEN):
        return
    secret, before = json.dumps(secret)[1:-1], json.dumps(before)[1:-1]  # as the store spells it
    text = before + secret + after
    with _learning:
        _known.pop(text, None)
        _known[text] = _Known(secret, f"***sealed:{token_of(secret)}", before, after)
        if len(_known) > MOST_KNOWN:
            del _known[next(iter(_known))]


@lru_cache(maxsize=MOST_KNOWN)
def _digest(secret: str) -> str:
    """Slow to compute, so that guessing the secret from it is too."""
    return hashlib.scrypt(secret.encode(), salt=b"workbench", n=2**12, r=8, p=1, dklen=8).hex()
