"""The fast path to an open end: the target grows without limit along the fit's own direction of recession.

The fit has already shown that the likelihood does not fall that way, and further out it may not be computable.
"""

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.linalg.arrays import Array, least, pick

_DISTANCES = 0.0, 1e1, 1e2, 1e3  # in sizes of the receding coordinates
_STEADY = 0.9  # of a target's growth over one decade, that the next must bring
_LEVEL = 1e-2  # a rise in f


def carried_off(lanes: Lanes, fit: Estimate, index: Array, side: Array) -> Array:
    """False means only that a search must decide. test_a_prediction_after_complete_separation needs it."""
    xp = lanes.xp
    far = least(xp.where(fit.flat & (fit.recession != 0), xp.maximum(abs(fit.x / fit.recession), 1.0), xp.inf))
    way = xp.where(fit.side == 0, fit.recession, 0.0)
    t = side * lanes.targets_at(xp.stack([fit.point + scale * far * way for scale in _DISTANCES]), index[None])[:, 0]
    growth = xp.diff(t, axis=0)
    steady = (growth[0] > 0) & ((growth[1:] >= _STEADY * growth[:-1]).all(axis=0) | (t[-1] == xp.inf))
    # The way out may be curved, in which case a straight line soon leaves the region.
    ahead = lanes.slopes(fit.point + far * way).f
    straight = steady & ~(xp.isfinite(ahead) & (ahead > fit.f + _LEVEL))
    # A flat coordinate has been followed along the curve.
    followed = (index < len(way)) & pick(lanes.full(fit.flat), index) & (side * pick(lanes.full(way), index) > 0)
    return straight | followed
