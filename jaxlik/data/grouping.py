"""A long table cut into groups, and groups stacked into batches of one length."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxlik.data.keys import KeyColumn, spelling
from jaxlik.data.read import Form, read, wide_dtype
from jaxlik.data.sample import Sample, require_frequencies
from jaxlik.precision import is_traced

_SPARE_NUMBERS = 2**22  # of padding, which take about as long to fit as one more length takes to compile


@dataclass(frozen=True, eq=False)
class Grouping:
    """Group i is the rows `order[offsets[i] : offsets[i] + sizes[i]]` of the table."""

    columns: dict[str, KeyColumn]  # with an entry for each group
    order: np.ndarray
    offsets: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, columns: Mapping[str, KeyColumn]) -> "Grouping":
        """Groups are sorted by key, and keep their rows in the table's order."""
        shapes = {column.sortable.shape for column in columns.values()}
        if len(shapes) > 1 or len(min(shapes)) != 1:
            raise ValueError(f"The `by` columns {list(columns)} must each hold one key for each row.")
        codes = np.stack([column.ranks() for column in columns.values()])
        if not codes.size:
            raise ValueError("The table is empty. Give at least one row.")
        order = np.lexsort(codes[::-1])
        offsets = np.flatnonzero(np.diff(codes[:, order], prepend=-1).any(axis=0))
        distinct = {name: column.take(order[offsets]) for name, column in columns.items()}
        return cls(distinct, order, offsets, np.diff(offsets, append=len(order)))

    @property
    def keys(self) -> dict[str, np.ndarray]:
        return {name: column.keys for name, column in self.columns.items()}

    def select(self, groups: np.ndarray) -> "Grouping":
        columns = {name: column.take(groups) for name, column in self.columns.items()}
        return Grouping(columns, self.order, self.offsets[groups], self.sizes[groups])

    def rows(self, groups: np.ndarray, length: int) -> np.ndarray:
        """(groups, length): each group's rows of the table, then its last row over and over."""
        return self.order[self.offsets[groups, None] + np.minimum(np.arange(length), self.sizes[groups, None] - 1)]

    def name(self, group: int) -> str:
        return ", ".join(f"{name} = {spelling(keys, quoted=True)(keys[group])}" for name, keys in self.keys.items())


@dataclass(frozen=True, eq=False)
class LongTable:
    """`arrays` and `weights` have an entry for each row."""

    form: Form
    arrays: list[np.ndarray]
    weights: np.ndarray | None
    grouping: Grouping

    @classmethod
    def of(cls, table: Any, by: Any, weights: Any) -> "LongTable":
        from jaxlik.data.tables import split_table

        columns = table if isinstance(table, Mapping) else split_table(table)
        if not isinstance(columns, Mapping):
            raise TypeError(
                f"`fit_groups` takes a pandas or Polars table, or a dict of columns, not {type(table).__name__}."
            )
        columns = OrderedDict(columns) if type(columns) is OrderedDict else dict(columns)
        if is_traced(columns, weights):
            raise TypeError("`fit_groups` sorts rows into groups, so its table cannot be traced. Use `fit_batch`.")
        names = list(by) if isinstance(by, list | tuple) else [] if by is None else [by]
        if not names:
            raise ValueError("`by` names no column. Name the one, or several, that say which group each row is in.")
        keyed = {name: KeyColumn.of(f"The `by` column {name!r}", _column(columns, "`by`", name)) for name in names}
        grouping = Grouping.of(keyed)
        # A list of dates or tuples is one column, and not a pytree.
        columns |= {name: keyed[name].sortable for name in names if isinstance(columns[name], list | tuple)}
        form, arrays = read(columns)
        length = len(grouping.order)
        for name, array in zip(form.names, arrays):
            if array.shape[:1] != (length,):
                raise ValueError(
                    f"{name} has shape {array.shape}, but the table has {length:,} rows. "
                    "Let `logpdf` close over anything that the groups share."
                )
        if weights is not None:
            found = read(_column(columns, "`weights`", weights) if isinstance(weights, str) else weights)[1]
            if [array.shape for array in found] != [(length,)]:
                raise ValueError(
                    f"`weights` must name a column of numbers, or be {length:,} numbers: one for each row."
                )
            weights = np.asarray(found[0], float)
            require_frequencies(weights)
        return cls(form, [np.asarray(array) for array in arrays], weights, grouping)

    def by_size(self) -> list[tuple[int, np.ndarray]]:
        """Each size, with the groups that have it."""
        order = np.argsort(self.grouping.sizes, kind="stable")
        sizes, firsts = np.unique(self.grouping.sizes[order], return_index=True)
        return list(zip(sizes.tolist(), np.split(order, firsts[1:])))

    def by_padded_length(self) -> list[tuple[int, np.ndarray]]:
        """A few lengths, with the groups to pad to each."""
        sizes = self.grouping.sizes
        octaves, numbers = np.frexp(sizes - 1)[1], max(4, sum(array[0].size for array in self.arrays))
        classes: list[tuple[int, np.ndarray]] = []
        for octave in np.unique(octaves)[::-1]:
            (groups,) = np.nonzero(octaves == octave)
            # Round lengths let the next table reuse what this one compiles.
            length = 1 << int(octave)
            length = length * 3 // 4 if length > 64 and sizes[groups].max() <= length * 3 // 4 else length
            if classes and (classes[-1][0] - length) * len(groups) * numbers <= _SPARE_NUMBERS:
                length, longer = classes.pop()
                groups = np.union1d(groups, longer)
            classes.append((length, groups))
        return [(length if np.ptp(sizes[groups]) else int(sizes[groups[0]]), groups) for length, groups in classes]

    def stack(self, groups: np.ndarray, length: int, repeat_first: bool = False) -> tuple[Sample, np.ndarray | None]:
        """A batch of these groups, and a weight for each of its rows if it needs them.

        A short group repeats its last row that counts (or its first) at zero weight, so that the
        model only ever sees rows that it can handle.
        """
        rows = self.grouping.rows(groups, length)
        real = np.arange(length) < self.grouping.sizes[groups, None]
        weights = real * (1.0 if self.weights is None else self.weights[rows])
        counted = weights > 0
        chosen = counted.argmax(axis=1) if repeat_first else length - 1 - counted[:, ::-1].argmax(axis=1)
        rows = np.where(real, rows, rows[np.arange(len(groups)), chosen, None])
        arrays = tuple(array[rows].astype(wide_dtype(array), copy=False) for array in self.arrays)
        sample = Sample(self.form, arrays, (True,) * len(arrays))
        return sample, None if self.weights is None and real.all() else weights


def for_each_term(weights: np.ndarray | None, terms: Sequence[int]) -> np.ndarray | None:
    """Weights (groups, rows) for a model with several terms in each row."""
    if weights is None or tuple(terms[:1]) != weights.shape[1:]:
        return weights
    return np.broadcast_to(weights.reshape(weights.shape + (1,) * (len(terms) - 1)), (len(weights), *terms))


def _column(columns: Mapping[Any, Any], what: str, name: Any) -> Any:
    if not isinstance(name, str | int) or name not in columns:
        shown = repr(name) if isinstance(name, str | int) else f"a {type(name).__name__}"
        raise ValueError(f"{what} is {shown}, but must name a column of the table: {', '.join(map(repr, columns))}.")
    return columns[name]
