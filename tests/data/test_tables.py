"""pandas and Polars tables as data, in the forms that users hold them."""

import datetime
import decimal
import io

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jaxlik as jl
from jaxlik.data.sample import Sample

X = [2.0, 4.0, 6.0, 8.0]
PANDAS = pd.DataFrame(
    {
        "x": X,
        "text": ["a", None, "c", "d"],
        "date": pd.date_range("2024-01-01", periods=4, tz="UTC"),
        "category": pd.Categorical(list("abab")),
        "coded": pd.Categorical([1, 3, 1, 3]),
        "integer": pd.array([1, 2, 3, 6], "Int64"),
        "arrow": pd.array([1, 2, 3, 6], "int64[pyarrow]"),
        "flag": pd.array([True, False, True, True], "boolean"),
        "decimal": [decimal.Decimal("1.5")] * 4,
        "float gap": [1.0, np.nan, 3.0, np.nan],
        "integer gap": pd.array([1, None, 3, None], "Int64"),
        "flag gap": pd.array([True, None, False, None], "boolean"),
        "object gap": np.array([1, pd.NA, 3, None], object),
    },
    index=list("wxyz"),
)
POLARS = pl.DataFrame(
    {
        "x": X,
        "text": ["a", None, "c", "d"],
        "date": [datetime.date(2024, 1, 1)] * 4,
        "category": pl.Series(list("abab"), dtype=pl.Categorical),
        "lists": [[1, 2], [1], [], None],
        "integer": pl.Series([1, 2, 3, 6], dtype=pl.Int128),
        "flag": [True, False, True, True],
        "decimal": [decimal.Decimal("1.5")] * 4,
        "float gap": [1.0, None, 3.0, np.nan],
        "integer gap": [1, None, 3, None],
        "flag gap": [True, None, False, None],
    }
)
MEANS = {"x": 5, "coded": 2, "integer": 3, "arrow": 3, "flag": 0.75, "decimal": 1.5}
both = pytest.mark.parametrize("table", [PANDAS, POLARS], ids=["pandas", "polars"])


def mean(data, column=lambda data: data, **options):
    return jl.fit(lambda p, data: -0.5 * (column(data) - p["mu"]) ** 2, {"mu": 0.0}, data, **options).params["mu"]


@both
@pytest.mark.quick
def test_every_numeric_column_is_read_and_unused_columns_do_no_harm(table):
    for name in MEANS.keys() & set(table.columns):
        assert mean(table, lambda data, name=name: data[name]) == pytest.approx(MEANS[name]), name


@both
def test_a_missing_cell_that_is_used_is_named_with_its_rows(table):
    for name in (name for name in table.columns if name.endswith("gap")):
        with pytest.raises(ValueError, match=rf"data\['{name}'\] in rows 1, 3"):
            mean(table, lambda data, name=name: data[name])


@both
def test_zero_weights_from_the_table_drop_missing_cells(table):
    weights = table["integer gap"].notna() if table is PANDAS else table["integer gap"].is_not_null()
    assert mean(table, lambda data: data["integer gap"], weights=weights) == pytest.approx(2)


@both
@pytest.mark.parametrize("name", ["text", "date", "category"])
@pytest.mark.parametrize(
    "use", [lambda column: column, jnp.log, lambda column: jnp.ones(2)[column]], ids=["sum", "function", "index"]
)
def test_a_column_of_text_or_dates_that_is_used_is_named(table, name, use):
    with pytest.raises(TypeError, match=rf"data\['{name}'\]"):
        mean(table, lambda data: use(data[name]))


def test_unused_text_passes_through_a_jitted_function():
    assert mean(PANDAS, jax.jit(lambda data: data["x"])) == pytest.approx(5)


def test_stray_text_in_a_column_of_numbers_is_named_with_its_rows():
    table = pd.read_csv(io.StringIO("dose\n1.5\n<5\n2.5\nlost\n"))
    with pytest.raises(TypeError, match=r"data\['dose'\].* rows 1, 3"):
        mean(table, lambda data: data["dose"])


@both
def test_a_series_is_one_array(table):
    assert mean(table["x"]) == pytest.approx(5)
    assert mean({"x": table["x"], "rest": table}, lambda data: data["x"] + data["rest"]["integer"]) == pytest.approx(8)


@pytest.mark.parametrize("table", [POLARS.lazy(), POLARS.drop("integer").to_arrow()], ids=["lazy", "arrow"])
def test_lazy_frames_and_arrow_tables(table):
    assert mean(table, lambda data: data["x"]) == pytest.approx(5)


@pytest.mark.parametrize("names", [[0, 1], [0, "y"], [("a", "b"), ("a", "c")]])
def test_column_names_need_not_be_strings(names):
    table = pd.DataFrame(dict(zip(names, [X, np.zeros(4)])))
    assert mean(table, lambda data: data[names[0]]) == pytest.approx(5)


def test_a_subclass_of_a_table_is_a_table():
    class Survey(pd.DataFrame):
        pass

    assert mean(Survey(PANDAS), lambda data: data["x"]) == pytest.approx(5)


def test_two_columns_of_one_name_are_refused():
    with pytest.raises(ValueError, match="more than one column named 'x'"):
        mean(pd.concat([PANDAS, PANDAS["x"]], axis=1), lambda data: data["x"])


IDS = [10**17, 10**17 + 1, 10**17 + 2]
TOP = [2**64 - 3, 2**64 - 2, 2**64 - 1]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (np.array(IDS, object), IDS),
        (np.array(IDS, ">u8"), IDS),
        ([np.uint64(IDS[0]), -1], [IDS[0], -1]),
        (list(map(decimal.Decimal, IDS)), IDS),
        (pd.Series(list(map(decimal.Decimal, [1, 2]))), [1, 2]),
        (pd.array(IDS, "UInt64"), IDS),
        (pd.Categorical(IDS), IDS),
        (pl.Series(IDS).cast(pl.Decimal(38, 0)), IDS),
        (pl.Series(IDS).cast(pl.Decimal(38, 2)), IDS),
        (pl.Series([1, 2]).cast(pl.Decimal(38, 0)), [1, 2]),
        (pl.Series(IDS, dtype=pl.Int128), IDS),
        (pl.Series([-1, 2], dtype=pl.Int128), [-1, 2]),
        (pa.array(IDS, pa.decimal128(38, 0)), IDS),
        (pa.array([1, 2], pa.decimal128(38, 0)), [1, 2]),
        (np.ma.array(IDS, mask=False), IDS),
        (np.array(TOP, np.uint64), TOP),
        ([1, *TOP], [1, *TOP]),
        (pl.Series(TOP, dtype=pl.Int128), TOP),
        (pl.Series([1, 2]).cast(pl.Decimal(9, 2)), [1.0, 2.0]),
        ([10**30, 10**31], [1e30, 1e31]),
        ([1e17, 2e17], [1e17, 2e17]),
        (np.array([True, False], object), [True, False]),
    ],
)
def test_whole_numbers_arrive_exactly(column, expected):
    (array,) = Sample.single(column).arrays
    assert array.tolist() == expected
    assert array.dtype == (np.uint64 if expected[-1] == TOP[-1] else type(expected[0]))


@pytest.mark.parametrize(
    "column",
    [
        [*IDS, None],
        [*IDS, np.nan],
        [-1, *TOP],
        [10**30 + i for i in range(4)],
        np.ma.array([*IDS, 0], mask=[0, 0, 0, 1]),
        pd.array([*IDS, None], "Int64"),
        pd.array([*IDS, None], "int64[pyarrow]"),
        pd.Categorical([*IDS, None]),
        pl.Series([*IDS, None]),
        pl.Series([*IDS, None]).cast(pl.Decimal(38, 0)),
        pl.Series([[key] for key in (*IDS, None)], dtype=pl.Array(pl.Int64, 1)),
        pa.array([*IDS, None]),
    ],
)
def test_integers_that_floats_would_merge_are_refused_only_if_used(column):
    data = {"id": column, "x": X}
    assert mean(data, lambda data: data["x"]) == pytest.approx(5)
    with pytest.raises(TypeError, match=r"data\['id'\], which holds integers that float64 cannot tell apart"):
        mean(data, lambda data: data["id"] == data["id"][0])


def test_a_mask_marks_missing_cells_in_every_kind_of_column():
    mask = [False, True]
    data = {
        "large": np.ma.array(IDS[:2], mask=mask),
        "record": np.ma.array([(1.0,), (2.0,)], [("x", float)], mask=mask),
        "small": np.ma.array([1, 2], np.uint8, mask=mask),
        "text": np.ma.array(["a", "b"], mask=mask),
    }
    np.testing.assert_array_equal(Sample.single(data).arrays, [[1e17, np.nan], [1, np.nan], [1, np.nan]])
