"""Points of a profile: the maximum with some targets held at given values. Curves and tests are made of these."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Better, Estimate
from jaxlik.inference.profile.better import best, best_of, no_better
from jaxlik.inference.profile.branches import DISTINCT, Pool, best_branch, pool_of, searches_in_pool
from jaxlik.inference.profile.fast import follow_profile, near_quadratic
from jaxlik.inference.profile.hold import Aim, ProfilePoint, hold
from jaxlik.inference.profile.quadratic import Tangent, scales, tangent, target_range, with_values
from jaxlik.inference.profile.shape import irregular
from jaxlik.linalg.arrays import Array, choose, dot, some
from jaxlik.searches.bounds import Box
from jaxlik.searches.tolerances import SAME_LOGLIK
from jaxlik.status import Status

_FEWEST_POINTS = 2048  # of a grid that are searched side by side, however large the model
_THERE = 0.1  # in f: the most that a start may owe to missing the goal; test_a_mixture_weight_of_zero


class Points(NamedTuple):
    point: ProfilePoint  # each array is (points, ..., lanes)
    estimate: Array  # (k, lanes): the targets at the maximum
    better: Better


def find_points(lanes: Lanes, box: Box, fit: Estimate, index: Array, goals: Array, starts: Array = None) -> Points:
    """For each data set, hold the k targets in `index` (k, lanes) at each of `goals` (points, k, lanes).

    `starts` (points, p, lanes) are good guesses, or NaN.
    """
    xp, line, goals = lanes.xp, tangent(lanes, fit, index), lanes.full(goals)
    each, spread_out = lanes.fan_out(len(goals), (box, fit, line))
    point = lanes.fold(fast_points(each, *spread_out, *lanes.unfold((goals, starts))))

    low, high = map(xp.stack, zip(*(target_range(box, row) for row in line.index)))
    wanted = fit.usable & ((low <= goals) & (goals <= high)).all(axis=1)
    point, better = lanes.only(
        some(wanted & ~point.solved) | irregular(lanes, box, fit, line.index),
        _careful_points,
        (box, fit, line, point, wanted),
        (point, no_better(lanes, fit)),
        searches=len(goals) * searches_in_pool(fit),
    )
    return Points(point, line.t, best(better, best_of(lanes, point.x, point.f, point.f < fit.beaten_below)))


def fast_points(lanes: Lanes, box: Box, fit: Estimate, line: Tangent, goal: Array, start: Array = None) -> ProfilePoint:
    """By the fast path alone, one goal (k, lanes) to a lane; `NOT_CONVERGED` where that is not enough."""
    xp, blank = lanes.xp, ProfilePoint.unsolved(lanes, fit, goal)

    def run(
        lanes: Lanes, box: Box, fit: Estimate, line: Tangent, goal: Array, start: Array, blank: ProfilePoint
    ) -> ProfilePoint:
        end = follow_profile(lanes, box, fit, line, goal, start=start)
        W, wald = 2 * (end.f - fit.f), line.wald(goal)
        good = end.success & (near_quadratic(W, wald) | ~xp.isfinite(wald))
        estimate = with_values(xp.clip(xp.where(end.side != 0, end.side * xp.inf, end.x), *box), line.index, goal)
        point = ProfilePoint(end.x, estimate, goal, end.f, end.slope, some(end.side != 0).astype(int), end.evaluations)
        return choose(good, point, blank._replace(evaluations=end.evaluations))

    simple = fit.regular & fit.dense & (xp.isfinite(line.wald(goal)) | some(fit.side != 0))
    return lanes.only(simple, run, (box, fit, line, goal, start, blank), blank)


def lower_of(point: ProfilePoint, other: ProfilePoint) -> ProfilePoint:
    """Of two searches for the same point."""
    wins = other.solved & ~(point.solved & (other.f >= point.f - SAME_LOGLIK))
    return choose(wins, other, point)._replace(evaluations=point.evaluations + other.evaluations)


def _careful_points(
    lanes: Lanes, box: Box, fit: Estimate, line: Tangent, point: ProfilePoint, wanted: Array
) -> tuple[ProfilePoint, Better]:
    pool, top = pool_of(lanes, box, fit), ProfilePoint.at(lanes, fit.point, line.t, fit.f)
    given = box, pool, line.index, scales(lanes, fit, line), fit.interior(box), top
    each, (box, pools, index, scale, interior, top) = lanes.fan_out(len(wanted), given)
    point, wanted = lanes.unfold((point, wanted & (pool.better.f == np.inf)))
    inputs = box, pools, Aim(index, point.t, scale, interior), top, point
    return lanes.fold(each.only(wanted, _on_best_branch, inputs, point, searches=searches_in_pool(fit))), pool.better


class _State(NamedTuple):
    point: ProfilePoint
    start: ProfilePoint  # f is ∞ if there is no need to search
    restarted: Array
    done: Array


def _on_best_branch(
    lanes: Lanes, box: Box, pool: Pool, aim: Aim, top: ProfilePoint, point: ProfilePoint
) -> ProfilePoint:
    """First from the maximum, if the fast path declined; then from the best branch that the pool leads to."""
    no = lanes.full(False)
    start = top._replace(f=lanes.xp.where(point.solved, np.inf, top.f))
    return lanes.iterate(_improve, (box, pool, aim), _State(point, start, no, no)).point


def _improve(lanes: Lanes, box: Box, pool: Pool, aim: Aim, state: _State) -> _State:
    xp, zero = lanes.xp, lanes.full(0.0)
    none = state.point._replace(status=lanes.full(Status.NOT_CONVERGED.value), evaluations=zero)
    other = lanes.only(state.start.f < xp.inf, hold, (box, aim, state.start), none)
    point = lower_of(state.point, other)
    # The pool has shown a more likely point there, so the one in hand is not the profile's.
    there = abs(dot(state.start.slope, aim.goal - state.start.t)) < _THERE
    refuted = state.restarted & there & ~other.solved & (state.point.f < xp.inf)
    point = choose(refuted, none._replace(estimate=xp.nan * point.x, f=xp.nan * zero), point)

    start, f = state.start._replace(evaluations=zero), zero + xp.inf
    if len(pool.f):
        start, f = lanes.only(~state.restarted, best_branch, (box, pool, aim, point), (start, f))
    start = start._replace(f=xp.where(f < xp.where(point.solved, point.f - DISTINCT, xp.inf), start.f, xp.inf))
    point = point._replace(evaluations=point.evaluations + start.evaluations)
    return _State(point, start, zero == 0, ~(start.f < xp.inf))


def in_blocks(job: Callable[..., Points], lanes: Lanes, box: Box, fit: Estimate, goals: Array) -> Points:
    """`job` on every nth goal at a time, so that each block covers the whole grid."""
    step = lanes.blocks(len(goals), _FEWEST_POINTS)
    if step == 1:
        return job(lanes, box, fit, goals)
    whole: Any = None
    betters = []
    for first in range(step):
        found = job(lanes, box, fit, goals[first::step])
        if whole is None:
            whole = jax.tree.map(lambda part: np.empty((len(goals), *part.shape[1:]), part.dtype), found.point)
        for array, part in zip(whole, found.point):
            array[first::step] = part
        betters.append(jax.tree.map(lanes.full, found.better))
    x, f = map(np.stack, zip(*betters))
    return found._replace(point=whole, better=best_of(lanes, x, f, f < np.inf))
