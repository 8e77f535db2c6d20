"""What the fit's quadratic model says of some targets: their scales, and the tangent of their profile."""

from functools import partial
from typing import NamedTuple

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.fit.matrix_free import covariance_times, spread_in
from jaxlik.linalg.arrays import Array, dot, namespace, pick, some, times, total
from jaxlik.linalg.dense import sweep
from jaxlik.searches.bounds import Box

_GUESS = 0.1  # of a flat direction's length, or of a target's size: its scale, if it has no standard error


class Tangent(NamedTuple):
    """The quadratic model's profile: x = x̂ + Σ moves[k]·(t − t̂)[k], and W = (t − t̂)ᵀ·precision·(t − t̂)."""

    index: Array  # (k, lanes)
    t: Array  # t̂
    gradient: Array  # (k, p, lanes)
    moves: Array  # (k, p, lanes)
    precision: Array  # (k, k, lanes)

    def wald(self, goal: Array) -> Array:
        return dot(goal - self.t, times(self.precision, goal - self.t))


def tangent(lanes: Lanes, fit: Estimate, index: Array) -> Tangent:
    xp = lanes.xp
    t, gradient = lanes.targets(fit.x, index)
    # At a bound a target may be finite only in the limit.
    gradient = xp.where(xp.isfinite(gradient) | (fit.side == 0), gradient, 1.0)
    solve = partial(times, fit.covariance) if fit.dense else partial(covariance_times, lanes, fit)
    images = xp.stack([solve(row) for row in gradient])
    variance = xp.stack([times(gradient, image) for image in images])
    precision = 1 / variance if len(index) == 1 else sweep(variance, t == t).matrix
    moves = xp.stack([total(images * row[:, None]) for row in precision])
    return Tangent(lanes.full(index), t, gradient, moves, precision)


def natural_scale(lanes: Lanes, fit: Estimate, t: Array, gradient: Array) -> Array:
    """A first guess at how far one target moves for W to reach 1, also where it has no standard error."""
    xp, moves = lanes.xp, spread_in(lanes, fit, gradient)
    length = 1 / (abs(fit.g) + xp.sqrt(fit.g**2 + fit.curvature))  # solves g·u + ½·H·u² = ½
    off_bound = total(xp.where((fit.side != 0) & xp.isfinite(length), abs(gradient) * length, 0.0))
    scale = moves.deviation + _GUESS * moves.slack + off_bound
    return xp.where((scale > 0) & (scale < xp.inf), scale, _GUESS * xp.maximum(abs(t), 1.0))


def scales(lanes: Lanes, fit: Estimate, line: Tangent) -> Array:
    """The `natural_scale` of each target, (k, lanes)."""
    return lanes.xp.stack([natural_scale(lanes, fit, t, a) for t, a in zip(line.t, line.gradient)])


def named_coordinates(index: Array, x: Array) -> Array:
    """(p, lanes): the coordinates that are targets."""
    return some(index[:, None] == np.arange(len(x))[:, None])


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
