"""Settings, from the environment or from `.env` in the working folder."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from ollama._client import _parse_host
from pydantic import AliasChoices, Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from workbench.errors import WorkbenchError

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

    base_url: str = _from("OLLAMA_BASE_URL", "OLLAMA_HOST", default="127.0.0.1:11434")
    model: str = _from("OLLAMA_MODEL", default=STARTER_MODEL)
    timeout: float = _from("OLLAMA_TIMEOUT", default=120, gt=0)
    concurrency: int = _from("WORKBENCH_CONCURRENCY", "OLLAMA_NUM_PARALLEL", default=1, ge=1)
    log_level: str = _from("LOG_LEVEL", default="INFO")
    store: str = ".workbench/bench.db"
    prices: dict[str, tuple[float, float]] = {}
    # The service alone reads these.
    redis_url: str | None = None
    token: str | None = None
    environment: str = "development"

    @field_validator("base_url")
    @classmethod
    def _complete(cls, address: str) -> str:
        # 0.0.0.0 tells a server to listen everywhere. It is no address to call.
        return _parse_host(address).replace("//0.0.0.0", "//127.0.0.1")


_NAMES = [
    str(name)
    for own, field in Settings.model_fields.items()
    for name in getattr(field.validation_alias, "choices", [f"WORKBENCH_{own.upper()}"])
]


def settings() -> Settings:
    """The settings as they are now. A notebook may change them between cells."""
    file = Path(".env").absolute()
    saved = file.stat().st_mtime_ns if file.exists() else None
    return _read(*map(os.environ.get, _NAMES), file, saved)


@lru_cache(maxsize=1)
def _read(*sources: object) -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        name = name if name.isupper() else f"WORKBENCH_{name.upper()}"
        raise WorkbenchError(f"The setting {name}={fault['input']!r}: {fault['msg']}.") from None
    except (SettingsError, UnicodeError) as error:
        raise WorkbenchError(f"Cannot read the environment or .env: {error}") from None
