"""Group keys of any type: which are the same, in what order, and how they are written."""

import datetime
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxlik.data.cells import objects
from jaxlik.data.read import is_from_table_library


class Keys(np.ndarray):
    """An array whose `==` finds a key in whichever form the user holds it.

    NumPy would take a tuple for several keys, drop the final zeros of bytes, and match no `datetime` to nanoseconds.
    """

    def __eq__(self, key: Any) -> Any:
        own = np.asarray(self)
        key = key.as_py() if hasattr(key, "as_py") else key  # a scalar of Arrow's
        one_list = isinstance(key, list) and _types(own.ravel()) & {list, tuple}
        if one_list or (isinstance(key, tuple) and own.dtype.kind in "OV") or not np.ndim(key):
            return _matches(own, key)
        return own == np.asarray(key)

    def __ne__(self, key: Any) -> Any:
        return ~(self == key)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from keys is no key."""
        return array[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


@dataclass(frozen=True, eq=False)
class KeyColumn:
    """Keys with none missing. `series` holds the same in the type of the user's table library, if there is one."""

    what: str  # for errors
    sortable: np.ndarray
    series: Any = None

    @classmethod
    def of(cls, what: str, column: Any) -> "KeyColumn":
        if is_from_table_library(column):
            from jaxlik.data import tables

            series = tables.wrapped(column)
            if hasattr(series, "is_null"):
                if series.null_count():
                    raise _missing(what)
                return cls(what, tables.sortable(series), series.to_native())
        if isinstance(column, np.ma.MaskedArray) and np.ma.flatten_mask(np.ma.getmask(column)).any():
            raise _missing(what)
        return cls(what, _from_list(column) if isinstance(column, list | tuple) else np.asarray(column))

    @cached_property
    def keys(self) -> np.ndarray:
        """As users see them: in a NumPy type if one holds them exactly, and else as objects."""
        keys, from_arrow = self.sortable, type(self.series).__module__.startswith("pyarrow")
        if self.series is not None and len(keys):
            from jaxlik.data import tables

            keys = tables.scalars(tables.wrapped(self.series))
        plain = keys.dtype.kind in "biufUT" or (keys.dtype == object and _types(keys) == {str})
        return keys if plain and not from_arrow else keys.view(Keys)

    def take(self, rows: np.ndarray) -> "KeyColumn":
        return KeyColumn(self.what, self.sortable[rows], None if self.series is None else take_rows(self.series, rows))

    def ranks(self) -> np.ndarray:
        """The rank of each key among the distinct ones."""
        column = self.sortable
        if column.dtype.kind not in "OT":
            if (column != column).any():
                raise _missing(self.what)
            return np.unique(column, return_inverse=True)[1]
        keys = column if _types(column) == {str} else list(map(identity, column))
        try:
            distinct = dict.fromkeys(keys)
        except TypeError as error:
            raise TypeError(f"{self.what} holds keys that can change ({error}). Make them tuples or text.") from None
        if any(map(_is_missing, distinct)):
            raise _missing(self.what)
        # Python's times end at microseconds, and Polars' do not.
        finer = hasattr(self.series, "n_unique") and _types(distinct) & {datetime.time, tuple}
        if finer and not self.series.dtype.is_object() and self.series.n_unique() > len(distinct):
            raise TypeError(f"{self.what} holds keys that differ only in nanoseconds. Cast them to integers.")
        ranks = {key: rank for rank, key in enumerate(_in_order(distinct))}
        return np.fromiter(map(ranks.__getitem__, keys), int, len(keys))


def take_rows(series: Any, rows: np.ndarray) -> Any:
    """Of a pandas, Polars or Arrow column."""
    if hasattr(series, "iloc"):
        return series.iloc[rows].reset_index(drop=True)
    return series.gather(rows) if hasattr(series, "gather") else series.take(rows)


def identity(key: Any) -> Any:
    """A value that is equal for two keys only if they are the same."""
    if isinstance(key, datetime.datetime):
        # Within one zone Python compares the clock's readings, which repeat when summer time ends.
        return key if key.tzinfo is None else key.astimezone(datetime.UTC)
    if isinstance(key, Mapping):
        return identity(list(key.items()))
    if key is np.ma.masked:
        return None
    if isinstance(key, np.ndarray | np.void):
        return identity(list(key.flat) if key.ndim else key.item())
    if isinstance(key, tuple | list):
        return tuple(map(identity, key))
    # NumPy compares an integer with a float as two floats.
    return key.item() if isinstance(key, np.generic) and key.dtype.kind not in "mM" else key


def spelling(keys: np.ndarray, quoted: bool = False) -> Callable[[Any], str]:
    """How to write these keys so that no two look alike."""
    if keys.dtype.kind == "M":
        return lambda key: str(np.datetime_as_string(key, unit="auto"))
    if keys.dtype == object and len(_types(keys)) > 1:
        return repr
    return lambda key: repr(str(key)) if quoted and isinstance(key, str) else str(key)


def _matches(keys: np.ndarray, key: Any) -> np.ndarray:
    if keys.dtype.kind not in "OV":
        return keys == (_as_numpy_time(key) if keys.dtype.kind in "mM" else key)
    read = _as_numpy_time if isinstance(key, np.datetime64 | np.timedelta64) else identity
    wanted = read(key)
    return np.array([read(each) == wanted for each in keys.flat], bool).reshape(keys.shape)


def _as_numpy_time(key: Any) -> Any:
    """In UTC if it has a zone, as `to_numpy` gives it; anything else as it is."""
    if hasattr(key, "asm8"):  # pandas' times, which have nanoseconds
        return key.asm8
    if isinstance(key, datetime.date):
        return np.datetime64(identity(key).replace(tzinfo=None) if isinstance(key, datetime.datetime) else key)
    return np.timedelta64(key) if isinstance(key, datetime.timedelta) else key


def _from_list(keys: Any) -> np.ndarray:
    """NumPy would turn 1 beside "1" into text, and a large integer beside a float into a float."""
    kind, *others = _types(keys) or {object}
    if not others and (kind in (bool, int, float, str) or issubclass(kind, np.generic)):
        array = np.asarray(keys)
        if issubclass(kind, np.generic) or array.tolist() == list(keys):
            return array
    return objects(keys)


def _types(keys: Collection[Any]) -> set[type]:
    return set(map(type, keys))


def _in_order(keys: Collection[Any]) -> list[Any]:
    """Sorted; failing that, by type first; and failing that, as they came."""
    for order in (None, lambda key: (type(key).__name__, key)):
        try:
            return sorted(keys, key=order)
        except (TypeError, ValueError):
            continue
    return list(keys)


def _is_missing(key: Any) -> bool:
    if isinstance(key, tuple):
        return any(map(_is_missing, key))
    return key is None or key is getattr(sys.modules.get("pandas"), "NA", None) or bool(key != key)


def _missing(what: str) -> ValueError:
    return ValueError(f"{what} has missing values. Drop those rows, or give them a key.")
