"""The guards' settings, and the record of what they did."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from langgraph.config import get_config

from workbench.errors import WorkbenchError
from workbench.models.scope import CURRENT, NodeScope, record
from workbench.store.events import GuardEvent, SettingEvent

# Each can be set in `configurable`, and so by `Variant(config=...)`.
DEFAULTS: dict[str, float | bool | None] = {
    "isolation": True,
    "condense_over": 2_000,
    "contracts": True,
    "retries": 2,
    "retry_reason": True,
    "backoff_seconds": 0.1,
    "tool_cache": True,
    "max_tool_calls": 5,
    "tool_timeout": 15,
    "side_effects": True,
    "loop_repeats": 3,
    "max_messages": 10,
    "max_calls": 60,
    "max_tokens": 40_000,
    "max_node_tokens": 15_000,
    "model_timeout": None,  # OLLAMA_TIMEOUT
    "task_timeout": 600,
    "clean_documents": True,
    "mask_personal_data": True,
}

_settings_read: WeakKeyDictionary[NodeScope, set[str]] = WeakKeyDictionary()


class GuardError(WorkbenchError):
    """A guard stopped a node that has no fallback. `guard` names it."""

    def __init__(self, message: str, guard: str = "") -> None:
        super().__init__(message)
        self.guard = guard


def configurable() -> Mapping[str, Any]:
    with suppress(RuntimeError):  # An Agent can also be called outside any graph.
        return get_config().get("configurable", {})
    return {}


def setting(name: str, default: Any = None) -> Any:
    """A limit or a switch, from `configurable`. None and False switch a guard's limit off."""
    _record_reading(name)
    usual = DEFAULTS.get(name, default)
    value = configurable().get(name, usual)
    takes_number = type(usual) in (int, float)
    is_switched_off = name in DEFAULTS and not value
    if takes_number and not is_switched_off and isinstance(value, bool | str | None):
        raise WorkbenchError(f"The setting {name!r} takes a number, not {value!r}.")
    return value


def _record_reading(name: str) -> None:
    """So that an experiment can tell a key of `Variant(config=...)` that nothing reads."""
    scope = CURRENT.get()
    if scope is None or not scope.run.variant.config:
        return
    names = _settings_read.setdefault(scope, set())
    if name not in names:
        names.add(name)
        scope.record(SettingEvent(name=name))


def record_guard(guard: str, action: str, reason: str, **more: Any) -> None:
    """Add a row to `run.guards`. Outside a Bench this does nothing."""
    known = {name: more[name] for name in ("field", "recovered") if name in more}
    record(GuardEvent(guard=guard, action=action, reason=reason, **known))
