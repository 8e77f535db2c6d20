"""The densities and samplers that `from_numpyro` puts in place of NumPyro's."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample
from scipy import stats

import jaxlik as jl
from jaxlik.adapters.numpyro_distributions import mended

DRAWS = 4000


def two_normals(weight):
    return dist.MixtureSameFamily(dist.Categorical(jnp.stack([weight, 1 - weight])), dist.Normal(np.array([1.0, 0]), 1))


@pytest.mark.quick
def test_no_successes_and_no_failures_are_on_a_bound():
    model = jl.from_numpyro(lambda y: sample("y", dist.Bernoulli(sample("p", dist.Beta(1, 1))), obs=y))
    fit = model.fit_batch({"y": np.repeat([[0], [1]], 10, axis=1)})
    interval, far = fit.confint("p")["p"], np.exp(-stats.chi2.ppf(0.95, 1) / 20)
    assert (fit.status == jl.Status.AT_BOUND).all()
    np.testing.assert_allclose([interval.lower, interval.upper], [[0, far], [1 - far, 1]], atol=1e-6)


@pytest.mark.parametrize(
    ("distribution", "value", "slope"),
    [
        (lambda p: dist.Binomial(5, p), 0, -5),
        (lambda p: dist.Binomial(5, 1 - p), 5, -5),
        (dist.Poisson, 0, -1),
        (lambda kappa: dist.VonMises(0.0, kappa), 1.0, np.cos(1)),
        (two_normals, 0.0, np.exp(-0.5) - 1),
    ],
)
def test_the_slope_is_right_on_the_bound(distribution, value, slope):
    with jax.enable_x64(True):
        found = jax.jit(jax.grad(lambda x: mended(distribution(x)).log_prob(value)))(0.0)
    assert float(found) == pytest.approx(slope)


@pytest.mark.parametrize(
    "distribution",
    [
        lambda: dist.NegativeBinomial2(3.0, 2.0),
        lambda: dist.NegativeBinomialLogits(2.0, 0.3),
        lambda: dist.BetaBinomial(2.0, 3.0, 4),
        lambda: dist.ZeroInflatedPoisson(0.2, 3.0),
        lambda: dist.VonMises(0.5, np.array([[5e-4], [2.0]])),
        lambda: two_normals(0.3),
    ],
)
def test_values_are_numpyros(distribution):
    with jax.enable_x64(True):
        both = jax.jit(lambda y: [fn.log_prob(y) for fn in (mended(distribution()), distribution())])
        np.testing.assert_allclose(*both(np.array([0, 1, 2.5, 3])), rtol=1e-7)


@pytest.mark.parametrize(
    ("distribution", "mean", "variance"),
    [
        (lambda: dist.Poisson(1e12), 1e12, 1e12),
        (lambda: dist.ZeroInflatedNegativeBinomial2(1e8, 1e9, gate_logits=-40.0), 1e8, 1.1e8),
        (lambda: dist.Binomial(1e9, 0.3), 3e8, 2.1e8),
        (lambda: dist.Multinomial(10**9, jnp.array([0.2, 0.5, 0.3])), 3e8, 2.1e8),
        (lambda: dist.HurdlePoisson(0.5, 1e-12), 0.5, 0.25),
        (lambda: dist.HurdlePoisson(0.0, 0.1), 1.050833, 0.051666),
        (lambda: dist.HurdlePoisson(0.0, 1.0), 1.581977, 0.661303),
    ],
)
def test_counts_are_drawn_right_at_extreme_parameters(distribution, mean, variance):
    with jax.enable_x64(True):
        drawn = jax.jit(lambda key: mended(distribution()).expand([DRAWS]).sample(key))(jax.random.key(0))
    last = np.asarray(drawn).reshape(DRAWS, -1)[:, -1]
    assert abs(last.mean() - mean) < 4 * np.sqrt(variance / DRAWS)
    assert last.var() == pytest.approx(variance, rel=0.25)
