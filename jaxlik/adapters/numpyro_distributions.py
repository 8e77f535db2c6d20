"""NumPyro's distributions, with other densities and samplers where its own would spoil a fit.

A Markov chain never lands on a probability of exactly 0 or a logit of exactly 0, where `clip`, `abs` and `where`
give NumPyro's densities the wrong slope. A fit starts, ends and tests there. Large counts also cancel.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import i0e
from numpyro.distributions.util import validate_sample

from jaxlik.adapters.counts import count_logpmf
from jaxlik.adapters.numpyro_samplers import SAMPLERS
from jaxlik.stats import bernoulli, betabinom, binom, nbinom

_LARGEST_EXPONENT = 100  # of e; the slope in a weight of 0 is cut to this, so that its square stays finite
_SMALL_CONCENTRATION = 1e-3  # below this, two terms of the series of log I₀ are exact in float64


def mended(fn: Any) -> Any:
    """A copy. It reaches inside plates, masks and mixtures, and leaves alone a method that a subclass overrides."""
    if type(fn) in (list, tuple):
        return type(fn)(map(mended, fn))
    if not isinstance(fn, dist.Distribution):
        return fn
    fn = copy.copy(fn)
    vars(fn).update({name: mended(part) for name, part in vars(fn).items()})
    if density := _DENSITIES.get(type(fn).log_prob):
        fn.log_prob = partial(validate_sample(density), fn)
    if sampler := SAMPLERS.get(type(fn).sample):
        fn.sample = lambda key, sample_shape=(): sampler(fn, key, sample_shape + fn.batch_shape)
    return fn


def _clamped(p: Any) -> Any:
    """Unlike `clip`, this keeps the whole slope at 0 and 1."""
    return jnp.where(p < 0, 0.0, jnp.where(p > 1, 1.0, p))


def _gamma_poisson(fn: Any, value: Any) -> Any:
    return nbinom.logpmf(value, mean=fn.concentration / fn.rate, size=fn.concentration)


def _mixture(fn: Any, value: Any, intermediates: Any = None) -> Any:
    """log Σ w exp(ℓ), with the weights outside the logarithm, so that a weight of 0 has its slope."""
    weights, equal = fn.mixing_distribution.probs, copy.copy(fn)
    equal._mixing_distribution = dist.Categorical(logits=jnp.zeros(fn.mixture_size))
    logs = equal.component_log_probs(value) + jnp.log(fn.mixture_size)
    if isinstance(fn.mixing_distribution, dist.CategoricalLogits):
        return jax.nn.logsumexp(logs + jax.nn.log_softmax(fn.mixing_distribution.logits), axis=-1)
    top = jax.lax.stop_gradient(jnp.where(weights > 0, logs, -jnp.inf).max(axis=-1))
    top = jnp.where(jnp.isfinite(top), top, 0.0)
    total = (weights * jnp.exp(jnp.minimum(logs - top[..., None], _LARGEST_EXPONENT))).sum(axis=-1)
    return top + jnp.log(total / weights.sum(axis=-1))


def _von_mises(fn: Any, value: Any) -> Any:
    """JAX gives `i0e` the mean of its two slopes at 0, which would hold a concentration on that bound."""
    kappa = fn.concentration
    small = jnp.where(kappa < _SMALL_CONCENTRATION, kappa, 0.0)
    log_i0e = jnp.where(kappa < _SMALL_CONCENTRATION, small**2 / 4 - small**4 / 64 - small, jnp.log(i0e(1.0 * kappa)))
    return -2 * kappa * jnp.sin((value - fn.loc) / 2) ** 2 - log_i0e - jnp.log(2 * jnp.pi)


_DENSITIES: dict[Any, Callable[..., Any]] = {
    dist.BernoulliLogits.log_prob: lambda fn, k: bernoulli.logpmf(k, logits=fn.logits),
    dist.BernoulliProbs.log_prob: lambda fn, k: bernoulli.logpmf(k, _clamped(fn.probs)),
    dist.BinomialLogits.log_prob: lambda fn, k: binom.logpmf(k, fn.total_count, logits=fn.logits),
    dist.BinomialProbs.log_prob: lambda fn, k: binom.logpmf(k, fn.total_count, _clamped(fn.probs)),
    dist.BetaBinomial.log_prob: lambda fn, k: betabinom.logpmf(k, fn.total_count, fn.concentration1, fn.concentration0),
    dist.Poisson.log_prob: lambda fn, k: count_logpmf(k, jnp.asarray(fn.rate, float)),
    dist.GammaPoisson.log_prob: _gamma_poisson,
    dist.NegativeBinomialLogits.log_prob: _gamma_poisson,
    dist.MixtureSameFamily.log_prob: _mixture,
    dist.VonMises.log_prob: _von_mises,
}
