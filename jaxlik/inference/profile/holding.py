"""Carefully maximise with targets held at given values: pull, correct the spring by its force, and repeat."""

from typing import NamedTuple

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.kinks import climb
from jaxlik.inference.fit.maximum import careful
from jaxlik.inference.fit.noise import rounding_error
from jaxlik.inference.profile.springs import GIVE, ProfilePoint, pull, target_range, with_values
from jaxlik.linalg.arrays import EPS, Array, choose, dot, every, some, total
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import Stop, Task
from jaxlik.status import Status

_ROUNDS = 20


class _State(NamedTuple):
    point: ProfilePoint
    give: Array
    rounds: Array
    done: Array


def hold_from(lanes: Lanes, box: Box, index: Array, start: Array, t: Array, goal: Array, scale: Array) -> ProfilePoint:
    """From `start`, where the k targets are `t`, to `goal`. `scale` is about their standard errors."""
    lanes, xp, zero = careful(lanes), lanes.xp, lanes.full(0.0)
    point = ProfilePoint(start, start, t, zero + xp.inf, 0 * t, lanes.full(Status.NOT_CONVERGED.value), zero)
    state = _State(point, GIVE * xp.maximum(abs(goal - t), scale), zero, zero > 0)
    point = lanes.iterate(_tighten, (box, index, goal, scale), state).point
    if lanes.runner.traced:
        return point
    return lanes.only(
        (point.status == Status.NOT_CONVERGED) & every(index < len(start)), _pin, (box, index, point), point
    )


def _pin(lanes: Lanes, box: Box, index: Array, point: ProfilePoint) -> ProfilePoint:
    """No spring is stiff enough for a wildly unlikely value, but a parameter can simply be set to it."""
    xp, start = lanes.xp, with_values(point.x, index, point.t)
    named = some(index[:, None] == xp.arange(len(start))[:, None])
    found = climb(lanes, Task(start, xp.where(named, start, box.lower), xp.where(named, start, box.upper)))[0]
    on_bound = some(named & ((start == box.lower) | (start == box.upper)))
    climbing = total(xp.where(named, abs(start - point.x), 0.0)) * total(abs(point.slope)) > 1e-3
    impossible = (found.stop == Stop.INVALID) & on_bound & climbing
    solved = ((found.stop <= Stop.SUSPECT) & (rounding_error(lanes, found) < 1e-3 + 1e-9 * abs(found.f))) | impossible
    status = xp.where(some(found.side != 0), Status.AT_BOUND, Status.OK)
    new = point._replace(x=found.x, estimate=found.estimate, f=found.f, status=status)
    return choose(solved, new, point)._replace(evaluations=point.evaluations + found.evaluations)


def _tighten(lanes: Lanes, box: Box, index: Array, goal: Array, scale: Array, state: _State) -> _State:
    xp, before = lanes.xp, state.point
    point = pull(lanes, box, index, before.x, goal, state.give, before.slope)
    miss = goal - point.t
    solved = point.status <= Status.DIVERGED
    near = (abs(miss) * (abs(point.slope) + 1 / scale) < 1e-8 * (1 + abs(point.slope) * scale)) | (
        abs(miss) < 8 * EPS * abs(goal)
    )
    arrived = solved & every(near) & (abs(dot(miss, point.slope)) < 1e-4)
    # Where f keeps rising as the goal on a bound is approached, the likelihood there is zero.
    on_bound = xp.stack(
        [(value == low) | (value == high) for value, (low, high) in zip(goal, (target_range(box, i) for i in index))]
    )
    close = some(on_bound & (abs(miss) < 1e-12 * scale) & (miss * point.slope > 1e-3))
    impossible = solved & close & (point.f > before.f + 1e-3)
    done = arrived | impossible | (state.rounds >= _ROUNDS) | (~solved & (state.rounds >= 3))

    estimate = with_values(point.estimate, index, goal)
    final = ProfilePoint(
        point.x,
        xp.where(arrived | impossible, estimate, xp.nan),
        xp.where(done, goal, point.t),
        xp.where(
            impossible,
            xp.inf,
            xp.where(done & ~arrived, xp.nan, point.f + xp.where(done, dot(miss, point.slope), 0.0)),
        ),
        xp.where(solved, point.slope, xp.where(done, before.slope, 0.0)),
        xp.where(arrived | impossible, point.status, Status.NOT_CONVERGED),
        before.evaluations + point.evaluations,
    )
    slow = (abs(miss) > 0.01 * abs(goal - before.t)) & ~(near & (abs(miss * point.slope) < 1e-5))
    give = xp.where(slow, 0.1 * state.give, state.give)
    return _State(final, xp.minimum(give, GIVE * xp.maximum(abs(miss), scale)), state.rounds + 1, done)
