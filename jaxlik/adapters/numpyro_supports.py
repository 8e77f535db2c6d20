"""A NumPyro site's support as bounds or a constraint, and a start inside it."""

import contextlib
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints as supports

from jaxlik.parameters.constraints import Constraint, correlation, ordered, positive_definite, simplex

Site = dict[str, Any]


class _PositiveOrdered(Constraint):
    name, needs = "positive_ordered", "positive entries in increasing order"

    def box(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(size), np.full(size, np.inf)

    def value(self, coordinates: Any, size: int) -> Any:
        return ordered.value(coordinates, size)

    def coordinates(self, value: Any) -> Any:
        return ordered.coordinates(value)


class _ZeroSum(Constraint):
    name, needs = "zero_sum", "entries that sum to 0"

    def box(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        return np.full(size - 1, -np.inf), np.full(size - 1, np.inf)

    def value(self, coordinates: Any, size: int) -> Any:
        return jnp.append(coordinates, -coordinates.sum())

    def coordinates(self, value: Any) -> Any:
        return value[:-1]


class _Cholesky(Constraint):
    """The lower Cholesky factors of another set of matrices."""

    rank = 2

    def __init__(self, matrices: Constraint):
        self.matrices = matrices
        self.name, self.needs = f"{matrices.name}'s factor", f"the lower Cholesky factor of {matrices.needs}"

    def box(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        return self.matrices.box(size)

    def value(self, coordinates: Any, size: int) -> Any:
        return jnp.linalg.cholesky(self.matrices.value(coordinates, size))

    def coordinates(self, value: Any) -> Any:
        return self.matrices.coordinates(value @ value.T)


_CONSTRAINTS = {
    type(supports.simplex): simplex,
    type(supports.ordered_vector): ordered,
    type(supports.positive_ordered_vector): _PositiveOrdered(),
    type(supports.positive_definite): positive_definite,
    type(supports.positive_semidefinite): positive_definite,
    type(supports.corr_matrix): correlation,
    type(supports.corr_cholesky): _Cholesky(correlation),
    type(supports.lower_cholesky): _Cholesky(positive_definite),
    supports.zero_sum: _ZeroSum(),
}
_BOXES = (type(supports.real), supports.interval, supports.greater_than, supports.less_than)
_WRAPPERS = (dist.ExpandedDistribution, dist.Independent, dist.MaskedDistribution)


def layers(fn: Any) -> list[Any]:
    """A distribution, then each one inside it that plates, masks and `to_event` have wrapped."""
    return [fn, *layers(fn.base_dist)] if isinstance(fn, _WRAPPERS) else [fn]


def support_of(site: Site) -> Any:
    support = site["fn"].support if site["type"] == "sample" else site["kwargs"].get("constraint", supports.real)
    while isinstance(support, supports.independent):
        support = support.base_constraint
    return support


def is_circular(site: Site) -> bool:
    return isinstance(support_of(site), type(supports.circular))


def wrapped(angle: Any) -> Any:
    """The same direction in [−π, π]; exactly the same number if it is there already."""
    return angle - 2 * np.pi * jnp.round(angle / (2 * np.pi))


def limits(site: Site) -> tuple[Any, Any]:
    """They broadcast against the site's value."""
    support = support_of(site)
    low, high = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    if not (site.get("_control_flow_done") and "_scan_current_index" in site.get("infer", ())):
        return low, high

    def aligned(side: Any) -> Any:
        """`scan` puts its axis first, however many axes the limit lacked."""
        lacking = jnp.ndim(site["value"]) - jnp.ndim(side)
        return jnp.expand_dims(side, range(1, 1 + lacking)) if jnp.ndim(side) else side

    return aligned(low), aligned(high)


def constraint_of(name: str, support: Any) -> Constraint | None:
    """None if the support is a box."""
    if support.is_discrete:
        raise ValueError(
            f"The site {name!r} is discrete and not observed, and a fit needs continuous parameters. If it is data, "
            "put it in the data. If it is latent, sum it out, as `MixtureSameFamily` and `ZeroInflatedPoisson` do."
        )
    if isinstance(support, _BOXES):
        return None
    for kind, rule in _CONSTRAINTS.items():
        if isinstance(support, kind) and support.event_dim == rule.rank:
            return rule
    raise ValueError(
        f"The site {name!r} has the support {support!r}, which jaxlik cannot search. Sample simpler quantities, "
        "such as angles for a point on a sphere, and compute it from those."
    )


def centre(fn: Any, shape: tuple[int, ...]) -> Any:
    """A start: the middle of the prior if it has one, or else of the support, such as 0, 1 or the identity."""
    plain = dist.biject_to(fn.support)
    fallback = plain(jnp.zeros(plain.inverse_shape(shape)))
    middle = _middle(fn)
    if middle is None:
        return fallback
    middle = jnp.broadcast_to(middle, shape)
    return jnp.where(jnp.isfinite(middle).all() & jnp.all(fn.support(middle)), middle, fallback)


def _middle(fn: Any) -> Any:
    """A transformed prior is centred before the transform: the mean of a vague log-normal is astronomical."""
    fn = layers(fn)[-1]
    if isinstance(fn, dist.TransformedDistribution):
        value = centre(fn.base_dist, fn.base_dist.shape())
        for transform in fn.transforms:
            value = transform(value)
        return value
    if isinstance(fn, dist.Cauchy | dist.StudentT):
        return fn.loc
    with contextlib.suppress(NotImplementedError):
        return fn.mean
    return None
