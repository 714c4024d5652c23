"""The policy of a fork, and of a run that is known from the store alone."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from workbench.history.history import History
from workbench.models.gateway import Gateway
from workbench.models.policy import Permissions, Policy

ORDERS = "rehearsal"  # the part of a run's setup


@dataclass(frozen=True)
class Orders:
    """Stored with an experiment's run, for the worker or the later process that drives it."""

    allow: list[str] | bool
    earlier: list[str]  # the runs whose tool results it gets


def of_fork(gateway: Gateway, **options: Any) -> Policy:
    permissions = gateway.permissions
    return Policy(permissions, None if permissions.replay_tools else list, **options)


def of_stored(gateway: Gateway, history: History) -> Policy:
    if history.origin.forked_at is not None:
        return of_fork(gateway)
    if not history.is_trial:  # An export never is one, so its orders allow nothing here.
        return of_fork(gateway) if ORDERS in history.origin.setup else Policy()
    orders = Orders(**history.setup(ORDERS) or {"allow": [], "earlier": []})
    permissions = Permissions(orders.allow) if orders.allow else gateway.permissions
    return Policy(permissions, partial(list, orders.earlier))
