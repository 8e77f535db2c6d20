"""Likelihoods and targets on which a search could go wrong without noticing, against closed forms and SciPy."""

import dataclasses
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from core_models import CRITICAL, MEANS, NORMAL, X, Z, assert_interval, crossing, warned
from jax.scipy.special import gammaln, log_ndtr, xlogy
from jax.scipy.stats import norm
from numpy import inf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import jaxlik as jl
from jaxlik.engine import policy


def lowest(cost, *starts):
    """By the simplex method from each start."""
    options = {"xatol": 1e-7, "fatol": 1e-9}
    return min(optimize.minimize(cost, start, method="Nelder-Mead", options=options).fun for start in starts)


def test_targets_with_no_slope_at_the_estimate():
    targets = {"cube": lambda p: p["a"] ** 3, "product": lambda p: p["a"] * p["b"]}
    intervals = MEANS.fit([0.0, 0.0]).confint(targets)
    assert_interval(intervals["cube"], -(Z**3), Z**3)
    assert_interval(intervals["product"], -CRITICAL / 2, CRITICAL / 2)


def test_a_target_that_spans_many_decades():
    interval = MEANS.fit([1.0, 0.5]).confint({"odds": lambda p: jnp.exp(20 * p["a"])})["odds"]
    assert interval.lower_status is jl.End.FOUND
    assert_allclose(np.log([interval.lower, interval.upper]), [20 - 20 * Z, 20 + 20 * Z], rtol=1e-5)


def test_nulls_absurdly_far_from_the_estimate():
    for var in (1e-20, 1e20):
        assert NORMAL.fit(X).test({"var": var}).statistic == pytest.approx(3 * np.log(var * 3 / 8) + 8 / var - 3)


def test_a_start_where_gradient_and_curvature_both_vanish():
    assert jl.fit(lambda p: p**3 - p**4, 0.0).params == pytest.approx(0.75)
    assert jl.fit(lambda p: p[0] * p[1] * p[2] - (p**4).sum(), np.zeros(3)).loglik == pytest.approx(1 / 256)


def test_a_shelf_below_the_threshold_is_not_an_open_end():
    fit, end = jl.fit(lambda p: -(p**2) / (1 + p**2) - (p / 1e4) ** 2, 0.5), 1e4 * np.sqrt(CRITICAL / 2 - 1)
    assert_interval(fit.confint()["[]"], -end, end)


def test_the_log_odds_ratio_of_a_table_with_an_empty_cell():
    def statistic(log_ratio):
        def cost(base):
            return 10 * np.logaddexp(0, base + log_ratio) - 4 * base + 10 * np.logaddexp(0, base)

        return 2 * (optimize.minimize_scalar(cost).fun + special.xlogy([4, 6], [0.4, 0.6]).sum())

    fit = jl.fit(lambda p, k: xlogy(k, p) + xlogy(10 - k, 1 - p), [0.5, 0.5], [0, 4], bounds={"": (0, 1)})
    interval = fit.confint({"effect": lambda p: jnp.log(p[0] / (1 - p[0]) * (1 - p[1]) / p[1])})["effect"]
    assert [interval.lower, interval.upper] == pytest.approx([-inf, crossing(statistic, -5, 2)], rel=1e-5)


def test_a_prediction_after_complete_separation():
    x = np.array([-2.0, -1.0, 1.0, 2.0])
    fit = warned("no maximum", jl.fit, lambda p, x: -jnp.logaddexp(0, -jnp.sign(x) * (p[0] + p[1] * x)), [0, 0], x)
    interval = fit.confint({"risk": lambda p: jax.nn.sigmoid(p[0] + 3 * p[1])})["risk"]

    def statistic(logit):
        return 2 * lowest(lambda slope: np.logaddexp(0, -np.sign(x) * (logit + slope * (x - 3))).sum(), [0.5])

    assert_interval(interval, special.expit(crossing(statistic, 9, -3)), 1, "FOUND AT_BOUND", rtol=1e-4)


def test_several_groups_with_no_counts_run_off_together():
    counts = np.array([0, 5, 0, 12])
    fit = warned(r"\[0\] → −∞, \[2\] → −∞", jl.fit, lambda p, k: k * p - jnp.exp(p), np.zeros(4), counts)
    assert_allclose(fit.stderr, [np.nan, 5**-0.5, np.nan, 12**-0.5], rtol=1e-5)
    for interval in fit.confint(["[0]", "[2]"]).values():
        assert_interval(interval, -inf, np.log(CRITICAL / 2), "OPEN FOUND", rtol=1e-4)


def test_rounding_far_out_in_a_t_model_is_not_a_better_maximum():
    def student(p, x):
        constant = gammaln((p["df"] + 1) / 2) - gammaln(p["df"] / 2) - jnp.log(jnp.sqrt(jnp.pi * p["df"]) * p["sd"])
        return constant - (p["df"] + 1) / 2 * jnp.log1p(((x - p["mu"]) / p["sd"]) ** 2 / p["df"])

    x = stats.t.ppf(np.linspace(0.02, 0.98, 25), 3)
    fit = jl.fit(student, {"mu": 0.0, "sd": 1.0, "df": 5.0}, x, bounds={"sd": (0, None), "df": (0, None)})
    assert 0 < 2 * (fit.loglik - stats.norm.logpdf(x, x.mean(), x.std()).sum()) < CRITICAL
    interval = fit.confint()["df"]
    assert interval.upper_status is jl.End.OPEN
    held = lowest(lambda p: -stats.t.logpdf(x, interval.lower, *p).sum(), [0.1, 1.0])
    assert 2 * (fit.loglik + held) == pytest.approx(CRITICAL, abs=1e-5)


def test_a_parameter_that_settles_while_another_runs_off_has_finite_ends():
    def skewed(p, x):
        return norm.logpdf(x, p["mu"], p["sd"]) + jnp.log(2) + log_ndtr(p["shape"] * (x - p["mu"]) / p["sd"])

    x = stats.halfnorm.ppf(np.linspace(0.02, 0.98, 20))
    init = {"mu": 0.0, "sd": 1.0, "shape": 3.0}
    fit = warned(r"shape → \+∞", jl.fit, skewed, init, x, bounds={"sd": (0, None)})
    assert "mu → " not in fit.message
    assert fit.loglik == pytest.approx(stats.halfnorm.logpdf(x, *stats.halfnorm.fit(x)).sum(), abs=1e-3)
    end = fit.confint("mu")["mu"].upper
    held = lowest(lambda p: -stats.skewnorm.logpdf(x, p[0], end, p[1]).sum(), [3.0, 1.0], [30.0, 1.0])
    assert 2 * (fit.loglik + held) == pytest.approx(CRITICAL, abs=2e-3)


def test_forty_parameters_with_many_on_their_bounds():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(80, 40))
    y = design @ np.maximum(rng.normal(size=40), 0) + rng.normal(size=80)
    fit = jl.fit(lambda p, d: -0.5 * (d[1] - d[0] @ p) ** 2, np.ones(40), (design, y), bounds={"": (0, None)})
    best, distance = optimize.nnls(design, y)
    assert fit.status is jl.Status.AT_BOUND and np.isnan(fit.stderr).tolist() == (best == 0).tolist()
    assert_allclose(fit.params, best, atol=1e-9)
    for j, interval in enumerate(fit.confint().values()):
        for end, status in ((interval.lower, interval.lower_status), (interval.upper, interval.upper_status)):
            statistic = optimize.nnls(np.delete(design, j, 1), y - end * design[:, j])[1] ** 2 - distance**2
            if status is jl.End.FOUND:
                assert statistic == pytest.approx(CRITICAL, abs=1e-5)
            else:
                assert status is jl.End.AT_BOUND and end == 0 and statistic < CRITICAL


def test_an_end_lies_on_the_best_branch_of_a_change_point():
    """With the break held, the model is linear; so its profile is least squares over a fine grid of breaks."""
    x = np.linspace(0, 10, 20)
    y = np.maximum(x - 4, 0) + 0.5 * np.random.default_rng(0).normal(size=20)

    def logpdf(p):
        return -2 * (y - p["level"] - p["slope"] * x - p["bend"] * jnp.maximum(x - p["at"], 0)) ** 2

    fit = jl.fit(logpdf, {"level": 0.0, "slope": 0.0, "bend": 0.5, "at": 5.2}, bounds={"at": (1, 9)})
    slope = fit.confint("slope")["slope"].upper
    designs = (np.column_stack([np.ones(20), np.maximum(x - at, 0)]) for at in np.linspace(1, 9, 2001))
    least = min(np.linalg.lstsq(design, y - slope * x)[1][0] for design in designs)
    assert 4 * least + 2 * fit.loglik == pytest.approx(3.841459, abs=1e-3)


def test_an_end_lies_on_the_best_branch_of_a_small_cauchy_sample():
    x = 10 * np.random.default_rng(2).standard_cauchy(4)

    def logpdf(p):
        return -jnp.log(p["scale"]) - jnp.log1p(((x - p["centre"]) / p["scale"]) ** 2)

    fit = jl.fit(logpdf, {"centre": 0.0, "scale": 1.0}, bounds={"scale": (0, None)})
    scale, centres = fit.confint("scale")["scale"].lower, np.linspace(x.min(), x.max(), 200_001)[:, None]
    best = (-np.log(scale) - np.log1p(((x - centres) / scale) ** 2)).sum(axis=1).max()
    assert 2 * (fit.loglik - best) == pytest.approx(3.841459, abs=1e-3)


@pytest.mark.parametrize("nan_on_bound", [True, False])
def test_a_bounded_target_is_never_open_and_one_failed_end_spoils_no_other(nan_on_bound):
    rng = np.random.default_rng(1)
    design = abs(rng.normal(size=(25, 5)) + 1.2 * rng.normal(size=(25, 1))) + 0.05
    counts = rng.poisson(design @ [0.1, 0, 0.5, 0.05, 0.9], size=(400, 25))[[32, 69]]

    def logpdf(p, y):
        return y * jnp.log(design @ p["b"]) - design @ p["b"] + (0 * jnp.log(p["b"]).sum() if nan_on_bound else 0)

    fit = jl.fit_batch(logpdf, {"b": np.full(5, 0.3)}, counts, bounds={"b": (0, 1)})
    targets = {"gap": lambda p: p["b"][3] - p["b"][1], "radius": lambda p: jnp.hypot(p["b"][0], p["b"][4])}
    with warnings.catch_warnings(action="ignore"):
        found = fit.confint(targets)

    def end(row, target, side):
        """The extreme of the target over the region, by SciPy from several starts."""

        def room(b):
            rate = design @ b + 1e-300
            return CRITICAL - 2 * (fit.loglik[row] - (counts[row] * np.log(rate) - rate).sum())

        region = {"bounds": [(0, 1)] * 5, "constraints": {"type": "ineq", "fun": room}, "tol": 1e-12}
        starts = [fit.params["b"][row], np.full(5, 0.3), np.full(5, 0.6)]
        extremes = [optimize.minimize(lambda b: -side * target(b), start, **region) for start in starts]
        return -side * min(extreme.fun for extreme in extremes if room(extreme.x) > -1e-6)

    plain = {"gap": lambda b: b[3] - b[1], "radius": lambda b: np.hypot(b[0], b[4])}
    expected = np.array([[[end(row, plain[name], side) for row in (0, 1)] for side in (-1, 1)] for name in targets])
    ends = np.array([(found[name].lower, found[name].upper) for name in targets])
    failed = np.array([(found[name].lower_status, found[name].upper_status) for name in targets]) == jl.End.FAILED
    assert failed.sum() <= 1 and (found["gap"].upper_status == jl.End.FOUND).all()
    expected[failed] = np.nan
    assert_allclose(ends, expected, atol=1e-4)


def test_a_pull_that_fails_from_afar_does_not_hide_the_end():
    """Both ends of the difference start on a bound where the density is NaN."""
    rng = np.random.default_rng(1)
    design = abs(rng.normal(size=(25, 5)) + 1.2 * rng.normal(size=(25, 1))) + 0.05
    y = np.array([2, 4, 0, 3, 5, 0, 3, 2, 0, 1, 0, 1, 2, 0, 3, 5, 4, 1, 0, 1, 1, 2, 0, 1, 6.0])

    def logpdf(p):
        return y * jnp.log(design @ p["b"]) - design @ p["b"] + 0 * jnp.log(p["b"]).sum()

    fit = jl.fit(logpdf, {"b": np.full(5, 0.3)}, bounds={"b": (0, 1)})
    lower = fit.confint({"d": lambda p: p["b"][0] - p["b"][1]})["d"].lower
    held = optimize.minimize(
        lambda b: np.sum(design @ b - y * np.log(design @ b)),
        np.full(5, 0.3),
        bounds=[(0, 1)] * 5,
        constraints={"type": "eq", "fun": lambda b: b[0] - b[1] - lower},
        tol=1e-12,
    )
    assert 2 * (fit.loglik + held.fun) == pytest.approx(CRITICAL, abs=1e-4)


@pytest.mark.parametrize(("count", "status"), [(200, jl.Status.SINGULAR), (201, jl.Status.OK)])
def test_the_laplace_distribution_with_a_free_scale(count, status):
    """With an even count, every value between the middle two is a median."""
    data = 500 + 100 * np.random.default_rng(0).normal(size=(20, count))
    model = jl.Model(
        lambda p, x: -abs(x - p["mu"]) / p["b"] - jnp.log(p["b"]), {"mu": 0.0, "b": 1.0}, bounds={"b": (0, None)}
    )
    fit = model.fit_batch(data) if status == jl.Status.OK else warned("mu is not identified", model.fit_batch, data)
    spread = abs(data - np.median(data, axis=1, keepdims=True)).mean(axis=1)
    assert (fit.status == status).all() and fit.evaluations.max() < 1000
    assert_allclose(fit.params["b"], spread, rtol=1e-7)
    interval = fit.confint("mu")["mu"]
    for end in (interval.lower, interval.upper):
        assert_allclose(2 * count * np.log(abs(data - end[:, None]).mean(axis=1) / spread), CRITICAL, rtol=1e-5)


def test_a_wide_plateau_is_not_a_runaway():
    data = np.random.default_rng(0).normal(size=(20, 6))
    fit = warned("SINGULAR", jl.fit_batch, lambda mu, x: -jnp.maximum(abs(x - mu) - 4, 0), 7.0, data)
    assert (fit.status == jl.Status.SINGULAR).all()


def test_targets_that_are_infinite_at_an_estimate_on_a_bound():
    fit = jl.fit(
        lambda p, x: xlogy(x, p["p"]) + xlogy(1 - x, 1 - p["p"]), {"p": 0.5}, np.zeros(10), bounds={"p": (0, 1)}
    )
    intervals = fit.confint({"log": lambda p: jnp.log(p["p"]), "wait": lambda p: 1 / p["p"]})
    most = -np.expm1(-CRITICAL / 20)
    assert_allclose([intervals["log"].lower, intervals["log"].upper], [-inf, np.log(most)], rtol=1e-7)
    assert_allclose([intervals["wait"].lower, intervals["wait"].upper], [1 / most, inf], rtol=1e-7)


def test_a_start_far_out_in_an_exponential_tail():
    data = np.random.default_rng(0).logistic(100, 5, (30, 150))
    fit = jl.fit_batch(lambda p, x: jax.scipy.stats.logistic.logpdf(x, *p), [0.0, 1.0], data, bounds={"[1]": (0, None)})
    assert_allclose(fit.params, [stats.logistic.fit(x) for x in data], rtol=1e-6)


def test_a_spread_that_lands_on_zero_leaves_that_saddle():
    """With sd² + 1 as the variance, the slope in sd is zero at sd = 0, whatever the data."""
    data = np.random.default_rng(0).normal(size=(40, 200))
    data = 1.005 * (data - data.mean(axis=1, keepdims=True)) / data.std(axis=1, keepdims=True)
    model = jl.Model(lambda p, x: norm.logpdf(x, p[0], jnp.hypot(p[1], 1)), [0.0, 1.0], bounds={"[1]": (0, None)})
    fit = model.fit_batch(data, init=np.column_stack([np.full(40, 1e-3), np.append(0, np.geomspace(0.5, 50, 39))]))
    assert_allclose(fit.params[:, 1], np.sqrt(1.005**2 - 1), rtol=1e-6)


def test_a_start_where_the_likelihood_is_astronomically_small():
    x = 1000 * np.random.default_rng(0).weibull(4, 60)
    starts = np.array([[176.0, 352], [72, 80], [25.6, 53.5], [89, 36], [39.5, 14], [20.3, 5.4], [75, 155], [105, 57]])
    model = jl.Model(
        lambda p, x: jnp.log(p[0] / x) + p[0] * jnp.log(x / p[1]) - (x / p[1]) ** p[0],
        [1.0, 1.0],
        bounds={"[0]": (0, None), "[1]": (0, None)},
    )
    shape, _, scale = stats.weibull_min.fit(x, floc=0)
    assert_allclose(model.fit_batch(np.tile(x, (8, 1)), init=starts).params, [[shape, scale]] * 8, rtol=1e-5)


@pytest.mark.parametrize(
    ("bounds", "dense_up_to"), [({"tau": (0, None)}, 500), ({}, 500), ({"tau": (0, None)}, 1)], ids=str
)
def test_a_nuisance_spread_leaves_zero_along_a_profile(bounds, dense_up_to, monkeypatch):
    """A meta-analysis in the standard deviation between studies, which has no slope at 0."""
    monkeypatch.setattr(policy, "CPU", dataclasses.replace(policy.CPU, dense_up_to=dense_up_to))
    within = np.linspace(0.1, 1.1, 15)
    data = np.random.default_rng(0).normal(size=(12, 15)) * np.sqrt(within + 0.02)
    variances = within + np.linspace(0, 2, 4001)[:, None, None] ** 2

    def statistic(mu):
        return 2 * (fit.loglik - stats.norm.logpdf(data, mu[:, None], np.sqrt(variances)).sum(axis=2).max(axis=0))

    def logpdf(params, y):
        return norm.logpdf(y, params["mu"], jnp.sqrt(params["tau"] ** 2 + within))

    fit = jl.fit_batch(logpdf, {"mu": 0.0, "tau": 1.0}, data, bounds=bounds)
    assert (abs(fit.params["tau"]) < 1e-6).sum() >= 4
    interval, null = fit.confint("mu")["mu"], fit.params["mu"] + 0.4
    assert_allclose([statistic(interval.lower), statistic(interval.upper)], CRITICAL, atol=1e-4)
    assert_allclose(fit.test({"mu": null}).statistic, statistic(null), atol=1e-4)
    assert_allclose(
        fit.profile("mu", np.linspace(-0.6, 0.6, 31)).statistic[:, 5], statistic(np.full(12, -0.4)), atol=1e-4
    )


def test_a_slow_approach_to_a_flat_maximum_is_not_a_runaway():
    """Two components that merge. The likelihood is quartic in their distance, and the mean moves by rounding alone."""

    def logpdf(p, x):
        return jnp.logaddexp(norm.logpdf(x, p[0] + p[1], p[2]), norm.logpdf(x, p[0] - p[1], p[2])) - jnp.log(2)

    data = np.random.default_rng(0).normal(size=(150, 15))
    fit = warned("SINGULAR", jl.fit_batch, logpdf, [0, 0.5, 1], data, bounds={"[1]": (0, None), "[2]": (0, None)})
    assert fit.converged.all()
    merged = fit.status == jl.Status.SINGULAR
    assert_allclose(fit.loglik[merged], -7.5 * np.log(2 * np.pi * np.e * data[merged].var(axis=1)), atol=1e-3)
