"""What a view holds, whether it then becomes text or HTML."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from jaxlik.display.formats import counted, rounded
from jaxlik.display.reading import DataSets, some_of

LISTED_DATA_SETS = 10
LISTED_ROWS = 30
_HEAD, _TAIL = 15, 5


class Row(NamedTuple):
    name: str
    numbers: Sequence[str]
    note: str = ""
    trouble: bool = False


class Table(NamedTuple):
    """A row that is an integer stands for that many rows left out."""

    heading: str
    columns: Sequence[str]
    rows: Sequence[Row | int]
    caption: str = ""


class View(NamedTuple):
    """`alerts` tell of trouble, and come before the table; `notes` come after it."""

    title: str
    facts: Sequence[str] = ()
    alerts: Sequence[str] = ()
    table: Table | None = None
    notes: Sequence[str] = ()


def cut(count: int, row: Callable[[int], Row]) -> list[Row | int]:
    """Only the rows that are shown are made."""
    if count <= LISTED_ROWS:
        return [row(at) for at in range(count)]
    return [*map(row, range(_HEAD)), count - _HEAD - _TAIL, *map(row, range(count - _TAIL, count))]


def is_large(sets: DataSets) -> bool:
    return sets.count > LISTED_DATA_SETS


def listing(sets: DataSets, heading: str, columns: Sequence[str], each: int, row: Callable[[int, int], Row]) -> Table:
    """`row(data set, position)` for `each` positions in every data set."""

    def named(at: int) -> Row:
        made = row(*divmod(at, each))
        return made._replace(name=_joined(sets.name(at // each), made.name)) if sets.batch else made

    return Table(_joined(sets.heading, heading) if sets.batch else heading, columns, cut(sets.count * each, named))


def _joined(outer: str, inner: str) -> str:
    return f"{outer}: {inner}" if inner else outer


def summary(count: int, quantity: Callable[[int], tuple[str, np.ndarray]], whose: str = "data sets") -> Table:
    """How each of `count` quantities, given as (name, values), is spread over a batch."""

    def row(at: int) -> Row:
        name, values = quantity(at)
        known = values[~np.isnan(values)]
        # Interpolating would turn an infinite end into NaN.
        low, median, high = np.quantile(known, [0.05, 0.5, 0.95], method="nearest") if known.size else [np.nan] * 3
        width = (float(high) - float(low)) / 4
        note = f"{values.size - known.size:,} NaN" if known.size < values.size else ""
        # A p-value or a variance may span many powers of ten.
        numbers = [rounded(value, min(width, abs(value))) for value in (low, median, high)]
        return Row(name, numbers, note)

    return Table("", ("5%", "median", "95%"), cut(count, row), f"Spread over the {whose}:")


def summary_of(quantities: dict[str, np.ndarray]) -> Table:
    return summary(len(quantities), list(quantities.items()).__getitem__)


def tally(codes: np.ndarray, kind: type[IntEnum]) -> str:
    """As in "998 OK, 2 DIVERGED"."""
    counts = np.bincount(np.ravel(codes).astype(np.intp, copy=False))
    return ", ".join(f"{count:,} {kind(code).name}" for code, count in enumerate(counts) if count)


def in_which(sets: DataSets, trouble: np.ndarray) -> str:
    """As in " in 2 data sets (4, 17)", from a mask with the data sets first. Empty for a single fit."""
    if not sets.batch:
        return ""
    (rows,) = np.nonzero(trouble.reshape(sets.count, -1).any(axis=1))
    names = (f"[{sets.name(row)}]" if len(sets.keys) > 1 else sets.name(row) for row in rows)
    return f" in {counted(len(rows), 'data set')} ({some_of(names, len(rows))})"
