"""Tests, intervals and limits by simulation, nulls on a bound, and the bootstrap."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import stats

import jaxlik as jl
from jaxlik.engine import policy

X = np.array([2, 4, 6, 3, 8])  # whole numbers, which simulated data is not


def normal_logpdf(params, x):
    return norm.logpdf(x, params["mu"], params["sd"])


def normal_simulate(key, params, x):
    return params["mu"] + params["sd"] * jax.random.normal(key, x.shape)


def normal_model(simulate=normal_simulate):
    return jl.Model(normal_logpdf, {"mu": 4.0, "sd": 2.0}, bounds={"sd": (0, None)}, simulate=simulate)


@pytest.fixture(scope="module")
def normal():
    return normal_model().fit(X)


@pytest.fixture(scope="module")
def counting():
    return jl.Model(
        lambda p, d: jl.stats.poisson.logpmf(d["n"], p["s"] + d["b"]),
        {"s": 1.0},
        bounds={"s": (0, None)},
        simulate=lambda key, p, d: {"n": jax.random.poisson(key, p["s"] + d["b"])},
    )


@pytest.mark.parametrize(("n", "b", "published"), [(3, 0.0, (1.10, 7.42)), (10, 3.0, (2.63, 13.50))])
def test_feldman_cousins(counting, n, b, published):
    """Table IV of Feldman and Cousins (1998). At 7.42 the p-value is 0.102, and these first draws make it 0.096."""
    found = counting.fit({"n": n, "b": b}).confint(level=0.9, method="simulation")["s"]
    assert [found.lower, found.upper] == pytest.approx(published, abs=0.02)
    assert 0 < found.lower_error < 0.05 and found.failed == 0


def test_a_region_has_no_gaps_between_teeth(counting):
    """With one count on a background of 5, signals from 0.87 to 0.98 are rejected at 90%, and then not up to 1.20."""
    curve = counting.fit({"n": 1, "b": 5.0}).profile("s", [0.3, 0.9, 1.15, 2.0], method="simulation", draws=500)
    assert curve.region(0.9) == [pytest.approx((0.0, 1.20), abs=0.01)]


def test_ties_count(counting):
    n = np.arange(60)
    W = 2 * (stats.poisson.logpmf(n, np.maximum(n, 3)) - stats.poisson.logpmf(n, 4.0))
    fit = counting.fit({"n": 7, "b": 3.0})
    exact = {
        "two-sided": stats.poisson.pmf(n, 4.0)[W[7] <= W].sum(),
        "greater": stats.poisson.sf(6, 4.0),
        "less": stats.poisson.cdf(7, 4.0),
    }
    for alternative, pvalue in exact.items():
        test = fit.test({"s": 1.0}, method="simulation", alternative=alternative)
        assert abs(test.pvalue - pvalue) < 4 * test.error < 0.02
        assert (test.statistic, test.draws, test.failed) == (pytest.approx(W[7]), 10_000, 0)


def test_simulated_cls_of_a_count(counting):
    """CLs is P(N ≤ n | s + b) / P(N ≤ n | b), and the median count without signal is 3."""
    limit = counting.fit({"n": 5, "b": 3.0}).upper_limit("s", method="simulation", draws=5000)

    def cls(n, s):
        return stats.poisson.cdf(n, s + 3.0) / stats.poisson.cdf(n, 3.0)

    assert cls(5, limit.observed + 4 * limit.error) < 0.05 < cls(5, limit.observed - 4 * limit.error)
    assert limit.error < 0.3
    assert cls(3, limit.expected[2]) == pytest.approx(0.05, abs=0.015)
    assert (np.diff(limit.expected) > 0).all()


def test_simulated_test_is_the_t_test(normal):
    exact = stats.ttest_1samp(X, 2.0).pvalue
    test = normal.test({"mu": 2.0}, method="simulation")
    assert abs(test.pvalue - exact) < 4 * test.error
    same = normal.test({lambda p: 2 * p["mu"]: 4.0}, method="simulation", draws=200)
    assert same.pvalue == normal.test({"mu": 2.0}, method="simulation", draws=200).pvalue


def test_interval_agrees_with_the_test(normal):
    options = {"method": "simulation", "draws": 2000, "seed": 5}
    found = normal.confint("mu", **options)["mu"]
    assert abs(found.lower - stats.t.interval(0.95, 4, X.mean(), stats.sem(X))[0]) < 4 * found.lower_error
    inside, outside = (normal.test({"mu": found.lower + shift}, **options).pvalue for shift in (0.05, -0.05))
    assert inside > 0.05 >= outside


def test_seed_decides_the_answer_whatever_the_chunking(normal, monkeypatch):
    options = {"method": "simulation", "draws": 500}
    first = normal.test({"mu": 3.0}, seed=7, **options).pvalue
    assert normal.test({"mu": 3.0}, seed=8, **options).pvalue != first
    monkeypatch.setattr(policy, "CPU", replace(policy.CPU, max_block=77))
    assert normal.test({"mu": 3.0}, seed=7, **options).pvalue == first
    batch = normal_model().fit_batch(np.stack([X + 1.0, X]))
    assert batch.test({"mu": [4.0, 3.0]}, seed=7, **options).pvalue.tolist() == [first, first]


def test_failed_refits_are_counted():
    def faulty(key, params, x):
        return jnp.where(jax.random.uniform(jax.random.fold_in(key, 1)) < 0.1, jnp.nan, normal_simulate(key, params, x))

    with pytest.warns(jl.FitWarning, match="failed and were left out"):
        test = normal_model(faulty).fit(X).test({"mu": 2.0}, method="simulation", draws=2000)
    assert 150 < test.failed < 250
    assert abs(test.pvalue - stats.ttest_1samp(X, 2.0).pvalue) < 4 * test.error


def test_null_on_a_bound(counting):
    fit = counting.fit({"n": 7, "b": 3.0})
    test, sided = fit.test({"s": 0.0}), fit.test({"s": 0.0}, alternative="greater")
    assert test.pvalue == pytest.approx(stats.chi2.sf(2 * (7 * np.log(7 / 3) - 4), 1))
    assert sided.pvalue == pytest.approx(test.pvalue / 2)
    assert "alternative='greater'" in test.note
    assert sided.note == fit.test({"s": 1.0}).note == ""

    both = jl.fit(
        lambda p, x: norm.logpdf(x, p["m"]), {"m": np.ones(2)}, np.array([2.0, -1.0]), bounds={"m": (0, None)}
    )
    assert "method='simulation'" in both.test({"m[0]": 0.0}, alternative="greater").note


def test_bootstrap(normal):
    replicates = normal.bootstrap(4000, seed=0)
    assert len(replicates) == 4000
    assert stats.kstest(replicates.params["mu"], stats.norm(X.mean(), X.std() / np.sqrt(5)).cdf).pvalue > 0.01
    assert stats.kstest(5 * replicates.params["sd"] ** 2 / X.var(), stats.chi2(4).cdf).pvalue > 0.01
    assert normal.bootstrap(10, seed=0).params["mu"] == pytest.approx(replicates.params["mu"][:10])
    assert replicates[3].stderr["mu"] == pytest.approx(replicates.params["sd"][3] / np.sqrt(5))


def test_bootstrap_of_a_batch():
    replicates = normal_model().fit_batch(np.stack([X, X + 100.0])).bootstrap(500, seed=0)
    means = replicates.params["mu"].reshape(2, 500)
    assert means.mean(axis=1) == pytest.approx([X.mean(), X.mean() + 100], abs=0.2)
    assert abs(np.corrcoef(means)[0, 1]) < 0.2


def test_says_what_is_wrong(normal):
    bare = normal_model(None).fit(X)
    for ask in (
        lambda: bare.test({"mu": 0.0}, method="simulation"),
        lambda: bare.bootstrap(10, seed=0),
        lambda: bare.with_covariance("expected"),
        lambda: bare.upper_limit("mu", method="simulation"),
    ):
        with pytest.raises(ValueError, match="needs `simulate=`"):
            ask()
    with pytest.raises(ValueError, match="needs `expected_data=`"):
        normal.upper_limit("mu")
    with pytest.raises(ValueError, match="cannot resolve"):
        normal.confint(method="simulation", draws=10)
    with pytest.raises(ValueError, match="`draws`"):
        normal.bootstrap(0.5, seed=0)
    with pytest.raises(ValueError, match="`seed`"):
        normal.bootstrap(5, seed=-1)
    with pytest.raises(ValueError, match="weights"):
        normal_model().fit(X, weights=[1, 2, 1, 1, 1]).bootstrap(5, seed=0)
    for simulate, message in [
        (lambda key, p, x: jax.random.normal(key, (3,)), "shaped like the data"),
        (lambda key, p, x: {"x": x}, "shaped like the data"),
        (lambda key, p, x: x, "changes none"),
    ]:
        with pytest.raises(ValueError, match=message):
            normal_model(simulate).fit(X).bootstrap(5, seed=0)
    model = jl.Model(lambda mu, d: -0.5 * (d["x"] - mu) ** 2, 0.0, simulate=lambda key, mu, d: d["x"] + mu)
    with pytest.raises(ValueError, match="laid out like the data"):
        model.fit({"x": X}).bootstrap(5, seed=0)
