"""Cox–Reid, the modified profile, r* and the score test, against closed forms."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import optimize, stats

import jaxlik as jl

X = np.array([2.0, 4.0, 6.0, 3.3, 8.0])


def logpdf(params, x):
    return norm.logpdf(x, params["mu"], jnp.sqrt(params["var"]))


def simulate(key, params, x):
    return params["mu"] + jnp.sqrt(params["var"]) * jax.random.normal(key, x.shape)


def normal(**options):
    return jl.Model(logpdf, {"mu": 0.0, "var": 1.0}, bounds={"var": (0, None)}, **options)


@pytest.fixture(scope="module")
def plain():
    return normal().fit(X)


@pytest.fixture(scope="module")
def simulating():
    return normal(simulate=simulate).fit(X)


def rstar_of_mean(x, mu):
    """Exact for this exponential family: u = z / (1 + z²/n), for the Wald statistic z."""
    z = (x.mean() - mu) / x.std() * np.sqrt(len(x))
    r = np.sign(z) * np.sqrt(len(x) * np.log1p(z**2 / len(x)))
    return r + np.log(z / (1 + z**2 / len(x)) / r) / r


def test_neyman_scott():
    rng = np.random.default_rng(0)
    pairs = rng.normal(size=(500, 1)) * 3 + rng.normal(size=(500, 2)) * 2
    fit = jl.fit(
        lambda p, y: norm.logpdf(y, p["mu"][:, None], jnp.sqrt(p["var"])),
        {"mu": pairs.mean(axis=1), "var": 1.0},
        pairs,
        bounds={"var": (0, None)},
    )
    right = ((pairs - pairs.mean(axis=1, keepdims=True)) ** 2).sum() / 500
    assert fit.params["var"] == pytest.approx(right / 2, rel=1e-8)
    for method in ("cox-reid", "modified"):
        interval = fit.confint("var", method=method)["var"]
        assert interval.estimate == pytest.approx(right, rel=5e-7)
        # Both are the likelihood of the 500 differences.
        ratio = right / np.array([interval.lower, interval.upper])
        assert 500 * (ratio - 1 - np.log(ratio)) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-5)


def test_rstar_mends_the_small_sample_p_value(plain, simulating):
    null = {"mu": stats.t.interval(0.95, 4, X.mean(), stats.sem(X))[0]}
    assert plain.test(null).pvalue == pytest.approx(0.020, abs=5e-4)
    for fit in (plain, simulating):
        test = fit.test(null, method="rstar")
        assert test.pvalue == pytest.approx(0.05, rel=0.1)
        assert test.statistic == pytest.approx(rstar_of_mean(X, null["mu"]) ** 2, rel=1e-6)
    assert plain.test(null, method="rstar", alternative="greater").pvalue == pytest.approx(test.pvalue / 2)


def test_rstar_is_smooth_through_the_estimate(plain):
    offsets = np.array([-0.2, -0.04, -0.03, -1e-3, -1e-8, 0.0, 1e-6, 0.01, 0.031, 0.033, 0.2])
    z = np.sqrt(plain.profile("var", X.var() * (1 + offsets), method="rstar").statistic)
    assert (np.diff(z) < 0).all()

    def exact(offset):
        ratio = 1 / (1 + offset)
        r = np.sign(ratio - 1) * np.sqrt(5 * (ratio - 1 - np.log(ratio)))
        return r + np.log((ratio - 1) * np.sqrt(2.5 * ratio) / r) / r

    clear = abs(offsets) >= 1e-3
    assert z[clear] == pytest.approx(exact(offsets[clear]), abs=1e-5)
    assert z[5] == pytest.approx((exact(1e-3) + exact(-1e-3)) / 2, abs=1e-5)


@pytest.mark.parametrize("method", ["score", "cox-reid", "modified", "rstar"])
def test_test_interval_and_curve_agree(simulating, method):
    interval = simulating.confint("mu", method=method, level=0.9)["mu"]
    assert interval.lower_status == interval.upper_status == jl.End.FOUND
    for end in (interval.lower, interval.upper):
        assert simulating.test({"mu": end}, method=method).pvalue == pytest.approx(0.1, abs=1e-6)
    curve = simulating.profile("mu", [-3.0, 3.0, 5.0], method=method)
    assert curve.estimate == pytest.approx(interval.estimate)
    assert curve.region(0.9) == [pytest.approx((interval.lower, interval.upper), abs=1e-6)]


def test_default_grid_covers_the_adjusted_interval(plain):
    curve = plain.profile("var", method="cox-reid")
    ratio = X.var(ddof=1) / curve.grid
    assert curve.statistic == pytest.approx(4 * (ratio - 1 - np.log(ratio)), abs=1e-6)
    assert curve.statistic[[0, -1]] == pytest.approx(6.25)
    exact = stats.norm.logpdf(X[:, None], X.mean(), np.sqrt(curve.grid)).sum(axis=0) - 0.5 * np.log(5 / curve.grid)
    assert curve.loglik == pytest.approx(exact)


@pytest.mark.parametrize("method", ["modified", "rstar"])
def test_function_targets_ignore_how_the_model_is_written(plain, method):
    def quantile(p):
        return p["mu"] + 0.3 * jnp.sqrt(p["var"])

    other = jl.fit(
        lambda p, x: norm.logpdf(x, p["q"] - 0.3 * jnp.exp(p["s"]), jnp.exp(p["s"])), {"q": 5.0, "s": 0.5}, X
    )
    value = other.params["q"] - 0.4
    mine, theirs = plain.test({quantile: value}, method=method), other.test({"q": value}, method=method)
    assert mine.statistic == pytest.approx(theirs.statistic, rel=1e-4)


def test_cox_reid_takes_only_functions_that_leave_the_nuisance_parameters_clear(plain):
    curve = plain.profile(lambda p: jnp.sqrt(p["var"]), [2.0], method="cox-reid")
    assert curve.estimate == pytest.approx(X.std(ddof=1), rel=1e-6)
    with pytest.raises(ValueError, match="method='modified'"):
        plain.test({lambda p: jnp.sqrt(p["var"]) / p["mu"]: 0.5}, method="cox-reid")


def test_several_restrictions():
    rng = np.random.default_rng(1)
    data = {"X": np.column_stack([np.ones(12), rng.normal(size=12)]), "y": rng.normal(size=12)}
    fit = jl.fit(
        lambda p, d: norm.logpdf(d["y"], d["X"] @ p["b"], jnp.sqrt(p["var"])),
        {"b": np.zeros(2), "var": 1.0},
        data,
        bounds={"var": (0, None)},
    )
    rss, total = np.linalg.lstsq(data["X"], data["y"])[1][0], ((data["y"] - 0.5 * data["X"].sum(axis=1)) ** 2).sum()
    test = fit.test({"b": 0.5}, method="cox-reid")
    assert (test.df, test.statistic) == (2, pytest.approx((12 - 2) * np.log(total / rss), rel=1e-6))
    with pytest.raises(ValueError, match="one restriction"):
        fit.test({"b": 0.5}, method="rstar")


@pytest.mark.parametrize("successes", [0, 3])
@pytest.mark.quick
def test_score_interval_is_wilsons(successes):
    fit = jl.fit(
        lambda p, y: jl.stats.bernoulli.logpmf(y, p["p"]),
        {"p": 0.5},
        np.arange(20) < successes,
        bounds={"p": (0, 1)},
        simulate=lambda key, p, y: jax.random.bernoulli(key, p["p"], y.shape),
    )
    interval = fit.confint(method="score")["p"]
    wilson = stats.binomtest(successes, 20).proportion_ci(method="wilson")
    assert (interval.lower, interval.upper) == pytest.approx(tuple(wilson), abs=1e-7)


def test_score_test_is_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    rng = np.random.default_rng(2)
    design = np.column_stack([np.ones(60), rng.normal(size=(60, 2))])
    y = rng.poisson(np.exp(design @ [0.5, 0.3, 0.1]))
    fit = jl.fit(lambda p, d: jl.stats.poisson.logpmf(d[1], jnp.exp(d[0] @ p["b"])), {"b": np.zeros(3)}, (design, y))
    for kept in (1, 2):
        null = sm.GLM(y, design[:, :kept], sm.families.Poisson()).fit(tol=1e-12)
        test = fit.test({f"b[{i}]": 0.0 for i in range(kept, 3)}, method="score")
        assert test.statistic == pytest.approx(null.score_test(exog_extra=design[:, kept:])[0].item(), rel=1e-7)


def test_score_test_of_a_simplex_is_pearsons():
    fit = jl.fit(
        lambda p, cell: jnp.log(p["w"][cell]),
        {"w": np.ones(3) / 3},
        np.repeat([0, 1, 2], [5, 9, 6]),
        constraints={"w": jl.simplex},
        simulate=lambda key, p, cell: jax.random.categorical(key, jnp.log(p["w"]), shape=cell.shape),
    )
    test = fit.test({"w": np.ones(3) / 3}, method="score")
    assert (test.statistic, test.pvalue) == pytest.approx(tuple(stats.chisquare([5, 9, 6])))


def test_weights_are_frequencies():
    weights = np.array([1, 2, 0, 3, 1])
    fit = normal().fit(np.where(weights, X, np.nan), weights=weights)
    assert fit.test({"mu": 2.0}, method="rstar").statistic == pytest.approx(rstar_of_mean(X.repeat(weights), 2) ** 2)


def test_batch_with_a_bad_data_set():
    data = np.random.default_rng(3).normal(size=(4, 5))
    data[2, 0] = np.nan
    with pytest.warns(jl.FitWarning):
        fit = normal().fit_batch(data)
    with pytest.warns(jl.FitWarning, match="1 of 4 data sets"):
        found = fit.confint("mu", method="rstar")["mu"]
    assert found.lower_status.tolist() == [0, 0, jl.End.FAILED, 0]
    for row in (0, 1, 3):
        x = data[row]
        lower = optimize.brentq(lambda mu, x=x: rstar_of_mean(x, mu) - stats.norm.ppf(0.975), -20, x.mean() - 0.01)
        assert found.lower[row] == pytest.approx(lower, abs=1e-6)


def test_coverage_example(tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    example = runpy.run_path(Path(__file__).parents[2] / "examples/coverage.py")
    results = example["measure"](2000)
    assert results["wald"]["above"] < 0.01 < 0.045 < results["profile"]["above"]
    assert (results["rstar"]["above"], results["rstar"]["below"]) == pytest.approx((0.025, 0.025), abs=0.01)
    for result in results.values():
        assert np.mean(result["pvalues"] > 0.05) == result["covered"]
    figure = example["plot"](results)
    figure.savefig(tmp_path / "coverage.png")
    pyplot.close(figure)


def test_says_what_is_missing(plain):
    total = jl.fit(lambda p, x: logpdf(p, x).sum(), {"mu": 4.0, "var": 4.0}, X, bounds={"var": (0, None)})
    for method in ("modified", "rstar"):
        with pytest.raises(ValueError, match=r"one term for each.*simulate"):
            total.confint(method=method)
    by_pair = jl.fit(
        lambda p, y: norm.logpdf(y, p["mu"][:, None], jnp.exp(p["s"])).sum(axis=1),
        {"mu": np.zeros(3), "s": 0.0},
        np.array([[1.0, 2.0], [0.0, 3.0], [5.0, 4.5]]),
    )
    with pytest.raises(ValueError, match=r"singular.*simulate="):
        by_pair.confint("s", method="modified")
    with pytest.warns(jl.FitWarning, match="observed information"):
        assert np.isnan(plain.test({"mu": -5.0}, method="score").pvalue)
    with jax.enable_x64(True), pytest.raises(TypeError, match="fit_batch"):
        jax.grad(lambda mu: plain.test({"mu": mu}, method="rstar").pvalue)(1.0)
