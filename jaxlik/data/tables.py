"""pandas, Polars and Arrow tables, read through Narwhals."""

import sys
from collections import OrderedDict
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jaxlik.data.cells import EXACT_BELOW, objects
from jaxlik.optional import require


def from_table(native: Any) -> Any:
    """A dict of NumPy columns, or one column. A missing cell is NaN among floats, and otherwise None."""
    table = wrapped(native)
    if isinstance(table, nw.DataFrame):
        return _by_name(table, _column)
    return _column(table) if isinstance(table, nw.Series) else np.asarray(native)


def split_table(native: Any) -> dict[Any, Any] | None:
    """Each column in its library's own type, or None if this is no table."""
    table = wrapped(native)
    return _by_name(table, nw.to_native) if isinstance(table, nw.DataFrame) else None


def wrapped(native: Any) -> Any:
    """A Narwhals frame or series; anything else as it is."""
    if type(native).__name__.endswith("GroupBy"):
        raise TypeError(
            f"A {type(native).__name__} is a table that is already grouped, and jaxlik groups the rows itself. "
            "Pass the table before grouping, and name its keys: `model.fit_groups(table, by='column')`."
        )
    pandas, arrow = map(sys.modules.get, ("pandas", "pyarrow"))
    if pandas and isinstance(native, pandas.MultiIndex):
        native = native.to_flat_index()
    if pandas and isinstance(native, pandas.Index | pandas.api.extensions.ExtensionArray):
        native = pandas.Series(native, dtype=native.dtype)
    elif arrow and isinstance(native, arrow.Array):
        native = arrow.chunked_array([native])
    try:
        table = nw.from_native(native, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        names = list(getattr(native, "column_names", None) or native.columns)
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"The table has more than one column named {twice!r}. Rename or drop all but one.") from None
    return table.collect() if isinstance(table, nw.LazyFrame) else table


def sortable(series: Any) -> np.ndarray:
    """A complete column with nothing rounded. A time with a zone becomes its instant."""
    dtype = series.dtype
    if _is_zoned(dtype):
        return series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
    plain = dtype.is_numeric() or dtype in (nw.Boolean, nw.String, nw.Datetime, nw.Duration, nw.Date)
    if plain and not _is_wide(dtype):
        return series.to_numpy()
    if dtype in (nw.Categorical, nw.Enum):
        values = series.to_numpy()
        if values.dtype.kind != "M" or series.item(0).tzinfo is None:
            return values
    return objects(series.to_list())


def scalars(series: Any) -> np.ndarray:
    """As `sortable`, but a time keeps its zone."""
    if not _is_zoned(series.dtype):
        return sortable(series)
    instants = sortable(series)
    if series.implementation.is_polars() and (instants != instants.astype("M8[us]")).any():
        pandas = require("pandas", "A key with both nanoseconds and a time zone")  # Python's times end at microseconds
        return objects(pandas.DatetimeIndex(instants, tz="UTC").tz_convert(series.dtype.time_zone))
    return objects(series.to_list())


def _by_name(table: Any, convert: Any) -> dict[Any, Any]:
    columns = {name: convert(table.get_column(name)) for name in table.columns}
    try:
        sorted(columns)
    except TypeError:
        # JAX sorts the keys of a plain dict, which fails for names such as 0 and "x" together.
        return OrderedDict(columns)
    return columns


def _is_zoned(dtype: Any) -> bool:
    return dtype == nw.Datetime and dtype.time_zone is not None


def _is_wide(dtype: Any) -> bool:
    """Whether these are numbers that NumPy has no type for."""
    return dtype in (nw.Decimal, nw.Int128, nw.UInt128)


def _column(series: Any) -> np.ndarray:
    dtype, gaps = series.dtype, series.null_count()
    if dtype.is_float() or dtype == nw.Boolean:
        return (series.cast(nw.Float64) if gaps else series).to_numpy()
    if dtype.is_numeric() and (gaps or _is_wide(dtype)):
        if gaps < len(series) and not -EXACT_BELOW < series.min() <= series.max() < EXACT_BELOW:
            return _cells(series)
        whole = not gaps and len(series) and (dtype.is_integer() or series.item(0).as_tuple().exponent >= 0)
        return series.cast(nw.Int64 if whole else nw.Float64).to_numpy()
    values = series.to_numpy()
    # One gap turns the integers of a category, or of a column of arrays, into floats.
    if values.dtype.kind == "f" and dtype != nw.Struct and (abs(values) >= EXACT_BELOW).any():
        return _cells(series) if values.ndim == 1 else np.array(series.to_list(), object)
    return _with_none(series, values) if values.dtype == object and values.ndim == 1 and gaps else values


def _cells(series: Any) -> np.ndarray:
    return _with_none(series, objects(series.to_list()))


def _with_none(series: Any, cells: np.ndarray) -> np.ndarray:
    """pandas has three ways to spell a missing cell."""
    return np.where(series.is_null().to_numpy(), np.array(None), cells)
