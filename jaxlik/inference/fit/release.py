"""Whether a bound holds along the whole of a ridge.

With an amplitude on its bound of 0, the likelihood is level in the peak's position. Yet the bound's Lagrange
multiplier depends on that position, and wherever it has the wrong sign the likelihood rises off the bound.
"""

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.linalg.arrays import Array, diagonal, most, namespace, pick
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import Optimum

POINTS = 64  # on the ridge, at one gradient each: test_a_bound_lets_go_somewhere_along_a_level_parameter
_SCORE = 1e-3  # slope off the bound over the root of its curvature, so a gain of about half its square


def release(lanes: Lanes, box: Box, found: Optimum, flat: Array, ridges: Array, level: Array) -> tuple[Array, Array]:
    """Whether there is a point as high as `found` at which a bound lets go, and the one where it does so most."""
    xp = lanes.xp
    moves = xp.where(flat, _over_the_range(box, found.x) - found.x, 0.0)
    points = xp.clip(found.x + xp.einsum("ijl,kjl->kil", ridges, moves), box.lower, box.upper)
    f, g = lanes.fold(lanes.fan_out(POINTS, ())[0].slopes(lanes.unfold(points))[:2])
    curvature = abs(diagonal(found.H))
    scale = xp.where(curvature > 0, xp.sqrt(curvature), 1 / xp.maximum(abs(found.x), 1.0))
    scores = xp.where(found.side != 0, found.side * g / scale, 0.0).max(axis=1)
    scores = xp.where((f <= found.f + level) & xp.isfinite(scores), scores, 0.0)
    return most(scores) > _SCORE, pick(points, scores.argmax(axis=0))


def _over_the_range(box: Box, x: Array) -> Array:
    """(points, p, lanes): a Latin hypercube, the same on every call.

    Its margins are arcsine between two bounds, log-logistic beyond one, and Cauchy about x where there is none.
    """
    xp = namespace(x, box.lower)
    u = (np.random.default_rng(0).random((POINTS, len(x), 1)).argsort(axis=0) + 0.5) / POINTS
    low, high = xp.isfinite(box.lower), xp.isfinite(box.upper)
    bound, inward = xp.where(low, box.lower, box.upper), xp.where(low, 1.0, -1.0)
    between = box.lower + (box.upper - box.lower) * np.sin(0.5 * np.pi * u) ** 2
    beyond = bound + inward * xp.where(x == bound, 1.0, abs(x - bound)) * (u / (1 - u)) ** 2
    anywhere = x + xp.maximum(abs(x), 1.0) * np.tan(np.pi * (u - 0.5))
    return xp.where(low & high, between, xp.where(low | high, beyond, anywhere))
