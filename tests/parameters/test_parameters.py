"""Constrained arrays, and parameters in containers."""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import xlogy
from jax.scipy.stats import multivariate_normal, norm
from scipy import optimize, stats

import jaxlik as jl

CRITICAL = stats.chi2.ppf(0.95, 1)
MULTINOMIAL = jl.Model(lambda p, n: xlogy(n, p["w"]), {"w": np.ones(4) / 4}, constraints={"w": jl.simplex})
Z = np.random.default_rng(0).multivariate_normal([1, -1], [[1, 0.6], [0.6, 2]], 40)


def ends(statistic, low, estimate, high):
    return [
        optimize.brentq(lambda t: statistic(t) - CRITICAL, *pair, xtol=1e-13)
        for pair in ((low, estimate), (estimate, high))
    ]


def binomial_ends(k, n):
    if k == 0:
        return [0.0, -np.expm1(-CRITICAL / (2 * n))]
    return ends(lambda p: 2 * (stats.binom.logpmf(k, n, k / n) - stats.binom.logpmf(k, n, p)), 1e-9, k / n, 1 - 1e-9)


@pytest.mark.quick
def test_a_multinomial_matches_its_closed_form():
    counts = np.array([12.0, 5.0, 20.0, 3.0])
    fit, share = MULTINOMIAL.fit(counts), counts / 40
    assert (fit.status, fit.free_parameters, fit.labels) == (jl.Status.OK, 3, ["w[0]", "w[1]", "w[2]", "w[3]"])
    np.testing.assert_allclose(fit.params["w"], share, rtol=1e-9)
    np.testing.assert_allclose(fit.cov, (np.diag(share) - np.outer(share, share)) / 40, rtol=1e-6)
    np.testing.assert_allclose(fit.stderr["w"], np.sqrt(share * (1 - share) / 40), rtol=1e-6)
    curve = fit.profile("w[3]", [0.02, 0.2])
    np.testing.assert_allclose(curve.params["w"][:, 0], (1 - curve.grid) * 12 / 37, rtol=1e-6)

    test = fit.test({"w": np.ones(4) / 4})
    assert test.df == 3
    np.testing.assert_allclose(test.statistic, stats.power_divergence(counts, lambda_=0).statistic, rtol=1e-7)


@pytest.mark.parametrize("counts", [[12, 5, 20, 3], [0, 5, 20, 3], [12, 0, 20, 3], [12, 5, 20, 0]], ids=str)
def test_the_interval_of_a_multinomial_cell_is_the_binomial_one(counts):
    fit = MULTINOMIAL.fit(np.array(counts, float))
    assert fit.status == (jl.Status.OK if all(counts) else jl.Status.AT_BOUND)
    found = [(interval.lower, interval.upper) for interval in fit.confint().values()]
    np.testing.assert_allclose(found, [binomial_ends(k, sum(counts)) for k in counts], atol=1e-7)


def test_a_simplex_that_ends_in_two_zeros_is_on_a_bound_and_not_singular():
    fit = MULTINOMIAL.fit(np.array([12.0, 5.0, 0.0, 0.0]))
    assert (fit.status, fit.free_parameters) == (jl.Status.AT_BOUND, 3)
    np.testing.assert_allclose(fit.params["w"], [12 / 17, 5 / 17, 0, 0], atol=1e-9)
    np.testing.assert_allclose(fit.stderr["w"][:2], np.sqrt(12 * 5 / 17**3), rtol=1e-6)


def test_bootstrap_replicates_that_end_in_two_zeros_are_on_a_bound():
    def simulate(key, p, n):
        return jax.random.multinomial(key, n.sum(), p["w"])

    model = jl.Model(MULTINOMIAL.logpdf, {"w": np.ones(4) / 4}, constraints={"w": jl.simplex}, simulate=simulate)
    replicates = model.fit(np.array([12.0, 15.0, 0.0, 0.0])).bootstrap(4, seed=0)
    assert (replicates.status == jl.Status.AT_BOUND).all() and (replicates.free_parameters == 3).all()


def test_a_better_maximum_that_ends_in_two_zeros_is_on_a_bound():
    def logpdf(p, n):
        return xlogy(n, p["w"]).sum() - (p["a"] ** 2 - 1) ** 2 + p["a"] / 2

    fit = jl.fit(logpdf, {"w": np.ones(4) / 4, "a": -1.0}, np.array([12.0, 5, 0, 0]), constraints={"w": jl.simplex})
    with pytest.warns(jl.FitWarning, match="better maximum"):
        better = fit.profile("a", [-1.0, 1.0]).fit
    assert better.params["a"] == pytest.approx(np.roots([-4, 0, 4, 0.5]).max())
    assert (better.status, better.free_parameters) == (jl.Status.AT_BOUND, 4)


def test_a_multivariate_normal_matches_its_closed_form():
    def logpdf(p, z):
        return multivariate_normal.logpdf(z, p["mean"], p["cov"])

    fit = jl.fit(logpdf, {"mean": np.zeros(2), "cov": np.eye(2)}, Z, constraints={"cov": jl.positive_definite})
    S = np.cov(Z.T, bias=True)
    assert (fit.status, fit.free_parameters) == (jl.Status.OK, 5)
    np.testing.assert_allclose(fit.params["mean"], Z.mean(axis=0), rtol=1e-8)
    np.testing.assert_allclose(fit.params["cov"], S, rtol=1e-8)
    np.testing.assert_allclose(
        fit.stderr["cov"], np.sqrt((S**2 + np.outer(S.diagonal(), S.diagonal())) / 40), rtol=1e-6
    )
    interval = fit.confint("cov[1,1]")["cov[1,1]"]
    expected = ends(lambda v: 40 * (np.log(v / S[1, 1]) + S[1, 1] / v - 1), 0.1, S[1, 1], 100)
    np.testing.assert_allclose([interval.lower, interval.upper], expected, rtol=1e-7)
    independence = -40 * np.log(1 - np.corrcoef(Z.T)[0, 1] ** 2)
    np.testing.assert_allclose(fit.test({"cov[0,1]": 0.0}).statistic, independence, rtol=1e-7)


def test_a_correlation_matrix_matches_the_sample_correlations():
    z = np.column_stack([Z, Z.sum(axis=1) + np.random.default_rng(1).normal(0, 2, 40)])
    z = (z - z.mean(axis=0)) / z.std(axis=0)

    def logpdf(p, z):
        return multivariate_normal.logpdf(z, jnp.zeros(3), p["R"] * jnp.outer(p["sd"], p["sd"]))

    fit = jl.fit(logpdf, {"sd": np.ones(3), "R": np.eye(3)}, z, constraints={"R": jl.correlation})
    R = np.corrcoef(z.T)
    assert (fit.status, fit.free_parameters) == (jl.Status.OK, 6)
    np.testing.assert_allclose(fit.params["R"], R, atol=1e-8)
    np.testing.assert_allclose(fit.stderr["R"], (1 - R**2) / np.sqrt(40), atol=1e-6)
    intervals, r = fit.confint(), R[1, 2]
    expected = ends(lambda rho: 40 * np.log((1 - rho * r) ** 2 / ((1 - rho**2) * (1 - r**2))), -0.99, r, 0.99)
    np.testing.assert_allclose([intervals["R[1,2]"].lower, intervals["R[1,2]"].upper], expected, atol=1e-7)
    assert all(each.lower_status == each.upper_status == jl.End.FOUND for each in intervals.values())


def test_ordered_means_pool_where_the_data_disagrees():
    model = jl.Model(lambda p, y: norm.logpdf(y, p["m"]), {"m": [0.0, 1.0, 2.0]}, constraints={"m": jl.ordered})
    fits = model.fit_batch(np.array([[0.0, 9.0, 20.0], [0.0, 12.0, 10.0]]))
    assert fits.status.tolist() == [jl.Status.OK, jl.Status.AT_BOUND]
    np.testing.assert_allclose(fits.params["m"], [[0, 9, 20], [0, 11, 11]], atol=1e-8)
    np.testing.assert_allclose(fits.confint("m[2]")["m[2]"].lower, [20 - CRITICAL**0.5, 11 - (CRITICAL / 2) ** 0.5])


def test_a_start_must_satisfy_its_constraint():
    with pytest.raises(ValueError, match="sum to 1"):
        MULTINOMIAL.fit(np.ones(4), init={"w": np.ones(4)})


class Tuple(NamedTuple):
    slope: float
    offset: float


@dataclasses.dataclass(frozen=True)
class Plain:
    slope: float
    offset: float
    note: str = "not a parameter"


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Registered:
    slope: float
    offset: float


class Module(eqx.Module):
    slope: jax.Array
    offset: jax.Array
    link: object = jnp.asarray
    size: int = eqx.field(static=True, default=1)


@pytest.mark.parametrize("kind", [Tuple, Plain, Registered, Module])
def test_parameters_come_back_in_their_container(kind):
    fit = jl.fit(lambda p, z: norm.logpdf(z[:, 1], p.slope * z[:, 0] + p.offset), kind(0.0, 0.0), Z)
    (slope, offset), cov = np.polyfit(*Z.T, 1, cov="unscaled")
    assert fit.labels == ["slope", "offset"] and type(fit.params) is type(fit.stderr) is kind
    np.testing.assert_allclose([fit.params.slope, fit.params.offset], [slope, offset], rtol=1e-8)
    np.testing.assert_allclose(fit.confint("slope")["slope"].upper, slope + np.sqrt(CRITICAL * cov[0, 0]), rtol=1e-8)
    assert fit.profile("slope", [0.0, 1.0]).params.offset.shape == (2,)


def test_an_equinox_layer_is_parameters_and_its_estimate_can_be_called():
    layer = eqx.nn.Linear(1, 1, key=jax.random.key(0))
    fit = jl.fit(lambda layer, z: norm.logpdf(z[:, 1:], jax.vmap(layer)(z[:, :1])), layer, Z)
    assert fit.labels == ["weight[0,0]", "bias[0]"]
    np.testing.assert_allclose(fit.params(np.array([2.0])), np.polyval(np.polyfit(*Z.T, 1), 2.0), rtol=1e-6)
