"""Limiting models, where the likelihood's own rounding could pass for a better maximum; and kinks."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gammaln
from scipy import optimize, stats

import jaxlik as jl


def negative_binomial(params, y):
    size, mean = jnp.exp(params["log_size"]), params["mean"]
    choose = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
    return choose + size * jnp.log(size / (size + mean)) + y * jnp.log(mean / (size + mean))


@pytest.mark.filterwarnings("ignore::jaxlik.FitWarning")
@pytest.mark.parametrize("seed", range(6))
def test_the_poisson_limit_on_the_log_scale(seed):
    y = np.random.default_rng(seed).poisson(20, 40)
    fit = jl.fit(negative_binomial, {"mean": 10.0, "log_size": 0.0}, y, bounds={"mean": (0, None)})
    poisson, intervals = stats.poisson.logpmf(y, y.mean()).sum(), fit.confint()
    # The estimate of the size is finite exactly when the variance exceeds the mean.
    assert intervals.fit.status == (jl.Status.OK if y.var() > y.mean() else jl.Status.DIVERGED)
    if y.var() <= y.mean():
        assert intervals.fit.loglik == pytest.approx(poisson, abs=1e-4)
    is_open = 2 * (fit.loglik - poisson) < stats.chi2.ppf(0.95, 1)
    assert intervals["log_size"].upper_status == (jl.End.OPEN if is_open else jl.End.FOUND)


def test_an_end_beside_a_bound_where_the_likelihood_is_zero():
    def logpdf(p, counts):
        return counts[0] * jnp.log(p) + counts[1] * jnp.log(1 - p)

    trials = np.arange(5, 40)
    fits = jl.fit_batch(logpdf, 0.5, np.column_stack([np.ones(35), trials - 1]), bounds={"": (0, 1)})
    (interval,) = fits.confint().values()

    def exact(n):
        top = stats.binom.logpmf(1, n, 1 / n) - stats.chi2.ppf(0.95, 1) / 2
        return optimize.brentq(lambda p: stats.binom.logpmf(1, n, p) - top, 1e-9, 1 / n, xtol=1e-14)

    np.testing.assert_allclose(interval.lower, [exact(n) for n in trials], rtol=1e-5)


def test_an_oblique_wall_is_not_taken_for_a_maximum():
    def logpdf(p):
        return jnp.where(p[0] <= p[1], -((p[0] - 4) ** 2) / 2 - (p[1] - 2) ** 2 / 2, -jnp.inf)

    with pytest.warns(jl.FitWarning):
        assert jl.fit(logpdf, np.array([0.0, 1.3])).status == jl.Status.NOT_CONVERGED
