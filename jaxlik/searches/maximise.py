"""A bounded, scale-invariant Newton trust-region search.

It comes in two strengths that differ only in the step. `QUICK` cuts a Newton step off at the radius
and gives up early; `CAREFUL` solves the trust-region problem exactly, and so also leaves saddles.

A lane may tie targets to springs, ½ k (t − centre)². Whatever k is, the minimum is then exactly a
point of the targets' profile, and the spring's force is the profile's slope there.
"""

from enum import IntEnum
from functools import partial
from typing import NamedTuple

from jaxlik.linalg.arrays import (
    EPS,
    Array,
    both,
    choose,
    diagonal,
    dot,
    every,
    generic_direction,
    least,
    most,
    namespace,
    norm,
    outer,
    some,
    times,
    total,
    where_needed,
)  # fmt: skip
from jaxlik.linalg.dense import ROUNDING, invert
from jaxlik.searches import steps
from jaxlik.searches.bounds import ActiveSet, Box
from jaxlik.searches.convergence import CRAWLING, Progress
from jaxlik.searches.protocol import Derivatives, Search

MOST_EVALUATIONS = 3000  # of a careful search without springs


class Stop(IntEnum):
    RUNNING = 0
    REGULAR = 1  # a strict minimum
    SUSPECT = 2  # nothing more to gain here, but the curvature is tiny or still changing
    UNBOUNDED = 3
    GAVE_UP = 4
    INVALID = 5  # not finite at the start


class Penalty(NamedTuple):
    centre: Array  # (k, lanes)
    stiffness: Array
    anchor: Array = None  # the targets at the start

    def energy(self, t: Array) -> Array:
        """½ k (t − centre)², less its value at the anchor, which may be so large that f would be lost in it."""
        anchor = self.centre if self.anchor is None else self.anchor
        return total(self.stiffness * (t - anchor) * (0.5 * (t + anchor) - self.centre))


class Task(NamedTuple):
    start: Array  # (p, lanes)
    lower: Array = None  # None if there are no bounds at all; a coordinate is fixed where lower == upper
    upper: Array = None
    enough: Array = None  # stop as soon as f is this low
    patient: Array = None  # follow a drift to its end instead of stopping once it gains little
    opening: Array = None  # the first radius as a share of ‖Dx‖; by default it follows the gradient
    caution: Array = None  # the least scaled length of a step that doubles a coordinate
    tolerance: Array = None  # stop as soon as the decrement is this small, with the point unverified
    index: Array = None
    penalty: Penalty | None = None

    @property
    def box(self) -> Box | None:
        return None if self.lower is None else Box(self.lower, self.upper)


class Point(NamedTuple):
    x: Array
    f: Array  # springs included, here and in g and H
    g: Array
    H: Array
    t: Array
    a: Array
    cost: Array  # f without the springs, if there are any


class State(NamedTuple):
    trial: Array
    at: Point  # the best point so far
    progress: Progress
    active: ActiveSet | None
    inverse: Array  # of H, in the free coordinates
    scale: Array  # D, which forgets old curvature slowly
    radius: Array
    length: Array  # of the step to the trial, scaled as the radius is
    predicted: Array  # the gain expected at the trial
    full: Array  # whether the trial is a whole Newton step away
    detours: Array  # steps that the trust region cut short
    evaluations: Array
    stop: Array

    @property
    def done(self) -> Array:
        return self.stop != Stop.RUNNING.value

    @property
    def approaching(self) -> Array:
        """Whether a bound cut the step to the trial short."""
        return self.full & False if self.active is None else some(self.active.limited != 0)


class Optimum(NamedTuple):
    x: Array  # the last point evaluated, a hair inside any bound on which the density is NaN
    estimate: Array  # after one last Newton step, and exactly on its bounds
    f: Array  # at the estimate, springs excluded
    t: Array
    g: Array
    H: Array
    inverse: Array
    side: Array
    unsteady: Array
    recession: Array
    extreme: Array  # whether rounding may matter: the end was not clean, or a coordinate is huge, tiny or sharp
    evaluations: Array
    stop: Array


def _start(task: Task) -> State:
    x = task.start
    xp = namespace(x)
    vector, number = xp.zeros_like(x), xp.zeros_like(x[0])
    t, a = None, None
    if task.penalty is not None:
        t = xp.zeros((len(task.index), x.shape[-1]))
        a = t[:, None] + vector
    at = Point(x, number + xp.inf, vector, outer(vector, vector), t, a, None if t is None else number + xp.inf)
    active = None if task.lower is None else ActiveSet(vector, vector, vector)
    progress = Progress.unstarted(vector)
    return State(x, at, progress, active, at.H, vector, number, number, number, number > 0, number, number, number)


def _step(careful: bool, task: Task, state: State, found: Derivatives) -> State:
    xp, box, active = namespace(state.trial, found.f), task.box, state.active
    tried = _observe(task, state.trial, found)
    if careful:
        tried = _levelled(tried)
    finite = xp.isfinite(tried.f + total(tried.g + total(tried.H)))
    first = state.at.f == xp.inf
    accept, radius = _judge(state, tried, finite)
    accept = accept | (first & finite)
    at = choose(accept, tried, state.at)

    curvature = abs(diagonal(at.H))
    root, free = xp.sqrt(curvature), xp.ones((len(at.x), 1), bool)
    memory = xp.where(accept, xp.maximum(0.9 * state.scale, root), state.scale)
    if careful:
        memory = xp.maximum(memory, _across_kinks(state, tried, finite))
        # Out of a tail with next to no curvature, D jumps by many decades, and the old radius would allow no step.
        radius = xp.maximum(radius, xp.minimum(1e-3 * norm(root * (at.x - state.at.x)), 1.0))
    scale = xp.where(memory > 0, memory, xp.where(at.g != 0, abs(at.g), 1 / xp.maximum(abs(at.x), 1.0)))
    if task.caution is not None:
        scale = xp.maximum(scale, xp.where(task.start == 0, 0.0, task.caution / xp.maximum(abs(task.start), abs(at.x))))
    if box is not None and active is not None:
        crashed = box.landed(active, tried.x) & ~finite
        closed = xp.where(crashed, active.limited, active.closed)
        active = ActiveSet(box.held(at.x, at.g, curvature, closed), xp.where(accept, active.limited, 0.0), closed)
        free, radius = (active.side == 0) & (box.lower < box.upper), xp.where(some(crashed), state.radius, radius)
    resolution = EPS * norm(xp.where(free, root * at.x, 0.0))  # rounding in x, in standard errors

    inverse, pivots = invert(at.H, free)
    newton, definite = -times(inverse, at.g), every(pivots >= -ROUNDING * curvature)
    decrement, floor = -dot(at.g, newton), 4 * resolution**2
    progress = state.progress.at_next(at.x, decrement, newton, pivots, curvature, definite, floor, state.full)
    progress = choose(accept, progress, state.progress._replace(receded=state.progress.fading & finite))

    model = steps.Quadratic(at.g, at.H, scale, radius, 1e-3 * generic_direction(len(at.x)))
    model = model._replace(radius=xp.where(first, _opening(careful, task, at, model, free, newton, definite), radius))
    full = definite & (norm(scale * newton) <= model.radius)
    new = state._replace(
        at=at, progress=progress, active=active, inverse=inverse, scale=memory, radius=model.radius, full=full,
        detours=state.detours + (~full & (progress.slow == 0)), evaluations=state.evaluations + 1,
    )  # fmt: skip
    new = _propose(careful, task, new, model, free, newton)
    new = new._replace(length=norm(scale * (new.trial - at.x)))
    stop = _verdict(careful, task, new, state.full & accept, resolution)

    unborn, hope = at.f == xp.inf, False
    if box is not None:  # the density may be NaN on a bound where the search starts: try once more, just inside
        inside = box.just_inside(at.x)
        hope = (state.evaluations == 0) & some(box.inward(at.x) != 0)
        new = new._replace(trial=xp.where(unborn, inside, new.trial))
    return new._replace(stop=xp.where(unborn, xp.where(hope, Stop.RUNNING, Stop.INVALID), stop).astype(float))


def _observe(task: Task, x: Array, found: Derivatives) -> Point:
    """Add the springs, and drop derivatives in fixed coordinates, which need not be finite."""
    xp, (f, g, H) = namespace(x, found.f), found[:3]
    if task.penalty is not None:
        f = f + task.penalty.energy(found.t)
        for k, (centre, stiffness) in enumerate(zip(*task.penalty[:2])):
            force = stiffness * (found.t[k] - centre)
            g = g + force * found.a[k]
            H = H + outer(stiffness * found.a[k], found.a[k])
            H = H if found.A is None else H + force * found.A[k]
    cost = None if task.penalty is None else found.f
    if task.lower is None:
        return Point(x, f, g, H, found.t, found.a, cost)
    moving = task.lower < task.upper
    a = None if found.a is None else xp.where(moving, found.a, 0.0)
    return Point(x, f, xp.where(moving, g, 0.0), xp.where(both(moving), H, 0.0), found.t, a, cost)


def _levelled(at: Point) -> Point:
    """Where f is straight in a coordinate, as |x − μ| is, no curvature dwarfs the rounding in a slope of 0. Drop it."""
    xp, curvature = namespace(at.f), abs(diagonal(at.H))
    rounding = xp.where(curvature == 0, 64 * EPS * abs(at.f) / xp.where(at.x == 0, 1.0, abs(at.x)), 0.0)
    level = abs(at.g) < rounding
    lost = level[:, None] & (abs(at.H) <= outer(rounding, xp.sqrt(curvature / abs(at.f))))
    return at._replace(g=xp.where(level, 0.0, at.g), H=xp.where(lost | lost.swapaxes(0, 1), 0.0, at.H))


def _across_kinks(state: State, tried: Point, finite: Array) -> Array:
    """A scale for a straight coordinate whose slope has changed sign, so that its zigzag does not hold the rest up."""
    xp, at, step = namespace(tried.f), state.at, tried.x - state.at.x
    crossed = finite & (diagonal(at.H) == 0) & (diagonal(tried.H) == 0) & (at.g * step < 0) & (tried.g * step > 0)
    return xp.where(crossed, xp.maximum(xp.sqrt(abs((tried.g - at.g) / step)), 2 * state.scale), 0.0)


def _judge(state: State, tried: Point, finite: Array) -> tuple[Array, Array]:
    """Whether to accept the trial, and the next radius."""
    xp, at = namespace(tried.f), state.at
    step, noise = tried.x - at.x, 8 * EPS * (abs(at.f) + norm(state.scale * at.x))
    trapezoid = -0.5 * dot(at.g + tried.g, step)
    ratio = steps.judge(at.f - tried.f, trapezoid, state.predicted, noise, state.full | state.approaching)
    ratio = xp.where(finite, ratio, -1.0)
    return ratio > steps.ACCEPTED, steps.next_radius(ratio, state.radius, state.length, growth=2)


def _opening(
    careful: bool, task: Task, at: Point, model: steps.Quadratic, free: Array, newton: Array, definite: Array
) -> Array:
    """The first radius."""
    xp = namespace(at.g)
    if task.opening is not None:
        return xp.maximum(task.opening * norm(xp.where(free, model.scale * at.x, 0.0)), 1.0)
    slope = norm(xp.where(free, at.g / model.scale, 0.0))
    # Trust a Newton step that is long only because the parameters are correlated.
    bold = definite & (careful | (-dot(at.g, newton) < slope**2))
    return xp.maximum(xp.maximum(slope, 1.0), xp.where(bold, norm(model.scale * newton), 0.0))


def _propose(careful: bool, task: Task, state: State, model: steps.Quadratic, free: Array, newton: Array) -> State:
    """The state with its next trial."""
    xp, at, box, active, full = namespace(newton), state.at, task.box, state.active, state.full
    if box is not None and careful:
        model = model._replace(inward=model.inward + box.inward(at.x))

    def solve(model: steps.Quadratic, stopped: Array) -> Array:
        return steps.exact(model, free & ~stopped) if careful else steps.damped(model, free & ~stopped, state.full)

    step = where_needed(~full, lambda: solve(model, ~free), newton)
    if box is None or active is None:
        return state._replace(trial=at.x + step, predicted=model.gain(step))

    (low, high), progress = box.reach(at.x, active.limited, active.closed), state.progress
    if task.penalty is not None:
        fading = (progress.unsteady & (state.evaluations > 1)) | (progress.recession != 0)
        onward = _parked(at)
        # What a coordinate has left to gain can be read from it alone only if the others do not move with it.
        alone = abs(diagonal(at.H) * diagonal(state.inverse)) < 1.2
        parked = (onward != 0) & fading & alone
        low, high, full = xp.where(parked, 0.0, low), xp.where(parked, 0.0, high), full & ~some(parked)
        progress = progress._replace(
            recession=xp.where(parked, onward, xp.where(progress.slow >= 3, progress.recession, 0.0))
        )
    step = steps.inside_box(model, step, low, high, solve)
    limited = ((step == high) & (high > 0)) * 1.0 - ((step == low) & (low < 0))
    return state._replace(
        trial=box.move(at.x, step),
        predicted=model.gain(step),
        full=full & every(limited == 0),
        active=active._replace(limited=limited),
        progress=progress,
    )


def _parked(at: Point) -> Array:
    """The next step of coordinates on their way to infinity with next to nothing left to gain; else 0.

    A profile takes many searches, each from where the last ended. If all pushed these further, they
    would soon reach values at which the model is NaN or mere rounding.
    """
    xp, curvature = namespace(at.g), abs(diagonal(at.H))
    length = xp.minimum(abs(at.g) / curvature, 0.6 * abs(at.x))
    step = xp.sign(at.x) * length
    # One that is leaving a saddle at zero also moves outward for little gain; but there g is about H·x.
    ratio = at.g / (diagonal(at.H) * at.x)
    weak = ~((ratio > 0.9) & (ratio < 3)) & (curvature * at.x**2 < 0.1) & (length > 0.01 * abs(at.x))
    return xp.where(weak & (at.g * at.x < 0) & (_tail(at, step) < 1e-4), step, 0.0)


def _tail(at: Point, step: Array) -> Array:
    """What each coordinate has left to gain, from its Newton step; exact for a tail like e⁻ˣ or x⁻ᵏ."""
    xp = namespace(step)
    return xp.where(step == 0, 0.0, -at.g * step / (1 - xp.clip(step / at.x, 0.0, 0.6)))


def _verdict(careful: bool, task: Task, new: State, by_newton: Array, resolution: Array) -> Array:
    xp, at, progress, approaching = namespace(new.predicted), new.at, new.progress, new.approaching
    decrement, floor = progress.decrement, 4 * resolution**2
    # A decrement that has stopped falling may be rounding, or a crawl along a curved valley.
    doubted = (progress.stagnant >= 3) & some(progress.pivots < CRAWLING * abs(diagonal(at.H)))
    regular = (progress.calm > 0) & by_newton & ~some(progress.unsteady) & ~doubted
    spent = ~approaching & ~(new.predicted > 0.1 * steps.NEGLIGIBLE + 0.01 * floor)
    stalled = ~new.full & (spent | every(new.trial == at.x))
    settled = ((progress.calm >= 3) & ~approaching) | (stalled & (decrement < 1e-5 + 10 * floor))
    if task.penalty is not None:
        settled = settled | (stalled & some(progress.recession != 0) & (decrement < 1e-3))
    # Only a fit's own maximum is probed afterwards, so elsewhere a runaway must have positive curvature.
    receded = progress.receded if task.penalty is None else progress.receded & every(progress.pivots > 0)
    settled = settled | (receded if task.patient is None else receded & ~task.patient)
    if task.tolerance is not None:
        settled = settled | (new.full & (decrement < task.tolerance))
    if task.enough is not None:
        settled = settled | (at.f < task.enough)

    exact_fit = (resolution > 0.5) & (decrement < 10 * floor)
    unbounded = exact_fit | ((most(abs(at.x)) > 1e60) & (new.evaluations > 100))
    if task.box is not None and new.active is not None:
        unbounded = unbounded | task.box.cornered(at.x, at.g, new.active.closed)
    if careful:
        tired = new.evaluations >= (MOST_EVALUATIONS if task.penalty is None else 500)
    else:
        tired = (new.evaluations >= 50) | (new.detours > 10) | (least(progress.pivots) == -xp.inf)

    stop = xp.where(stalled | tired, Stop.GAVE_UP, Stop.RUNNING)
    stop = xp.where(settled, Stop.SUSPECT, stop)
    stop = xp.where(regular, Stop.REGULAR, stop)
    return xp.where(unbounded, Stop.UNBOUNDED, stop)


def _report(task: Task, state: State) -> Optimum:
    xp, at, progress, stop = namespace(state.trial), state.at, state.progress, state.stop
    curvature = abs(diagonal(at.H))
    # In a flat direction the Newton step is rounding divided by rounding.
    sound = every((progress.pivots > 10 * ROUNDING * curvature) & (progress.recession == 0))
    newton = xp.where((progress.calm > 0) & sound, progress.newton, 0.0)
    estimate, f, t, side = at.x + newton, at.f, at.t, 0 * newton
    if task.penalty is not None:
        t = t + times(at.a, newton)
        f = at.cost - task.penalty._replace(anchor=at.t).energy(t)
    left = total(_tail(at, progress.recession))
    f = f + 0.5 * dot(at.g, newton) - xp.where((stop == Stop.SUSPECT) & (left > 0) & (left < 1e-3), left, 0.0)
    if task.box is not None and state.active is not None:
        loose = ~progress.unsteady & (stop <= Stop.SUSPECT)
        estimate, side = task.box.snap(estimate, state.active.side, xp.sqrt(curvature), loose)
        stop = xp.where((stop == Stop.REGULAR) & some(side != state.active.side), Stop.SUSPECT, stop)
    size = abs(at.x)
    extreme = some(((size > 1e8) | ((size < 1e-8) & (curvature > 1e10)) | (curvature * size**2 > 1e13)) & (side == 0))
    extreme = extreme | (stop > Stop.REGULAR)
    return Optimum(
        at.x,
        estimate,
        f,
        t,
        at.g,
        at.H,
        state.inverse,
        side,
        progress.unsteady,
        progress.recession,
        extreme,
        state.evaluations,
        stop,
    )


QUICK = Search("quick maximum", 2, _start, partial(_step, False), _report, routine=True)
CAREFUL = Search("careful maximum", 2, _start, partial(_step, True), _report, routine=False)
