"""New data from a NumPyro model: each observed site is drawn in turn, given those before it."""

from collections.abc import Mapping
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from jaxlik.adapters.numpyro_distributions import mended
from jaxlik.adapters.numpyro_sites import Sites
from jaxlik.adapters.numpyro_supports import Site, layers
from jaxlik.adapters.numpyro_terms import is_factor, is_masked, observed_sites, unmasked
from jaxlik.tracing.jaxprs import dependents

_CENSORED = (dist.LeftCensoredDistribution, dist.RightCensoredDistribution, dist.IntervalCensoredDistribution)


def simulate(sites: Sites, key: Any, params: Mapping[str, Any], data: Mapping[str, Any]) -> dict[str, Any]:
    # Fresh arrays, so that a site's value can be recognised by identity as one entry of the data.
    data = {name: jnp.array(value) if hasattr(value, "dtype") else value for name, value in data.items()}
    entries = {name: _entry(site, data) for name, site in observed_sites(sites.run(params, data)).items()}
    if len(set(entries.values())) < len(entries):
        _refuse("two sites observe the same entry of the data")
    for position, (name, site_key) in enumerate(zip(entries, jax.random.split(key, len(entries)))):

        def draw(undrawn: dict[str, Any], name: str = name, site_key: Any = site_key) -> Any:
            return _draw(site_key, sites.run(params, data | undrawn)[name])

        undrawn = {entry: data[entry] for entry in list(entries.values())[position:]}
        jaxpr = jax.make_jaxpr(draw)(undrawn).jaxpr
        if jaxpr.outvars[0] in dependents(jaxpr.eqns, jaxpr.invars):
            _refuse(f"the distribution of {name!r} is computed from its own observations, or from a later site's")
        site = sites.run(params, data)[name]
        data[entries[name]] = _unless_masked(site, _draw(site_key, site))
    return data


def _entry(site: Site, data: Mapping[str, Any]) -> str:
    """The key of the array that the site observes."""
    name, fn = site["name"], site["fn"]
    if is_factor(site) or site["scale"] is not None or isinstance(layers(fn)[-1], _CENSORED):
        _refuse(f"{name!r} is a factor, or is scaled or censored, so it does not say how its data arises")
    for entry, value in data.items():
        if value is site["value"]:
            if jnp.broadcast_shapes(fn.shape(), value.shape) != value.shape:
                _refuse(f"{name!r} has shape {fn.shape()}, but its observations have shape {value.shape}")
            return entry
    _refuse(f"what {name!r} observes is not simply one of the model's arguments, as in `obs=y`")


def _draw(key: Any, site: Site) -> Any:
    fn, observed = site["fn"], site["value"]
    drawn = mended(fn).expand(observed.shape[: observed.ndim - fn.event_dim]).sample(key)
    # Measurements that happen to be whole numbers must not round what is drawn in their place.
    return drawn.astype(observed.dtype if fn.support.is_discrete else float)


def _unless_masked(site: Site, drawn: Any) -> Any:
    """Masked entries keep their values, from which the mask may be computed."""
    if not is_masked(site):
        return drawn
    observed, kept = site["value"], jnp.array(True)
    for layer in layers(site["fn"]):
        if isinstance(layer, dist.MaskedDistribution):
            kept &= jnp.expand_dims(unmasked(layer, observed), range(-layer.event_dim, 0))
    return jnp.where(kept, drawn, observed)


def _refuse(reason: str) -> NoReturn:
    raise ValueError(f"jaxlik cannot simulate from this NumPyro model: {reason}. Pass `simulate=` to `from_numpyro`.")
