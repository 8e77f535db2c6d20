"""Poisson counts as both pyhf and NumPyro define them, accurate at any rate."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxlik.stats import poisson

_LARGE_RATE = 2000  # counts; where the errors of the two ways to draw are about equal


def count_logpmf(count: Any, rate: Any) -> Any:
    """An empty bin gives −rate even if the rate is negative, as `xlogy(0, rate)` is 0 in both libraries."""
    empty = count == 0
    return jnp.where(empty, -rate, poisson.logpmf(count, jnp.where(empty, 1.0, rate)))


def draw_counts(key: Any, rate: Any) -> Any:
    """Poisson draws, as floats. A negative rate gives 0, the only count that it allows.

    `jax.random.poisson` rejects in float32, which spoils it at large rates. Those use the Cornish–Fisher
    quantile λ + z√λ + (z² − 1)/6, whose error in probability is O(1/λ).
    """
    first, second = jax.random.split(key)
    small, z = rate <= _LARGE_RATE, jax.random.normal(second, rate.shape)
    few = jax.random.poisson(first, jnp.where(small & (rate > 0), rate, 0.0))
    return jnp.where(small, few, jnp.round(rate + z * jnp.sqrt(rate) + (z**2 - 1) / 6))
