"""The progress bar of an experiment."""

import sys
from typing import Any, Self

from tqdm import tqdm

_FORMAT = "{percentage:3.0f}%|{bar}| [{elapsed}<{remaining}{postfix}]"
SECONDS_BETWEEN_LINES = 60  # in a file, which keeps every one


class Progress:
    """Counts steps as well as runs, since the runs under way tend to end together."""

    def __init__(self, runs: int, done: int, *, shown: bool) -> None:
        self._runs = runs
        # Text, since a widget would be saved as an error. A notebook shows stderr in red.
        out = sys.stdout if "ipykernel" in sys.modules else sys.stderr
        looks: dict[str, Any] = {"delay": 2, "leave": False, "smoothing": 0, "miniters": 0}
        if "ipykernel" not in sys.modules and not out.isatty():
            looks |= dict.fromkeys(("mininterval", "maxinterval"), SECONDS_BETWEEN_LINES)
        if not shown:  # To pass False would overrule TQDM_DISABLE.
            looks["disable"] = True
        self._bar = tqdm(total=runs, initial=done, file=out, bar_format=_FORMAT, **looks)

    def show(self, done: int, note: str, partly: float = 0) -> None:
        """`partly` is about how many runs the unfinished ones add up to."""
        self._bar.set_postfix_str(f"{done:,} of {self._runs:,} runs, {note}", refresh=False)
        reached = min(done + partly, self._runs)
        self._bar.update(max(0, reached - self._bar.n))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.close()
