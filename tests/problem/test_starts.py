"""Many starts side by side, and the distinct maxima that they find."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from core_models import NORMAL, X, location, warned
from jax.scipy.stats import norm
from numpy.testing import assert_allclose, assert_array_equal

import jaxlik as jl
from jaxlik.engine import policy
from jaxlik.interface import asking

LESSER, _, BEST = np.sort(np.roots([-40, 0, 40, 2]))


def two_hills(params):
    return -10 * (params["a"] ** 2 - 1) ** 2 + 2 * params["a"] - (params["b"] - params["a"]) ** 2


HILLS = jl.Model(two_hills, {"a": -1.0, "b": 0.0})


def test_one_start_climbs_the_nearest_hill_and_init_moves_it():
    assert HILLS.fit().params["a"] == pytest.approx(LESSER)
    assert HILLS.fit(init={"a": 2}).params["a"] == pytest.approx(BEST)
    assert len(HILLS.fit().maxima) == 1


@pytest.mark.quick
def test_listed_starts_keep_the_best_and_report_each_maximum():
    fit = HILLS.fit(starts={"a": [-1.2, -0.9, 1.1]})
    maxima, tops = fit.maxima, np.array([BEST, LESSER])
    assert fit.params == pytest.approx({"a": BEST, "b": BEST})
    assert_allclose([maxima.params["a"], maxima.loglik], [tops, two_hills({"a": tops, "b": tops})])
    assert maxima.count.tolist() == [1, 2] and maxima.failed == 0


def test_scattered_starts_find_the_other_hill_and_are_the_same_each_time():
    fit = HILLS.fit(starts=16)
    assert fit.params["a"] == pytest.approx(BEST) and len(fit.maxima) == 2 and fit.maxima.count.sum() == 16
    assert_array_equal(HILLS.fit(starts=16).maxima.count, fit.maxima.count)


def test_starts_respect_bounds_and_fixed_values():
    fit = NORMAL.fit(X, starts=8, fixed={"mu": 2})
    assert fit.params == pytest.approx({"mu": 2, "var": 20 / 3}) and fit.maxima.count.tolist() == [8]


def test_points_on_one_ridge_are_one_maximum():
    fit = warned("not unique", jl.fit, location, {"mu": 0.0, "spare": 1.0}, X, starts=5)
    assert fit.maxima.count.tolist() == [5]


def test_a_start_that_cannot_begin_is_counted_and_does_no_harm():
    fit = jl.fit(lambda p: jnp.log(p["a"]) - p["a"], {"a": 2.0}, starts={"a": [-1.0, 3.0]})
    assert fit.params["a"] == pytest.approx(1) and fit.maxima.failed == 1


def test_a_mixture_keeps_its_regular_maximum_over_a_spike():
    x = np.concatenate([np.linspace(-1, 1, 9), np.linspace(9, 11, 9)])

    def mixture(params, x):
        return jnp.logaddexp(norm.logpdf(x, params["mu"], params["sd"]), norm.logpdf(x, 0.0, 1.0))

    starts = {"mu": [x[0], 8.0], "sd": [1e-3, 2.0]}
    fit = jl.fit(mixture, {"mu": 0.0, "sd": 1.0}, x, bounds={"sd": (0, None)}, starts=starts)
    assert fit.status is jl.Status.OK and fit.params == pytest.approx({"mu": 10, "sd": x[9:].std()})
    assert jl.Status.DIVERGED in fit.maxima.status


@pytest.mark.parametrize("starts", [0, 2.5, {"c": [1, 2]}, {"a": [1, 2], "b": [1, 2, 3]}])
def test_starts_that_make_no_sense_are_refused(starts):
    with pytest.raises(ValueError, match="`starts`"):
        HILLS.fit(starts=starts)


def test_starts_searched_in_blocks_give_what_they_give_together(monkeypatch):
    starts = {"a": np.r_[np.linspace(-2, -0.5, 40), 1.2, np.linspace(-2, -0.5, 40)]}
    whole = HILLS.fit(starts=starts)
    monkeypatch.setattr(policy, "CPU", replace(policy.CPU, block_numbers=1))
    fit = HILLS.fit(starts=starts)
    assert fit.params["a"] == pytest.approx(BEST) and fit.maxima.count.tolist() == [1, 80]
    assert_allclose(fit.cov, whole.cov)
    assert fit._estimate.rival.x[0] == pytest.approx(LESSER) and fit.evaluations == whole.evaluations


@pytest.mark.parametrize("starts", [None, {"a": [-1.2, -0.9]}])
def test_maxima_include_one_that_a_question_found(starts):
    maxima = warned("better maximum", HILLS.fit(starts=starts).test, {"a": 1.0}).fit.maxima
    assert_allclose(maxima.params["a"], [BEST, LESSER])
    assert maxima.count.tolist() == [0, 2 if starts else 1] and maxima.failed == 0
    assert "2 distinct maxima" in str(maxima)


def tilted(params, tilt):
    return two_hills(params) + (tilt - 2) * params["a"]


def test_in_a_batch_only_a_data_set_that_was_refitted_gains_a_maximum():
    batch = jl.Model(tilted, HILLS.init).fit_batch(np.array([-2.0, 2.0]), starts={"a": [-1.2, -0.9]})
    fit = warned("For 1 data sets", batch.test, {"a": 1.0}).fit
    assert [(each.maxima.count.tolist(), each.maxima.failed) for each in fit] == [([2], 0), ([0, 2], 0)]
    assert_allclose([each.maxima.loglik[0] for each in fit], fit.loglik)


def test_a_refit_that_gains_nothing_is_not_taken_for_a_better_maximum(monkeypatch):
    fit, search = HILLS.fit(), asking.find_maximum
    monkeypatch.setattr(asking, "find_maximum", lambda lanes, box, start: search(lanes, box, -start))
    test = warned("did not settle", fit.test, {"a": 1.0})
    assert test.fit is fit and test.status == jl.Status.NOT_CONVERGED and np.isnan(test.pvalue)
