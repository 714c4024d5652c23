"""A frozen set of overrides."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Variant(BaseModel):
    """What to change in a graph without touching its code. `Variant()` changes nothing."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str | dict[str, str] | None = None
    options: dict[str, Any] = {}
    replace: dict[str, dict[str, str]] = {}
    prompts: dict[str, str] = {}
    config: dict[str, Any] = {}
