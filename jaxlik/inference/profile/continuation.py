"""The careful search for one end of an interval: the root-finder over `hold`, each point from the last one inside."""

from typing import NamedTuple

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.fit.extrapolation import NOISY
from jaxlik.inference.profile.hold import Aim, ProfilePoint, approach
from jaxlik.inference.profile.quadratic import target_range
from jaxlik.linalg.arrays import Array, choose, pick, some
from jaxlik.searches import root
from jaxlik.searches.bounds import Box
from jaxlik.status import End, Status

MOST_NOISE = 1e-2  # in f at the maximum, for any end to be found
_TOLERANCE = 1e-6  # in √W; the last Newton step leaves its square
_JUMP = 1e-2  # in √W: a bracket that closes with this much left is no crossing
_LEAST_BLUR, _LIMIT_BLUR = 1e-8, 1e-4  # the uncertainty of W; and where it is a limit that cannot be reached
_RESOLUTION = 1e-10  # of a function's value: a shorter step would be lost in its rounding; test_a_saturated_target
_NEAR_ENOUGH = 0.2  # of the step
_PAST_BOUND = 0.1  # of the step: how far beyond a bound to aim, so as to land on it
_OVERFLOWING = 1e20  # a nuisance parameter that has grown so large along a level profile will soon overflow
_MOST_FAILURES = 9


class Course(NamedTuple):
    index: Array  # the target
    side: Array  # −1 for a lower end, +1 for an upper
    quantile: Array  # √W at the end
    interior: Array  # (p, lanes): `Estimate.interior`
    cost: Array  # f at the maximum
    beaten_below: Array
    noise: Array

    @classmethod
    def of(cls, box: Box, fit: Estimate, index: Array, side: Array, quantile: Array) -> "Course":
        return cls(index, side, quantile, fit.interior(box), fit.f, fit.beaten_below, fit.noise)

    @property
    def threshold(self) -> Array:
        """f at the end."""
        return self.cost + 0.5 * self.quantile**2


class Ending(NamedTuple):
    value: Array
    status: Array
    x: Array  # at the end, or the last point inside, or a point that beats the maximum
    f: Array
    slope: Array  # of f with respect to the target, at the end
    evaluations: Array


class _State(NamedTuple):
    search: root.State
    inner: ProfilePoint  # the farthest point inside
    ending: Ending

    @property
    def done(self) -> Array:
        return self.ending.status != root.SEARCHING


def follow_to_end(lanes: Lanes, box: Box, course: Course, start: ProfilePoint, step: Array, outer: Array) -> Ending:
    """From a point inside the region, with a first `step`, and the distance to a point outside or ∞."""
    xp, (origin,), zero = lanes.xp, start.t, lanes.full(0.0)
    bound = xp.where(course.side > 0, *target_range(box, course.index)[::-1])
    step = xp.where(course.index < len(start.x), step, xp.maximum(step, _RESOLUTION * abs(origin)))
    z = _statistic(lanes, course, start.f) - course.quantile
    path = root.Path(course.side * origin, course.side * bound, step, z, zero, course.side * origin + outer)
    search = root.start(path)
    ending = Ending(xp.where(search.status == End.FAILED, xp.nan, bound), search.status, start.x, start.f, zero, zero)
    return lanes.iterate(_advance, (box, course, path), _State(search, start, ending)).ending


def _statistic(lanes: Lanes, course: Course, f: Array) -> Array:
    return lanes.xp.sqrt(lanes.xp.maximum(2 * (f - course.cost), 0.0))


def _advance(lanes: Lanes, box: Box, course: Course, path: root.Path, state: _State) -> _State:
    xp, side, inner, trial = lanes.xp, course.side, state.inner, state.search.trial
    stride, slope = trial - state.search.inner.u, side * inner.slope[0]
    bound, goal = side * path.bound, side * (trial + xp.where(trial >= path.bound, _PAST_BOUND * stride, 0.0))
    # Over a short step the scale is that of the profile, or the multiplier would be lost in rounding.
    scale = xp.minimum(1 / abs(slope), xp.minimum(trial - path.origin, xp.maximum(path.bound - trial, stride)))
    aim = Aim(
        course.index[None], goal[None], scale[None], course.interior, _NEAR_ENOUGH * stride[None], course.threshold
    )
    start = inner._replace(slope=xp.where(inner.solved & (abs(slope * stride) < 1), inner.slope, 0.0))
    point, arrived, infeasible, stuck = approach(lanes, box, aim, start)

    on_bound = (course.index < len(point.x)) & (pick(point.estimate, course.index) == bound)
    u, r = xp.where(on_bound, path.bound, side * point.t[0]), _statistic(lanes, course, point.f)
    # A search that did not converge only overstates W, so it can still prove a point to be inside.
    inside = (r < course.quantile) & (u > state.search.inner.u + _NEAR_ENOUGH * stride)
    # But its rise proves nothing, so after a level stretch it marks the end of what can be computed.
    read = arrived | (inside & ~(state.search.level & (point.f > inner.f + NOISY)))
    slope = xp.where(arrived & ~on_bound, side * point.slope[0] / r, xp.nan)
    value = root.Value(xp.where(read, u, trial), xp.where(read, r - course.quantile, xp.nan), slope)
    approached = (point.x != point.estimate) & ((point.estimate == box.lower) | (point.estimate == box.upper))
    limiting = (point.status >= Status.DIVERGED) | some(approached)
    blur = _LEAST_BLUR + 4 * course.noise + xp.where(limiting, _LIMIT_BLUR, 0.0)
    error = xp.sqrt(r**2 + blur) - r
    tolerance = xp.where(arrived, _TOLERANCE + 2 * error, 0.0)
    exhausted = inside | (point.f == xp.inf) | some(abs(inner.x) > _OVERFLOWING)
    search = root.step(path, state.search, value, xp.where(arrived, error, xp.inf), tolerance, exhausted=exhausted)

    beaten, at_edge = (point.f < course.beaten_below), (infeasible | stuck) & (r < course.quantile)
    edge = point.t[0]
    if lanes.has_functions:
        exact = lanes.targets(point.estimate, course.index[None], order=0)[0][0]
        edge = side * xp.fmax(side * exact, side * edge)
    at_edge = at_edge & (side * edge >= path.origin - abs(path.origin) * _TOLERANCE)  # else it has crossed a pole
    found = search.status == End.FOUND
    doubtful = found & ~((abs(value.z) < _JUMP) & (course.noise < MOST_NOISE))
    status = xp.where(~search.done & (search.failures >= _MOST_FAILURES), End.FAILED, search.status)
    status = xp.where(beaten | doubtful, End.FAILED, xp.where(at_edge, End.AT_BOUND, status))
    end = xp.where(at_edge, edge, xp.where(found, side * search.root, bound))
    inner = choose(search.inner.u > state.search.inner.u, point, inner)
    last = choose(found | beaten | at_edge, point, inner)
    evaluations = state.ending.evaluations + point.evaluations
    ending = Ending(xp.where(status == End.FAILED, xp.nan, end), status, last.x, last.f, last.slope[0], evaluations)
    return _State(search, inner, ending)
