"""A verified maximum, and what follows from its curvature."""

from typing import NamedTuple

import numpy as np

from jaxlik.linalg.arrays import Array, both, diagonal, dot, namespace, norm, some, times, total
from jaxlik.searches.bounds import Box
from jaxlik.searches.tolerances import ROUNDING_IN_COST, SAME_LOGLIK, SAME_SUPREMUM
from jaxlik.status import Status

DENSE_AT_MOST = 8000  # parameters; a dense covariance takes several matrices of 8p² bytes to compute
_IDENTIFIED = 1e-2  # standard errors that a quantity may move along the ridges, and still be identified
_GB_PER_NUMBER = 8e-9


def too_large(size: int) -> MemoryError:
    gigabytes = _GB_PER_NUMBER * size**2
    return MemoryError(
        f"This needs a dense matrix of {size:,} × {size:,} parameters ({gigabytes:,.2g} GB, and several times "
        f"that to invert), which jaxlik forms only up to {DENSE_AT_MOST:,} and outside jit. Ask about the parameters "
        "that you need: `fit.confint(labels, method='wald')` gives their standard errors, and `confint`, `profile` "
        "and `test` work as usual."
    )


class Better(NamedTuple):
    """A point for each data set, or none, where f is ∞."""

    x: Array
    f: Array


class Estimate(NamedTuple):
    """In coordinates, with the data sets on the last axis."""

    x: Array
    point: Array  # x, but a hair inside any bound on which the density is NaN
    f: Array  # −ℓ; −∞ for an unbounded likelihood
    g: Array  # its gradient, which matters only in the coordinates that a bound holds
    H: Array
    # H⁻¹ of the regular coordinates. The column of a flat coordinate holds instead a sizeable move
    # along its ridge; packing the two saves a matrix for each data set of a batch.
    inverse: Array
    side: Array  # −1 or +1 where a coordinate is held on that bound
    flat: Array
    recession: Array  # a direction of recession, or zero
    status: Array
    evaluations: Array
    rival: Better | None = None  # the next best maximum that is known

    @property
    def dense(self) -> bool:
        """Whether `H` and `inverse` are whole matrices; `matrix_free` says what they are otherwise."""
        return len(self.H) == len(self.x)

    @property
    def curvature(self) -> Array:
        return abs(diagonal(self.H)) if self.dense else self.H[0]

    @property
    def usable(self) -> Array:
        """Whether there is a finite supremum to compare other points with."""
        return (self.status <= Status.DIVERGED) & namespace(self.f).isfinite(self.f)

    @property
    def regular(self) -> Array:
        """Whether the quadratic model holds: a maximum that is strict, not on a kink, and not extrapolated."""
        beyond = namespace(self.g).where(self.side != 0, self.g * (self.point - self.x), 0.0)
        return (self.status <= Status.AT_BOUND) & ~some(self.flat | (beyond > SAME_LOGLIK))

    def interior(self, box: Box) -> Array:
        """`point`, but clear of any bound that it could only approach, since the model may be mere rounding there."""
        xp, inside = namespace(self.x, box.lower), box.just_inside(self.x)
        return xp.where((self.side * (self.point - inside) > 0) & (self.point != self.x), inside, self.point)

    @property
    def covariance(self) -> Array:
        """A generalised inverse of H: right for identified quantities, with bound coordinates held."""
        if not self.dense:
            raise too_large(len(self.x))
        return namespace(self.inverse).where(both(~self.flat), self.inverse, 0.0)

    @property
    def noise(self) -> Array:
        """About the rounding error in f."""
        xp = namespace(self.H)
        sizes = xp.where(self.side == 0, xp.sqrt(self.curvature) * self.x, 0.0)
        return ROUNDING_IN_COST * (abs(self.f) + norm(sizes))

    @property
    def beaten_below(self) -> Array:
        """A lower f than this belongs to a better maximum. A recession always has a little left to gain."""
        return self.f - self.noise - namespace(self.f).where(self.regular, SAME_LOGLIK, SAME_SUPREMUM)


class Spread(NamedTuple):
    """Of one target in each lane, by the delta method."""

    deviation: Array  # from the regular coordinates alone
    slack: Array  # how far the target moves along the flat directions
    stderr: Array  # NaN where it has none

    @classmethod
    def of(cls, fit: Estimate, gradient: Array, deviation: Array, slack: Array, tolerance: float) -> "Spread":
        xp = namespace(deviation)
        held = some((fit.side != 0) & (gradient != 0)) & (deviation == 0)
        known = fit.usable & (slack <= tolerance * deviation) & ~held
        return cls(deviation, slack, xp.where(known, deviation, xp.nan))


def spread(fit: Estimate, gradient: Array) -> Spread:
    """A quantity is identified when its gradient is orthogonal to every flat direction."""
    if not fit.dense:
        raise too_large(len(fit.x))
    xp = namespace(fit.inverse, gradient)
    image = times(fit.inverse.swapaxes(0, 1), gradient)
    variance = dot(xp.where(fit.flat, 0.0, gradient), image)
    # The root of an exact 0 would have an infinite derivative, and spoil a user's other gradients.
    deviation = xp.where(variance == 0, 0.0, xp.sqrt(xp.where(variance == 0, 1.0, variance)))
    return Spread.of(fit, gradient, deviation, total(xp.where(fit.flat, abs(image), 0.0)), _IDENTIFIED)


def coordinate_stderr(fit: Estimate) -> Array:
    """`spread(...).stderr` of every coordinate, (p, lanes)."""
    if not fit.dense:
        raise too_large(len(fit.x))
    xp = namespace(fit.inverse)
    if xp is np and not (np.count_nonzero(fit.status) or np.count_nonzero(fit.flat)):
        return np.sqrt(diagonal(fit.inverse))
    variance = xp.where(fit.flat, 0.0, diagonal(fit.inverse))
    deviation = xp.sqrt(xp.where(variance >= 0, variance, xp.nan))
    known = fit.usable & (fit.side == 0)
    if xp is not np or fit.flat.any():
        known = known & (xp.where(fit.flat, abs(fit.inverse), 0.0).sum(axis=1) <= _IDENTIFIED * deviation)
    return xp.where(known, deviation, xp.nan)
