"""A bench's way to its models."""

from pathlib import Path

from workbench.store.database import Store


class Gateway:
    """One per bench."""

    def __init__(self, store: Store, recordings: str | Path | None = None) -> None:
        self.store = store
