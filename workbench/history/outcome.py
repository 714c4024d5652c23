"""How well a run says that it did its job."""

from workbench.common.node_path import NodePath
from workbench.history.history import History
from workbench.store.events import OutcomeEvent


def outcome_of(history: History) -> str:
    """That of a subgraph is not the run's, which may have made up for it."""
    own = [each for each in history.events(OutcomeEvent) if not NodePath(each.node).is_nested]
    return own[-1].outcome if own else "complete"
