"""The trust-region subproblem for a dense H: minimise g·s + ½ s·Hs over ‖Ds‖ ≤ radius.

Its solution is s = −(H + λD²)⁻¹g, for the least λ ≥ 0 that makes the matrix semi-definite and s short enough.
"""

from typing import NamedTuple

from jaxlik.linalg.arrays import (
    TINY,
    Array,
    both,
    dot,
    generic_direction,
    identity,
    least,
    namespace,
    norm,
    repeat,
    times,
)
from jaxlik.linalg.dense import eigen, invert

_DAMPING = 0.6  # the guess at λ, as a share of ‖D⁻¹g‖/radius, which bounds λ for a definite H
# Both are eigenvalues of D⁻¹HD⁻¹, whose diagonal is about 1.
_NEGATIVE = 1e-14  # beyond rounding
_LEAST_EIGENVALUE = 1e-16
_SECULAR_STEPS = 6  # Newton steps for λ
_SLIGHT = 1e-3  # share of the radius, or of `TrustRegion.inward`, too small to choose the way down from a saddle


class TrustRegion(NamedTuple):
    scale: Array  # D
    radius: Array
    exact: bool = True  # whether λ is worth an eigendecomposition
    holds_newton: Array = False  # whether the Newton step is known to lie inside
    inward: Array = None  # ±1 or 0: breaks the tie between the two ways down from a saddle


def damped_step(H: Array, g: Array, free: Array, region: TrustRegion) -> Array:
    """With a guess at λ, and cut off at the radius. It cannot leave a saddle."""
    xp, scale = namespace(g), region.scale
    shift = xp.where(region.holds_newton, 0.0, _DAMPING * norm(xp.where(free, g / scale, 0.0)) / region.radius)
    step = -times(invert(H + xp.where(identity(len(free)), shift * scale**2, 0.0), free).matrix, g)
    return step * xp.minimum(1.0, region.radius / (norm(scale * step) + TINY))


def exact_step(H: Array, g: Array, free: Array, region: TrustRegion) -> Array:
    """With λ from the secular equation ‖Ds‖ = radius (Moré and Sorensen 1983), in the basis of eigenvectors."""
    xp, radius = namespace(g), region.radius
    scale = xp.where(free, region.scale, 1.0)
    values, vectors = eigen(xp.where(both(free), H / (scale[:, None] * scale[None]), identity(len(free))))
    slopes = times(vectors.swapaxes(0, 1), xp.where(free, g / scale, 0.0))
    indefinite = values[0] < -_NEGATIVE
    values = xp.maximum(values - xp.minimum(values[0], 0.0), _LEAST_EIGENVALUE)

    def improve(_: Array, shift: Array) -> Array:
        # Newton's method on 1/‖s‖, which rises to the root from below.
        parts = slopes / (values + shift)
        length = norm(parts)
        rise = (length / radius - 1) / dot(parts / length, parts / length / (values + shift))
        return xp.where(length > radius, shift + rise, shift)

    shift = xp.maximum(0.0, -least(values - abs(slopes) / radius))
    parts = -slopes / (values + repeat(_SECULAR_STEPS, improve, shift))
    # The hard case: the gradient says nothing of the direction of negative curvature.
    spare, preferred = radius**2 - dot(parts, parts), _SLIGHT * generic_direction(len(g))
    preferred = preferred if region.inward is None else preferred + region.inward
    sign = xp.where(abs(parts[0]) > _SLIGHT * radius, parts[0], dot(vectors[:, 0], preferred))
    extra = xp.where(indefinite & (spare > 0), xp.sqrt(abs(spare) + parts[0] ** 2) - abs(parts[0]), 0.0)
    step = times(vectors, parts) + xp.where(sign < 0, -extra, extra) * vectors[:, 0]
    return xp.where(free, step / scale, 0.0)
