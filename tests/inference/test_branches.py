"""The shape test and the pool of branches, against exact profiles."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
from branching_models import CAUCHY, PROBLEMS
from core_models import CRITICAL, MEANS
from jax.nn import logsumexp, sigmoid
from jax.scipy.stats import norm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import jaxlik as jl
from jaxlik.engine import policy
from jaxlik.inference.profile import branches

pytestmark = pytest.mark.filterwarnings("ignore::jaxlik.FitWarning")  # of better maxima, and of other pieces


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_end_of_a_batch_is_on_the_best_branch(name):
    problem = PROBLEMS[name]
    data = problem.data(*range(30))
    found = problem.model.fit_batch(data).confint(problem.target)
    interval = found[problem.target]
    for ends, statuses in ((interval.lower, interval.lower_status), (interval.upper, interval.upper_status)):
        W = 2 * (found.fit.loglik - [problem.profile(*pair) for pair in zip(data, ends)])
        assert (statuses <= jl.End.AT_BOUND).all() and (W < CRITICAL + 0.01).all()
        assert_allclose(W[statuses == jl.End.FOUND], CRITICAL, atol=0.01)


@pytest.mark.quick
def test_a_quadratic_likelihood_is_not_explored(monkeypatch):
    monkeypatch.setattr(branches, "_explore", None)
    fit = MEANS.fit([1.0, 0.5])
    assert fit.confint("a")["a"].upper == pytest.approx(1 + CRITICAL**0.5)
    assert fit.test({"a": 3.0}).statistic == pytest.approx(4)


def test_a_concave_likelihood_is_not_explored_for_meeting_a_bound(monkeypatch):
    monkeypatch.setattr(branches, "_explore", None)
    fit = jl.fit(lambda p: -0.5 * (p - np.array([-1.0, 0.5])) ** 2, np.ones(2), bounds={"": (0, None)})
    assert fit.confint("[1]")["[1]"].upper == pytest.approx(0.5 + CRITICAL**0.5)


def test_a_fit_is_explored_once_and_no_answer_depends_on_earlier_questions(monkeypatch):
    (x,), explore, calls = CAUCHY.data(10), branches._explore, []
    monkeypatch.setattr(branches, "_explore", lambda *given: calls.append(1) or explore(*given))
    fit = CAUCHY.model.fit(x).confint().fit
    fit.profile("centre")
    calls.clear()
    later = fit.test({"scale": 1.8}).statistic
    assert not calls
    assert later == pytest.approx(CAUCHY.model.fit(x).test({"scale": 1.8}).statistic, abs=1e-9)
    assert later == pytest.approx(2 * (fit.loglik - CAUCHY.profile(x, 1.8)), abs=1e-3)


def test_a_function_that_folds_has_its_farther_end():
    """The region is a disc round (0.3, 0), on which a² + 4b² is greatest off the axis."""
    angle = np.linspace(0, np.pi, 100_001)
    most = ((0.3 + CRITICAL**0.5 * np.cos(angle)) ** 2 + 4 * CRITICAL * np.sin(angle) ** 2).max()
    interval = MEANS.fit([0.3, 0.0]).confint({"t": lambda p: p["a"] ** 2 + 4 * p["b"] ** 2})["t"]
    assert (interval.lower, interval.upper) == pytest.approx((0, most), abs=1e-6)


def test_a_batch_explored_a_few_data_sets_at_a_time_gives_the_same_ends(monkeypatch):
    fit = CAUCHY.model.fit_batch(CAUCHY.data(*range(30)))
    whole = fit.confint("scale")["scale"]
    monkeypatch.setattr(policy, "CPU", dataclasses.replace(policy.CPU, block_numbers=12_000))
    parts = fit.confint("scale")["scale"]
    assert_allclose([parts.lower, parts.upper], [whole.lower, whole.upper], rtol=1e-7)
    assert_array_equal(parts.disconnected, whole.disconnected)


def test_a_component_that_collapses_is_no_better_branch():
    """The likelihood of a mixture with free scales is unbounded, and its ends are those of the maximum in hand."""
    rng = np.random.default_rng(3)
    x = np.r_[rng.normal(0, 1, 14), rng.normal(6, 1, 8)]

    def logpdf(p, xp=jnp, norm=norm):
        return xp.logaddexp(xp.log(p[0]) + norm.logpdf(x, p[1], p[2]), xp.log1p(-p[0]) + norm.logpdf(x, p[3], p[4]))

    fit = jl.fit(logpdf, [0.5, 0, 1, 6, 1], bounds={"[0]": (0, 1), "[2]": (0, None), "[4]": (0, None)})
    found = fit.confint("[3]")
    assert found.fit.loglik == fit.loglik
    box = [(0.1, 0.9), (-1, 1), (0.1, 9), (0.1, 9)]
    # At the lower end, the second component has spread over both clusters.
    for end, start in ((found["[3]"].lower, [0.3, 0, 0.3, 3]), (found["[3]"].upper, [0.6, 0, 1, 1])):
        held = optimize.minimize(lambda p, t: -logpdf(np.insert(p, 3, t), np, stats.norm).sum(), start, end, bounds=box)
        assert 2 * (fit.loglik + held.fun) == pytest.approx(CRITICAL, abs=1e-4)


def test_a_mixture_weight_of_zero():
    """On the way there, a component can collapse on two close observations."""
    rng = np.random.default_rng(1)
    y = np.where(rng.random(100) < 0.4, rng.normal(0, 1, 100), rng.normal(4, 1, 100))
    y = np.where(rng.random(300) < 0.4, rng.normal(0, 1, 300), rng.normal(3, 1, 300))

    def logpdf(p, y):
        return logsumexp(jnp.log(p["w"]) + norm.logpdf(y[:, None], p["m"], p["s"]), axis=1)

    init = {"w": [0.5, 0.5], "m": [-1, 2], "s": [1, 1]}
    fit = jl.fit(logpdf, init, y, bounds={"s": (0, None)}, constraints={"w": jl.simplex})
    expected = 2 * (fit.loglik - stats.norm.logpdf(y, y.mean(), y.std()).sum())
    assert fit.test({"w[0]": 0.0}).statistic == pytest.approx(expected, abs=1e-3)


def test_a_saturated_target():
    """A probability that rounds to 1 at the estimate, or nearly, and a target that is flat there."""
    targets = {"p": lambda p: sigmoid(jnp.array([33, 38]) + 12 * p["a"]), "square": lambda p: (p["a"] + 1e-17) ** 2}
    fit = MEANS.fit([0.0, 0.0])
    found = fit.confint(targets)
    assert_allclose(special.logit(found["p"].lower), np.array([33, 38]) - 12 * CRITICAL**0.5, rtol=1e-5)
    assert_allclose([*found["p"].upper, found["square"].upper], [1, 1, CRITICAL], rtol=1e-7)
    plateau = fit.test({lambda p: jnp.maximum(p["a"] - 6, 0): 0.5}).statistic
    assert np.isnan(plateau) or plateau == pytest.approx(6.5**2)


def test_a_limiting_model_that_is_lost_in_rounding():
    """Past the mean, the best ex-Gaussian is a normal, with τ = 0; near that its terms cancel."""

    def logpdf(p, x):
        z, ratio = (x - p["mu"]) / p["sigma"], p["sigma"] / p["tau"]
        return ratio**2 / 2 - z * ratio + norm.logcdf(z - ratio) - jnp.log(p["tau"])

    grid = np.linspace(0.02, 0.98, 25)
    data = np.array([0.5 + 0.08 * (stats.norm.ppf(grid) + skew * grid**3) for skew in (-0.8, -0.4, 0.3, 0.6)])
    bounds = {"sigma": (0, None), "tau": (0, None)}
    found = jl.fit_batch(logpdf, {"mu": 0.4, "sigma": 0.05, "tau": 0.1}, data, bounds=bounds).confint("mu")

    def normal(mu):
        return -12.5 * np.log(2 * np.pi * np.e * ((data - mu[:, None]) ** 2).mean(axis=1))

    assert_allclose(found.fit.loglik[:2], normal(data.mean(axis=1))[:2], atol=2e-3)
    assert_allclose(2 * (found.fit.loglik - normal(found["mu"].upper)), CRITICAL, atol=0.03)
