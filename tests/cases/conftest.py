from tests.experiments.conftest import compare, short_pauses

__all__ = ["compare", "short_pauses"]
