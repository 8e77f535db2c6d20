"""Group keys as a column of a frame, in their own type wherever the frame's library has it."""

import datetime
from decimal import Decimal
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from jaxlik.data.keys import identity, spelling, take_rows

_IN_ARROW = str, bytes, Decimal, datetime.date, datetime.time, datetime.timedelta


def key_column(keys: np.ndarray, series: Any, rows: np.ndarray, library: ModuleType) -> Any:
    """These `rows` of the keys. `series` holds the same keys as a column of the user's table, or is None."""
    column = None if series is None else _from_series(keys, series, library)
    return take_rows(_from_array(keys, library) if column is None else column, rows)


def _from_series(keys: np.ndarray, series: Any, library: ModuleType) -> Any:
    """None if it cannot go from one library to the other through Arrow."""
    import narwhals.stable.v2 as nw

    source = nw.from_native(series, series_only=True)
    if source.implementation.to_native_namespace() is library:
        return series
    known = keys.dtype != object or all(isinstance(key, _IN_ARROW) for key in keys)
    if not (known and source.dtype not in (nw.Object, nw.Unknown, nw.Int128, nw.UInt128) and find_spec("pyarrow")):
        return None
    arrow = source.to_arrow()
    if library.__name__ == "pandas":
        return arrow.to_pandas()
    return library.Series(arrow) if library.__name__ == "polars" else arrow


def _from_array(keys: np.ndarray, library: ModuleType) -> Any:
    make = library.array if library.__name__ == "pyarrow" else library.Series
    if keys.dtype.kind in "mM":
        unit = np.datetime_data(keys.dtype)[0]
        kept = unit in ("ms", "us", "ns") or (keys.dtype == "M8[D]" and library.__name__ != "pandas")
        if kept or unit not in ("ps", "fs", "as"):
            return make(keys if kept else keys.astype(f"{keys.dtype.kind}8[us]"))
    if keys.dtype.kind in "biuf":
        return make(keys.astype(keys.dtype.newbyteorder("=")))
    values = keys.tolist()
    types = set(map(type, values))
    if types <= {str}:
        return make(values)
    if len(types) == 1 and (column := _if_exact(make, values)) is not None:
        return column
    if library.__name__ == "pyarrow":  # which has no column of Python objects
        return make(list(map(spelling(keys), keys)))
    if library.__name__ == "pandas":
        return make(values, dtype=object)
    return make([object(), *values], dtype=library.Object)[1:]  # Polars goes by the first entry, whatever the dtype


def _if_exact(make: Any, values: list[Any]) -> Any:
    """The column that the library infers, or None unless that gives the same keys back."""
    try:
        column = make(values)
        back = column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()
    except Exception:  # each library has errors of its own for a type that it lacks
        return None
    return column if identity(back) == identity(values) else None
