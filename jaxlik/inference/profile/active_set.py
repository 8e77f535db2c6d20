"""Predict which bounds hold at a point of a profile, from the fit's quadratic model g·d + ½ d·Hd.

A primal-dual active-set iteration: solve with a guess at the bounds that hold, then add those that
are crossed and drop those that have a multiplier of the wrong sign.
"""

from typing import NamedTuple

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.profile.quadratic import named_coordinates
from jaxlik.linalg.arrays import Array, dot, every, some, times, total
from jaxlik.linalg.dense import invert, sweep
from jaxlik.searches.bounds import Box
from jaxlik.searches.follow import Ray

_ROUNDS = 6


class Face(NamedTuple):
    x: Array
    side: Array
    inverse: Array  # of H, in the coordinates that `side` leaves free
    along: Array  # the ray's τ
    rise: Array  # of f; NaN if the model is not convex there
    guess: Array  # the next `side`
    rounds: Array

    @property
    def done(self) -> Array:
        return (self.rounds > 0) & (every(self.guess == self.side) | np.isnan(self.rise) | (self.rounds >= _ROUNDS))


def predict_face(
    lanes: Lanes, box: Box, fit: Estimate, index: Array, gradient: Array, shift: Array, ray: Ray | None
) -> Face:
    """Where the k targets have moved by `shift`, and on along the `ray` if there is one."""
    named = named_coordinates(index, fit.x)
    # A target cannot move while every coordinate that it depends on is held.
    stuck = some((gradient != 0) & ((gradient == 0) | (fit.side != 0)).all(axis=1, keepdims=True))
    zero = lanes.full(0.0)
    first = Face(fit.point, fit.side, fit.inverse, zero, zero, np.where(named | stuck, 0.0, fit.side), zero)
    return lanes.iterate(_improve, (box, fit, named, gradient, shift, ray), first)


def _improve(
    lanes: Lanes, box: Box, fit: Estimate, named: Array, a: Array, shift: Array, ray: Ray | None, face: Face
) -> Face:
    side, H, g = face.guess, fit.H, np.where(fit.side != 0, fit.g, 0.0)
    free = (side == 0) & (box.lower < box.upper)
    inverse, pivots = invert(lanes.full(H), free)
    edge = np.where(side == fit.side, fit.point, np.where(side > 0, box.upper, box.lower))
    move = np.where(side == 0, 0.0, edge - fit.point)
    move = move - times(inverse, g + times(H, move))

    images = np.stack([times(inverse, row) for row in a])
    precision = sweep(np.stack([times(a, image) for image in images]), np.ones((len(a), 1), bool)).matrix
    gap, rise, along = shift - times(a, move), dot(move, g + 0.5 * times(H, move)), face.along
    if ray is not None:  # the larger τ at which the rise is ½ root²
        turn = times(precision, lanes.full(ray.direction))
        square, half = dot(lanes.full(ray.direction), turn), dot(gap, turn)
        spare = ray.quantile**2 - 2 * rise - dot(gap, times(precision, gap))
        along = np.minimum((np.sqrt(half**2 + square * spare) - half) / square, ray.limit)
        gap = gap + along * ray.direction
    slope = times(precision, gap)
    move, rise = move + total(images * slope[:, None]), rise + 0.5 * dot(gap, slope)

    x, push = np.where(side == 0, fit.point + move, edge), -side * (g + times(H, move) - total(a * slope[:, None]))
    crossed = np.where(free & ~named, (x > box.upper) * 1.0 - (x < box.lower), 0.0)
    guess = np.where(side == 0, crossed, np.where(push > 0, side, 0.0))
    return Face(
        np.clip(x, *box), side, inverse, along, np.where(every(pivots > 0), rise, np.nan), guess, face.rounds + 1
    )
