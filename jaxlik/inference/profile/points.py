"""Points of a profile: the maximum with some targets held at given values. Curves and tests are made of these."""

from typing import NamedTuple

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.profile.ends import SURVEYED_UP_TO, Better, best_of, no_better, survey
from jaxlik.inference.profile.holding import hold_from
from jaxlik.inference.profile.reach import Tangent, near_quadratic, reach, tangent
from jaxlik.inference.profile.springs import ProfilePoint, natural_scale, target_range, with_values
from jaxlik.inference.profile.walk import BETTER
from jaxlik.inference.profile.witnesses import Witnesses, gather_witnesses, targets_at
from jaxlik.linalg.arrays import Array, choose, every, pick, some
from jaxlik.searches.bounds import Box
from jaxlik.status import Status

_SURVEY_ROOT = 1.96


class Points(NamedTuple):
    point: ProfilePoint  # each array is (points, ..., lanes)
    estimate: Array  # (k, lanes): the targets at the maximum
    better: Better


class _Retry(NamedTuple):
    point: ProfilePoint
    turn: Array
    done: Array


def find_points(lanes: Lanes, box: Box, fit: Estimate, index: Array, goals: Array, starts: Array = None) -> Points:
    """For each data set, hold the k targets in `index` (k, lanes) at each of `goals` (points, k, lanes).

    `starts` (points, p, lanes) are good guesses, or NaN.
    """
    xp, count = lanes.xp, len(goals)
    line = tangent(lanes, fit, index)
    each, (boxes, fits, lines) = lanes.fan_out(count, (box, fit, line))
    goal, start = lanes.unfold((goals, starts))
    point = quick_points(each, boxes, fits, lines, goal, start)

    ranges = [target_range(boxes, row) for row in lines.index]
    allowed = every(xp.stack([(low <= value) & (value <= high) for value, (low, high) in zip(goal, ranges)]))
    wanted = each.full(fits.usable) & allowed
    point = each.only(
        wanted & (point.status == Status.NOT_CONVERGED), _carefully, (boxes, fits, lines, goal, point), point
    )

    ratio = 2 * (point.f - fits.f) / lines.wald(goal)
    rough = (
        wanted
        & fits.regular
        & (lines.wald(goal) > 1e-2)
        & (lines.wald(goal) < xp.inf)
        & ~((ratio > 0.25) & (ratio < 4))
    )
    point, rough = lanes.fold((point, rough))
    better = no_better(lanes, fit)
    if len(fit.x) <= SURVEYED_UP_TO and fit.dense:
        doubt = fit.usable & (some(rough) | lanes.runner.small)
        point, better = lanes.only(
            doubt, _from_afar, (box, fit, line, lanes.full(goals), point, rough), (point, better)
        )
    x, f = xp.concatenate([point.x, better.x[None]]), xp.concatenate([point.f, better.f[None]])
    return Points(point, line.t, best_of(lanes, x, f, f < fit.beaten_below))


def quick_points(
    lanes: Lanes, box: Box, fit: Estimate, line: Tangent, goal: Array, start: Array = None
) -> ProfilePoint:
    """By the fast search alone, one goal (k, lanes) to a lane; `NOT_CONVERGED` where that is not enough."""
    xp = lanes.xp
    status = xp.where(fit.status == Status.INVALID, Status.INVALID, Status.NOT_CONVERGED)
    blank = ProfilePoint(fit.point, xp.nan * fit.x, goal, xp.nan * fit.f, 0 * goal, status, 0 * fit.evaluations)
    blank = ProfilePoint(*map(lanes.full, blank))

    def run(
        lanes: Lanes, box: Box, fit: Estimate, line: Tangent, goal: Array, start: Array, blank: ProfilePoint
    ) -> ProfilePoint:
        end = reach(lanes, box, fit, line, goal, start=start)
        W, wald = 2 * (end.f - fit.f), line.wald(goal)
        good = end.success & (near_quadratic(W, wald) | ~xp.isfinite(wald))
        estimate = with_values(xp.clip(xp.where(end.side != 0, end.side * xp.inf, end.x), *box), line.index, goal)
        point = ProfilePoint(end.x, estimate, goal, end.f, end.slope, some(end.side != 0).astype(int), end.evaluations)
        return choose(good, point, blank._replace(evaluations=end.evaluations))

    simple = fit.regular & fit.dense & (xp.isfinite(line.wald(goal)) | some(fit.side != 0))
    return lanes.only(simple, run, (box, fit, line, goal, start, blank), blank)


def scales(lanes: Lanes, fit: Estimate, line: Tangent) -> Array:
    return lanes.xp.stack([natural_scale(lanes, fit, t, a) for t, a in zip(line.t, line.gradient)])


def improve(
    lanes: Lanes, box: Box, index: Array, scale: Array, point: ProfilePoint, start: Array, t: Array
) -> ProfilePoint:
    """The better of `point`, and the point at the same goal that is reached from `start`, where the targets are `t`."""
    other = hold_from(lanes, box, index, start, t, point.t, scale)
    wins = (other.status <= Status.DIVERGED) & ~(other.f > point.f - 1e-6)
    return choose(wins, other, point)._replace(evaluations=point.evaluations + other.evaluations)


def _carefully(lanes: Lanes, box: Box, fit: Estimate, line: Tangent, goal: Array, old: ProfilePoint) -> ProfilePoint:
    return improve(lanes, box, line.index, scales(lanes, fit, line), old, fit.point, line.t)


def _from_afar(
    lanes: Lanes, box: Box, fit: Estimate, line: Tangent, goals: Array, point: ProfilePoint, rough: Array
) -> tuple[ProfilePoint, Better]:
    """The nuisance parameters may have a better branch, which the ends of their own intervals would lie on."""
    seen = survey(lanes, box, fit, _SURVEY_ROOT)
    witnesses = gather_witnesses(lanes, fit, seen)
    t = targets_at(lanes, witnesses.x, line.index)
    scale = scales(lanes, fit, line)
    each, (box, line, scale, heard, t) = lanes.fan_out(len(goals), (box, line, scale, witnesses, t))
    point, rough = lanes.unfold((point, rough))
    nearest, contradicted = _nearest(each, line, scale, point, heard, t)

    def retry(
        lanes: Lanes, box: Box, index: Array, scale: Array, x: Array, t: Array, queue: Array, state: _Retry
    ) -> _Retry:
        chosen = pick(queue, state.turn)
        inputs = box, index, scale, state.point, pick(lanes.full(x), chosen), pick(lanes.full(t), chosen)
        return _Retry(
            lanes.only(chosen >= 0, improve, inputs, state.point), state.turn + 1, state.turn + 1 >= len(queue)
        )

    # On a curve a better branch spreads from neighbour to neighbour, so only some points need look for one.
    scouts = lanes.unfold(np.arange(len(goals))[:, None] % max(1, len(goals) // 12) == 0)
    far_flung = lanes.xp.where(scouts & (heard.far_flung != nearest), heard.far_flung, -1)
    queue = lanes.xp.concatenate([lanes.xp.where((rough & scouts) | contradicted, nearest, -1)[None], far_flung])
    state = _Retry(point, each.full(0), ~some(queue >= 0) | (point.f == np.inf))
    point = each.iterate(retry, (box, line.index, scale, heard.x, t, queue), state).point
    return lanes.fold(point), best_of(lanes, seen.x, seen.f, seen.status == BETTER)


def _nearest(
    lanes: Lanes, line: Tangent, scale: Array, point: ProfilePoint, heard: Witnesses, t: Array
) -> tuple[Array, Array]:
    """The witness to start from, and whether it lies about as far out as the point and yet is more likely."""
    xp = lanes.xp
    out, ahead = (point.t - line.t) / scale, (t - point.t) / scale
    valid = xp.isfinite(heard.f) & xp.isfinite(t).all(axis=1)
    as_far = (out * (ahead + 1e-3 * out)).sum(axis=1) > 0
    contradicts = valid & as_far & (heard.f < point.f - 1e-2) & (len(out) == 1)
    distance = xp.where(valid & (contradicts | ~some(contradicts)), (ahead**2).sum(axis=1), xp.inf)
    return distance.argmin(axis=0), some(contradicts)
