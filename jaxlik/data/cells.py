"""What the readers of arrays, tables and keys share."""

from collections.abc import Collection
from typing import Any

import numpy as np

EXACT_BELOW = 2**53  # float64 holds every integer of smaller magnitude


def objects(entries: Collection[Any]) -> np.ndarray:
    """One axis, even if the entries are tuples."""
    return np.fromiter(entries, object, len(entries))
