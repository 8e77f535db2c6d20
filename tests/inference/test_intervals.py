"""Profiles, regions and intervals, with every kind of end."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from core_models import (
    BINOMIAL,
    CRITICAL,
    LINE,
    LOGISTIC,
    MEANS,
    NORMAL,
    X,
    Z,
    assert_interval,
    crossing,
    logistic_loglik,
    regression,
    warned,
)
from numpy import inf
from numpy.testing import assert_allclose
from scipy import stats

import jaxlik as jl


def half_width(level=0.95):
    """Of the interval for the mean of X, where W = 3 log(1 + 3(μ − 4)²/8)."""
    return np.sqrt(8 / 3 * np.expm1(stats.chi2.isf(1 - level, 1) / 3))


def ratio(params):
    return params["a"] / params["b"]


def test_the_profile_of_a_normal_mean():
    grid = np.array([5.0, 0.0, 2.0, 2.0, -100.0, 4.0])
    fit, squares = NORMAL.fit(X), 3 * grid**2 - 24 * grid + 56
    curve = fit.profile("mu", grid)
    assert_allclose(curve.params["var"], squares / 3, rtol=1e-6)
    assert_allclose(curve.statistic, 3 * np.log(squares / 8), atol=1e-8)
    assert_allclose(curve.loglik, fit.loglik - curve.statistic / 2)
    assert_allclose([curve.grid, curve.params["mu"]], [grid, grid], atol=1e-12)
    assert (curve.status == jl.Status.OK).all() and curve.estimate == pytest.approx(4) and curve.fit is fit


@pytest.mark.parametrize("label", ["mu", "var"])
def test_the_default_grid_covers_the_interval_and_keeps_to_the_bounds(label):
    fit = NORMAL.fit(X)
    curve, interval = fit.profile(label), fit.confint(label)[label]
    assert curve.grid[0] < interval.lower and interval.upper < curve.grid[-1]
    assert (np.diff(curve.grid) > 0).all() and np.isfinite(curve.statistic).all()


@pytest.mark.parametrize("grid", [[-10, 4, 20], [3.9, 4.1], [50.0]])
def test_a_region_is_solved_whatever_the_grid(grid):
    region = NORMAL.fit(X).profile("mu", grid).region(0.9)
    assert_allclose(region, [(4 - half_width(0.9), 4 + half_width(0.9))], rtol=1e-6)


@pytest.mark.parametrize("level", [0.01, 0.6827, 0.95, 1 - 1e-9])
@pytest.mark.quick
def test_an_interval_at_any_level(level):
    assert_interval(NORMAL.fit(X).confint(level=level)["mu"], 4 - half_width(level), 4 + half_width(level))


def test_a_variance_has_a_lopsided_interval_and_wald_a_symmetric_one():
    def statistic(var):
        return 3 * np.log(var * 3 / 8) + 8 / var - 3

    fit, reach = NORMAL.fit(X), Z * np.sqrt(128 / 27)
    interval = fit.confint()["var"]
    assert_interval(interval, crossing(statistic, 3, 0.1), crossing(statistic, 3, 100))
    assert [interval.estimate, interval.stderr] == pytest.approx([8 / 3, reach / Z]) and not interval.disconnected
    assert fit.confint(method="wald")["var"].upper == pytest.approx(8 / 3 + reach)


def test_an_ld50_needs_no_reparameterising():
    data = regression(0, binary=True)
    fit, (_, dose, group) = LOGISTIC.fit(data), data["X"].T
    interval = fit.confint({"ld50": lambda params: -params["beta"][0] / params["beta"][1]}, level=0.8)["ld50"]
    for end in (interval.lower, interval.upper):
        held = logistic_loglik(np.column_stack([dose - end, group]), data["y"])
        assert 2 * (fit.loglik - held) == pytest.approx(stats.chi2.ppf(0.8, 1), abs=1e-6)
    base, slope, _ = fit.params["beta"]
    gradient = np.array([-1 / slope, base / slope**2, 0])
    assert interval.lower < interval.estimate < interval.upper
    assert interval.stderr == pytest.approx(np.sqrt(gradient @ fit.cov @ gradient))


def test_a_function_that_returns_an_array_gives_a_band():
    data, rows = regression(0), np.random.default_rng(0).normal(size=(2, 2, 3))
    band = LINE.fit(data).confint({"mean": lambda params: rows @ params["beta"]})["mean"]
    centre = rows @ np.linalg.lstsq(data["X"], data["y"])[0]
    reach = Z * np.sqrt((rows @ np.linalg.inv(data["X"].T @ data["X"]) * rows).sum(axis=-1))
    assert_allclose([band.lower, band.upper], [centre - reach, centre + reach], atol=1e-7)
    assert (band.lower_status == jl.End.FOUND).all()


@pytest.mark.quick
def test_an_estimate_on_a_bound_has_an_end_there():
    limit = np.exp(-CRITICAL / 24)
    assert_interval(BINOMIAL.fit([0, 12]).confint()["p"], 0, 1 - limit, "AT_BOUND FOUND")
    assert_interval(BINOMIAL.fit([12, 0]).confint()["p"], limit, 1, "FOUND AT_BOUND")


def test_an_end_near_a_bound_is_not_on_it():
    def statistic(p):
        return 2 * (stats.binom.logpmf(1, 10**6, 1e-6) - stats.binom.logpmf(1, 10**6, p))

    interval = BINOMIAL.fit([1, 10**6 - 1]).confint()["p"]
    assert interval.lower_status is jl.End.FOUND
    assert [statistic(interval.lower), statistic(interval.upper)] == pytest.approx([CRITICAL] * 2, abs=1e-5)


def test_a_nuisance_parameter_meets_its_bound_along_the_profile():
    def logpdf(params):
        return -0.5 * ((params["a"] + params["b"] - 1) ** 2 + (params["b"] - 0.5) ** 2)

    intervals = jl.fit(logpdf, {"a": 0.0, "b": 1.0}, bounds={"b": (0, None)}).confint()
    assert_interval(intervals["a"], 0.5 - Z * np.sqrt(2), 1 + np.sqrt(CRITICAL - 0.25))
    assert_interval(intervals["b"], 0, 0.5 + Z, "AT_BOUND FOUND")


def test_a_function_ends_where_its_range_does():
    intervals = MEANS.fit([1.0, 0.5]).confint({"square": lambda p: p["a"] ** 2, "wave": lambda p: jnp.cos(p["a"])})
    assert_interval(intervals["square"], 0, (1 + Z) ** 2, "AT_BOUND FOUND")
    assert_interval(intervals["wave"], np.cos(1 + Z), 1, "FOUND AT_BOUND")


def test_an_end_thousands_of_standard_errors_away_is_found():
    fit, end = jl.fit(lambda p: -0.1 * jnp.log1p(p["a"] ** 2), {"a": 1.0}), np.sqrt(np.expm1(CRITICAL / 0.2))
    assert end > 5000 * fit.stderr["a"]
    assert_interval(fit.confint()["a"], -end, end, rtol=1e-5)


def test_a_ratio_of_two_means_that_may_both_be_zero_is_open():
    assert_interval(MEANS.fit([1.0, 0.5]).confint([ratio])["ratio"], -inf, inf, "OPEN OPEN")


@pytest.mark.quick
def test_fiellers_region_has_two_pieces():
    fit, (left, right) = MEANS.fit([3.0, 1.0]), np.sort(np.roots([1 - CRITICAL, -6, 9 - CRITICAL]))
    curve = fit.profile(ratio, np.linspace(-20, 20, 41))
    assert_allclose(curve.statistic, (3 - curve.grid) ** 2 / (1 + curve.grid**2), atol=1e-6)
    assert_allclose(curve.region(), [(-inf, left), (right, inf)], rtol=1e-6)
    interval = warned("disconnected", fit.confint, [ratio])["ratio"]
    assert interval.disconnected
    assert_interval(interval, right, inf, "FOUND OPEN")


def test_a_region_in_three_pieces():
    def loglik(a):
        return 3 * jnp.cos(a) - a**2 / 40

    with jax.enable_x64(True):
        inner, near, far = (
            crossing(lambda a: 2 * (3 - float(loglik(a))), *bracket) for bracket in [(0, 3), (6, 3), (6, 9)]
        )
    region = jl.fit(lambda p: loglik(p["a"]), {"a": 0.5}).profile("a", np.linspace(-15, 15, 61)).region()
    assert_allclose(region, [(-far, -near), (-inner, inner), (near, far)], rtol=1e-6)


def test_an_end_that_cannot_be_reached_fails_and_is_not_walds():
    fit = jl.fit(lambda p: jnp.where(p["a"] < 1, -0.5 * p["a"] ** 2, jnp.nan), {"a": 0.2})
    assert_interval(warned("end of a FAILED", fit.confint)["a"], -Z, np.nan, "FOUND FAILED")
    curve = warned("1 of 2 values", fit.profile, "a", [0.5, 2.0])
    assert_allclose(curve.statistic, [0.25, np.nan])
    assert curve.status[1] >= jl.Status.NOT_CONVERGED


def test_a_search_that_meets_a_better_maximum_answers_for_it():
    def loglik(a):
        return -((a**2 - 1) ** 2) + a / 2

    lesser, _, best = np.sort(np.roots([-4, 0, 4, 0.5]))
    fit = jl.fit(lambda p: loglik(p["a"]), {"a": -1.0})
    assert fit.params["a"] == pytest.approx(lesser)
    intervals = warned("better maximum", fit.confint)
    curve = warned("better maximum", fit.profile, "a", np.linspace(-2, 2, 9))
    assert [intervals.fit.params["a"], curve.fit.params["a"]] == pytest.approx([best, best])
    assert_allclose(curve.statistic, 2 * (loglik(best) - loglik(curve.grid)), atol=1e-8)
    assert_interval(intervals["a"], *(crossing(lambda a: 2 * (loglik(best) - loglik(a)), best, far) for far in (-3, 3)))
    assert fit.params["a"] == pytest.approx(lesser)
