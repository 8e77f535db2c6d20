"""Careful moves along a profile: tie the targets to springs, and let the search be drawn along.

Unlike fixing a target, this starts from a point where the likelihood is finite, treats a label
and a function alike, and ends at the edge of the target's range if the goal lies beyond it.
"""

from typing import NamedTuple

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.fit.kinks import climb
from jaxlik.inference.fit.matrix_free import spread_in
from jaxlik.inference.fit.noise import rounding_error
from jaxlik.linalg.arrays import Array, namespace, pick, some, total
from jaxlik.searches import maximise
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import Stop
from jaxlik.status import Status

GIVE = 0.03  # a spring's natural length, as a share of the distance it has to pull
_NOISY = 1e-3  # rounding error in f


class ProfilePoint(NamedTuple):
    x: Array  # (p, lanes): where the likelihood can be evaluated
    estimate: Array  # the same, polished and exactly on its bounds
    t: Array  # (k, lanes)
    f: Array
    slope: Array  # (k, lanes): of f along the profile
    status: Array
    evaluations: Array


def at_maximum(lanes: Lanes, fit: Estimate, t: Array) -> ProfilePoint:
    point = ProfilePoint(fit.point, fit.x, t, fit.f, lanes.xp.zeros_like(t), fit.status, 0 * fit.evaluations)
    return ProfilePoint(*map(lanes.full, point))


def pull(lanes: Lanes, box: Box, index: Array, start: Array, goal: Array, give: Array, slope: Array) -> ProfilePoint:
    """A point of the profile near `goal`: exactly there, if `slope` is the profile's slope there."""
    xp = lanes.xp
    centre = xp.where(give < xp.inf, goal + give**2 * slope, goal)
    penalty = maximise.Penalty(centre, 1 / give**2, lanes.targets(start, index)[0])
    found = climb(lanes, maximise.Task(start, box.lower, box.upper, index=index, penalty=penalty))[0]
    status = xp.where(some(found.side != 0), Status.AT_BOUND, Status.OK)
    status = xp.where(some(found.recession != 0), Status.DIVERGED, status)
    status = xp.where(found.stop > Stop.SUSPECT, Status.NOT_CONVERGED, status)
    # Far out on a plateau the model's own rounding can pose as a crossing, or as a better maximum.
    noisy = rounding_error(lanes, found) > _NOISY + 1e-12 * abs(found.f)
    status, found = xp.where(noisy, Status.NOT_CONVERGED, status), found._replace(f=xp.where(noisy, xp.inf, found.f))
    force = penalty.stiffness * (penalty.centre - found.t)
    # The next pull starts from here, and need not take a parked coordinate any further out.
    x = xp.where(abs(found.x - start) < 2.5 * abs(found.recession), start, found.x)
    x = xp.where(total(found.recession != 0) == 1, x, found.x)
    return ProfilePoint(x, found.estimate, found.t, found.f, force, status, found.evaluations)


def natural_scale(lanes: Lanes, fit: Estimate, t: Array, gradient: Array) -> Array:
    """A first guess at how far one target moves for W to reach 1, also where it has no standard error."""
    xp, moves = lanes.xp, spread_in(lanes, fit, gradient)
    length = 1 / (abs(fit.g) + xp.sqrt(fit.g**2 + fit.curvature))  # solves g·u + ½·H·u² = ½
    off_bound = total(xp.where((fit.side != 0) & xp.isfinite(length), abs(gradient) * length, 0.0))
    scale = moves.deviation + 0.1 * moves.slack + off_bound
    return xp.where((scale > 0) & (scale < xp.inf), scale, 0.1 * xp.maximum(abs(t), 1.0))


def with_values(x: Array, index: Array, values: Array) -> Array:
    """`x`, with exactly these values in the targets that are coordinates."""
    xp = namespace(x, index, values)
    for position, value in zip(index, values):
        x = xp.where(xp.arange(len(x))[:, None] == position, value, x)
    return x


def target_range(box: Box, index: Array) -> tuple[Array, Array]:
    """A coordinate's bounds. A function's range is not known beforehand."""
    xp, plain = namespace(box.lower, index), index < len(box.lower)
    return xp.where(plain, pick(box.lower, index), -xp.inf), xp.where(plain, pick(box.upper, index), xp.inf)
