"""Points more likely than the maximum, which any search may meet. The interface refits from them."""

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Better, Estimate
from jaxlik.linalg.arrays import Array, choose, least, pick


def no_better(lanes: Lanes, fit: Estimate) -> Better:
    return Better(lanes.full(fit.point), lanes.full(np.inf))


def best_of(lanes: Lanes, x: Array, f: Array, beats: Array) -> Better:
    """Of candidates on the first axis."""
    f = lanes.xp.where(beats, f, lanes.xp.inf)
    return Better(pick(x, f.argmin(axis=0)), least(f))


def best(a: Better, b: Better) -> Better:
    return choose(b.f < a.f, b, a)
