"""Integer and boolean data means in a model what it would in exact arithmetic."""

import jax.numpy as jnp
import numpy as np
import pytest
from core_models import X, location
from jax import lax
from jax.scipy.special import xlogy
from numpy import nan

import jaxlik as jl


@pytest.mark.parametrize(
    ("data", "use", "expected"),
    [
        (np.array([200, 250], np.uint8), lambda x: x + x, 450),
        (np.array([3, 7], np.int32), jnp.log, np.log(21) / 2),
        (np.array([4 * 10**9]), lambda x: x * x / 1e18, 16),
        (np.array([2**63], np.uint64), lambda x: x / 2.0**63, 1),
        (np.array([True, False]), lambda x: x + x, 0.5),
        (np.array([True, False]), lambda x: x - ~x * 1.0, 0),
        (np.array([True, False]), lambda x: -x, -0.5),
        (np.array([True, False, False]), lambda x: x / 3 + jnp.mean(x), 4 / 9),
        (np.array([True, False, False, True]), jnp.diff, 2 / 3),
        (10**17 + np.arange(4), lambda k: (k == k[0]) + (k - k // 10 * 10), 1.75),
        (np.array([7, -7]), lambda k: abs(lax.div(k, jnp.asarray(2, k.dtype))), 3),
        (np.array([1, 2]), lambda k: 10**-k, 0.055),
        (np.full(8, 2 * 10**18), lambda t: t.sum() / 8e18, 2),
        (np.array([4 * 10**9]), lambda x: lax.map(lambda k: k**2 / 1e18, x), 16),
        (np.array([1, 2]), lambda k: lax.scan(lambda s, v: (s / 2 + v, s), k[0], k)[1], 1.25),
        (np.array([True, False, False]), lambda x: jnp.where(~x, 3.0, 0.0), 2),
        ({"code": [0, 1], "k": [4 * 10**9] * 2}, lambda d: jnp.array([1.0, 3.0])[d["code"]] * (d["k"] ** 2 / 1e18), 32),
        (np.array([(1, 2.0), (3, 4.0)], [("a", "i2"), ("b", "f4")]), lambda d: d["a"] * d["b"], 7),
        ({"x": X, "unit": "cm", "spare": [nan], "note": ["a", "b"], "z": X * 1j}, lambda d: d["x"], 4),
        (np.array([1.0, nan, 5.0]), lambda x: jnp.where(jnp.isnan(x), 3.0, x), 3),
    ],
)
def test_data_means_what_it_would_in_exact_arithmetic(data, use, expected):
    fit = jl.fit(lambda params, data: location(params, use(data)), {"mu": 0}, data)
    assert fit.params["mu"] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("over", [lambda term, y: term(y), lax.map])
def test_integers_in_a_function_whose_derivative_rule_wants_floats(over):
    fit = jl.fit(lambda rate, y: over(lambda k: xlogy(k, rate) - rate, y), 1.0, [0, 3, 6])
    assert [fit.params, fit.stderr] == pytest.approx([3, 1])


@pytest.mark.parametrize(
    "use", [lambda k: k * k // 2, lambda k: (k * k)[k % 2], lambda k: lax.map(lambda v: v / 2, k * k)]
)
def test_an_overflow_that_cannot_be_mended_is_named(use):
    model = jl.Model(lambda mu, k: -((use(k) - mu) ** 2), 0.0)
    assert model.fit([2, 2]).params == pytest.approx(use(np.array([2, 2]))[0])
    with pytest.raises(ValueError, match="overflows int64"):
        model.fit([4 * 10**9, 2])


def test_simulated_data_is_not_cut_to_the_type_of_the_observed():
    def simulate(key, mu, y):
        return jnp.full_like(y, mu)

    for y in [1, 2], [True, False]:
        fit = jl.fit(lambda mu, y: -((y - mu) ** 2), 0.0, y, simulate=simulate)
        assert fit.bootstrap(2, seed=0).params == pytest.approx([np.mean(y)] * 2)


def test_a_parameter_is_not_cut_to_the_type_of_integer_data():
    fit = jl.fit(lambda mu, d: -((d["y"][d["at"]] - jnp.full_like(d["y"], mu)) ** 2), 0.0, {"y": [1, 2], "at": [1, 0]})
    assert fit.params == pytest.approx(1.5)
