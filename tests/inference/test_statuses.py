"""Every status, with its message, its warning, and what can still be asked."""

import jax.numpy as jnp
import numpy as np
import pytest
from core_models import (
    BINOMIAL,
    CRITICAL,
    LINE,
    LOGISTIC,
    NORMAL,
    X,
    Z,
    assert_interval,
    crossing,
    location,
    logistic_loglik,
    normal,
    regression,
    warned,
)
from numpy import inf, nan
from numpy.testing import assert_allclose

import jaxlik as jl

pytestmark = pytest.mark.filterwarnings("error::jaxlik.FitWarning")


@pytest.mark.quick
def test_on_a_bound_the_others_are_computed_with_it_held():
    fit = jl.fit(normal, {"mu": 9.0, "var": 1.0}, X, bounds={"mu": (5, None), "var": (0, None)})
    assert fit.status is jl.Status.AT_BOUND and fit.converged and "bound of mu (lower)" in fit.message
    assert fit.params["mu"] == 5 and fit.params["var"] == pytest.approx(11 / 3)
    assert_allclose(list(fit.stderr.values()), [nan, 11 / 3 * np.sqrt(2 / 3)], rtol=1e-6)


def test_a_density_that_is_nan_on_the_bound_where_the_estimate_lies():
    fit = jl.fit(lambda p, k: k * jnp.log(p["rate"]) - p["rate"], {"rate": 1.0}, [0, 0], bounds={"rate": (0, None)})
    assert fit.status is jl.Status.AT_BOUND and fit.params["rate"] == 0 and fit.loglik == pytest.approx(0, abs=1e-9)
    assert_interval(fit.confint()["rate"], 0, CRITICAL / 4, "AT_BOUND FOUND")


def test_near_a_bound_is_not_on_it():
    fit = BINOMIAL.fit([1, 10**9 - 1])
    assert fit.status is jl.Status.OK
    assert_allclose([fit.params["p"], fit.stderr["p"]], 1e-9, rtol=1e-5)


def test_an_unused_parameter_is_unidentified():
    fit = warned("spare is not identified", jl.fit, location, {"mu": 0.0, "spare": 1.0}, X)
    assert fit.status is jl.Status.SINGULAR and fit.converged and fit.free_parameters == 1
    assert_allclose(list(fit.stderr.values()), [1 / np.sqrt(3), nan])
    assert_interval(fit.confint()["spare"], -inf, inf, "OPEN OPEN")


def test_collinear_columns_leave_the_rest_and_their_combination_identified():
    data = regression(0)
    kept = data["X"][:, :2]
    fit = warned(r"beta\[1\], beta\[2\] are not identified", LINE.fit, {**data, "X": kept @ [[1, 0, 0], [0, 1, 2]]})
    assert fit.status is jl.Status.SINGULAR and "moves beta[1] by -2, beta[2] by +1" in fit.message
    beta, stderr = np.linalg.lstsq(kept, data["y"])[0], np.sqrt(np.linalg.inv(kept.T @ kept).diagonal())
    assert_allclose(fit.stderr["beta"], [stderr[0], nan, nan])
    intervals = fit.confint({"base": "beta[0]", "sum": lambda p: p["beta"][1] + 2 * p["beta"][2], "one": "beta[1]"})
    for name, centre, error in zip(["base", "sum"], beta, stderr):
        assert_interval(intervals[name], centre - Z * error, centre + Z * error)
        assert intervals[name].stderr == pytest.approx(error)
    assert_interval(intervals["one"], -inf, inf, "OPEN OPEN")


def test_a_curved_ridge():
    fit = warned("not unique", jl.fit, lambda p: -0.5 * (p @ p - 4) ** 2, [1.0, 0.3])
    intervals = fit.confint({"first": "[0]", "square": lambda p: p @ p})
    assert_interval(intervals["first"], -np.sqrt(4 + Z), np.sqrt(4 + Z))
    assert_interval(intervals["square"], 4 - Z, 4 + Z)


def test_a_ridge_that_bounds_cut_short():
    def detected(params, k):
        return k * jnp.log(params["a"] * params["b"]) + (10 - k) * jnp.log1p(-params["a"] * params["b"])

    fit = warned("not unique", jl.fit, detected, {"a": 0.5, "b": 0.9}, 3.0, bounds={"a": (0, 1), "b": (0, 1)})
    lower = crossing(lambda p: 2 * (3 * np.log(0.3 / p) + 7 * np.log(0.7 / (1 - p))), 0.3, 1e-3)
    assert_interval(fit.confint()["a"], lower, 1, "FOUND AT_BOUND")


def test_separation_names_the_parameter_and_gives_a_one_sided_interval():
    data = regression(0, binary=True)
    design, group = data["X"][:, :2], data["X"][:, 2]
    y = np.where(group == 1, 0.0, data["y"])
    fit = warned(r"rising as beta\[group\] → −∞ \(", LOGISTIC.fit, {**data, "y": y})
    supremum = logistic_loglik(design[group == 0], y[group == 0])
    assert fit.status is jl.Status.DIVERGED and not fit.converged and fit.loglik == pytest.approx(supremum, abs=1e-4)
    assert np.isfinite(fit.stderr["beta"]).tolist() == [True, True, False]
    upper = crossing(lambda value: 2 * (supremum - logistic_loglik(design, y, value * group)), -9, 3)
    assert_interval(fit.confint()["beta[group]"], -inf, upper, "OPEN FOUND", rtol=1e-4)


def test_separation_along_a_combination():
    data = regression(1, binary=True)
    dose, group = data["X"][:, 1], data["X"][:, 2]
    mixed = {"X": np.column_stack([np.ones(40), dose, dose + group]), "y": np.where(group == 1, 1.0, data["y"])}
    fit = warned(r"beta\[dose\] → −∞, beta\[group\] → \+∞", LOGISTIC.fit, mixed)
    intervals = fit.confint({"dose": "beta[dose]", "sum": lambda p: p["beta"][1] + p["beta"][2]})
    rest = group == 0
    assert intervals["dose"].lower_status is jl.End.OPEN
    for end in (intervals["sum"].lower, intervals["sum"].upper):
        held = logistic_loglik(np.ones((rest.sum(), 1)), data["y"][rest], end * dose[rest])
        assert 2 * (fit.loglik - held) == pytest.approx(CRITICAL, abs=1e-3)


def test_an_unbounded_likelihood_has_no_intervals():
    fit = warned("unbounded.* var falls", NORMAL.fit, [1.0, 1.0, 1.0])
    assert fit.status is jl.Status.DIVERGED and fit.loglik == inf
    assert_interval(warned("no maximum to measure from", fit.confint)["mu"], nan, nan, "FAILED FAILED")


def test_a_cost_given_for_a_log_density_is_noticed():
    fit = warned("check the sign", jl.fit, lambda params, x: -location(params, x), {"mu": 0.0}, X)
    assert fit.status is jl.Status.DIVERGED


def test_a_maximum_on_a_kink_has_an_interval_but_no_standard_error():
    fit = jl.fit(lambda params, x: -abs(x - params["mu"]), {"mu": 0.0}, X)
    assert fit.converged and "kink in mu" in fit.message
    assert fit.params["mu"] == pytest.approx(4) and np.isnan(fit.stderr["mu"])
    assert_interval(fit.confint()["mu"], 4 - CRITICAL / 2, 4 + CRITICAL / 2)


def test_a_search_stopped_by_an_edge_that_was_not_declared_gives_up():
    def uniform(params, x):
        return jnp.where(x <= params["top"], -jnp.log(params["top"]), -inf)

    fit = warned("gave up.* top = 6.*`bounds`", jl.fit, uniform, {"top": 9.0}, X)
    assert fit.status is jl.Status.NOT_CONVERGED and not fit.converged and np.isnan(fit.stderr["top"])


def test_a_batch_counts_its_statuses_in_one_warning():
    data = [X, [1, nan, 2], [3, 3, 3], X + 1]
    fits = warned("4 data sets: 2 OK, 1 DIVERGED, 1 INVALID", NORMAL.fit_batch, np.array(data))
    assert "missing values" in fits[1].message and "unbounded" in fits[2].message


def test_a_warning_points_at_the_users_line():
    with pytest.warns(jl.FitWarning) as caught:
        NORMAL.fit([1.0, 1.0, 1.0])
    assert caught[0].filename == __file__


def test_messages_with_too_many_parameters_for_a_dense_hessian():
    fit = warned(r"\[0\] is not identified", jl.fit, lambda p: -((p[1:] - 1) ** 2), np.zeros(2000))
    assert fit.maxima.count.tolist() == [1]
    assert "and 1,994 more" in jl.fit(lambda p: -((p + 1) ** 2), np.ones(2000), bounds={"": (0, None)}).message
