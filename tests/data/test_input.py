"""Data as users hold it simply works, and bad input gets an error that names cause and cure."""

import decimal

import jax.numpy as jnp
import numpy as np
import pytest
from core_models import LOCATION, NORMAL, X, location
from scipy import sparse

import jaxlik as jl

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        tuple,
        lambda x: range(2, 8, 2),
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(np.float16),
        lambda x: x.astype(np.float32),
        lambda x: x.astype(">f8"),
        lambda x: x.astype(object),
        lambda x: np.repeat(x, 2)[::-2],
        lambda x: [decimal.Decimal(value) for value in x],
        np.ma.array,
        jnp.asarray,
        lambda x: jnp.asarray(x, jnp.int32),
        lambda x: jnp.asarray(x, jnp.bfloat16),
        lambda x: list(jnp.asarray(x)),
    ],
)
def test_data_of_any_numeric_type(convert):
    fit = NORMAL.fit(convert(X), init={"mu": 1, "var": np.float32(2)})
    assert fit.params == pytest.approx({"mu": 4, "var": 8 / 3}, rel=1e-10)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (["2", "4"], "numbers stored as text"),
        (["2", "<1", "4", "lost"], "rows 1, 3 .* '<1'"),
        (np.array(["2024-01-01"], "datetime64[D]"), "dates"),
        (X * 1j, "complex"),
        (sparse.csr_array(np.eye(2)), "csr_array"),
    ],
)
def test_data_that_is_not_numbers_says_what_it_is(data, complaint):
    with pytest.raises(TypeError, match=f"The model uses data, which .*{complaint}"):
        LOCATION.fit(data)


def test_a_wrong_key_is_answered_with_the_right_ones():
    with pytest.raises(KeyError, match=r"data\['dose'\]"):
        jl.fit(lambda params, data: location(params, data["Dose"]), {"mu": 0.0}, {"dose": X})


def test_forgotten_data_is_pointed_out():
    with pytest.raises(TypeError, match="No data was given"):
        NORMAL.fit()


@pytest.mark.parametrize("data", [[], np.zeros((0, 3)), {"x": [], "y": []}])
def test_empty_data(data):
    with pytest.raises(ValueError, match="data is empty"):
        NORMAL.fit(data)
