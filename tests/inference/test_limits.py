"""Asymptotic CLs limits."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import optimize, stats

import jaxlik as jl

SIGNAL, BACKGROUND, ERROR = np.array([9.0, 6.0]), np.array([50.0, 60.0]), np.array([4.0, 6.0])
CONTROL = (BACKGROUND / ERROR) ** 2


def rates(params, _=None):
    return jnp.concatenate([params["mu"] * SIGNAL + params["gamma"] * BACKGROUND, params["gamma"] * CONTROL])


@pytest.fixture(scope="module")
def binned():
    return jl.Model(
        lambda p, n: jl.stats.poisson.logpmf(n, rates(p)),
        {"mu": 1.0, "gamma": np.ones(2)},
        bounds={"mu": (0, 10), "gamma": (0, None)},
        expected_data=rates,
    )


def gaussian(bounds=None):
    return jl.Model(
        lambda p, x: norm.logpdf(x, p["mu"]), {"mu": 0.5}, bounds=bounds, expected_data=lambda p, x: p["mu"] + 0 * x
    )


def gaussian_limit(x):
    return x + stats.norm.isf(0.05 * stats.norm.cdf(x))


@pytest.mark.parametrize("counts", [(41, 55), (70, 72)])
def test_agrees_with_pyhf(binned, counts):
    pyhf = pytest.importorskip("pyhf")
    theirs = pyhf.simplemodels.uncorrelated_background(*(a.tolist() for a in (SIGNAL, BACKGROUND, ERROR)))
    data = np.array([*counts, *CONTROL])
    limit = binned.fit(data).upper_limit("mu")

    def excess(mu, which):
        observed, expected = pyhf.infer.hypotest(mu, data, theirs, return_expected_set=True)
        return float([observed, *expected][which]) - 0.05

    for which, mine in enumerate([limit.observed, *limit.expected]):
        assert excess(mine * (1 - 5e-4), which) > 0 > excess(mine * (1 + 5e-4), which)
    assert limit.cls[10] == pytest.approx(excess(limit.grid[10], 0) + 0.05, abs=1e-3)
    assert limit.cls_expected[1, 10] == pytest.approx(excess(limit.grid[10], 2) + 0.05, abs=1e-3)


@pytest.mark.parametrize("bounds", [None, {"mu": (0, None)}])
@pytest.mark.quick
def test_gaussian_closed_form(bounds):
    for x in (-1.5, 2.0):
        limit = gaussian(bounds).fit(np.array([x])).upper_limit("mu")
        assert (limit.observed, limit.status) == (pytest.approx(gaussian_limit(x)), jl.End.FOUND)
        assert limit.expected == pytest.approx(gaussian_limit(np.arange(-2, 3)))


def test_batch_and_function_target():
    x = np.array([-1.0, 0.3, 2.5])
    limit = gaussian().fit_batch(x[:, None]).upper_limit(lambda p: 3 * p["mu"])
    assert limit.observed == pytest.approx(3 * gaussian_limit(x))
    assert limit.expected.shape == (3, 5)
    assert limit.cls_expected.shape == (3, 5, limit.grid.shape[1])


def test_limit_beyond_the_bound_warns():
    with pytest.warns(jl.FitWarning, match="Widen `bounds`"):
        limit = gaussian({"mu": (0, 2.5)}).fit(np.array([2.0])).upper_limit("mu")
    assert (limit.observed, limit.status) == (2.5, jl.End.AT_BOUND)


def test_whole_counts_have_a_fractional_asimov_set():
    fit = jl.fit(
        lambda p, n: jl.stats.poisson.logpmf(n, p["s"] + 2.5),
        {"s": 1.0},
        np.array([4]),
        bounds={"s": (0, None)},
        expected_data=lambda p, n: jnp.full(1, p["s"] + 2.5),
    )
    median = optimize.brentq(lambda s: 2 * (s - 2.5 * np.log1p(s / 2.5)) - stats.chi2.ppf(0.95, 1), 0.1, 20)
    assert fit.upper_limit("s").expected[2] == pytest.approx(median)
