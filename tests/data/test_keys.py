"""Group keys of every type stay distinct, and come back as they were given."""

import datetime as dt
import enum
import pickle
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import jaxlik as jl

MODEL = jl.Model(lambda p, d: -0.5 * (d["y"] - p) ** 2, 0.0)
ROWS = [2, 0, 1, 0, 2, 1]
Y = np.array(ROWS, float)  # so the mean of a group is the position of its key
Colour = enum.Enum("Colour", "RED GREEN BLUE", module=__name__)

LARGE, HUGE = [10**17 + i for i in range(3)], [2**64 - 3 + i for i in range(3)]
WIDE, DECIMALS = [10**30 + i for i in range(3)], [Decimal(f"0.1000000000000000000{i}") for i in range(3)]
ZONE = "Europe/Paris"
# The clock shows 02:30 twice.
AUTUMN = [dt.datetime(2024, 10, 27, hour, 30, tzinfo=dt.UTC).astimezone(ZoneInfo(ZONE)) for hour in range(3)]
NANOS = pd.Timestamp("2024-01-01") + pd.to_timedelta(range(3), "ns")
TIMES = [dt.datetime(2024, 1, 1, hour) for hour in range(3)]
DAYS, SPANS = [dt.date(2024, 1, 1 + day) for day in range(3)], [dt.timedelta(day) for day in range(3)]
BYTES, TEXT, TUPLES = [b"a", b"a\0", b"a\0\0"], ["high", "low", "mid"], [("a", 1), ("a", 2), ("b", 1)]

# Each is a column of three keys in order, and those keys as its user would write them.
CASES = {
    "list of large": (LARGE, LARGE),
    "list beyond int64": ([-1, *HUGE[1:]], [-1, *HUGE[1:]]),
    "list with a float": ([0.5, *LARGE[1:]], [0.5, *LARGE[1:]]),
    "list of mixed": ([1, 2, "1"], [1, 2, "1"]),
    "list of wide": (WIDE, WIDE),
    "list of decimals": (DECIMALS, DECIMALS),
    "list of zoned": (AUTUMN, AUTUMN),
    "list of nanos": (list(NANOS), NANOS),
    "list of dates": (DAYS, DAYS),
    "list of bytes": (BYTES, BYTES),
    "list of tuples": (TUPLES, TUPLES),
    "list of ragged": ([(1,), (1, 2), (1, 2, 3)],) * 2,
    "list of enums": (list(Colour), list(Colour)),
    "list of uuids": ([uuid.UUID(int=i) for i in range(3)],) * 2,
    "numpy uint64": (np.array(HUGE, np.uint64), HUGE),
    "numpy nanos": (np.array(TIMES, "M8[ns]"), TIMES),
    "numpy days": (np.array(DAYS, "M8[D]"), DAYS),
    "numpy text": (np.array(TEXT, np.dtypes.StringDType()), TEXT),
    "numpy records": (np.array(TUPLES, "U1,i8"), TUPLES),
    "numpy unmasked": (np.ma.array(LARGE, mask=False), LARGE),
    "pandas nullable": (pd.Series(LARGE, dtype="Int64"), LARGE),
    "pandas uint64": (pd.Series(HUGE, dtype="UInt64"), HUGE),
    "pandas decimals": (pd.Series(DECIMALS), DECIMALS),
    "pandas zoned": (pd.Series(AUTUMN), AUTUMN),
    "pandas zoned objects": (pd.Series(AUTUMN, dtype=object), AUTUMN),
    "pandas zoned category": (pd.Series(AUTUMN).astype("category"), AUTUMN),
    "pandas nanos": (pd.Series(NANOS), NANOS),
    "pandas index of nanos": (NANOS.tz_localize(ZONE), NANOS.tz_localize(ZONE)),
    "pandas spans": (pd.Series(SPANS, dtype="m8[ns]"), SPANS),
    "pandas periods": (pd.Series(months := pd.period_range("2024-01", periods=3, freq="M")), months),
    "pandas bins": (bins := pd.cut([1, 2, 3], [0, 1, 2, 3]), list(bins)),
    "pandas category": (pd.Series(pd.Categorical(TEXT, ["low", "mid", "high"], ordered=True)), TEXT),
    "pandas mixed": (pd.Series([1, 2, "1"]), [1, 2, "1"]),
    "pandas tuples": (pd.Series(TUPLES), TUPLES),
    "pandas index of tuples": (pd.MultiIndex.from_tuples(TUPLES), TUPLES),
    "pandas on arrow": (pd.Series(DECIMALS, dtype=pd.ArrowDtype(pa.decimal128(38, 20))), DECIMALS),
    "polars decimals": (pl.Series(LARGE).cast(pl.Decimal(38, 0)), LARGE),
    "polars int128": (pl.Series(WIDE, dtype=pl.Int128), WIDE),
    "polars uint64": (pl.Series(HUGE, dtype=pl.UInt64), HUGE),
    "polars zoned": (pl.Series(NANOS[:1].repeat(3) + pd.to_timedelta([7200.5, 7201.5, 7202.5], "h"))
                     .dt.replace_time_zone("UTC").dt.convert_time_zone(ZONE), AUTUMN),
    "polars zoned nanos": (pl.Series(NANOS.tz_localize(ZONE)), NANOS.tz_localize(ZONE)),
    "polars nanos": (pl.Series(TIMES, dtype=pl.Datetime("ns")), TIMES),
    "polars dates": (pl.Series(DAYS), DAYS),
    "polars enum": (pl.Series(TEXT, dtype=pl.Enum(["low", "mid", "high"])), TEXT),
    "polars category": (pl.Series(TEXT, dtype=pl.Categorical), TEXT),
    "polars bytes": (pl.Series(BYTES), BYTES),
    "polars structs": (pl.Series(structs := [{"id": key, "x": 0.5} for key in LARGE]), structs),
    "arrow large": (large := pa.array(LARGE), list(large)),
    "arrow decimals": (pa.array(DECIMALS), DECIMALS),
    "arrow zoned": (pa.array(AUTUMN), AUTUMN),
    "arrow zoned nanos": (pa.array(NANOS.tz_localize(ZONE)), NANOS.tz_localize(ZONE)),
    "arrow dictionary": (pa.array(TEXT).dictionary_encode(), TEXT),
}  # fmt: skip


def table_of(keys):
    if isinstance(keys, list):
        return {"g": [keys[row] for row in ROWS], "y": Y}
    if isinstance(keys, pa.Array):
        return pa.table({"g": keys.take(ROWS), "y": Y})
    library = {pd.Series: pd.DataFrame, pl.Series: pl.DataFrame}.get(type(keys), dict)
    return library({"g": keys[ROWS], "y": Y})


def cells(frame):
    return frame["g"].to_pylist() if isinstance(frame, pa.Table) else frame["g"].to_list()


@pytest.mark.parametrize("case", CASES)
def test_keys_stay_distinct_and_select_their_group(case):
    column, keys = CASES[case]
    fit = MODEL.fit_groups(table_of(column), by="g")
    # What cannot be sorted comes in the order of its first rows.
    assert_allclose(fit.params, [2, 0, 1] if case == "list of enums" else [0, 1, 2], atol=1e-9)
    for position, key in enumerate(keys):
        assert_allclose(fit[fit.groups["g"] == key].params, [position], atol=1e-9)
        assert (fit.groups["g"] != key).sum() == 2
        assert (fit.groups["g"] == fit.groups["g"][position]).tolist() == [row == position for row in range(3)]
    empty = fit[:0]
    assert not (empty.groups["g"] == keys[0]).size and not len(empty.to_frame())
    assert len({line.rpartition(": ")[0] for line in str(fit).splitlines()[-3:]}) == 3
    for backend in ("pandas", "polars", "pyarrow"):
        frame = fit[::-1].to_frame(backend=backend)
        if "nanos" in case and backend == "polars" and frame["g"].dtype != pl.Object:
            frame = frame.to_pandas()
        if backend == "pyarrow" and frame["g"].type == pa.string() and case != "numpy text":
            assert len(set(cells(frame))) == 3
        else:
            assert [np.flatnonzero(fit.groups["g"] == key).tolist() for key in cells(frame)] == [[2], [1], [0]], backend


@pytest.mark.parametrize("case", [case for case in CASES if case.startswith(("pandas", "polars", "arrow"))])
def test_a_frame_of_the_same_library_has_the_column_as_it_was(case):
    column, backend = CASES[case][0], case.split()[0].replace("arrow", "pyarrow")
    found = MODEL.fit_groups(table_of(column), by="g").to_frame(backend=backend)["g"]
    assert found.type == column.type if backend == "pyarrow" else found.dtype == column.dtype


@pytest.mark.parametrize("case", ["list of zoned", "pandas zoned", "polars zoned", "arrow zoned"])
def test_a_time_keeps_its_zone_everywhere(case):
    fit = MODEL.fit_groups(table_of(CASES[case][0]), by="g")
    written = ["2024-10-27 02:30:00+02:00", "2024-10-27 02:30:00+01:00", "2024-10-27 03:30:00+01:00"]
    assert list(map(str, fit.groups["g"])) == written
    assert all(key in str(fit) for key in written)
    assert fit._problem.grouping.name(1) == f"g = {written[1]}"
    for backend in ("pandas", "polars", "pyarrow"):
        assert list(map(str, cells(fit.to_frame(backend=backend)))) == written
    again = pickle.loads(pickle.dumps(fit._problem.grouping)).keys["g"]
    assert (again == AUTUMN[1]).tolist() == (again == np.datetime64("2024-10-27T01:30")).tolist() == [0, 1, 0]


def test_booleans_and_categories_keep_their_type_in_another_library():
    table = pl.DataFrame({"g": CASES["polars enum"][0][ROWS], "flag": Y > 0, "y": Y})
    fit = MODEL.fit_groups(table, by=["flag", "g"])
    frame = fit.to_frame()
    assert frame["flag"].dtype == fit.groups["flag"].dtype == bool
    assert list(frame["g"].cat.categories) == ["low", "mid", "high"]


@pytest.mark.parametrize(
    "keys",
    [
        np.ma.array([1, 2], mask=[False, True]),
        np.ma.array(["a", "b"], mask=[False, True]),
        [1, np.ma.masked],
        ["a", np.nan],
        [1, pd.NA],
        [DAYS[0], pd.NaT],
        [Decimal(1), Decimal("NaN")],
        [("a", 1.0), ("a", np.nan)],
        np.array(["2024-01-01", "NaT"], "M8[D]"),
        np.array(["a", None], np.dtypes.StringDType(na_object=None)),
        pd.array([LARGE[0], None], "Int64"),
        pd.Categorical(["a", None]),
        pl.Series([1.0, np.nan]),
        pl.Series([WIDE[0], None], dtype=pl.Int128),
        pa.array([AUTUMN[0], None]),
        pa.DictionaryArray.from_arrays([0, 1], ["a", None]),
    ],
)
def test_a_masked_or_missing_key_is_refused(keys):
    with pytest.raises(ValueError, match="`by` column 'g' has missing values"):
        MODEL.fit_groups({"g": keys, "y": Y[:2]}, by="g")


def test_keys_that_python_would_merge_are_refused():
    with pytest.raises(TypeError, match="only in nanoseconds"):
        MODEL.fit_groups({"g": pl.Series([1, 2]).cast(pl.Time), "y": Y[:2]}, by="g")
