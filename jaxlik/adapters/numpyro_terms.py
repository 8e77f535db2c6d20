"""The terms of the log-likelihood in a NumPyro trace, and which of them are observations."""

import copy
from collections.abc import Collection, Mapping
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist

from jaxlik.adapters.numpyro_distributions import mended
from jaxlik.adapters.numpyro_supports import Site, layers

Trace = Mapping[str, Site]


def is_factor(site: Site) -> bool:
    return isinstance(layers(site["fn"])[-1], dist.Unit)


def is_masked(site: Site) -> bool:
    return any(isinstance(layer, dist.MaskedDistribution) for layer in layers(site["fn"]))


def unwrapped_angles(trace: Trace) -> dict[str, str]:
    """The sites that `CircularReparam` has made, each with the factor to which it has moved the prior."""
    pairs = ((name, name.removesuffix("_unwrapped") + "_factor") for name in trace if name.endswith("_unwrapped"))
    return {name: factor for name, factor in pairs if factor in trace}


def observed_sites(trace: Trace) -> dict[str, Site]:
    """Factors count: to NumPyro they are observations of nothing."""
    priors = unwrapped_angles(trace).values()
    return {
        n: site for n, site in trace.items() if site["type"] == "sample" and site["is_observed"] and n not in priors
    }


def prior_sites(trace: Trace) -> dict[str, Site]:
    """The site that holds each latent value's density. A `Delta` or a substituted value has one too."""
    moved = unwrapped_angles(trace)
    latent = (name for name, site in trace.items() if site["type"] == "sample" and not site["is_observed"])
    return {name: trace[moved.get(name, name)] for name in latent}


def log_density(site: Site) -> Any:
    value, scale = mended(site["fn"]).log_prob(site["value"]), site["scale"]
    return value if scale is None else scale * jnp.where(scale == 0, 0.0, value)


def unmasked(fn: Any, value: Any) -> Any:
    """For each term of `fn.log_prob(value)`, whether the masks leave any of it."""
    outer, *inner = map(copy.copy, layers(fn))
    innermost = outer
    for layer in inner:
        innermost.base_dist = layer
        innermost = layer
    shape = jnp.broadcast_shapes(innermost.batch_shape, jnp.shape(value)[: jnp.ndim(value) - innermost.event_dim])
    innermost.log_prob = lambda _: jnp.ones(shape)
    return outer.log_prob(value) > 0


def terms(trace: Trace, priors: Collection[Site]) -> Any:
    """Those of the observed sites, and after them one for all the priors."""
    parts = [total for _, total in _by_observation(trace)]
    return _joined([*parts, sum(jnp.sum(log_density(site)) for site in priors)] if priors else parts)


def counted(trace: Trace, priors: Collection[Site], of_data: Collection[str]) -> Any:
    """Like `terms`: 1 for an observation, 0 for anything else, and NaN for a total that hides their number.

    A factor on its own is a penalty, unless it is among those computed from the data, `of_data`.
    """
    parts = []
    for group, total in _by_observation(trace):
        bare = is_factor(group[0])
        kept = sum((_kept(site) for site in group if not bare or site["name"] in of_data), jnp.zeros(jnp.shape(total)))
        parts.append(jnp.where(kept > 0, jnp.nan if bare and not kept.ndim else 1.0, 0.0))
    return _joined([*parts, 0.0] if priors else parts)


def _kept(site: Site) -> Any:
    kept = not is_masked(site) or unmasked(site["fn"], site["value"])
    return kept & (site["scale"] is None or site["scale"] != 0)


def _joined(parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else jnp.concatenate([jnp.ravel(part) for part in parts])


def _by_observation(trace: Trace) -> list[tuple[list[Site], Any]]:
    """Sites in the same plates describe the same observations, so their terms add: each group, and its sum.

    Outside plates, equal shapes may be chance, as for two samples of one size; only a factor joins another site.
    """
    groups: dict[Any, tuple[list[Site], Any]] = {}
    for site in sorted(observed_sites(trace).values(), key=is_factor):
        own = log_density(site)
        place = frozenset(frame.name for frame in site["cond_indep_stack"]), jnp.shape(own)
        alike = [key for key in groups if key[0] == place] if place[0] or is_factor(site) else []
        key = alike[0] if alike else (place, site["name"])
        groups[key] = ([*groups[key][0], site], groups[key][1] + own) if alike else ([site], own)
    return list(groups.values())
