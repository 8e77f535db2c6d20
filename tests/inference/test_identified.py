"""The degrees of freedom of a test count only the restrictions that the data can speak to."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from aliased_designs import DESIGNS, DOSE, ONES, Y, restricted
from core_models import LINE, LOGISTIC, MEANS, regression, warned
from numpy.testing import assert_allclose
from scipy import stats

import jaxlik as jl


@pytest.mark.parametrize("method", ["profile", "wald", "score"])
@pytest.mark.parametrize("design", ["empty", "duplicate", "sum"])
def test_only_identified_restrictions_count(design, method):
    fit = warned("SINGULAR", LINE.fit, {"X": DESIGNS[design], "y": Y})
    for held in [2, 1], [0, 1], [0, 1, 2]:
        test, (df, W) = fit.test({f"beta[{j}]": 0 for j in held}, method=method), restricted(DESIGNS[design], held)
        assert type(test.df) is int and test.df == df
        assert [test.statistic, test.pvalue] == pytest.approx([W, stats.chi2.sf(W, df)], rel=1e-5)
        assert test.params["beta"][held] == pytest.approx(0, abs=1e-8)
    test = warned("no test", fit.test, {"beta[2]": 0}, method=method)
    assert test.df == 0 and np.isnan(test.pvalue) and "not identified" in test.note and "failed" not in str(test)


def test_each_data_set_has_its_own_degrees_of_freedom():
    batch = warned("SINGULAR", LINE.fit_batch, {"X": np.stack([*DESIGNS.values()]), "y": np.tile(Y, (4, 1))})
    df, W = np.transpose([restricted(design, [1, 2]) for design in DESIGNS.values()])
    test = batch.test({"beta[1]": 0, "beta[2]": 0})
    assert_allclose([test.df, test.pvalue], [df, stats.chi2.sf(W, df)], rtol=1e-5)


def test_degrees_of_freedom_inside_jit():
    def ask(design):
        test = LINE.fit({"X": design, "y": Y}).test({"beta[1]": 0, "beta[2]": 0}, method="wald")
        return test.df, test.statistic

    with jax.enable_x64(True):
        assert_allclose(jax.jit(ask)(DESIGNS["duplicate"]), restricted(DESIGNS["duplicate"], [1, 2]))


def test_functions_count_by_what_they_restrict():
    fit = warned("SINGULAR", LINE.fit, {"X": DESIGNS["sum"], "y": Y})
    null = {lambda p: p["beta"][1] + p["beta"][2]: 0, lambda p: 2 * p["beta"][1] + 2 * p["beta"][2]: 0, "beta[0]": 5}
    for method in "profile", "wald":
        test = fit.test(null, method=method)
        assert (test.df, test.statistic) == pytest.approx(restricted(DESIGNS["sum"], [1, 2]), rel=1e-5)
    same = MEANS.fit([3.0, 4.0]).test({lambda p: p["a"] / p["b"]: 1, lambda p: p["a"] - p["b"]: 0})
    assert (same.df, same.statistic) == pytest.approx((1, 0.5), rel=1e-4)


def test_separation_is_not_aliasing():
    y = regression(0, binary=True)["y"]
    certain = y * (DOSE > 0.5)
    for second, df in (DOSE, 2), (0 * DOSE, 1), (certain, 1):
        data = {"X": np.column_stack([ONES, second, certain]), "y": y}
        fit = warned("DIVERGED", LOGISTIC.fit, data)
        assert [fit.test({"beta[1]": 0, "beta[2]": 0}, method=m).df for m in ("profile", "score")] == [df, df]
        assert jl.compare(LOGISTIC.fit(data, fixed={"beta[1]": 0, "beta[2]": 0}), fit).df[1] == df


def test_a_ridge_that_cannot_reach_the_null_does_not_meet_it():
    def logpdf(p, y):
        return -0.5 * (y - jnp.stack([p["a"] + p["b"], p["c"]])) ** 2

    bounds = {"a": (0, None), "b": (0, None)}
    fit = warned("SINGULAR", jl.fit, logpdf, {"a": 0.4, "b": 0.4, "c": 0.0}, np.ones(2), bounds=bounds)
    for null, expected in ({"a": 3}, (1, 4)), ({"a": 3, "c": 0}, (2, 5)), ({"a": 0.2, "c": 0}, (1, 1)):
        test = fit.test(null)
        assert (test.df, test.statistic) == pytest.approx(expected, rel=1e-5)


def test_a_quadratic_in_calendar_years_is_ill_conditioned_and_not_aliased():
    years = 2010.0 + np.arange(40) % 10
    test = LINE.fit({"X": years[:, None] ** np.arange(3), "y": Y}).test({"beta[1]": 0.0, "beta[2]": 0.0})
    explained = 40 * Y.var() - np.linalg.lstsq((years[:, None] - 2015) ** np.arange(3), Y)[1][0]
    assert (test.fit.status, test.df, test.statistic) == pytest.approx((jl.Status.OK, 2, explained), rel=1e-5)
