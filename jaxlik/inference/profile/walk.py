"""The careful search for an interval's end: step out along the profile, bracket the crossing, close in.

Positions u are the target times the side, so that they grow outward. r = √W, and the end is where r = `quantile`.
"""

from typing import NamedTuple

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.maximum import careful
from jaxlik.inference.profile.springs import GIVE, ProfilePoint, pull, target_range
from jaxlik.linalg.arrays import Array, choose, namespace, pick, some
from jaxlik.searches.bounds import Box
from jaxlik.status import End, Status

BETTER = 4  # in place of an `End`: the search met a better maximum
_SEARCHING = -1
_ROUNDS = 70
_INWARD = 0.1  # of the box's width, or of a coordinate's size if that is less
_NO_GAIN = 1e-6  # relative change in a target


class Course(NamedTuple):
    index: Array  # the target
    side: Array  # −1 for a lower end, +1 for an upper
    quantile: Array
    cost: Array  # f at the maximum
    beaten_below: Array
    noise: Array


class Ending(NamedTuple):
    value: Array
    status: Array
    x: Array  # at the end, or the last point inside, or the better maximum
    f: Array
    slope: Array  # of f with respect to the target, at the end
    evaluations: Array


class _Aim(NamedTuple):
    """The next pull."""

    goal: Array  # u
    give: Array  # ∞ lets go
    slope: Array  # of f, outward, expected at the goal


class _Bracket(NamedTuple):
    inner: ProfilePoint  # the farthest point known to be inside
    outer: Array  # u of the nearest point known to be outside, or of a place where the search failed
    crossed: Array  # whether any point is known to be outside
    hint: Array  # where Newton's method from the outer point put the end, until that has been tried


class _Trend(NamedTuple):
    """The evidence that W never reaches the threshold."""

    gain: Array  # the rise in W over the last step outward
    level: Array  # consecutive decades over which W has been levelling off
    flattened: Array  # whether W has all but stopped rising
    stuck: Array  # consecutive pulls that did not move the target


class _State(NamedTuple):
    aim: _Aim
    bracket: _Bracket
    trend: _Trend
    failures: Array
    rounds: Array
    ending: Ending

    @property
    def done(self) -> Array:
        return self.ending.status != _SEARCHING


class _Reading(NamedTuple):
    """What one pull found, and the positions to measure it against."""

    point: ProfilePoint
    u: Array
    origin: Array
    before: Array  # u of the inner point from which it started
    room: Array  # u of the target's bound
    W: Array
    spare: Array  # the critical value, less W
    gain: Array  # in W, since `before`
    slope: Array  # of f, outward
    newton: Array  # the end by Newton's method on r; ∞ if that says nothing
    blur: Array  # the uncertainty of W
    solved: Array
    released: Array
    inside: Array
    moved: Array

    @property
    def failed(self) -> Array:
        return ~self.solved & ~(self.inside & self.moved)


def walk(lanes: Lanes, box: Box, course: Course, start: ProfilePoint, step: Array, outer: Array) -> Ending:
    """From a point inside the region, with a first `step`, and the distance to a point outside or ∞."""
    lanes, xp = careful(lanes), lanes.xp
    origin, zero = start.t[0], lanes.full(0.0)
    low, high = target_range(box, course.index)
    bound = xp.where(course.side > 0, high, low)
    room, origin = course.side * (bound - origin), course.side * origin
    step = xp.minimum(step, 0.9 * xp.minimum(room, outer))
    state = _State(
        _Aim(origin + step, GIVE * step, zero),
        _Bracket(start, origin + outer, outer < xp.inf, zero + xp.inf),
        _Trend(zero, zero, zero > 0, zero),
        failures=zero,
        rounds=zero,
        ending=Ending(bound, xp.where(room > 0, _SEARCHING, End.AT_BOUND), start.x, start.f, zero, zero),
    )
    return lanes.iterate(_advance, (box, course, origin, bound), state).ending


def _advance(lanes: Lanes, box: Box, course: Course, origin: Array, bound: Array, state: _State) -> _State:
    side, (goal, give, slope) = course.side, state.aim
    pulled = (side * goal)[None], give[None], (side * slope)[None]
    inner = state.bracket.inner
    cornered = (course.index >= len(inner.x)) & some((inner.estimate == box.lower) | (inner.estimate == box.upper))
    start = (
        inner.x if lanes.runner.functions is None else lanes.only(cornered, _uncornered, (box, course, inner), inner.x)
    )
    point = pull(lanes, box, course.index[None], start, *pulled)
    seen = _read(course, state, point, origin, side * bound)
    bracket = _narrow(state, seen)
    trend, levelled = _follow_trend(state, seen, bracket)
    # The last Newton step leaves the square of this.
    tolerance = 1e-6 if lanes.runner.small or lanes.runner.traced else 1e-4
    ending = _conclude(course, state, seen, bracket, trend, levelled, tolerance)
    aim = _next_aim(course, state, seen, bracket)
    bracket = bracket._replace(hint=lanes.xp.where(aim.goal == bracket.hint, lanes.xp.inf, bracket.hint))
    return _State(aim, bracket, trend, state.failures + seen.failed, state.rounds + 1, ending)


def _uncornered(lanes: Lanes, box: Box, course: Course, point: ProfilePoint) -> Array:
    """A start off the bounds at which a function has no slope and yet goes further inside, as a radius does at 0.

    No pull on the function, however strong, would leave such a bound.
    """
    xp, x, index = lanes.xp, point.estimate, course.index[None]
    inward = (x == box.lower) * 1.0 - (x == box.upper)
    step = inward * _INWARD * xp.minimum(box.upper - box.lower, xp.maximum(abs(x), 1.0))
    (t,), (gradient,) = lanes.targets(x, index)
    moved = point.x + xp.where(gradient == 0, step, 0.0)
    gain = course.side * (lanes.targets(moved, index)[0][0] - t)
    return xp.where(gain > _NO_GAIN * abs(t), moved, point.x)


def _read(course: Course, state: _State, point: ProfilePoint, origin: Array, room: Array) -> _Reading:
    xp, side, inner = namespace(point.f), course.side, state.bracket.inner
    u, before, slope = side * point.t[0], side * inner.t[0], side * point.slope[0]
    W, solved = 2 * (point.f - course.cost), point.status <= Status.DIVERGED
    r, spare = xp.sqrt(xp.maximum(W, 0.0)), course.quantile**2 - W
    return _Reading(
        point, u, origin, before, room, W, spare,
        gain=W - 2 * (inner.f - course.cost),
        slope=slope,
        newton=xp.where(
 solved & (slope > 0) & (r > 5e-4 * course.quantile), u + (course.quantile - r) * r / slope, xp.inf),
        blur=4 * course.noise + xp.where(point.status == Status.DIVERGED, 1e-4, 0.0),
        solved=solved,
        released=state.aim.give == xp.inf,
        inside=(spare > 0) & (u > before),  # an unsolved point only overstates W, so it can still prove this
        moved=u - before > 1e-5 * (state.aim.goal - before),
    )  # fmt: skip


def _narrow(state: _State, seen: _Reading) -> _Bracket:
    xp, (inner, outer, crossed, hint) = namespace(seen.u), state.bracket
    outside = seen.solved & (seen.spare <= 0)
    closer = outside & (seen.u > seen.before) & (seen.u < outer)
    outer, hint = xp.where(closer, seen.u, outer), xp.where(closer, seen.newton, hint)
    outer = xp.where(seen.failed & ~seen.released, xp.minimum(state.aim.goal, outer), outer)
    outer = xp.where(outer > xp.where(seen.inside, seen.u, seen.before), outer, xp.inf)
    return _Bracket(choose(seen.inside, seen.point, inner), outer, crossed | outside, hint)


def _follow_trend(state: _State, seen: _Reading, bracket: _Bracket) -> tuple[_Trend, Array]:
    """Also whether it is enough to call the end open."""
    xp, old, gain = namespace(seen.u), state.trend, abs(seen.gain)
    out, unbracketed = seen.u - seen.origin, bracket.outer == xp.inf
    decade = (out > 5 * (seen.before - seen.origin)) | (seen.room - seen.u < 0.2 * (seen.room - seen.before))
    levelling = seen.inside & seen.moved & decade & unbracketed
    levelling = levelling & (gain <= xp.maximum(0.7 * abs(old.gain), 1e-8 + seen.blur))
    # Gains that shrink steadily are better evidence than none at all.
    level = xp.where(levelling, old.level + xp.where(gain < 0.3 * abs(old.gain), 1.5, 1.0), 0.0)
    # Along an exponential valley it is a nuisance parameter that covers the decades, and would soon overflow.
    exploded = some(abs(seen.point.x) > 1e3 * xp.maximum(abs(state.bracket.inner.x), 1e3))
    exploded = exploded & seen.inside & ~bracket.crossed & (gain < 1e-2)
    level = xp.where(exploded, old.level + 1.5, xp.where(seen.failed, old.level, level))
    levelled = (level >= 4) & (gain < 1e-3) & (3 * gain < seen.spare)

    # Where the model turns to rounding or NaN, what was seen before must do.
    flat = (seen.W > 1e-5) & (2 * abs(seen.slope) * out < 0.03 * xp.minimum(seen.W, seen.spare))
    flat = flat & seen.moved & (seen.u - seen.before > 1e-3 * out)  # over a tiny step the spring's force is rounding
    flat = flat | (level >= 2) | (old.flattened & (gain < 5e-3))
    flattened = xp.where(seen.inside & seen.solved, flat, old.flattened)
    levelled = levelled | (seen.failed & flattened & ~bracket.crossed)

    idle = seen.solved & ~seen.moved & (seen.gain < 1e-5 + seen.blur) & (seen.spare > 0) & unbracketed & ~seen.released
    trend = _Trend(xp.where(seen.inside, seen.gain, old.gain), level, flattened, xp.where(idle, old.stuck + 1, 0.0))
    return trend, levelled


def _conclude(
    course: Course, state: _State, seen: _Reading, bracket: _Bracket, trend: _Trend, levelled: Array, tolerance: float
) -> Ending:
    xp, point, bound = namespace(seen.u), seen.point, course.side * seen.room
    plain = course.index < len(point.x)
    on_bound = plain & seen.solved & (seen.spare > 0) & (pick(point.estimate, course.index) == bound)
    out_of_range = ~plain & ((trend.stuck >= 3) | ((state.trend.stuck >= 2) & ~seen.solved & ~seen.moved))
    miss = abs(xp.sqrt(seen.W) - course.quantile)
    found = (seen.newton < xp.inf) & (miss < tolerance + seen.blur) & (course.noise < 1e-2)

    status = xp.where((state.rounds >= _ROUNDS) | (state.failures + seen.failed > 8), End.FAILED, _SEARCHING)
    status = xp.where(levelled, xp.where(seen.room < xp.inf, End.AT_BOUND, End.OPEN), status)
    status = xp.where(on_bound | out_of_range, End.AT_BOUND, status)
    status = xp.where(found, End.FOUND, status)
    status = xp.where((point.f < course.beaten_below) & xp.isfinite(point.f), BETTER, status)
    value = xp.where(found, course.side * seen.newton, xp.where(out_of_range, bracket.inner.t[0], bound))
    value = xp.where(status >= End.FAILED, xp.nan, value)
    last = choose(found | (status == BETTER), point, bracket.inner)
    return Ending(value, status, last.x, last.f, last.slope[0], state.ending.evaluations + point.evaluations)


def _next_aim(course: Course, state: _State, seen: _Reading, bracket: _Bracket) -> _Aim:
    """Newton's method on r where it stays in the bracket; else step out geometrically, or bisect."""
    xp, origin, outer, slope = namespace(seen.u), seen.origin, bracket.outer, seen.slope
    near, bracketed = course.side * bracket.inner.t[0], outer < xp.inf
    newton = xp.minimum(seen.newton, _exponential_end(seen, course.side * state.bracket.inner.slope[0]))
    outward = near + xp.minimum(xp.where(state.rounds < 3, 1.0, 9.0) * (near - origin), 0.9 * (seen.room - near))
    middle = origin + xp.sqrt((near - origin) * (outer - origin))
    middle = xp.where((outer - origin > 10 * (near - origin)) & (near > origin), middle, 0.5 * (near + outer))
    middle = xp.where((newton >= outer) & (bracket.hint > near) & (bracket.hint < outer), bracket.hint, middle)
    # Newton's method points just behind the inner point when that is all but the end.
    middle = xp.where((newton <= near) & (newton > 1.1 * near - 0.1 * outer), 0.99 * near + 0.01 * outer, middle)
    # A search that failed from afar may succeed from close by.
    retry = ~bracket.crossed & (state.failures < 3) & seen.inside & (newton >= outer)
    beyond = xp.minimum(1.5 * outer - 0.5 * near, 0.5 * (outer + seen.room))
    middle = xp.where(retry & (outer - near < 0.2 * (outer - origin)), beyond, middle)
    trusted = (newton > near) & (newton < outer) & ((state.rounds < 12) | (state.rounds % 2 == 0))
    goal = xp.where(bracketed, middle, outward)
    goal = xp.where(trusted, xp.where(bracketed, newton, xp.minimum(newton, outward)), goal)

    lagging = (seen.spare > 0) & ~bracketed & ~seen.released & seen.solved
    lagging = lagging & (seen.u - seen.before < 0.5 * (state.aim.goal - seen.before))
    goal = xp.where(lagging, state.aim.goal, goal)
    local = xp.minimum(xp.minimum(1 / abs(slope), goal - origin), (xp.minimum(seen.room, outer) - near) * 30)
    give = GIVE * xp.where(lagging, state.aim.give, xp.maximum(goal - near, xp.where(seen.solved, local, 0.0)))
    # Next to the end, a spring much stiffer than this would lose its force, and so the slope, in rounding.
    give = xp.where(seen.solved & (abs(seen.spare) < 1e-2) & (slope > 0), xp.maximum(give, 1e-6 / slope), give)
    # Going downhill means another hill: let go, to see how high it is.
    downhill = seen.solved & seen.inside & ~seen.released & (slope * (seen.u - origin) < -1e-3)
    expected = xp.where(seen.solved & ~lagging & (abs((goal - seen.u) * slope) < 1), slope, 0.0)
    return _Aim(goal, xp.where(downhill, xp.inf, give), expected)


def _exponential_end(seen: _Reading, slope_before: Array) -> Array:
    """The end if the slope goes on growing by the same factor, as it does on the way back from a runaway; else ∞."""
    xp = namespace(seen.u)
    rate = xp.log(seen.slope / slope_before) / (seen.u - seen.before)
    step = xp.log1p(0.5 * rate * seen.spare / seen.slope) / rate
    steep = seen.solved & seen.inside & (slope_before > 0) & (seen.slope > 10 * slope_before) & (seen.gain > 1e-6)
    return xp.where(steep & (step > 0), seen.u + step, xp.inf)
