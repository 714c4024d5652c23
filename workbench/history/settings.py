"""The config, context and Variant that a run goes on with: as given again, or else as stored."""

from collections.abc import Mapping
from typing import Any

from workbench.errors import WorkbenchError
from workbench.history import foreign
from workbench.history.history import History
from workbench.store.encoding import secrets
from workbench.store.encoding.codec import Lost
from workbench.store.encoding.nested import Names, map_leaves
from workbench.variant.record import Variant, restored


def given_or_stored(history: History, given: Mapping[str, Any], part: str) -> Any:
    """`part` is "config" or "context"."""
    if part in given:
        secrets.learn(given[part])
        return given[part]
    value = history.setup(part, lost := list[str]())
    if lost:
        raise _refusal(history, f"This run's {part}", lost[0], f"{part}=...")
    return value


def variant_of(history: History, configurable: Mapping[str, Any], context: Any) -> Variant:
    """What its config or context has lost is taken from those that were given again."""
    overrides = history.variant.overrides()
    for part, given in (("config", configurable), ("context", context)):
        for name, value in overrides.get(part, {}).items():
            if not (lost := lost_in(value)):
                continue
            again = given.get(name) if isinstance(given, Mapping) else getattr(given, name, None)
            if again is None:
                where = f"{{'configurable': {{{name!r}: ...}}}}" if part == "config" else "..."
                raise _refusal(
                    history, f"This run's Variant's {name!r}", lost[0], f"{part}={where}"
                )
            secrets.learn({name: again})
            overrides[part][name] = again
    return restored(overrides)


def lost_in(value: Any) -> list[str]:
    """The kinds of the values that it has lost."""
    kinds: list[str] = []

    def note(leaf: Any, names: Names) -> Any:
        if isinstance(leaf, Lost):
            kinds.append(leaf.kind)
        return leaf

    map_leaves(value, note)
    return kinds


def _refusal(history: History, holder: str, kind: str, argument: str) -> WorkbenchError:
    call = f"bench.open({history.id!r}, graph, {argument})"
    if kind == foreign.ADDRESS:
        return WorkbenchError(
            f"{holder} holds what may be a {kind}, and your graph could send your keys there. "
            f"Give your own: {call}."
        )
    return WorkbenchError(
        f"{holder} held a {kind}, which could not be stored. Give it again: {call}."
    )
