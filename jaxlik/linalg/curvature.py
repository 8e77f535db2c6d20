"""A Hessian, however it is stored. The maximiser asks nothing of one but what `Curvature` lists.

`Dense` is a matrix for each lane. `Operator` is known only through Hessian-vector products. Another
structure (arrow, sparse, quasi-Newton) is one more class, given to the maximiser as `Derivatives.H`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jaxlik.linalg import conjugate
from jaxlik.linalg.arrays import Array, both, diagonal, namespace, outer, times, total
from jaxlik.linalg.dense import invert
from jaxlik.linalg.trust_region import TrustRegion, damped_step, exact_step

# Both are in log-likelihood, over a move that doubles a coordinate (or adds 1 to a small one).
NULL_CURVATURE = 1e-10
_NULL_SLOPE = 1e-9  # test_units_with_no_counts_run_off_and_harm_nothing
# The range of the forcing term: the relative residual to which an inexact Newton step is solved.
_FORCING = 1e-6, 0.1


class Newton(NamedTuple):
    """Of the free coordinates. Where H is not shown to be definite, of a definite matrix near it."""

    step: Array  # −H⁻¹g
    pivots: Array  # (p, lanes): the D of LDLᵀ or a stand-in; 1 where not free; −∞ if only known not all to be positive
    inverse: "Curvature | None" = None  # if it comes for free
    restricted: tuple[Array, Array] | None = None  # the subproblem's solution and its gain, if they come for free
    products: Array = None


class Curvature(Protocol):
    """A pytree that stands for one symmetric matrix H in each lane.

    Counts of Hessian-vector products are None in a form whose products are too cheap to count.
    """

    @property
    def array(self) -> Array:
        """What a result keeps of H: (p, p, lanes), or (1, p, lanes) for the diagonal alone."""

    @property
    def diagonal(self) -> Array:
        """(p, lanes). It may be an estimate of the absolute values."""

    @property
    def checksum(self) -> Array:
        """(p, lanes): not finite where H is known not to be."""

    def penalised(self, weight: Array, a: Array, multiplier: Array, A: Array) -> "Curvature":
        """H + weight·aaᵀ + multiplier·A, for a penalty on a target with gradient a and Hessian A (None for 0)."""

    def masked(self, keep: Array) -> "Curvature":
        """With zeros in the other rows and columns."""

    def prepared(self, changed: Callable[[], Array]) -> tuple["Curvature", Array]:
        """Ready for the methods below, and the products that this took. It does not outlast a turn of a loop.

        Unless `changed()`, what was estimated of H the last time still holds.
        """

    def times(self, vector: Array) -> Array: ...

    def newton(self, g: Array, free: Array, region: TrustRegion) -> Newton:
        """Solve Hs = −g. An iterative form may give up on leaving the region."""

    def subproblem(self, g: Array, free: Array, region: TrustRegion) -> tuple[Array, Array]:
        """About the minimum of g·s + ½ s·Hs in the region, moving only what is `free`; and the products taken."""


def as_curvature(H: Any) -> Curvature:
    return Dense(H) if hasattr(H, "shape") else H


def add_products(*counts: Any) -> Array:
    return None if counts[0] is None else sum(counts[1:], counts[0])


class Dense(NamedTuple):
    array: Array  # (p, p, lanes)

    @property
    def diagonal(self) -> Array:
        return diagonal(self.array)

    @property
    def checksum(self) -> Array:
        return total(self.array)

    def penalised(self, weight: Array, a: Array, multiplier: Array, A: Array) -> "Dense":
        H = self.array + outer(weight * a, a)
        return Dense(H if A is None else H + multiplier * A)

    def masked(self, keep: Array) -> "Dense":
        return Dense(namespace(self.array, keep).where(both(keep), self.array, 0.0))

    def prepared(self, changed: Callable[[], Array]) -> tuple["Dense", None]:
        return self, None

    def times(self, vector: Array) -> Array:
        return times(self.array, vector)

    def newton(self, g: Array, free: Array, region: TrustRegion) -> Newton:
        inverse, pivots = invert(self.array, free)
        return Newton(-times(inverse, g), pivots, Dense(inverse))

    def subproblem(self, g: Array, free: Array, region: TrustRegion) -> tuple[Array, None]:
        return (exact_step if region.exact else damped_step)(self.array, g, free, region), None


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True)
class Operator:
    """H = ∇²φ(point) + Σ weight·aaᵀ, in one lane and in JAX alone. Systems are solved by conjugate gradients.

    A function cannot be carried through a compiled loop, so the point is, and `prepared` linearises there.
    """

    linearise: Callable[[Array], conjugate.Product]  # a point (p,) → the product with ∇²φ there
    sizes: tuple[int, ...]  # of the pieces of the parameters, which are probed apart
    point: Array  # (p, 1)
    estimate: Array  # of |diag ∇²φ|; each `prepared` improves on it
    keep: Array = True
    terms: tuple[tuple[Array, Array], ...] = ()
    product: Any = None

    def tree_flatten(self) -> tuple[tuple, tuple]:
        return (self.point, self.estimate, self.keep, self.terms), (self.linearise, self.sizes)

    @classmethod
    def tree_unflatten(cls, static: tuple, arrays: tuple) -> "Operator":
        return cls(*static, *arrays)

    @property
    def array(self) -> Array:
        return self.diagonal[None]

    @property
    def diagonal(self) -> Array:
        return jnp.where(self.keep, sum((weight * a * a for weight, a in self.terms), self.estimate), 0.0)

    @property
    def checksum(self) -> Array:
        return self.diagonal

    def penalised(self, weight: Array, a: Array, multiplier: Array, A: Array) -> "Operator":
        if A is not None:
            raise TypeError("An operator's φ must include the targets' own curvature, as a Lagrangian does.")
        return replace(self, terms=(*self.terms, (weight, a)))

    def masked(self, keep: Array) -> "Operator":
        return replace(self, keep=keep, terms=tuple((weight, jnp.where(keep, a, 0.0)) for weight, a in self.terms))

    def prepared(self, changed: Callable[[], Array]) -> tuple["Operator", Array]:
        whole, keep = self.linearise(self.point[:, 0]), jnp.ravel(self.keep)

        def product(vector: Array) -> Array:
            return jnp.where(keep, whole(jnp.where(keep, vector, 0.0)), 0.0)

        estimate, probes = conjugate.estimate_diagonal(product, self.estimate[:, 0], self.sizes, changed()[0])
        return replace(self, estimate=jnp.where(estimate < jnp.inf, estimate, 0.0)[:, None], product=product), probes

    def times(self, vector: Array) -> Array:
        image = self.product(vector[:, 0])[:, None]
        return sum((weight * total(a * vector) * a for weight, a in self.terms), image)

    def newton(self, g: Array, free: Array, region: TrustRegion) -> Newton:
        found, metric = self._solve(g, free, region)
        step = jnp.where(found.converged, found.x[:, None], jnp.where(metric > 0, -g / metric, 0.0))
        pivots = jnp.where(found.converged, jnp.where(metric > 0, self.diagonal, 1.0), -jnp.inf)
        return Newton(step, pivots, restricted=(found.x[:, None], found.gain[None]), products=found.products)

    def subproblem(self, g: Array, free: Array, region: TrustRegion) -> tuple[Array, Array]:
        found = self._solve(g, free, region)[0]
        return found.x[:, None], found.products

    def _solve(self, g: Array, free: Array, region: TrustRegion) -> tuple[conjugate.Solution, Array]:
        """An inexact Newton step whose forcing term is ‖D⁻¹g‖, which keeps convergence quadratic."""
        size = jnp.maximum(abs(self.point), 1.0)
        # Nothing is left to gain in a coordinate that has receded this far, and following it costs products.
        null = (self.diagonal * size**2 < NULL_CURVATURE) & (g * self.point <= 0) & (abs(g) * size < _NULL_SLOPE)
        metric = jnp.where(free & ~null, region.scale**2, 0.0)
        b = jnp.where(metric > 0, -g, 0.0)
        forcing = jnp.clip(jnp.sqrt(jnp.where(metric > 0, b * b / metric, 0.0).sum()), *_FORCING)
        found = conjugate.solve(
            lambda v: self.times(v[:, None])[:, 0], b[:, 0], metric[:, 0], forcing, region.radius[0]
        )
        return found, metric
