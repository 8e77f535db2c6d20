"""Results that belong to a data set, kept so that all the lanes and questions that read it share them."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from jaxlik.linalg.selection import join, take


class Memo:
    def __init__(self) -> None:
        self._tables: dict[Hashable, tuple[np.ndarray, Any]] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()

    def get(self, name: Hashable, sets: np.ndarray, keys: np.ndarray, compute: Callable[[np.ndarray], Any]) -> Any:
        """For each lane, the result for its data set and key. `compute(lanes)` gives those that are new."""
        wanted = sets + 1j * keys  # a pair that NumPy can sort
        with self._lock:
            known, table = self._tables.get(name, (wanted[:0], None))
            distinct, first = np.unique(wanted, return_index=True)
            new = np.sort(first[~np.isin(distinct, known)])
            if len(new):
                found = compute(new)
                known, table = np.concatenate([known, wanted[new]]), found if table is None else join([table, found])
                self._tables[name] = known, table
        if np.array_equal(known, wanted):
            return table
        order = np.argsort(known)
        return take(table, order[np.searchsorted(known, wanted, sorter=order)])
