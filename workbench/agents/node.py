from workbench.agents.guarded_node import GuardedNode, State, node

__all__ = ["GuardedNode", "State", "node"]
