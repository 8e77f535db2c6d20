"""Interval ends that are open because the fit runs off, told without a search."""

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.linalg.arrays import Array, every, identity, least, pick, some

_DISTANCES = np.array([1.0, 1e2, 1e4])  # in units of a coordinate's own size
_LEVEL = 1e-2  # a rise in f


def is_open(lanes: Lanes, fit: Estimate, index: Array, side: Array) -> Array:
    """For a fit with a `recession`. False means only that a search must decide."""
    carried = _carried_off(lanes, fit, index, side)
    if lanes.runner.traced or not fit.dense:
        return carried
    return lanes.only(~carried & (index < len(fit.x)), _drowned, (fit, index, side), carried)


def _carried_off(lanes: Lanes, fit: Estimate, index: Array, side: Array) -> Array:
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


def _drowned(lanes: Lanes, fit: Estimate, index: Array, side: Array) -> Array:
    """Whether a coordinate can go any distance unfelt if one runaway goes further, as when all counts are zero."""
    size = len(fit.x)
    length = np.maximum(abs(fit.x), 1.0)
    own = np.arange(size)[:, None] == index
    away = np.where(fit.flat & (fit.side == 0) & ~own, 100 * np.sign(fit.recession) * length, 0.0)
    moves = lanes.full(identity(size) * away + own * side * length)  # one for each runaway

    def level(lanes: Lanes, fit: Estimate, move: Array) -> Array:
        each, (x, move) = lanes.fan_out(len(_DISTANCES), (fit.point, move))
        f = lanes.fold(each.slopes(x + np.tile(_DISTANCES, len(lanes)) * move).f)
        return every(abs(f - fit.f) < _LEVEL)

    each, fits = lanes.fan_out(size, fit)
    tried = lanes.unfold(away != 0)
    return some(lanes.fold(each.only(tried, level, (fits, lanes.unfold(moves)), each.full(False))))
