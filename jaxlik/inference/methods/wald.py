"""Answers from the quadratic approximation at the maximum."""

from functools import partial
from typing import NamedTuple

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.fit.matrix_free import covariance_times, ready_for, spread_in
from jaxlik.inference.profile.better import no_better
from jaxlik.inference.profile.curve import GRID_POINTS, WIDE
from jaxlik.inference.profile.ends import Ends
from jaxlik.inference.profile.hold import ProfilePoint
from jaxlik.inference.profile.points import Points
from jaxlik.inference.profile.quadratic import tangent, target_range
from jaxlik.linalg.arrays import Array, diagonal, dot, every, identity, some, times, total
from jaxlik.linalg.dense import ROUNDING, sweep
from jaxlik.searches.bounds import Box
from jaxlik.status import End, Status

_MET = 1e-6  # in standard errors: how nearly a restriction must hold


class Linearised(NamedTuple):
    """Of m targets."""

    t: Array  # (m, lanes)
    gradient: Array  # (m, p, lanes)
    stderr: Array


def linearise(lanes: Lanes, box: Box, fit: Estimate, targets: np.ndarray) -> Linearised:
    each, fits = lanes.fan_out(len(targets), ready_for(lanes, box, fit, len(targets)))
    t, gradient = each.targets(fits.x, np.tile(targets, len(lanes))[None])
    return lanes.fold(Linearised(t[0], gradient[0], each.full(spread_in(each, fits, gradient[0]).stderr)))


def wald_ends(lanes: Lanes, box: Box, fit: Estimate, targets: np.ndarray, quantile: float) -> Ends:
    """estimate ± quantile·stderr, cut off at a parameter's bounds."""
    xp, (t, _, stderr) = lanes.xp, linearise(lanes, box, fit, targets)
    each, boxes = lanes.fan_out(len(targets), box)
    low, high = lanes.fold(tuple(map(each.full, target_range(boxes, np.tile(targets, len(lanes))))))
    free = t[:, None] + quantile * np.array([[-1.0], [1.0]]) * stderr[:, None]
    value = xp.clip(free, low[:, None], high[:, None])
    status = xp.where(xp.isnan(free), End.FAILED, xp.where(value == free, End.FOUND, End.AT_BOUND))
    return Ends(
        t,
        stderr,
        value,
        status,
        xp.zeros(t.shape, bool),
        None,
        None,
        0 * fit.evaluations,
        no_better(lanes, fit),
    )


def wald_curve(target: int, lanes: Lanes, box: Box, fit: Estimate, grid: Array) -> Points:
    """On `grid` (points, lanes), or without one out to 2.5 standard errors."""
    if grid is None:
        grid = lanes.xp.linspace(*wald_ends(lanes, box, fit, np.array([target]), WIDE).value[0], GRID_POINTS)
    return wald_points(lanes, box, fit, np.full((1, 1), target), grid[:, None])


def wald_test(lanes: Lanes, box: Box, fit: Estimate, index: Array, goal: Array, combinations: Array) -> Points:
    """One of `wald_points`, for the `combinations` (k, k, lanes) of the restrictions that are identified."""
    xp, (t, gradient) = lanes.xp, lanes.targets(fit.x, index)
    # At a bound a target may be finite only in the limit.
    gradient = xp.where(xp.isfinite(gradient) | (fit.side == 0), gradient, 1.0)
    rows, gap = xp.stack([total(row[:, None] * gradient) for row in combinations]), times(combinations, goal - t)
    used = (combinations != 0).any(axis=1)
    known = fit.usable & every(~used | xp.stack([spread_in(lanes, fit, row).stderr > 0 for row in rows]))
    solve = partial(times, fit.covariance) if fit.dense else partial(covariance_times, lanes, fit)
    images = xp.stack([solve(row) for row in rows])
    variance = xp.stack([times(rows, image) for image in images])
    force = times(sweep(variance, used, ROUNDING * diagonal(variance)).matrix, gap)
    # A restriction that the others determine is left out, and must then follow from them.
    met = (times(variance, force) - gap) ** 2 <= _MET**2 * (diagonal(variance) + gap**2)
    known = known & every(met | ~used)
    x = fit.x + total(images * force[:, None])
    if fit.dense:
        aliased = known & some(some(combinations != identity(len(goal))))
        x = lanes.only(aliased, _along_ridges, (fit, gradient, goal - t - times(gradient, x - fit.x), x), x)
    x, f = xp.where(known, x, xp.nan), xp.where(known, fit.f + 0.5 * dot(gap, force), xp.nan)
    status, goal = lanes.full(xp.where(known, fit.status, Status.NOT_CONVERGED)), lanes.full(goal)
    point = ProfilePoint(x, x, goal, f, 0 * goal, status, lanes.full(0))
    return Points(ProfilePoint(*(array[None] for array in point)), t, no_better(lanes, fit))


def _along_ridges(lanes: Lanes, fit: Estimate, gradient: Array, gap: Array, x: Array) -> Array:
    """Close the rest of the `gap` to the null values, which is free."""
    xp = lanes.xp
    ridges = xp.moveaxis(xp.where(fit.flat, fit.inverse, 0.0), -1, 0)
    way = ridges @ xp.linalg.pinv(xp.moveaxis(lanes.full(gradient), -1, 0) @ ridges, rtol=_MET)
    return x + (way @ gap.T[..., None])[..., 0].T


def wald_points(lanes: Lanes, box: Box, fit: Estimate, index: Array, goals: Array) -> Points:
    """The quadratic model's profile, laid out as `find_points` lays out the true one."""
    xp, line = lanes.xp, tangent(lanes, fit, index)
    known = every(xp.stack([spread_in(lanes, fit, row).stderr > 0 for row in line.gradient]))
    each, (fits, lines, known) = lanes.fan_out(len(goals), (fit, line, known))
    goal = lanes.unfold(goals)
    x = xp.where(known, fits.x + total(lines.moves * (goal - lines.t)[:, None]), xp.nan)
    f = xp.where(known, fits.f + 0.5 * lines.wald(goal), xp.nan)
    status = each.full(xp.where(known, fits.status, Status.NOT_CONVERGED))
    return Points(
        lanes.fold(ProfilePoint(x, x, goal, f, 0 * goal, status, each.full(0))), line.t, no_better(lanes, fit)
    )
