"""Both ends of many profile-likelihood intervals at once.

The fast path follows the branch that leaves the maximum. Where the likelihood is irregular, or that path declines, each
end is moved on for as long as the pool of branches leads to a point inside the region there.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Better, Estimate
from jaxlik.inference.fit.matrix_free import ready_for, spread_in
from jaxlik.inference.profile.better import best, best_of, no_better
from jaxlik.inference.profile.branches import DISTINCT, Pool, best_branch, pool_of, searches_in_pool
from jaxlik.inference.profile.continuation import Course, Ending, follow_to_end
from jaxlik.inference.profile.fast import FAR, QUIET, follow_profile
from jaxlik.inference.profile.hold import Aim, ProfilePoint
from jaxlik.inference.profile.quadratic import Tangent, natural_scale, tangent, target_range
from jaxlik.inference.profile.recession import carried_off
from jaxlik.inference.profile.shape import irregular
from jaxlik.linalg.arrays import Array, most, some, total
from jaxlik.searches import follow
from jaxlik.searches.bounds import Box
from jaxlik.status import End, Status

_ONWARD = 0.3  # the first step from another branch, as a share of its distance from the estimate
_BEYOND = 1e-3  # of the same distance: how far past an end a point must lie to count
_FURTHER = 0.02  # and how far past a stop to look; test_a_bounded_target_is_never_open_…
_SLIVER = 1e-6  # of the range of the pool; test_a_saturated_target
_MOST_STOPS = 2
_MOST_BRANCHES = 8  # that one end moves through


class Ends(NamedTuple):
    """For each of m targets, (m, lanes); or for each end, (m, 2, lanes)."""

    estimate: Array
    stderr: Array
    value: Array
    status: Array
    disconnected: Array
    x: Array  # (m, 2, p, lanes): the parameters at each end
    slope: Array
    evaluations: Array  # (lanes,)
    better: Better


def find_ends(lanes: Lanes, box: Box, fit: Estimate, targets: np.ndarray, quantile: float) -> Ends:
    """For each data set in `lanes`, where √W = `quantile` on each side of each of the `targets` (indices)."""
    fit = ready_for(lanes, box, fit, 2 * len(targets))
    fast, t, stderr, doubtful = _fast_path(lanes, box, fit, targets, quantile)
    careful, searches = partial(_careful_ends, targets, quantile), 2 * len(targets) * searches_in_pool(fit)
    return _gathered(lanes, t, stderr, *lanes.only(doubtful, careful, (box, fit, fast[0]), fast, searches))


def end_values(lanes: Lanes, box: Box, fit: Estimate, targets: np.ndarray, quantile: float) -> Ends:
    """`find_ends` without the parameters at each end, which a large batch has no room for."""
    return find_ends(lanes, box, fit, targets, quantile)._replace(x=None, slope=None)


def fast_end_values(lanes: Lanes, box: Box, fit: Estimate, targets: np.ndarray, quantile: float) -> tuple[Ends, Array]:
    """`end_values` as far as its fast path; and the lanes in which that is not the answer."""
    fast, t, stderr, doubtful = _fast_path(lanes, box, ready_for(lanes, box, fit, 2 * len(targets)), targets, quantile)
    return _gathered(lanes, t, stderr, *fast)._replace(x=None, slope=None), doubtful


def _fast_path(
    lanes: Lanes, box: Box, fit: Estimate, targets: np.ndarray, quantile: float
) -> tuple[tuple[Ending, Array, Better], Array, Array, Array]:
    xp, (ending, t, stderr) = lanes.xp, _fast_ends(lanes, box, fit, targets, quantile)
    declined = fit.usable & some((ending.status == End.FAILED) & ~xp.isnan(t))
    doubtful = declined | irregular(lanes, box, fit, targets[:, None])
    return (ending, xp.zeros(t.shape, bool), no_better(lanes, fit)), t[::2], stderr[::2], doubtful


def _gathered(lanes: Lanes, t: Array, stderr: Array, ending: Ending, disconnected: Array, better: Better) -> Ends:
    # Ends measured from a lesser maximum mean nothing.
    status = lanes.xp.where(better.f < np.inf, End.FAILED, ending.status)
    value = lanes.xp.where(status == End.FAILED, np.nan, ending.value)
    value, status, disconnected, x, slope = (
        array.reshape(-1, 2, *array.shape[1:]) for array in (value, status, disconnected, ending.x, ending.slope)
    )
    return Ends(t, stderr, value, status, disconnected.any(axis=1), x, slope, total(ending.evaluations), better)


def _end_lanes(lanes: Lanes, targets: np.ndarray, tree: tuple) -> tuple[Lanes, Array, Array, tuple]:
    each, tree = lanes.fan_out(2 * len(targets), tree)
    index = each.full(np.tile(np.repeat(targets, 2), len(lanes)))
    return each, index, each.full(np.tile([-1.0, 1.0], len(each) // 2)), tree


def _fast_ends(
    lanes: Lanes, box: Box, fit: Estimate, targets: np.ndarray, quantile: float
) -> tuple[Ending, Array, Array]:
    """`FAILED` where a careful search must decide; and the targets and their errors. All are (2m, ..., lanes)."""
    each, index, side, (box, fit) = _end_lanes(lanes, targets, (box, fit))
    xp, line = lanes.xp, tangent(each, fit, index[None])
    t, stderr = line.t[0], spread_in(each, fit, line.gradient[0], 1 / line.precision[0, 0]).stderr
    low, high = target_range(box, index)
    bound = xp.where(side > 0, high, low)

    wanted = fit.usable & (t != bound) & xp.isfinite(t)
    receding = wanted & some(fit.recession != 0) & xp.isnan(stderr) & xp.isinf(bound)
    there = each.only(receding, carried_off, (fit, index, side), fit.usable & (t == bound))
    status = xp.where(there, xp.where(xp.isinf(bound), End.OPEN, End.AT_BOUND), End.FAILED)
    ending = Ending(*map(each.full, (xp.where(there, bound, xp.nan), status, fit.point, fit.f, 0 * side, 0 * side)))

    def search(lanes: Lanes, box: Box, fit: Estimate, line: Tangent, step: Array, bound: Array) -> Ending:
        t = line.t[0]
        ray = follow.Ray(step[None], xp.full(1, quantile), (bound - t) / step)
        end = follow_profile(lanes, box, fit, line, line.t, ray)
        limited = end.along == ray.limit
        near = ((end.along < FAR) & (limited | (end.along > 1 / FAR))) | ~xp.isfinite(line.precision[0, 0])
        fits = near & (~limited | (quantile**2 > 2 * (end.f - fit.f)))
        good = end.success & fits & (end.slope[0] * step > 0) & (fit.noise < QUIET)
        status = xp.where(good, xp.where(limited, End.AT_BOUND, End.FOUND), End.FAILED)
        value = xp.where(good, xp.where(limited, bound, t + end.along * step), xp.nan)
        return Ending(value, status, end.x, xp.where(good, end.f, fit.f), end.slope[0], end.evaluations)

    simple, held = wanted & fit.regular & fit.dense, some(fit.side != 0) & xp.isnan(stderr)
    scale = each.only(simple & held, natural_scale, (fit, t, line.gradient[0]), stderr)
    ending = each.only(simple & (scale > 0), search, (box, fit, line, side * quantile * scale, bound), ending)
    return lanes.fold((ending, t, each.full(stderr)))


def _careful_ends(
    targets: np.ndarray, quantile: float, lanes: Lanes, box: Box, fit: Estimate, ending: Ending
) -> tuple[Ending, Array, Better]:
    xp, pool = lanes.xp, pool_of(lanes, box, fit)
    each, index, side, (boxes, fits, pools) = _end_lanes(lanes, targets, (box, fit, pool))
    t, gradient = each.targets(fits.x, index[None])
    step = quantile * natural_scale(each, fits, t[0], xp.where(xp.isfinite(gradient[0]), gradient[0], 1.0))
    course = Course.of(boxes, fits, index, side, xp.full(1, quantile))
    start = ProfilePoint.at(each, fits.point, t, fits.f)
    inputs = boxes, course, pools, t[0], start, step, each.full(xp.inf), lanes.unfold(ending)
    ending, disconnected = lanes.fold(end_on_best_branch(each, *inputs))
    return ending, disconnected, best(pool.better, best_of(lanes, ending.x, ending.f, ending.f < fit.beaten_below))


class _State(NamedTuple):
    ending: Ending
    start: ProfilePoint  # from which to go on; f is ∞ if there is no need
    step: Array
    outer: Array
    branches: Array
    done: Array


def end_on_best_branch(
    lanes: Lanes,
    box: Box,
    course: Course,
    pool: Pool,
    estimate: Array,
    start: ProfilePoint,
    step: Array,
    outer: Array,
    ending: Ending,
) -> tuple[Ending, Array]:
    """The end, and whether the pool shows another piece of the region beyond it.

    Where the `ending` that is known has failed, this begins as `follow_to_end` does.
    """
    xp, side = lanes.xp, course.side
    t = lanes.targets_at(xp.concatenate([lanes.full(start.x)[None], lanes.full(pool.x)]), course.index[None])[:, 0]
    f = xp.vstack([start.f, lanes.full(pool.f)])
    inside = (f < course.threshold) & xp.isfinite(t)
    farthest = side * most(xp.where(inside, side * t, -xp.inf))
    # Even a point outside shows that the target's range goes on, where it is saturated at the estimate.
    outermost = most(xp.where(xp.isfinite(t) & (f < xp.inf), side * (t - t[0]), 0.0))
    hint = xp.where(side * (farthest - t[0]) > 0, farthest, t[0] + side * _SLIVER * outermost)
    estimate = xp.where(xp.isfinite(estimate), estimate, 0.0)

    # A target that is flat at the estimate has no scale of its own.
    known = side * (farthest - start.t[0])
    step = xp.where((step < _BEYOND * known) & (known < xp.inf), xp.minimum(known, 0.5 * outer), step)

    pending = (ending.status == End.FAILED) & xp.isfinite(start.t[0])
    start = start._replace(f=xp.where(pending, start.f, xp.inf))
    state = _State(ending, start, step, outer, lanes.full(0), pool.better.f < xp.inf)
    ending = lanes.iterate(_next_branch, (box, course, pool, estimate, hint), state).ending
    return ending, (ending.status == End.FOUND) & _passes(farthest, side, ending.value, estimate)


def _passes(t: Array, side: Array, value: Array, estimate: Array) -> Array:
    return side * (t - value) > _BEYOND * abs(t - estimate)


def _next_branch(
    lanes: Lanes, box: Box, course: Course, pool: Pool, estimate: Array, hint: Array, state: _State
) -> _State:
    xp, side, moving = lanes.xp, course.side, state.start.f < np.inf
    ending = lanes.only(moving, follow_to_end, (box, course, state.start, state.step, state.outer), state.ending)
    ending = ending._replace(evaluations=state.ending.evaluations + xp.where(moving, ending.evaluations, 0.0))
    if not len(pool.f):
        return state._replace(ending=ending, done=lanes.full(True))

    # That a search could get no further is a local claim too, so the pool is asked for a point a little beyond.
    found, last = ending.status == End.FOUND, lanes.targets(ending.x, course.index[None], order=0)[0][0]
    stopped = (ending.status == End.FAILED) | ((ending.status == End.AT_BOUND) & (course.index >= len(ending.x)))
    stopped = stopped & ~(ending.f < course.beaten_below) & (state.branches < _MOST_STOPS)
    beyond = xp.fmax(side * hint, side * last + _FURTHER * abs(last - estimate))
    goal = xp.where(found, ending.value, side * beyond)
    aim = Aim(course.index[None], goal[None], abs(goal - estimate)[None] / course.quantile, course.interior)
    known = ProfilePoint.at(lanes, ending.x, aim.goal, course.threshold)
    known = known._replace(slope=ending.slope[None], status=xp.where(found, Status.OK, Status.NOT_CONVERGED))
    wanted = (found | stopped) & (aim.scale[0] > 0) & (aim.scale[0] < xp.inf)
    start, f = lanes.only(wanted, best_branch, (box, pool, aim, known), (known, lanes.full(xp.inf)))
    onward = xp.where(found, f < course.threshold - DISTINCT, _passes(start.t[0], side, last, estimate))
    onward = onward & (start.f < course.threshold)

    spent = onward & (state.branches >= _MOST_BRANCHES)
    status, evaluations = xp.where(spent, End.FAILED, ending.status), ending.evaluations + start.evaluations
    step = xp.minimum((course.threshold - start.f) / abs(start.slope[0]), _ONWARD * abs(start.t[0] - estimate))
    start = start._replace(f=xp.where(onward, start.f, xp.inf))
    ending = ending._replace(status=status, evaluations=evaluations)
    return _State(ending, start, step, lanes.full(xp.inf), state.branches + 1, ~onward | spent)
