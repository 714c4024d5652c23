"""The policy of a fork, and of a run that is known from the store alone."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from workbench.history.history import History
from workbench.models.gateway import Gateway
from workbench.models.policy import CallEdit, Permissions, Policy

# Parts of a run's setup
ORDERS = "rehearsal"
REAL = "real"  # of a fork that took the place of a real run
EDITS = "edits"


@dataclass(frozen=True)
class Orders:
    """Stored with an experiment's run, for the worker or the later process that drives it."""

    allow: list[str] | bool
    earlier: list[str]  # the runs whose tool results it gets


def of_fork(gateway: Gateway, **options: Any) -> Policy:
    permissions = gateway.permissions
    return Policy(permissions, None if permissions.replay_tools else list, **options)


def edits_of(history: History) -> tuple[CallEdit, ...]:
    return tuple(CallEdit(**each) for each in history.setup(EDITS) or ())


def of_stored(gateway: Gateway, history: History) -> Policy:
    if REAL in history.origin.setup:
        return Policy(took_over=True, edits=edits_of(history))
    if history.origin.forked_at is not None:
        return of_fork(gateway, edits=edits_of(history))
    if not history.is_trial:  # An export never is one, so its orders allow nothing here.
        return of_fork(gateway) if ORDERS in history.origin.setup else Policy()
    orders = Orders(**history.setup(ORDERS) or {"allow": [], "earlier": []})
    permissions = Permissions(orders.allow) if orders.allow else gateway.permissions
    return Policy(permissions, partial(list, orders.earlier))
