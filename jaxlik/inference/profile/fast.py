"""The fast path to a point of a profile, or to an end: `searches/follow.py`, started from the quadratic model."""

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.profile.active_set import predict_face
from jaxlik.inference.profile.quadratic import Tangent
from jaxlik.linalg.arrays import Array, diagonal, every, generic_direction, least, namespace, some, total
from jaxlik.linalg.dense import invert
from jaxlik.searches import follow
from jaxlik.searches.bounds import Box

FAR = 3  # so many times farther or nearer than the quadratic model says, a path may have jumped a ridge
QUIET = 1e-4  # the most rounding error in f at the maximum, for this path to be believed
_RESTARTS = 4  # as the active set changes
_SHORT_OF_BOUND = 0.8  # of the way, for a start
_MARGIN = 0.1  # of the width of the box, at most
_SLACK = 1e-3  # in W
_NUDGE = 0.03  # in conditional standard errors


def jitter(fit: Estimate) -> Array:
    """Added to a start: from a line of symmetry, gradients alone would settle on a saddle."""
    xp, size = namespace(fit.H), len(fit.x)
    conditional = xp.where(diagonal(fit.inverse) > 0, 1 / xp.sqrt(fit.curvature), 0.0)
    return _NUDGE / size**0.5 * conditional * generic_direction(size)


def follow_profile(
    lanes: Lanes,
    box: Box,
    fit: Estimate,
    line: Tangent,
    goal: Array,
    ray: follow.Ray | None = None,
    start: Array = None,
) -> follow.Reached:
    """The profile at `goal`, or where a ray from there meets the threshold. The fit must be regular.

    A target that a bound holds has no tangent; `follow_profile` itself then checks how far the search has strayed.
    """
    xp = lanes.xp
    if start is None:
        shift = goal - line.t if ray is None else xp.minimum(ray.limit, 1.0) * ray.direction
        move = total(line.moves * shift[:, None]) + jitter(fit)
        room = xp.where(move > 0, box.upper - fit.point, box.lower - fit.point)
        start = fit.point + move * xp.minimum(1.0, least(xp.where(move != 0, _SHORT_OF_BOUND * room / move, 1.0)))
    tolerance = xp.full(1, follow.EXACT if lanes.precise else follow.ROUGH_ENOUGH)
    task = follow.Task(
        start, *box, fit.point, fit.f, fit.inverse, fit.side, line.index, line.gradient, goal, tolerance, ray
    )
    end = lanes.run(follow.FOLLOW, task)
    if lanes.runner.traced:
        return end
    bounded = some(fit.side != 0) | some(end.side != fit.side)
    return lanes.only(~end.success & bounded, _on_another_face, (fit, line.t, task, end), end)


def _on_another_face(
    lanes: Lanes, fit: Estimate, t: Array, task: follow.Task, before: follow.Reached
) -> follow.Reached:
    """Start afresh with the bounds that should hold there; then go on from wherever one is met, or left."""
    box, ray = Box(task.lower, task.upper), task.ray
    face = predict_face(lanes, box, fit, task.index, task.gradient, task.goal - t, ray)
    scaled = ray and follow.Ray(face.along * ray.direction, ray.quantile, ray.limit / face.along)
    task = task._replace(start=face.x, centre=face.x, side=face.side, inverse=face.inverse, ray=scaled)
    end = lanes.only(np.isfinite(face.rise), _after, (fit, task, before), before)
    for _ in range(_RESTARTS):
        again = np.isfinite(face.rise) & ~end.success & some(end.side != task.side)
        task = task._replace(start=end.x, centre=end.x, side=end.side)
        end = lanes.only(again, _with_other_bounds, (fit, task, end), end)
    if ray is None or scaled is None:
        return end._replace(success=end.success & near_quadratic(2 * (end.f - fit.f), 2 * face.rise))
    limited = end.along == scaled.limit
    near = (end.along < FAR) & (limited | (end.along > 1 / FAR))
    return end._replace(along=np.where(limited, ray.limit, end.along * face.along), success=end.success & near)


def _off_bounds(fit: Estimate, task: follow.Task) -> follow.Task:
    """Start what a bound has let go a little way inside. A standard deviation has no slope at 0, even on a saddle."""
    margin = np.fmin(_NUDGE / np.sqrt(fit.curvature), _MARGIN * (task.upper - task.lower))
    margin = np.where((task.side == 0) & np.isfinite(margin), margin, 0.0)
    return task._replace(start=np.clip(task.start, task.lower + margin, task.upper - margin))


def near_quadratic(W: Array, predicted: Array) -> Array:
    return (FAR**2 * predicted + _SLACK > W) & (predicted / FAR**2 - _SLACK < W)


def _with_other_bounds(lanes: Lanes, fit: Estimate, task: follow.Task, before: follow.Reached) -> follow.Reached:
    inverse, pivots = invert(lanes.full(fit.H), (task.side == 0) & (task.lower < task.upper))
    end = _after(lanes, fit, task._replace(inverse=inverse), before)
    return end._replace(success=end.success & every(pivots > 0))


def _after(lanes: Lanes, fit: Estimate, task: follow.Task, before: follow.Reached) -> follow.Reached:
    end = lanes.run(follow.FOLLOW, _off_bounds(fit, task))
    return end._replace(evaluations=end.evaluations + before.evaluations)
