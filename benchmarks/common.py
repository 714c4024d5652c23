"""What the benchmarks share."""

import os
import sys
from pathlib import Path


def public_data() -> Path:
    if not (folder := os.environ.get("WORKBENCH_PUBLIC_DATA")):
        print("Skipped: set WORKBENCH_PUBLIC_DATA to the public data (see docs/measurements.md).")
        sys.exit(0)
    return Path(folder)
