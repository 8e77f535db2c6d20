"""Likelihood-ratio and Wald tests."""

import numpy as np
import pytest
from core_models import BINOMIAL, LOGISTIC, MEANS, NORMAL, X, logistic_loglik, regression
from scipy import stats

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(("mu", "ratio", "rejected"), [(2, 2.5, False), (0, 7, True), (4 + 4e8, 6e16, True)])
def test_a_normal_mean(mu, ratio, rejected):
    test = NORMAL.fit(X).test({"mu": mu})
    assert test.statistic == pytest.approx(3 * np.log(ratio)) and test.df == 1
    assert test.pvalue == pytest.approx(stats.chi2.sf(3 * np.log(ratio), 1), rel=1e-5, abs=0)
    assert (test.pvalue < 0.05) == rejected


def test_one_sided_tests_use_the_signed_root():
    fit, root = NORMAL.fit(X), np.sqrt(3 * np.log(2.5))
    assert fit.test({"mu": 2}, alternative="greater").pvalue == pytest.approx(stats.norm.sf(root))
    assert fit.test({"mu": 2}, alternative="less").pvalue == pytest.approx(stats.norm.cdf(root))


def test_several_restrictions():
    data = regression(0, binary=True)
    fit = LOGISTIC.fit(data)
    test = fit.test({"beta[dose]": 0.5, "beta[group]": 0})
    expected = 2 * (fit.loglik - logistic_loglik(data["X"][:, :1], data["y"], 0.5 * data["X"][:, 1]))
    assert test.df == 2 and [test.statistic, test.pvalue] == pytest.approx([expected, stats.chi2.sf(expected, 2)])


def test_a_whole_array_at_once_by_both_methods():
    fit = LOGISTIC.fit(regression(0, binary=True))
    beta = fit.params["beta"]
    assert fit.test({"beta": 0}).statistic == pytest.approx(2 * (fit.loglik + 40 * np.log(2)))
    wald = fit.test({"beta": [0, 0, 0]}, method="wald")
    assert wald.df == 3 and wald.statistic == pytest.approx(beta @ fit.information @ beta)


def test_a_restriction_on_a_function():
    test = MEANS.fit([3.0, 4.0]).test({lambda p: p["a"] ** 2 + p["b"] ** 2: 4})
    assert test.statistic == pytest.approx(9) and test.params == pytest.approx({"a": 1.2, "b": 1.6}, rel=1e-5)


def test_a_null_on_a_bound():
    assert BINOMIAL.fit([0, 12]).test({"p": 0}).statistic == pytest.approx(0, abs=1e-8)
    impossible = BINOMIAL.fit([1, 11]).test({"p": 0})
    assert impossible.statistic == np.inf and impossible.pvalue == 0


@pytest.mark.parametrize("method", ["profile", "wald"])
def test_a_test_at_the_end_of_an_interval_is_on_the_edge(method):
    fit = LOGISTIC.fit(regression(4, binary=True))
    for label, interval in fit.confint(level=0.9, method=method).items():
        for end in (interval.lower, interval.upper):
            assert fit.test({label: end}, method=method).pvalue == pytest.approx(0.1, abs=1e-7)
