"""Where a statistic z(u), negative at the origin, first reaches zero: every end of every interval is found by this.

It steps out geometrically until it has a bracket. It then takes Newton's step where a slope is given and a secant's
where not, for as long as they stay inside and halve |z|, and bisects when they do not. The statistic may be noisy, may
jump, and may fail in places.

The one rule for an end that is never reached: z is *level* over a stretch if it rises, per decade of distance, by a
small share of what it lacks, and no faster than before. It must stay level over three decades, or until it can no
longer be computed. The distance is stretched so that a bound is infinitely far, and so the rule also finds the limit
at a bound where z is NaN.
"""

from typing import NamedTuple

import numpy as np

from jaxlik.linalg.arrays import EPS, Array, choose, namespace
from jaxlik.status import End

SEARCHING = -1  # in place of an `End`

# Stepping out. Each is a factor on the distance.
_FIRST_GROWTH, _GROWTH, _LEVEL_GROWTH = 2.0, 4.0, 10.0
_FIRST_READINGS = 3  # that grow by the least factor, since most ends are near
_TOWARDS_BOUND = 0.9  # of the way that is left

# The rule for an open end; test_root.py has a case for each.
_LEVEL_RISE = 0.02  # in a decade, as a share of |z|
_DYING = 0.3  # or this share, if it is also at most this share of the rise before, so that the sum to come is small
_SHORTEST_STRETCH = 1.9  # a factor; over less, the error of z would hide its rise
_LEVEL_SPAN = 1e3  # the factor over which z must be level, which must also end this many `Path.size`s out
_FAR_ENOUGH = 3.0  # `Path.size`s out; a failure nearer than this may be the edge of the support
_ERRORS = 3.0  # a rise within so many of its errors is none
_CONFIRMED = 2  # failures, since one may only have started from too far away

# Closing in.
_WIDE = 10.0  # a bracket whose ends differ by this factor is bisected in log u
_STALE = 0.13  # share of its first width at which the outer end of a doubtful bracket is read again
_NARROW = 1e-10  # relative width at which the statistic is taken to jump
_LOST = 1e-3  # relative width at which a bracket that ends in a failure is given up
_MOST_READINGS, _MOST_REREADINGS = 120, 3


class Path(NamedTuple):
    """Positions u grow outward. They are values and not distances, which would lose an end that is close to 0."""

    origin: Array
    bound: Array  # or ∞
    step: Array  # the first distance to try
    z: Array  # at the origin
    resolution: Array = np.zeros(1)  # a bracket this narrow will do
    outer: Array = np.full(1, np.inf)  # a position at which z is known to be positive

    @property
    def size(self) -> Array:
        return namespace(self.origin, self.step).maximum(abs(self.origin), self.step)

    def stretched(self, u: Array) -> Array:
        """The distance to u, over the share of the way to the bound that is left."""
        left = (self.bound - u) / (self.bound - self.origin)
        return (u - self.origin) / namespace(left).where(self.bound < np.inf, left, 1.0)


class Value(NamedTuple):
    """The statistic at one position, which need only be near the one asked for."""

    u: Array
    z: Array  # NaN if it failed
    slope: Array  # dz/du, or NaN


class _Trend(NamedTuple):
    """Distances are `stretched`."""

    at: Array  # where the last stretch ended
    z: Array
    rate: Array  # the rise per decade over it
    since: Array  # where the level stretches began, or ∞


class State(NamedTuple):
    trial: Array
    inner: Value  # the farthest with z < 0
    outer: Value  # the nearest with z ≥ 0, or that failed
    latest: Value  # the last that did not fail
    trend: _Trend
    width: Array  # of the bracket, when its outer end was read
    bisected: Array
    readings: Array
    failures: Array
    rereadings: Array
    root: Array  # the position, once `FOUND`
    status: Array

    @property
    def level(self) -> Array:
        return self.trend.since < np.inf

    @property
    def done(self) -> Array:
        return self.status != SEARCHING


def start(path: Path) -> State:
    xp = namespace(*path)
    room = path.bound - path.origin
    zero = xp.zeros_like(room + path.step + path.z)
    nan, inf = zero + xp.nan, zero + xp.inf
    status = xp.where(room > 0, SEARCHING, End.AT_BOUND)
    status = xp.where(xp.isnan(room + path.step + path.z), End.FAILED, status)
    origin, outer = Value(zero + path.origin, zero + path.z, nan), Value(zero + path.outer, inf, nan)
    trial = origin.u + xp.minimum(path.step, _TOWARDS_BOUND * xp.minimum(room, path.outer - path.origin))
    trend = _Trend(zero, origin.z, inf, inf)
    return State(trial, origin, outer, origin, trend, outer.u - origin.u, zero == 0, zero, zero, zero, nan, status)


def step(path: Path, state: State, value: Value, error: Array, tolerance: Array, exhausted: Array = False) -> State:
    """`error` is that of z, or ∞ if z is only an upper limit. Within `tolerance` of zero, z is zero.

    `exhausted` marks a failure for want of precision or of iterations, which is no edge of the support.
    """
    xp = namespace(value.z, state.trial)
    failed, ahead = xp.isnan(value.z), value.u > state.inner.u
    inside, outside = (value.z < 0) & ahead, ~(value.z < 0) & ahead & (value.u <= state.outer.u)
    inner, outer = choose(inside, value, state.inner), choose(outside, value, state.outer)
    outer = outer._replace(u=xp.where(outer.u > inner.u, outer.u, xp.inf))
    new = state._replace(
        inner=inner,
        outer=outer,
        latest=choose(xp.isfinite(value.z), value, state.latest),
        trend=choose(inside, _extended(path, state.trend, inner, error), state.trend),
        width=xp.where(outside, outer.u - inner.u, state.width),
        readings=state.readings + 1,
        failures=state.failures + failed,
    )
    return _concluded(path, _with_trial(path, state, new), value, tolerance, exhausted & failed)


def _extended(path: Path, trend: _Trend, inner: Value, error: Array) -> _Trend:
    xp, at = namespace(inner.u, trend.at), path.stretched(inner.u)
    rate = xp.maximum(inner.z - trend.z - _ERRORS * error, 0.0) / xp.log10(at / trend.at)
    dying = (rate < -_DYING * inner.z) & (rate < _DYING * trend.rate) & (trend.rate < xp.inf)
    level = (dying | (rate < -_LEVEL_RISE * inner.z)) & (rate <= trend.rate) & (trend.at > 0)
    rate = xp.where(trend.at > 0, rate, xp.inf)
    longer = _Trend(at, inner.z, rate, xp.where(level, xp.minimum(trend.since, trend.at), xp.inf))
    return choose((at > _SHORTEST_STRETCH * trend.at) & (error < xp.inf), longer, trend)


def _with_trial(path: Path, old: State, new: State) -> State:
    xp, inner, outer, latest = namespace(new.trial, new.inner.u), new.inner, new.outer, new.latest
    nearer = choose(abs(outer.z) < abs(inner.z), outer, inner)
    secant = latest.u - latest.z * (latest.u - old.latest.u) / (latest.z - old.latest.z)
    guess = xp.where(nearer.slope > 0, nearer.u - nearer.z / nearer.slope, secant)
    converging = old.bisected | (abs(latest.z) < 0.5 * xp.fmin(abs(old.inner.z), abs(old.outer.z)))
    trusted = (inner.u < guess) & (guess < outer.u) & converging

    growth = xp.where(new.readings < _FIRST_READINGS, _FIRST_GROWTH, _GROWTH)
    growth = xp.where(new.level, _LEVEL_GROWTH, growth)
    farthest = path.origin + growth * (xp.where(inner.u > path.origin, inner.u, old.trial) - path.origin)
    # Where steps do not halve |z|, the statistic is bending away, and they would creep.
    onward = xp.where(trusted, guess, xp.fmax(guess, inner.u + _GROWTH * (inner.u - old.inner.u)))
    onward = xp.minimum(xp.where(guess > inner.u, onward, xp.inf), farthest)
    short = path.origin + _TOWARDS_BOUND * (path.bound - path.origin)
    onward = xp.where(onward < path.bound, onward, xp.where(old.trial >= short, path.bound, short))

    width, middle = outer.u - inner.u, _middle(path, inner.u, outer.u)
    middle = xp.where(
        _closed(path, outer) | (new.level & (outer.u == path.bound)), inner.u + _TOWARDS_BOUND * width, middle
    )
    # A reading that comes from a search may have failed, or left its branch, only because it began far away.
    stale = (width < _STALE * new.width) & (inner.slope * width < -0.5 * inner.z) & ~_closed(path, outer)
    stale = stale & (new.rereadings < _MOST_REREADINGS)
    bracketed = outer.u < xp.inf
    return new._replace(
        trial=xp.where(stale, outer.u, xp.where(bracketed, xp.where(trusted, guess, middle), onward)),
        outer=outer._replace(u=xp.where(stale, xp.inf, outer.u), z=xp.where(stale | ~bracketed, xp.inf, outer.z)),
        bisected=bracketed & ~trusted,
        rereadings=new.rereadings + stale,
    )


def _middle(path: Path, a: Array, b: Array) -> Array:
    """Geometric if the two differ by decades in their distance from the origin, or from zero; else arithmetic."""
    xp, middle = namespace(a, b), 0.5 * (a + b)
    for centre in (0.0, path.origin):
        ratio = (b - centre) / (a - centre)
        wide = (ratio > 0) & (ratio < xp.inf) & (abs(xp.log(ratio)) > np.log(_WIDE))
        middle = xp.where(wide, centre + (a - centre) * xp.sqrt(ratio), middle)
    return middle


def _closed(path: Path, outer: Value) -> Array:
    """Whether the statistic is not finite on the bound itself, as a density often is not."""
    return ~(outer.z < np.inf) & (outer.u == path.bound) & (path.bound < np.inf)


def _concluded(path: Path, state: State, value: Value, tolerance: Array, exhausted: Array) -> State:
    xp, inner, outer, trend = namespace(value.z, state.trial), state.inner, state.outer, state.trend
    width, closed = outer.u - inner.u, _closed(path, outer)
    broken = closed | xp.isnan(outer.z)
    distance = inner.u - path.origin
    nearest = xp.where(closed, distance, xp.minimum(distance, xp.maximum(abs(inner.u), _NARROW**2 * distance)))
    narrow = width <= xp.maximum(path.resolution, _NARROW * nearest + 4 * EPS * abs(inner.u))
    lost = broken & ~closed & (width < _LOST * xp.maximum(distance, path.step))
    long_enough = (trend.at >= _LEVEL_SPAN * xp.maximum(trend.since, path.size)) & (broken | (outer.u >= path.bound))
    cut_short = broken & (state.failures >= _CONFIRMED) & (trend.at >= _FAR_ENOUGH * path.size)
    cut_short = cut_short | (exhausted & (trend.at >= abs(path.origin)))
    never = state.level & (long_enough | cut_short)
    exact = abs(value.z) < tolerance

    status = xp.where(lost | (state.readings >= _MOST_READINGS), End.FAILED, SEARCHING)
    status = xp.where(never, xp.where(path.bound < xp.inf, End.AT_BOUND, End.OPEN), status)
    status = xp.where((inner.u >= path.bound) | (closed & narrow), End.AT_BOUND, status)
    status = xp.where(exact | (narrow & ~broken), End.FOUND, status)
    correction = -value.z / value.slope
    correction = xp.where(abs(correction) < _LOST * (value.u - path.origin), correction, 0.0)
    root = xp.where(exact, xp.minimum(value.u + correction, path.bound), inner.u + 0.5 * width)
    return state._replace(root=root, status=status)
