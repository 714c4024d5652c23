"""Settings, from the environment or from `.env` in the working folder."""

import base64
import ipaddress
import os
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic import AliasChoices, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from workbench.errors import WorkbenchError, in_words

LOOPBACK = ("127.0.0.1", "localhost", "::1")  # what the service serves with no token
STARTER_MODEL = "smollm2-1.7b-instruct"


def _from(*names: str, **rules: Any) -> Any:
    return Field(validation_alias=AliasChoices(*names), **rules)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="WORKBENCH_",
        env_file=".env",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
    )

    address: SecretStr = _from("OLLAMA_BASE_URL", "OLLAMA_HOST", default="127.0.0.1:11434")
    api_key: SecretStr | None = _from("OLLAMA_API_KEY", default=None)
    model: str = _from("OLLAMA_MODEL", default=STARTER_MODEL)
    timeout: float = _from("OLLAMA_TIMEOUT", default=120, gt=0)
    concurrency: int = _from("WORKBENCH_CONCURRENCY", "OLLAMA_NUM_PARALLEL", default=1, ge=1)
    log_level: str = _from("LOG_LEVEL", default="INFO")
    store: str = Field(default=".workbench/bench.db", repr=False)
    prices: dict[str, tuple[float, float]] = {}
    # The service alone reads these.
    redis_url: str | None = Field(default=None, repr=False)
    token: str | None = Field(default=None, repr=False)
    environment: str = "development"

    @field_validator("address")
    @classmethod
    def _check(cls, address: SecretStr) -> SecretStr:
        server_of(address.get_secret_value())
        return address

    @property
    def base_url(self) -> str:
        """The server's address, without credentials, so that it can be shown."""
        return server_of(self.address.get_secret_value())[0]

    @property
    def headers(self) -> dict[str, str]:
        """The credentials, which every request to `base_url` must carry."""
        key = {"authorization": f"Bearer {self.api_key.get_secret_value()}"} if self.api_key else {}
        return server_of(self.address.get_secret_value())[1] or key


def server_of(address: str) -> tuple[str, dict[str, str]]:
    """A URL and the headers for its credentials, from any form that OLLAMA_HOST may have."""
    scheme, has_scheme, rest = address.strip().strip("\"'").strip().rpartition("://")
    default_port = {"http": 80, "https": 443}.get(scheme.lower(), 11434)
    if not has_scheme and rest == "ollama.com":
        scheme, default_port = "https", 443
    place, slash, path = rest.partition("/")
    with suppress(ValueError):
        place = f"[{ipaddress.IPv6Address(place)}]"
    try:
        parts = urlsplit(f"//{place}")
        port = parts.port or default_port
    except ValueError:  # Its own message may quote a password.
        raise ValueError("it is not an address such as http://127.0.0.1:11434") from None
    # The last two tell a server to listen everywhere. They are no addresses to call.
    loopback = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}
    host = loopback.get(parts.hostname or "") or str(parts.hostname)
    host = f"[{host}]" if ":" in host else host
    url = f"{scheme.lower() or 'http'}://{host}:{port}{slash}{path}".rstrip("/")
    if parts.username is None:
        return url, {}
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
    return url, {"authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}


_NAMES = [
    str(name)
    for own, field in Settings.model_fields.items()
    for name in getattr(field.validation_alias, "choices", [f"WORKBENCH_{own.upper()}"])
]


def settings() -> Settings:
    """The settings as they are now. A notebook may change them between cells."""
    try:  # Every model call asks, so this is kept to one system call.
        saved = os.stat(".env").st_mtime_ns  # noqa: PTH116
    except OSError:
        saved = None
    return _read(*map(os.environ.get, _NAMES), saved and os.getcwd(), saved)  # noqa: PTH109


@lru_cache(maxsize=1)
def _read(*sources: object) -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        name = name if name.isupper() else f"WORKBENCH_{name.upper()}"
        is_secret = name in ("OLLAMA_BASE_URL", "OLLAMA_HOST")
        shown = name if is_secret else f"{name}={fault['input']!r}"
        raise WorkbenchError(f"The setting {shown}: {in_words([fault], skip=1)}") from None
    except (SettingsError, UnicodeError) as error:
        raise WorkbenchError(f"Cannot read the environment or .env: {error}") from None
