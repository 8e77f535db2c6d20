"""Samplers of counts, in place of those of NumPyro's that fail at the values that a fit can reach."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from jaxlik.adapters.counts import draw_counts

Shape = tuple[int, ...]

_RARE = 0.1  # a chance of clearing a hurdle, below which rejection is too slow


def _draw_poisson(fn: Any, key: Any, shape: Shape) -> Any:
    return draw_counts(key, jnp.broadcast_to(fn.rate, shape))


def _draw_gamma_poisson(fn: Any, key: Any, shape: Shape) -> Any:
    first, second = jax.random.split(key)
    return draw_counts(first, jax.random.gamma(second, fn.concentration, shape) / fn.rate)


def _draw_beta_negative_binomial(fn: Any, key: Any, shape: Shape) -> Any:
    first, second = jax.random.split(key)
    p = jax.random.beta(first, fn.concentration1, fn.concentration0, shape)
    return _draw_gamma_poisson(dist.NegativeBinomialProbs(fn.n, p), second, shape)


def _draw_binomial(fn: Any, key: Any, shape: Shape) -> Any:
    """NumPyro's is accurate, but takes the number of trials only as an integer."""
    return dist.Binomial(jnp.broadcast_to(fn.total_count, shape).astype(int), fn.probs).sample(key)


def _draw_beta_binomial(fn: Any, key: Any, shape: Shape) -> Any:
    first, second = jax.random.split(key)
    p = jax.random.beta(first, fn.concentration1, fn.concentration0, shape)
    return _draw_binomial(dist.Binomial(fn.total_count, p), second, shape)


def _draw_hurdle(fn: Any, key: Any, shape: Shape) -> Any:
    """NumPyro redraws until no count is 0, which never ends at a rate near 0. There this inverts the distribution."""
    base, (gate, quantile, key) = fn.base_dist.expand(shape), jax.random.split(key, 3)
    if not base.support.is_discrete:
        return jnp.where(jax.random.bernoulli(gate, fn.gate, shape), 0.0, base.sample(key))
    chance = -jnp.expm1(base.log_prob(jnp.zeros(shape)))

    def redraw(state: tuple[Any, Any]) -> tuple[Any, Any]:
        key, own = jax.random.split(state[0])
        return key, jnp.where(state[1] == 0, base.sample(own), state[1])

    def count_up(state: tuple[Any, Any]) -> tuple[Any, Any]:
        count = state[0] + (state[1] > 0)
        mass = jnp.exp(base.log_prob(count))
        return count, jnp.where(state[1] - mass < state[1], state[1] - mass, 0.0)  # 0 once only rounding is left

    _, common = jax.lax.while_loop(lambda s: ((s[1] == 0) & (chance >= _RARE)).any(), redraw, (key, jnp.zeros(shape)))
    left = jnp.where(chance < _RARE, chance * jax.random.uniform(quantile, shape), 0.0)
    rare, _ = jax.lax.while_loop(lambda s: (s[1] > 0).any(), count_up, (jnp.zeros(shape), left))
    return jnp.where(jax.random.bernoulli(gate, fn.gate, shape), 0, jnp.where(chance < _RARE, rare.clip(1), common))


def _draw_multinomial(fn: Any, key: Any, shape: Shape) -> Any:
    """A binomial for each cell, given those before it. NumPyro draws every trial, and must know how many there are."""
    probs = jnp.moveaxis(jnp.broadcast_to(fn.probs, shape + fn.event_shape), -1, 0)
    left = jnp.cumsum(probs[::-1], axis=0)[::-1]

    def cell(trials: Any, inputs: tuple[Any, Any]) -> tuple[Any, Any]:
        count = dist.Binomial(trials, inputs[1]).sample(inputs[0])
        return trials - count, count

    trials = jnp.broadcast_to(fn.total_count, shape).astype(int)
    _, counts = jax.lax.scan(cell, trials, (jax.random.split(key, len(probs)), jnp.where(left > 0, probs / left, 0.0)))
    return jnp.moveaxis(counts, 0, -1)


def _draw_dirichlet_multinomial(fn: Any, key: Any, shape: Shape) -> Any:
    first, second = jax.random.split(key)
    probs = jax.random.dirichlet(first, fn.concentration, shape)
    return _draw_multinomial(dist.Multinomial(fn.total_count, probs), second, shape)


SAMPLERS: dict[Any, Callable[[Any, Any, Shape], Any]] = {
    dist.Poisson.sample: _draw_poisson,
    dist.GammaPoisson.sample: _draw_gamma_poisson,
    dist.BetaNegativeBinomial.sample: _draw_beta_negative_binomial,
    dist.BinomialProbs.sample: _draw_binomial,
    dist.BinomialLogits.sample: _draw_binomial,
    dist.BetaBinomial.sample: _draw_beta_binomial,
    dist.HurdleProbs.sample: _draw_hurdle,
    dist.MultinomialProbs.sample: _draw_multinomial,
    dist.MultinomialLogits.sample: _draw_multinomial,
    dist.DirichletMultinomial.sample: _draw_dirichlet_multinomial,
}
