"""Whole profile curves, and the confidence regions that they show."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Better, Estimate
from jaxlik.inference.fit.matrix_free import ready_for
from jaxlik.inference.profile.better import best, best_of
from jaxlik.inference.profile.branches import DISTINCT, pool_of
from jaxlik.inference.profile.continuation import Course, Ending
from jaxlik.inference.profile.ends import end_on_best_branch, find_ends
from jaxlik.inference.profile.fast import jitter
from jaxlik.inference.profile.hold import Aim, ProfilePoint, hold
from jaxlik.inference.profile.points import Points, fast_points, find_points, in_blocks, lower_of
from jaxlik.inference.profile.quadratic import Tangent, scales, tangent
from jaxlik.inference.profile.recession import carried_off
from jaxlik.linalg.arrays import Array, choose, every, some, total
from jaxlik.linalg.selection import take
from jaxlik.searches.bounds import Box
from jaxlik.status import End, Status

GRID_POINTS = 101
USUAL, WIDE = 1.96, 2.5  # √W at the ends of the 95% interval, and where the default grid stops
PAST_END = 1.5  # times the 95% end's distance, where it stops instead if that is more than `_TOO_FAR` times as far
_TOO_FAR = 3.0
_OPEN_SIDE = 10.0  # standard errors, on a side with no end
_NODES = 8
_SHORT_OF_BOUND = 0.99  # of the way, for a start
_UNEVEN_SHARE, _UNEVEN = 0.1, 0.01  # a rise in f above what the slopes explain: as a share of that, and in addition


def choose_grid(lanes: Lanes, box: Box, fit: Estimate, target: int) -> Array:
    """(points, lanes), centred on the estimate. Each side reaches W = 6.25 unless that is far past the 95% end."""
    xp, targets = lanes.xp, np.array([target])
    wide, usual = (find_ends(lanes, box, fit, targets, quantile) for quantile in (WIDE, USUAL))
    t, sides = usual.estimate[0], np.array([[-1.0], [1.0]])
    near, far = abs(usual.value[0] - t), abs(wide.value[0] - t)
    line = tangent(lanes, fit, targets[:, None])
    guess = xp.maximum(_OPEN_SIDE * scales(lanes, fit, line)[0], 2 * xp.where(xp.isfinite(near[::-1]), near[::-1], 0.0))
    edge = t + sides * xp.where(xp.isfinite(near), PAST_END * near, guess)
    edge = xp.where(far <= _TOO_FAR * near, wide.value[0], edge)
    edge = xp.where(xp.isfinite(edge), edge, t + sides * guess)
    if target < len(fit.x):
        edge = xp.clip(edge, box.lower[target], box.upper[target])
    middle = xp.where((edge[0] < t) & (t < edge[1]), t, 0.5 * (edge[0] + edge[1]))
    half = GRID_POINTS // 2 + 1
    return xp.concatenate([xp.linspace(edge[0], middle, half)[:-1], xp.linspace(middle, edge[1], half)])


def profile_curve(target: int, lanes: Lanes, box: Box, fit: Estimate, grid: Array) -> Points:
    """On `grid` (points, lanes), or without one on the default grid."""
    grid = choose_grid(lanes, box, fit, target) if grid is None else grid
    return in_blocks(partial(find_curve, target=target), lanes, box, fit, grid)


def find_curve(lanes: Lanes, box: Box, fit: Estimate, grid: Array, target: int) -> Points:
    """The profile of one target at each value of `grid` (points, lanes), in any order."""
    xp, index = lanes.xp, np.full((1, 1), target)
    fit = ready_for(lanes, box, fit, len(grid))
    grid, line = lanes.full(grid), tangent(lanes, fit, index)
    order = xp.argsort(grid, axis=0)
    grid = xp.take_along_axis(grid, order, axis=0)
    starts, used = (
        _interpolated_starts(lanes, box, fit, line, grid) if len(grid) >= 3 * _NODES and fit.dense else (None, 0.0)
    )
    point, estimate, better = find_points(lanes, box, fit, index, grid[:, None], starts)
    if len(grid) > 1:
        state = _Sweep(
            point,
            lanes.xp.ones(grid.shape, bool),
            ~fit.usable | ~some(_uneven(lanes, point, 1) | _uneven(lanes, point, -1)),
        )
        point = lanes.iterate(_spread_best_branch, (box, fit, line), state).point
    x, f = xp.concatenate([point.x, better.x[None]]), xp.concatenate([point.f, better.f[None]])
    point = point._replace(evaluations=point.evaluations + used / len(grid))

    def unsorted(array: Array) -> Array:
        return xp.take_along_axis(array, back.reshape(len(back), *(1,) * (array.ndim - 2), -1), axis=0)

    back = xp.argsort(order, axis=0)
    return Points(jax.tree.map(unsorted, point), estimate, best_of(lanes, x, f, f < fit.beaten_below))


def _interpolated_starts(lanes: Lanes, box: Box, fit: Estimate, line: Tangent, grid: Array) -> tuple[Array, Array]:
    """Solve a few Chebyshev nodes and interpolate, so that most points need one gradient, to confirm them."""
    xp = lanes.xp
    nodes = np.cos((np.arange(_NODES) + 0.5) * np.pi / _NODES)
    middle, half = 0.5 * (grid[-1] + grid[0]), 0.5 * (grid[-1] - grid[0])
    each, spread_out = lanes.fan_out(_NODES, (box, fit, line))
    solved = lanes.fold(fast_points(each, *spread_out, lanes.unfold((middle + half * nodes[:, None])[:, None])))

    coefficients = xp.tensordot(np.linalg.inv(np.vander(nodes)), solved.x, axes=1)
    powers = ((grid - middle) / half)[:, None] ** np.arange(_NODES)[::-1, None]
    starts = xp.einsum("gnl,npl->gpl", powers, coefficients)
    linear = fit.point + line.moves[0] * (grid - line.t[0])[:, None]
    starts = xp.where(every(solved.status <= Status.AT_BOUND) & (half > 0), starts, linear + jitter(fit))
    starts = xp.clip(starts, *(fit.point + _SHORT_OF_BOUND * (edge - fit.point) for edge in box))
    return xp.where(fit.side != 0, fit.point, starts), total(solved.evaluations)


class _Sweep(NamedTuple):
    point: ProfilePoint
    changed: Array
    done: Array


def _neighbour(array: Array, way: int) -> Array:
    """At the edge of the grid, the point itself."""
    return array[np.clip(np.arange(len(array)) + way, 0, len(array) - 1)]


def _uneven(lanes: Lanes, point: ProfilePoint, way: int) -> Array:
    """Where a point has failed, or lies higher than its neighbour's height and slope can explain."""
    t, f, slope = (_neighbour(array, way) for array in (point.t[:, 0], point.f, point.slope[:, 0]))
    step = point.t[:, 0] - t
    expected = 0.5 * step * (slope + point.slope[:, 0])
    high = point.f - f > expected + _UNEVEN_SHARE * abs(expected) + _UNEVEN
    return lanes.xp.isfinite(f) & (high | (point.status == Status.NOT_CONVERGED)) & (point.f != lanes.xp.inf)


def _spread_best_branch(lanes: Lanes, box: Box, fit: Estimate, line: Tangent, state: _Sweep) -> _Sweep:
    """Restart uneven points from a neighbour, for as long as that improves any."""
    point = state.point
    left, right = (_uneven(lanes, point, way) & _neighbour(state.changed, way) for way in (-1, 1))
    source = [jax.tree.map(lambda a, way=way: _neighbour(a, way), (point.x, point.t)) for way in (-1, 1)]
    given = box, line.index, scales(lanes, fit, line), fit.interior(box)
    each, (box, index, scale, interior) = lanes.fan_out(len(point.f), given)
    flat = lanes.unfold(point)
    x, t = choose(lanes.unfold(left), *lanes.unfold(source))
    start = ProfilePoint.at(each, x, t, flat.f)

    def again(lanes: Lanes, box: Box, aim: Aim, start: ProfilePoint, point: ProfilePoint) -> ProfilePoint:
        return lower_of(point, hold(lanes, box, aim, start))

    new = lanes.fold(
        each.only(lanes.unfold(left | right), again, (box, Aim(index, flat.t, scale, interior), start, flat), flat)
    )
    changed = (new.f < point.f - DISTINCT) | (
        (new.status != Status.NOT_CONVERGED) & (point.status == Status.NOT_CONVERGED)
    )
    return _Sweep(new, changed, ~some(changed))


class Pieces(NamedTuple):
    pieces: np.ndarray  # of lists
    better: Better


def find_pieces(lanes: Lanes, box: Box, fit: Estimate, point: ProfilePoint, target: int, quantile: float) -> Pieces:
    """For each data set a list of (low, high): each run of points inside the threshold, followed to its ends."""
    line = tangent(lanes, fit, np.full((1, 1), target))
    top = ProfilePoint(fit.point, fit.x, line.t, fit.f, 0 * line.t, fit.status, fit.evaluations)
    point = jax.tree.map(lambda a, b: np.concatenate([a, lanes.full(b)[None]]), point, top)
    known = (point.status <= Status.DIVERGED) & fit.usable
    order = np.argsort(np.where(known, point.t[:, 0], np.inf), axis=0)
    t, W, known = (np.take_along_axis(a, order, axis=0) for a in (point.t[:, 0], 2 * (point.f - fit.f), known))
    padded = np.pad(known & (quantile**2 > W), ((1, 1), (0, 0)))
    sets, gaps = np.nonzero((padded[1:] != padded[:-1]).T)  # in each data set: lower end, upper end, lower end, ...

    side = np.tile([-1, 1], len(sets) // 2)
    inner = gaps - (side > 0)
    outer = np.clip(inner + side, 0, len(t) - 1)
    distance = np.where(known[outer, sets] & (outer != inner), abs(t[outer, sets] - t[inner, sets]), np.inf)
    start = jax.tree.map(lambda a: np.moveaxis(a[order[inner, sets], ..., sets], 0, -1), point)
    step = np.maximum(quantile * scales(lanes, fit, line)[0][sets], abs(t[inner, sets] - line.t[0, sets]))
    pieces = np.empty(len(lanes), object)
    pieces.fill([(np.nan, np.nan)])
    better = Better(np.array(lanes.full(fit.point)), np.full(len(lanes), np.inf))
    if not len(sets):
        return Pieces(pieces, better)

    each, pool = Lanes(lanes.runner, lanes.sets[sets]), pool_of(lanes, box, fit)
    boxes, fits, pools, estimate = take((box, fit, pool, line.t[0]), sets)
    course = Course.of(boxes, fits, np.full(1, target), side.astype(float), np.full(1, quantile))
    receding = some(fits.recession != 0) & (distance == np.inf)
    endless = each.only(receding, carried_off, (fits, course.index, course.side), each.full(False))
    known = Ending(side * np.inf, np.where(endless, End.OPEN, End.FAILED), start.x, start.f, start.f, start.f)
    step = np.minimum(step, 0.5 * distance)
    ending = end_on_best_branch(each, boxes, course, pools, estimate, start, step, distance, known)[0]
    value = np.where(ending.status == End.FAILED, np.nan, ending.value)
    for position in np.unique(sets):
        first, last = np.searchsorted(sets, [position, position + 1])
        pieces[position] = merged(value[first:last].reshape(-1, 2).tolist())
    beaten = ending.f < course.beaten_below
    better.x[:, sets[beaten]], better.f[sets[beaten]] = ending.x[:, beaten], ending.f[beaten]
    return Pieces(pieces, best(better, pool.better))


def merged(pieces: list[list[float]]) -> list[tuple[float, float]]:
    """An end may lie in or past the next pieces."""
    joined: list[tuple[float, float]] = []
    for low, high in pieces:
        while joined and low <= joined[-1][1]:
            before = joined.pop()
            low, high = float(np.minimum(low, before[0])), float(np.maximum(high, before[1]))
        joined.append((low, high))
    return joined
