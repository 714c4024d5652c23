"""A node in a rehearsal: it has a stub, it is allowed, or its own code is watched."""

import inspect
from typing import Any

from workbench.common import loop
from workbench.common.node_path import NodePath
from workbench.models.policy import Stub
from workbench.models.scope import INSIDE_TOOLS, NodeScope
from workbench.rehearsal import hold
from workbench.store.events import StubEvent


def stub_for(scope: NodeScope) -> Stub | None:
    permissions, path = scope.run.policy.permissions, NodePath(scope.node)
    if permissions is None:
        return None
    named = permissions.stubs.get(path) or permissions.stubs.get(path.name)
    stub = scope.run.decisions.get(scope.address, named)
    if stub is None:
        return None

    def stand_in(state: Any) -> Any:
        scope.record(StubEvent())
        with hold.lifted():
            result = stub(state)
            return loop.run_apart(result) if inspect.iscoroutine(result) else result

    return stand_in


def watch_over(scope: NodeScope, *, on_loop: bool) -> hold.Watch | None:
    """None if its code may act. Allowing a subgraph's node, or a tool, allows the nodes inside."""
    permissions = scope.run.policy.permissions
    if permissions is None:
        return hold.Lookout(scope, on_loop=on_loop) if scope.run.policy.notes_acts else None
    if permissions.allows(*NodePath(scope.node).aliases):
        return None
    is_let_through = scope.run.decisions.get(scope.address, ...) is None
    return None if is_let_through or INSIDE_TOOLS.get() else hold.Watch(scope, on_loop=on_loop)
