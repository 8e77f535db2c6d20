"""Results in one layout, single or batch: plain arrays with the data sets on the first axis."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxlik import precision
from jaxlik.data.keys import spelling
from jaxlik.parameters.layout import take_apart
from jaxlik.results.base import Result
from jaxlik.results.comparison import Comparison
from jaxlik.results.fit import FitLike
from jaxlik.results.hypothesis import Test
from jaxlik.results.intervals import Interval, Intervals
from jaxlik.results.upper_limit import UpperLimit
from jaxlik.status import Status

MANY_LABELS = 500  # beyond this a fit keeps no Hessian, so standard errors are costly and not computed for show

LIMITS = ("observed", *(f"expected {band}" for band in ("-2 sigma", "-1 sigma", "median", "+1 sigma", "+2 sigma")))

_METHODS = {
    "profile": "profile likelihood",
    "wald": "Wald",
    "cox-reid": "Cox-Reid adjusted profile",
    "modified": "modified profile",
    "rstar": "r*",
    "cls": "asymptotic",
}


def method_name(method: str) -> str:
    return _METHODS.get(method, method)


def is_traced(result: Any) -> bool:
    """Computes nothing, so it is safe for a result that has outlived its trace."""
    if isinstance(result, Intervals):
        result = next(iter(result.values()))
    leaves = jax.tree.leaves([getattr(result, field.name) for field in dataclasses.fields(result)])
    return precision.is_traced(leaves) or any(is_traced(leaf) for leaf in leaves if isinstance(leaf, Result))


class DataSets:
    """The data sets of a fit, and of every answer that came from it. A single fit counts as one."""

    def __init__(self, fit: FitLike):
        self.fit = fit
        self.batch = np.ndim(fit.status) > 0
        self.count = len(fit) if self.batch else 1
        self.keys = _keys_of(fit) if self.batch else {}
        self.heading = ", ".join(map(str, self.keys)) or "data set"
        self.total = self.count

    def part(self, rows: np.ndarray) -> "DataSets":
        """Some of a batch, which keep their names and know its `total`."""
        if not self.batch:
            return self
        part = DataSets(self.fit[rows])
        part.total, part.heading = self.total, self.heading
        return part

    def first(self, value: Any) -> np.ndarray:
        """One of a result's arrays, with the axis of data sets that a single fit leaves out."""
        return np.asarray(value) if self.batch else np.asarray(value)[None]

    def each(self, value: Any) -> np.ndarray:
        """(data sets,), from one number for each or one for all."""
        return np.broadcast_to(value, self.count)

    def elements(self, params: Any, inner_axes: int = 0) -> np.ndarray:
        """A pytree shaped like `init` after its leading axes → (data sets, *inner axes, labels)."""
        lead = self.batch + inner_axes
        leaves = [
            leaf.reshape(*leaf.shape[:lead], np.prod(leaf.shape[lead:], dtype=int)) for leaf in take_apart(params)[1]
        ]
        return self.first(np.concatenate(leaves, axis=-1))

    def name(self, row: int | np.integer) -> str:
        """Its keys, or else its position."""
        return ", ".join(spell(keys[row]) for keys, spell in zip(self.keys.values(), self._spellings)) or str(row)

    @cached_property
    def _spellings(self) -> list[Callable[[Any], str]]:
        return list(map(spelling, self.keys.values()))


def _keys_of(batch: FitLike) -> dict[str, np.ndarray]:
    """What identifies each data set, however it was selected: its group, or its position in the whole batch."""
    if batch.groups is not None:
        return batch.groups
    rows = batch._original_rows()
    return {} if rows is None else {"original_data_set": rows}


class IntervalRows:
    """Intervals with one row for each element of each target."""

    def __init__(self, result: Interval | Intervals):
        self.intervals = list(result.values()) if isinstance(result, Mapping) else [result]
        self.sets = DataSets(result.fit)
        self.shapes = [interval.estimate.shape[self.sets.batch :] for interval in self.intervals]
        self.has_arrays = any(self.shapes)
        sizes = [int(np.prod(shape)) if shape else 1 for shape in self.shapes]
        self.target = np.repeat(np.arange(len(sizes)), sizes)
        self.element = np.arange(len(self.target)) - np.repeat(np.cumsum(sizes) - sizes, sizes)

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, field: str) -> np.ndarray:
        """One attribute of every interval, (data sets, rows)."""
        values = [getattr(interval, field) for interval in self.intervals]
        if not self.has_arrays:
            return self.sets.first(np.array(values).T)
        return np.concatenate([np.reshape(value, (self.sets.count, -1)) for value in values], axis=1)

    @property
    def simulated(self) -> bool:
        return self.intervals[0].lower_error is not None

    def name(self, row: int | np.integer) -> str:
        target = self.target[row]
        return element_name(self.intervals[target].name, self.shapes[target], self.element[row])


def element_name(name: str, shape: tuple[int, ...], element: int) -> str:
    return f"{name}[{','.join(map(str, np.unravel_index(element, shape)))}]" if shape else name


def null_values(test: Test, sets: DataSets) -> dict[str, np.ndarray]:
    """For each restricted element, its values under the null: (data sets,), or (1,) if they share it."""
    values = {name: np.asarray(value) for name, value in test.null.items()}
    # A first axis as long as the batch might be the target's own; then too few restrictions would be left.
    own = sets.count > 1 and all(value.shape[:1] == (sets.count,) for value in values.values())
    own = own and sum(value[0].size for value in values.values()) >= test.restrictions
    return {
        element_name(name, value.shape[own:], element): column
        for name, value in values.items()
        for element, column in enumerate(value.reshape(sets.count if own else 1, -1).T)
    }


def all_limits(limit: UpperLimit, sets: DataSets) -> tuple[np.ndarray, np.ndarray]:
    """The values and the statuses, each (data sets, `LIMITS`)."""
    values = np.column_stack([sets.first(limit.observed), sets.first(limit.expected)])
    return values, np.column_stack([sets.first(limit.status), sets.first(limit.expected_status)])


def excess_aic(comparison: Comparison, sets: DataSets) -> np.ndarray:
    """Over the lowest, (data sets, fits). NaN for a search that gave up, or an unbounded likelihood."""
    aic = sets.first(comparison.aic)
    aic = np.where((sets.first(comparison.status) <= Status.DIVERGED) & np.isfinite(aic), aic, np.nan)
    return aic - np.fmin.reduce(aic, axis=1, keepdims=True)


def some_of(names: Iterable[str], total: int, limit: int = 5) -> str:
    """`names` may be lazy: only the first few are read."""
    shown = [name for _, name in zip(range(limit), names)]
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def for_kind(result: Result, functions: Mapping[type, Any]) -> Any:
    """The function for the result's class, or for the nearest that it derives from."""
    return next(functions[kind] for kind in type(result).__mro__ if kind in functions)
