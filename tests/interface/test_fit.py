"""Estimates, information and the options of a fit, against closed forms and statsmodels."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from core_models import BINOMIAL, LINE, LOCATION, LOGISTIC, NORMAL, X, Z, assert_interval, location, normal, regression
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxlik as jl


@pytest.mark.quick
def test_three_normal_observations():
    fit = NORMAL.fit(X)
    loglik = stats.norm.logpdf(X, 4, np.sqrt(8 / 3)).sum()
    assert fit.status is jl.Status.OK and fit.converged and fit.labels == ["mu", "var"]
    assert fit.params == pytest.approx({"mu": 4, "var": 8 / 3}, rel=1e-10)
    assert_allclose(fit.information, np.diag([9 / 8, 27 / 128]), atol=1e-6)
    assert_allclose(fit.cov, np.diag([8 / 9, 128 / 27]), atol=1e-5)
    assert fit.stderr == pytest.approx({"mu": np.sqrt(8 / 9), "var": np.sqrt(128 / 27)})
    assert [fit.loglik, fit.aic, fit.bic] == pytest.approx([loglik, 4 - 2 * loglik, 2 * np.log(3) - 2 * loglik])


@pytest.mark.quick
def test_five_successes_in_eight_trials():
    fit = BINOMIAL.fit([5, 3])
    assert fit.params["p"] == pytest.approx(5 / 8, rel=1e-10)
    assert fit.information[0, 0] == pytest.approx(8 / (5 / 8 * 3 / 8))


def test_with_a_known_variance_the_profile_interval_is_walds():
    fit = LOCATION.fit(X)
    assert fit.params["mu"] == pytest.approx(4)
    for method in ("profile", "wald"):
        assert_interval(fit.confint(method=method)["mu"], 4 - Z / np.sqrt(3), 4 + Z / np.sqrt(3))


def test_logistic_regression_agrees_with_statsmodels():
    data = regression(0, binary=True)
    fit, other = LOGISTIC.fit(data), sm.Logit(data["y"], data["X"]).fit(disp=False, tol=1e-12)
    assert_allclose(fit.params["beta"], other.params, rtol=1e-8)
    assert_allclose(fit.cov, other.cov_params(), rtol=1e-5)
    assert [fit.loglik, fit.aic, fit.bic] == pytest.approx([other.llf, other.aic, other.bic])


def test_a_total_hides_the_number_of_observations():
    fit = BINOMIAL.fit([5, 3])
    assert np.isnan(fit.bic) and fit.aic == pytest.approx(2 - 2 * fit.loglik)


def test_a_function_of_the_parameters_alone():
    fit = jl.fit(lambda params: location(params, X), {"mu": 0.0})
    assert fit.params["mu"] == pytest.approx(4) and fit.observations == 3


def test_a_fit_is_immutable_and_made_of_numpy():
    fit = LINE.fit(regression(0))
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.loglik = 0.0
    for array in (fit.params["beta"], fit.stderr["beta"], fit.cov, fit.information):
        assert type(array) is np.ndarray and array.dtype == np.float64 and not array.flags.writeable


def test_a_single_fit_copies_its_data_and_its_start():
    x, init = X.copy(), {"mu": np.array(0.0)}
    fit = jl.fit(location, init, x)
    x += 100
    assert fit.test({"mu": 5}).statistic == pytest.approx(3)
    assert init["mu"] == 0


def test_a_fixed_parameter_is_held_and_not_counted():
    fit = NORMAL.fit(X, fixed={"mu": 2})
    assert fit.status is jl.Status.OK and fit.fixed == ["mu"] and list(fit.confint()) == ["var"]
    assert fit.params == pytest.approx({"mu": 2, "var": 20 / 3})
    assert fit.stderr == pytest.approx({"mu": 0, "var": 20 / 3 * np.sqrt(2 / 3)})
    assert fit.aic == pytest.approx(2 - 2 * fit.loglik)
    with pytest.raises(ValueError, match="'mu' is fixed"):
        fit.confint("mu")


def test_one_element_of_an_array_can_be_fixed():
    data = regression(1)
    expected = np.linalg.lstsq(data["X"][:, [0, 2]], data["y"] - 2 * data["X"][:, 1])[0]
    assert_allclose(LINE.fit(data, fixed={"beta[1]": 2}).params["beta"], [expected[0], 2, expected[1]])


def test_with_everything_fixed_the_likelihood_is_evaluated_and_an_element_overrides_its_array():
    data = regression(1)
    fit = LINE.fit(data, fixed={"beta[0]": 1, "beta": 0})
    assert_array_equal(fit.params["beta"], [1, 0, 0])
    assert fit.loglik == pytest.approx(-0.5 * ((data["y"] - 1) ** 2).sum())


@pytest.mark.parametrize("weights", [[3, 1, 2], [3.0, 1.0, 2.0], [True, False, True]])
def test_weights_are_frequencies(weights):
    fit, x = NORMAL.fit(X, weights=weights), np.repeat(X, np.array(weights, int))
    loglik = stats.norm.logpdf(x, x.mean(), x.std()).sum()
    assert fit.params == pytest.approx({"mu": x.mean(), "var": x.var()})
    assert fit.stderr["mu"] == pytest.approx(x.std() / np.sqrt(len(x)))
    assert fit.bic == pytest.approx(2 * np.log(len(x)) - 2 * loglik)


@pytest.mark.parametrize("dropped", [np.nan, np.inf])
@pytest.mark.quick
def test_a_zero_weight_drops_a_term_that_is_not_finite(dropped):
    fit = NORMAL.fit([2.0, dropped, 6.0], weights=[1.0, 0.0, 1.0])
    half = 2 * np.sqrt(np.expm1(Z**2 / 2))
    assert fit.params == pytest.approx({"mu": 4, "var": 4})
    assert_interval(fit.confint("mu")["mu"], 4 - half, 4 + half)


@pytest.mark.parametrize("spread", [jnp.var, lambda x: np.var(np.asarray(x))], ids=["jax", "numpy"])
def test_init_may_be_a_function_of_the_data(spread):
    model = jl.Model(normal, lambda x: {"mu": x.mean(), "var": spread(x)}, bounds={"var": (0, None)})
    for x in (X, 1e6 * X + 1e9):
        fit = model.fit(x)
        assert fit.params == pytest.approx({"mu": x.mean(), "var": x.var()})
        assert fit.evaluations <= 4


def test_scales_of_a_billionth_and_a_billion_together():
    data, scales = regression(2), np.array([1, 1e-9, 1e9])
    fit = LINE.fit({**data, "X": data["X"] * scales})
    assert fit.status is jl.Status.OK
    assert_allclose(fit.params["beta"] * scales, np.linalg.lstsq(data["X"], data["y"])[0], rtol=1e-8)
    assert_allclose(fit.stderr["beta"] * scales, np.sqrt(np.linalg.inv(data["X"].T @ data["X"]).diagonal()))


def test_a_covariate_far_from_zero():
    data = regression(3, binary=True)
    centred, fit = LOGISTIC.fit(data), LOGISTIC.fit({**data, "X": data["X"] + [0, 1e4, 0]})
    assert fit.status is jl.Status.OK
    assert_allclose(fit.params["beta"][1:], centred.params["beta"][1:], rtol=1e-6)
    assert_allclose(fit.stderr["beta"][1:], centred.stderr["beta"][1:], rtol=1e-4)


@pytest.mark.parametrize(("centre", "spread"), [(0, 1e-12), (3e15, 1e14), (1.7e9, 1e-2)])
def test_a_careless_start_for_data_of_any_scale(centre, spread):
    x = centre + spread * X
    fit = NORMAL.fit(x)
    assert fit.status is jl.Status.OK
    assert (fit.params["mu"] - x.mean()) / spread == pytest.approx(0, abs=1e-4)
    assert fit.params["var"] / x.var() == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize("start", [0, 1])
def test_a_start_on_a_bound_where_the_density_is_zero(start):
    assert BINOMIAL.fit([5, 3], init={"p": start}).params["p"] == pytest.approx(5 / 8)


def test_a_start_on_a_saddle():
    fit = jl.fit(lambda p: -((p[0] ** 2 - 1) ** 2) - p[1] ** 2, [0.0, 0.0])
    assert fit.status is jl.Status.OK
    assert_allclose(abs(fit.params), [1, 0], atol=1e-8)


def test_a_support_that_moves_with_the_parameters():
    x = 5 + np.random.default_rng(0).gamma(4, size=30)

    def shifted_gamma(params, x):
        z = (x - params["shift"]) / params["scale"]
        return 3 * jnp.log(z) - z - jnp.log(6 * params["scale"])

    fit = jl.fit(shifted_gamma, {"shift": -20.0, "scale": 0.1}, x)
    _, shift, scale = stats.gamma.fit(x, fa=4, loc=5)
    assert fit.params == pytest.approx({"shift": shift, "scale": scale}, rel=1e-3)
    assert fit.loglik >= stats.gamma.logpdf(x, 4, shift, scale).sum() - 1e-10
