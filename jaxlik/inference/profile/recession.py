"""Interval ends that are open because the fit runs off, told without a search."""

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.linalg.arrays import Array, least, pick

_DISTANCES = np.array([1.0, 1e2, 1e4])  # in units of a coordinate's own size
_LEVEL = 1e-2  # a rise in f


def carried_off(lanes: Lanes, fit: Estimate, index: Array, side: Array) -> Array:
    """Whether the target grows without limit as the parameters run off, where the model may not be computable."""
    xp = lanes.xp
    far = least(xp.where(fit.flat & (fit.recession != 0), xp.maximum(abs(fit.x / fit.recession), 1.0), xp.inf))
    recession = xp.where(fit.side == 0, fit.recession, 0.0)
    t = [side * lanes.targets(fit.point + scale * far * recession, index[None])[0][0] for scale in (0, 10, 1e2, 1e3)]
    steady = (t[1] > t[0]) & (t[2] - t[1] >= 0.9 * (t[1] - t[0])) & (t[3] - t[2] >= 0.9 * (t[2] - t[1]))
    # The way out may be curved, in which case a straight line soon leaves the region.
    ahead = lanes.slopes(fit.point + far * recession)
    straight = (steady | ((t[1] > t[0]) & (t[3] == xp.inf))) & ~(xp.isfinite(ahead.f) & (ahead.f > fit.f + 1e-2))
    # The diagnosis has already followed a flat coordinate along the curve.
    return straight | (
        (index < len(recession)) & pick(lanes.full(fit.flat), index) & (side * pick(lanes.full(recession), index) > 0)
    )
