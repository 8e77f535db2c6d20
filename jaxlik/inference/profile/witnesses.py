"""Check interval ends against points that other searches reached.

An end is only a local claim, while any point inside the threshold proves that its value of *every*
target is inside that target's region. And a point far from where the quadratic model would put it
may lie on another branch of the nuisance parameters, which may be the better one at this end.
"""

from typing import NamedTuple

import jax

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.profile.holding import hold_from
from jaxlik.inference.profile.springs import ProfilePoint
from jaxlik.inference.profile.walk import Course, Ending, walk
from jaxlik.linalg.arrays import Array, pick, some, total
from jaxlik.searches.bounds import Box
from jaxlik.status import End, Status

_MOST = 160  # witnesses heard
_FAR_FLUNG = 3  # of them, those from which every end is sought again


class Witnesses(NamedTuple):
    x: Array  # (w, p, lanes)
    f: Array  # (w, lanes); NaN where there is no such witness
    far_flung: Array  # (few, lanes): positions among them, or −1


def gather_witnesses(lanes: Lanes, fit: Estimate, seen: Ending) -> Witnesses:
    """From the points where searches ended, (w, ..., lanes), and any other maximum that is known."""
    xp, seen = lanes.xp, Ending(*(array[-_MOST:] for array in seen))
    x, f, odd = seen.x, xp.where(seen.status <= End.FAILED, seen.f, xp.nan), oddness(lanes, fit, seen)
    if fit.rival is not None:
        x, f = (xp.concatenate([all_, lanes.full(one)[None]]) for all_, one in zip((x, f), fit.rival))
        odd = xp.concatenate([odd, xp.where(xp.isfinite(f[-1:]), xp.inf, 0.0)])
    order = xp.argsort(-odd, axis=0)[:_FAR_FLUNG]
    return Witnesses(x, f, xp.where(xp.take_along_axis(odd, order, axis=0) > 1.4, order, -1))


def oddness(lanes: Lanes, fit: Estimate, seen: Ending) -> Array:
    """How far each point is from where the quadratic model would put it: |log| of the ratio of the two rises in f."""
    xp, move = lanes.xp, seen.x - fit.point
    quadratic = 0.5 * (xp.einsum("wpl,pql->wql", move, lanes.full(fit.H)) * move).sum(axis=1)
    odd = abs(xp.log((abs(quadratic) + 0.05) / (seen.f - fit.f + 0.05))) + xp.where(seen.status == End.OPEN, 2.0, 0.0)
    return xp.where(xp.isnan(odd) | (seen.status > End.FAILED) | (len(fit.x) == 1), 0.0, odd)


def targets_at(lanes: Lanes, points: Array, index: Array) -> Array:
    """The targets `index` (k, lanes) at each of `points` (w, p, lanes), as (w, k, lanes)."""
    each, index = lanes.fan_out(len(points), index)
    return lanes.fold(each.targets(lanes.unfold(points), index, order=0)[0])


def challenge(
    lanes: Lanes, box: Box, course: Course, estimate: Array, ending: Ending, t: Array, witnesses: Witnesses
) -> tuple[Ending, Array]:
    """Each lane's end, moved on if a better branch passes it; and whether its region has another piece.

    `t` (w, lanes) is the lane's target at each witness.
    """
    xp, side = lanes.xp, course.side
    x, f, far_flung = jax.tree.map(lanes.full, witnesses)
    length = abs(ending.value - estimate)
    inside = 2 * (f - course.cost) < course.quantile**2 + 1e-3
    reaches = xp.where(inside & xp.isfinite(t), side * t, -xp.inf)
    farthest, lead = reaches.argmax(axis=0), reaches.max(axis=0)
    found = ending.status == End.FOUND
    chosen = xp.concatenate([xp.where(lead > side * ending.value + 1e-3 * length, farthest, -1)[None], far_flung])
    starts, origins = (xp.stack([pick(array, row) for row in chosen]) for array in (x, t))
    # A witness that is this very end has nothing to add.
    heard = found & (chosen >= 0) & xp.isfinite(origins) & ~(starts == ending.x).all(axis=1) & (length > 0)

    # A function can be flat or infinite at the estimate, so that no spring moves it. A witness is a fresh start.
    failed = ending.status == End.FAILED
    furthest_known = side * xp.where(failed, estimate, ending.value)
    stuck = (course.index >= x.shape[1]) & (failed | (ending.status == End.AT_BOUND))
    stuck = stuck & (lead > furthest_known + xp.where(xp.isfinite(furthest_known), 1e-9 * abs(furthest_known), 0.0))
    at, zero = pick(x, farthest), lanes.full(0.0)
    point = ProfilePoint(at, at, side * lead[None], pick(f, farthest), zero[None], lanes.full(Status.OK.value), zero)
    inputs = box, course, ending.value, length, starts, origins, heard
    point, joined = lanes.only(some(heard), _best_branch, inputs, (point, lanes.full(False)))
    span = xp.where(stuck, abs(point.t[0] - estimate), length)
    step = 0.5 * xp.where(xp.isfinite(span), span, xp.maximum(abs(point.t[0]), 1.0))
    used = ending.evaluations + point.evaluations
    new = lanes.only(joined | stuck, walk, (box, course, point, step, lanes.full(xp.inf)), ending)
    new = new._replace(evaluations=used + xp.where(joined | stuck, new.evaluations, 0.0))
    return new, (new.status == End.FOUND) & (lead > side * new.value + 1e-3 * abs(new.value - estimate))


def _best_branch(
    lanes: Lanes, box: Box, course: Course, value: Array, length: Array, starts: Array, origins: Array, heard: Array
) -> tuple[ProfilePoint, Array]:
    """The best point at `value` that any start leads to, and whether it is well inside the threshold."""
    xp = lanes.xp
    each, (boxes, index, goal, scale) = lanes.fan_out(len(starts), (box, course.index[None], value[None], length[None]))
    start, origin = lanes.unfold((starts, origins[:, None]))
    zero = each.full(0.0)
    blank = ProfilePoint(start, start, origin, zero + xp.inf, 0 * origin, each.full(Status.NOT_CONVERGED.value), zero)
    points = lanes.fold(each.only(lanes.unfold(heard), hold_from, (boxes, index, start, origin, goal, scale), blank))
    f = xp.where(points.status <= Status.DIVERGED, points.f, xp.inf)
    best = jax.tree.map(lambda array: pick(array, f.argmin(axis=0)), points)
    joined = 2 * (f.min(axis=0) - course.cost) < course.quantile**2 - 1e-3 - 8 * course.noise
    return best._replace(evaluations=total(points.evaluations)), joined
