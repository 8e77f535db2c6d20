"""Find the scales of random effects, which cannot be estimated while the effects are ordinary parameters.

Both signs are read from slopes at one point in general position. In a centred model the scale moves the spread of
the effects' prior, and no observation. In a non-centred one it moves the observations as stretching the effects does.
"""

import re
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from jaxlik.adapters import numpyro_terms
from jaxlik.adapters.numpyro_sites import ROLE, Sites
from jaxlik.data.sample import Sample
from jaxlik.engine.placement import run_once
from jaxlik.parameters.space import Space, split
from jaxlik.precision import is_traced
from jaxlik.problem.invalid import listing
from jaxlik.tracing.reading import read_function

_SPREAD = re.compile("scale|concentration|rate|precision|cov")  # in the names of distributions' arguments
_AS_ZERO = 1e-6  # what a search may leave of effects whose scale has collapsed
_UNEXPLAINED = 1e-6  # the share of a scale's slopes that may be left after those of its effects
_EXPLAINED = 1e-3  # the least share for which a site of effects is named


def scales_of_effects(
    sites: Sites, space: Space, sample: Sample, x: np.ndarray, free: np.ndarray
) -> dict[str, list[str]]:
    """For each site that is a scale, the sites of its effects. `x` and `free` are by coordinate."""
    own = {name: free & (space.leaf_of_coordinate == leaf) for leaf, name in enumerate(space.layout.paths)}
    own = {name: mask for name, mask in own.items() if mask.any()}
    if len(own) < 2:
        return {}
    latent: list[str] = []

    def terms_and_spreads(pieces: list[Any], data: Any) -> Any:
        trace = sites.run(space.params(pieces), data)
        latent[:] = [name for name in numpyro_terms.prior_sites(trace) if name in own]
        spreads = [sum(jnp.sum(part**2) for part in _spreads(trace[name]["fn"])) for name in latent]
        return jnp.append(numpyro_terms.terms(trace, ()), jnp.array(spreads, float))

    program = read_function(
        ROLE, terms_and_spreads, space.pieces, sample.form, sample.signature[: len(sample.data_arrays)]
    )
    if not latent or "custom_vjp_call" in program.primitives or is_traced(program.consts):
        return {}

    def slope(consts: Any, x: Any, arrays: Any, direction: Any) -> Any:
        return jax.jvp(lambda x: program(consts, split(x, space.pieces), arrays), (x,), (direction,))[1]

    x = np.where(free, _nearby(space, x), x)
    directions = np.array([[x * mask, 1.0 * mask] for mask in own.values()]).reshape(-1, space.size)
    slopes = run_once(jax.vmap(slope, (None, None, None, 0)), program.consts, x, sample.data_arrays, directions)
    slopes = np.nan_to_num(slopes, posinf=0.0, neginf=0.0).reshape(len(own), 2, -1)  # stretching, then shifting
    observed = dict(zip(own, slopes[..., : -len(latent)]))
    unbounded = np.isinf(space.lower) & np.isinf(space.upper)
    vectors = [name for name in latent if own[name].sum() > 1 and unbounded[own[name]].all()]

    found = {}
    for name, spreads in zip(own, slopes[..., -len(latent) :]):
        if not observed[name].any():
            effects = [other for other, moves in zip(latent, spreads.any(axis=0)) if moves and other != name]
        else:
            # What is unbounded is a scale's logarithm, if anything.
            target = observed[name][int(unbounded[own[name]].all())]
            effects = _stretched(target, {other: observed[other] for other in vectors if other != name})
        if effects:
            found[name] = effects
    return found


def in_words(scales: dict[str, list[str]]) -> str:
    pairs = "; ".join(f"{scale!r} sets the spread of {listing(map(repr, sites))}" for scale, sites in scales.items())
    return (
        f"The NumPyro model is hierarchical: {pairs}. Nothing is integrated out, so those random effects are ordinary "
        "parameters. Without its prior such a scale is not identified, and with it the joint mode is no estimate of "
        "the scale, so do not trust it or the effects' shrinkage. Hold the scale with `fixed=`, or write the marginal "
        "likelihood, with the effects integrated out."
    )


def _nearby(space: Space, x: np.ndarray) -> np.ndarray:
    """Off any bound or zero, where a slope may vanish by chance."""
    share = np.random.default_rng(0).uniform(0.1, 0.4, space.size)
    step = share * np.minimum(np.where(abs(x) < _AS_ZERO, 1.0, abs(x)), space.upper - space.lower)
    return np.where(x + step < space.upper, x + step, x - step)


def _spreads(fn: Any) -> Iterator[Any]:
    """The arguments that set a distribution's spread, in its transforms and components too."""
    if isinstance(fn, dist.Uniform):
        yield fn.high - fn.low
    elif isinstance(fn, list | tuple):
        for part in fn:
            yield from _spreads(part)
    elif isinstance(fn, dist.Distribution | dist.transforms.Transform):
        for name, part in vars(fn).items():
            if isinstance(part, jax.Array):
                yield from [part] if _SPREAD.search(name) else []
            elif name != "_inv":  # which leads back here
                yield from _spreads(part)


def _stretched(target: np.ndarray, effects: dict[str, np.ndarray]) -> list[str]:
    """If stretching and shifting the `effects` (2, terms) can give the slopes `target`, those that it stretches."""
    matrix = _unit(_unit(np.vstack([*effects.values(), target]), axis=1), axis=0)
    matrix = _unit(matrix, axis=1)[:, matrix.any(axis=0)].T
    weights, _, rank, _ = np.linalg.lstsq(matrix[:, :-1], matrix[:, -1])
    if rank >= len(matrix) or (abs(matrix[:, :-1] @ weights - matrix[:, -1]) > _UNEXPLAINED).any():
        return []
    return [name for name, weight in zip(effects, weights[::2]) if abs(weight) > _EXPLAINED]


def _unit(matrix: np.ndarray, axis: int) -> np.ndarray:
    """Equilibrated, so that neither one large term nor a parameter's unit decides."""
    largest = abs(matrix).max(axis=axis, keepdims=True)
    return matrix / np.where(largest > 0, largest, 1.0)
