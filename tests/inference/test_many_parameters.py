"""Fits from Hessian-vector products, against a Poisson panel's closed-form profile."""

import dataclasses
import tracemalloc

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special, stats

import jaxlik as jl
from jaxlik.engine import policy

UNITS = 9000


def logpdf(params, data):
    log_rate = params["effect"][:, None] + params["slope"] * data["x"] + params["shift"]
    return data["y"] * log_rate - jnp.exp(log_rate)


MODEL = jl.Model(logpdf, {"effect": np.zeros(UNITS), "slope": 0.0, "shift": 0.0}, bounds={"effect": (None, 50)})


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(UNITS, 3))
    y = rng.poisson(np.exp(rng.normal(1.5, 0.5, (UNITS, 1)) + 0.3 * x)).astype(float)
    y[:, 0] += y.sum(axis=1) == 0
    return {"x": x, "y": y}


def profile_of_slope(data, slope):
    return np.sum(data["y"] * special.log_softmax(slope * data["x"], axis=1))


def exact_interval(data):
    best = optimize.minimize_scalar(lambda slope: -profile_of_slope(data, slope), (0, 1), tol=1e-12)
    threshold = -best.fun - stats.chi2.ppf(0.95, 1) / 2
    return [optimize.brentq(lambda slope: profile_of_slope(data, slope) - threshold, best.x, far) for far in (-1, 1)]


def ends(fit, label):
    interval = fit.confint(label)[label]
    return [interval.lower, interval.upper]


def test_the_slope_has_its_closed_form_profile(panel):
    fit = MODEL.fit(panel, fixed={"shift": 0.0})
    assert fit.status == jl.Status.OK and fit.evaluations <= 125
    lower, upper = exact_interval(panel)
    np.testing.assert_allclose(ends(fit, "slope"), [lower, upper], atol=1e-8)
    tracemalloc.start()
    fit.confint("slope")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < UNITS**2  # bytes: an eighth of one dense matrix
    np.testing.assert_allclose(fit.stderr["slope"], (upper - lower) / (2 * 1.959964), rtol=1e-4)
    np.testing.assert_allclose(fit.profile("slope", [lower, upper]).statistic, stats.chi2.ppf(0.95, 1), rtol=1e-6)
    np.testing.assert_allclose(fit.test({"slope": upper}).pvalue, 0.05, rtol=1e-5)
    with pytest.raises(MemoryError, match=r"9,002 × 9,002.*confint"):
        _ = fit.cov


def test_units_with_no_counts_run_off_and_harm_nothing(panel):
    data = panel | {"y": panel["y"] * (np.arange(UNITS) >= 3)[:, None]}
    with pytest.warns(jl.FitWarning, match=r"effect\[0\]"):
        fit = MODEL.fit(data, fixed={"shift": 0.0})
    assert fit.status == jl.Status.DIVERGED
    np.testing.assert_allclose(ends(fit, "slope"), exact_interval(data), atol=1e-7)
    # With no counts, ℓ = −exp(effect) · Σ exp(slope · x).
    upper = np.log(stats.chi2.ppf(0.95, 1) / 2 / np.exp(fit.params["slope"] * data["x"][0]).sum())
    np.testing.assert_allclose(ends(fit, "effect[0]"), [-np.inf, upper], atol=1e-3)


def test_a_redundant_intercept_is_singular_and_the_slope_keeps_its_interval(panel):
    with pytest.warns(jl.FitWarning, match="not unique"):
        fit = MODEL.fit(panel)
    assert fit.status == jl.Status.SINGULAR
    assert np.isnan(fit.stderr["shift"])
    np.testing.assert_allclose(ends(fit, "slope"), exact_interval(panel), atol=1e-7)


def test_many_bounds_and_a_dense_covariance_on_request():
    y = np.random.default_rng(1).normal(size=1200)
    fit = jl.fit(lambda mean, y: -0.5 * (y - mean) ** 2, np.ones(1200), y, bounds={"": (0, None)})
    assert fit.status == jl.Status.AT_BOUND
    np.testing.assert_allclose(fit.params, np.maximum(y, 0), atol=1e-10)
    np.testing.assert_allclose(fit.stderr, np.where(y > 0, 1.0, np.nan))


def test_separation_along_a_combination_diverges_although_no_curvature_has_vanished(monkeypatch):
    monkeypatch.setattr(policy, "CPU", dataclasses.replace(policy.CPU, dense_up_to=1))
    x = np.arange(1.0, 9.0)
    with pytest.warns(jl.FitWarning, match="no maximum"):
        fit = jl.fit(lambda p, x: -jnp.logaddexp(0, -jnp.sign(x - 4.5) * (p[0] + p[1] * x)), np.zeros(2), x)
    assert fit.status == jl.Status.DIVERGED and fit.loglik == pytest.approx(0, abs=1e-9)
