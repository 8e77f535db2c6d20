"""Where a statistic first reaches its critical value: the one root-finder of every method but the plain profile.

It needs no derivative, and the statistic may be noisy, jump, or fail in places. It steps out until it has
a bracket, and then closes in by secants for as long as they pay, and by bisection when they do not.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.profile.ends import Better
from jaxlik.linalg.arrays import Array, choose
from jaxlik.status import End

_SEARCHING = -1
_ROUNDS = 80


class Reading(NamedTuple):
    """A statistic at one value of a target."""

    z: Array  # on the scale of a standard normal variable; NaN where it could not be computed
    better: Better
    error: Array = np.zeros(1)  # of z, from Monte Carlo or from rounding
    failed: Array = np.zeros(1, int)  # simulated refits that were left out


class Path(NamedTuple):
    """The values origin + side·u, for distances u > 0 up to the `bound`."""

    origin: Array
    side: Array
    bound: Array
    step: Array  # the first distance to try
    z: Array  # at the origin: negative
    resolution: Array = np.zeros(1)  # a bracket this narrow will do, for a noisy statistic


class Crossing(NamedTuple):
    value: Array
    status: Array  # an `End`
    last: Reading  # with the best point, and the most failures, of the whole search

    @property
    def done(self) -> Array:
        return self.status != _SEARCHING


Measure = Callable[..., Reading]


class _State(NamedTuple):
    crossing: Crossing
    goal: Array  # u to try next
    inner: Array  # the farthest u at which z < 0
    outer: Array  # the nearest u at which z ≥ 0 or, if `walled`, at which the statistic failed
    walled: Array
    latest: Array  # (2, lanes): u and z of the last finite reading
    decade: Array  # (2, lanes): the same, where the present decade of u began
    level: Array  # consecutive decades over which z has not risen
    rounds: Array

    @property
    def done(self) -> Array:
        return self.crossing.done


def find_crossing(lanes: Lanes, measure: Measure, inputs: Any, path: Path, known: Better) -> Crossing:
    """The value on each lane's `path` at which `measure(lanes, inputs, value).z` reaches zero."""
    zero = lanes.full(0.0)
    room = path.side * (path.bound - path.origin)
    status = np.where(room > 0, _SEARCHING, End.AT_BOUND)
    status = np.where(np.isnan(room + path.z + path.step), End.FAILED, status)
    crossing = Crossing(np.where(status == End.AT_BOUND, path.bound, np.nan), status, Reading(path.z, known))
    start = np.stack([zero, path.z + zero])
    state = _State(crossing, np.minimum(path.step, 0.9 * room), zero, zero + np.inf, zero > 0, start, start, zero, zero)
    return lanes.iterate(partial(_advance, measure), (inputs, path), state).crossing


def best(a: Better, b: Better) -> Better:
    return choose(b.f < a.f, b, a)


def after(before: Reading, reading: Reading) -> Reading:
    """The `reading`, with the best point and the most failures of the two."""
    return reading._replace(
        better=best(before.better, reading.better), failed=np.maximum(before.failed, reading.failed)
    )


def _advance(measure: Measure, lanes: Lanes, inputs: Any, path: Path, state: _State) -> _State:
    u, room = state.goal, path.side * (path.bound - path.origin)
    t = np.where(u == room, path.bound, path.origin + path.side * u)
    reading, before = measure(lanes, inputs, t), state.crossing.last
    z = lanes.full(reading.z)
    inside = z < 0
    inner, outer = np.where(inside, u, state.inner), np.where(inside, state.outer, u)
    walled = np.where(inside, state.walled, np.isnan(z))
    width, bracketed = outer - inner, outer < np.inf

    ended = inside & ~bracketed & (u >= 10 * state.decade[0])
    level = np.where(ended, np.where(z - state.decade[1] < 1e-3 + 3 * reading.error, state.level + 1, 0), state.level)
    levelled = (level >= 2) & (u > 1e3 * path.step) & (z < -1e-2) & (room == np.inf)
    # A density is often NaN on a bound, which can then only be approached.
    closed = walled & (outer >= (1 - 1e-6) * room)
    exact = abs(z) < np.maximum(1e-8, 0.1 * reading.error)
    narrow = bracketed & (width <= np.maximum(path.resolution, 1e-10 * u + 4 * np.spacing(abs(t))))
    lost = walled & ~closed & (width < 1e-3 * np.maximum(inner, path.step))

    status = np.where(lost | (state.rounds >= _ROUNDS), End.FAILED, _SEARCHING)
    status = np.where(levelled, End.OPEN, status)
    status = np.where((inner == room) | (closed & narrow), End.AT_BOUND, status)
    status = np.where(exact | (narrow & ~walled), End.FOUND, status)
    status = np.where(reading.better.f < np.inf, End.FAILED, status)
    value = np.where(exact, t, path.origin + path.side * 0.5 * (inner + outer))
    value = np.where(status == End.FOUND, value, np.where(status == End.FAILED, np.nan, path.bound))
    last = after(before, reading._replace(z=z))

    stride = u - state.latest[0]
    secant = u - z * stride / (z - state.latest[1])
    pays = (secant > inner) & (secant < outer) & ((abs(z) < 0.5 * abs(state.latest[1])) | (state.rounds < 1))
    middle = np.where((outer > 10 * inner) & (inner > 0), np.sqrt(inner * outer), inner + 0.5 * width)
    onward = np.where(pays, secant, np.fmax(secant, u + 3 * stride))
    onward = np.minimum(onward, np.where(state.rounds < 2, 3.0, 10.0) * u)
    onward = np.where(onward < room, onward, np.where(u >= 0.9 * room, room, 0.9 * room))
    goal = np.where(bracketed, np.where(pays, secant, np.where(closed, inner + 0.9 * width, middle)), onward)
    here = np.stack([u, z])
    latest, decade = np.where(np.isfinite(z), here, state.latest), np.where(ended, here, state.decade)
    return _State(Crossing(value, status, last), goal, inner, outer, walled, latest, decade, level, state.rounds + 1)
