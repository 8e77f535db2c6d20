"""What must hold for every model, on seeded random samples from a few families."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest
from core_models import CRITICAL
from jax.scipy.special import gammaln
from numpy.testing import assert_allclose
from scipy import optimize, stats

import jaxlik as jl

SIZE = 12
SEEDS = range(8)


class Family(NamedTuple):
    """Of positive data, with a positive shape and scale."""

    logpdf: Any
    scipy: Any


FAMILIES = {
    "gamma": Family(lambda k, z: (k - 1) * jnp.log(z) - z - gammaln(k), stats.gamma),
    "weibull": Family(lambda k, z: jnp.log(k) + (k - 1) * jnp.log(z) - z**k, stats.weibull_min),
    "log-logistic": Family(lambda k, z: jnp.log(k) + (k - 1) * jnp.log(z) - 2 * jnp.log1p(z**k), stats.fisk),
}
every_family = pytest.mark.parametrize("name", FAMILIES)


@functools.cache
def model(name, in_logs=False):
    def logpdf(params, data):
        shape, scale = jnp.exp(params) if in_logs else params
        return FAMILIES[name].logpdf(shape, data["x"] / scale) - jnp.log(scale) + data["constant"]

    if in_logs:
        return jl.Model(logpdf, np.zeros(2))
    return jl.Model(logpdf, np.ones(2), bounds={"": (0, None)})


def sample(name, seed):
    rng = np.random.default_rng(seed)
    return FAMILIES[name].scipy.rvs(rng.uniform(0.5, 4), scale=np.exp(rng.normal()), size=SIZE, random_state=rng)


def fit(name, x, constant=0.0, in_logs=False):
    return model(name, in_logs).fit({"x": x, "constant": constant})


def table(intervals):
    """A row of estimate, lower and upper for each target."""
    assert all(each.lower_status == each.upper_status == jl.End.FOUND for each in intervals.values())
    return np.array([[each.estimate, each.lower, each.upper] for each in intervals.values()])


@every_family
def test_w_is_the_critical_value_at_each_end_by_an_independent_fit(name):
    for seed in SEEDS:
        x = sample(name, seed)
        result = fit(name, x)

        def cost(free, held, value, x=x):
            shape, scale = np.insert([np.exp(free)], held, value)
            return -FAMILIES[name].scipy.logpdf(x, shape, scale=scale).sum()

        for held, (_, *ends) in enumerate(table(result.confint())):
            for end in ends:
                near = np.log(result.params[1 - held])
                best = optimize.minimize_scalar(cost, (near - 0.1, near), args=(held, end)).fun
                assert 2 * (result.loglik + best) == pytest.approx(CRITICAL, abs=1e-5), seed


@every_family
def test_rescaling_the_data_maps_the_intervals(name):
    for seed in SEEDS:
        x, unit = sample(name, seed), 10.0 ** np.random.default_rng(seed).integers(-9, 10)
        expected = table(fit(name, x).confint()) * [[1], [unit]]
        assert_allclose(table(fit(name, unit * x).confint()), expected, rtol=1e-6, err_msg=f"seed {seed}")


@every_family
def test_reparameterising_maps_the_intervals(name):
    for seed in SEEDS:
        x = sample(name, seed)
        logs = table(fit(name, x, in_logs=True).confint())
        assert_allclose(np.exp(logs), table(fit(name, x).confint()), rtol=1e-6, err_msg=f"seed {seed}")


@every_family
def test_a_decreasing_function_of_a_parameter_swaps_its_ends(name):
    for seed in SEEDS:
        scale, rate = table(fit(name, sample(name, seed)).confint({"scale": "[1]", "rate": lambda p: 1 / p[1]}))
        assert_allclose(1 / rate[[0, 2, 1]], scale, rtol=1e-6, err_msg=f"seed {seed}")


@every_family
def test_the_order_of_observations_and_an_added_constant_change_nothing(name):
    for seed in SEEDS:
        x = sample(name, seed)
        expected, shuffled = table(fit(name, x).confint()), np.random.default_rng(seed).permutation(x)
        assert_allclose(table(fit(name, shuffled).confint()), expected, rtol=1e-7, err_msg=f"seed {seed}")
        assert_allclose(table(fit(name, x, constant=1e8).confint()), expected, rtol=1e-4, err_msg=f"seed {seed}")


@every_family
def test_a_profile_a_test_and_a_fixed_fit_agree(name):
    for seed in SEEDS:
        x = sample(name, seed)
        result = fit(name, x)
        grid = result.params[0] * np.array([0.1, 0.7, 3.0])
        held = [model(name).fit({"x": x, "constant": 0.0}, fixed={"[0]": value}).loglik for value in grid]
        expected = 2 * (result.loglik - np.array(held))
        assert_allclose(result.profile("[0]", grid).statistic, expected, atol=1e-6, err_msg=f"seed {seed}")
        assert_allclose([result.test({"[0]": value}).statistic for value in grid], expected, atol=1e-6)
