"""The maximiser: a scale-invariant Newton trust-region search in a box, over any `Curvature`.

It minimises f = −ℓ, plus a quadratic penalty on the targets if the task has one. Each step judges the trial by
the ratio of its gain to that predicted, updates the radius, the scaling D and the active bounds, and proposes the
minimum of the quadratic model over ‖Ds‖ ≤ radius, projected into the box. `stopping` says when it ends.

`QUICK` guesses the subproblem's solution and gives up early. `CAREFUL` solves it exactly, and so also leaves
saddles. `MATRIX_FREE` is for an `Operator`.
"""

from functools import partial

from jaxlik.linalg.arrays import EPS, Array, choose, dot, every, namespace, norm, outer, some, total, where_needed
from jaxlik.linalg.curvature import Curvature, Dense, Newton, add_products, as_curvature
from jaxlik.linalg.dense import ROUNDING
from jaxlik.linalg.trust_region import TrustRegion
from jaxlik.searches import steps
from jaxlik.searches.bounds import ActiveSet
from jaxlik.searches.convergence import LONGEST_TAIL_STEP, PERSISTENT, Progress, gain_in_tail
from jaxlik.searches.protocol import Derivatives, Search
from jaxlik.searches.state import Method, Optimum, Penalty, Point, State, Stop, Task
from jaxlik.searches.stopping import decrement_noise, reason_to_stop, report
from jaxlik.searches.tolerances import ROUNDING_IN_COST

__all__ = [
    "CAREFUL",
    "MATRIX_FREE",
    "MOST_EVALUATIONS",
    "QUICK",
    "Optimum",
    "Penalty",
    "State",
    "Stop",
    "Task",
    "observe",
]

MOST_EVALUATIONS = 3000  # enough for NIST's certified regressions
_QUICK = Method(careful=False, most_evaluations=50, most_with_penalty=50, memory=0.9)
_CAREFUL = Method(careful=True, most_evaluations=MOST_EVALUATIONS, most_with_penalty=500, memory=0.9)
# D is also the preconditioner, so it must be current. A ball in many dimensions hardly restrains one coordinate.
_MATRIX_FREE = Method(True, 500, 500, memory=0.0, first_radius=3.0, growth=3.0, longest_move=10.0)

# A gain within this share of the one predicted shows that H has hardly changed, which saves estimating it anew.
_QUADRATIC = 0.1  # test_the_slope_has_its_closed_form_profile
_SLOPE_NOISE = 64 * EPS  # share of |f/x|: test_the_laplace_distribution_with_a_free_scale

# A coordinate of a penalised search is taken to recede, and is frozen, if all of these hold.
# Its variance inflation factor Hⱼⱼ(H⁻¹)ⱼⱼ is lower: test_a_coordinate_that_moves_only_with_another_…
_UNCOUPLED = 1.2
_WEAK = 0.1  # H·x² is lower
_LONG_STEP = 0.01  # its Newton step is outward by a greater share of |x|
_LITTLE_LEFT = 1e-4  # it has less log-likelihood to gain
_NEAR_SADDLE = 0.9, 3  # g/(H·x) is outside this range: test_a_nuisance_spread_leaves_zero_along_a_profile


def _start(task: Task, H: Curvature | None = None) -> State:
    """`H` is any Hessian of the form that the search will be given; by default that is dense."""
    x = task.start
    xp = namespace(x)
    vector, number = xp.zeros_like(x), xp.zeros_like(x[0])
    t, a = None, None
    if task.penalty is not None:
        t = xp.zeros((len(task.index), x.shape[-1]))
        a = t[:, None] + vector
    inverse, products = None, None
    if H is None:
        H = inverse = Dense(outer(vector, vector))
    else:
        H, products = observe(task, x, Derivatives(number, vector, H, t, a)).H, number
    at = Point(x, number + xp.inf, vector, H, t, a, None if t is None else number + xp.inf)
    active = None if task.lower is None else ActiveSet(vector, vector, vector)
    return State(
        x, at, Progress.unstarted(vector), active, inverse, vector,
        number, number, number, number > 0, number, number, products, number,
    )  # fmt: skip


def _step(method: Method, task: Task, state: State, found: Derivatives) -> State:
    xp, box, active = namespace(state.trial, found.f), task.box, state.active
    tried = observe(task, state.trial, found)
    if method.careful:
        tried = _without_slope_noise(tried)
    finite = xp.isfinite(tried.f + total(tried.g + tried.H.checksum))
    first = state.at.f == xp.inf
    ratio = _gain_ratio(state, tried, finite)
    accept = (ratio > steps.ACCEPTED) | (first & finite)
    radius = steps.next_radius(ratio, state.radius, state.length, method.growth)
    at = choose(accept, tried, state.at)
    H, probes = at.H.prepared(lambda: accept & ~(state.progress.steady & (abs(ratio - 1) < _QUADRATIC)))
    at = at._replace(H=H)

    curvature = abs(H.diagonal)
    root, free = xp.sqrt(curvature), xp.ones((len(at.x), 1), bool)
    remembered = xp.where(accept, xp.maximum(method.memory * state.scale, root), state.scale)
    if method.careful:
        remembered = xp.maximum(remembered, _secant_scale(state, tried, finite))
    scale = _positive_scale(task, at, remembered)
    if box is not None and active is not None:
        undefined = box.landed(active, tried.x) & ~finite
        excluded = xp.where(undefined, active.limited, active.excluded)
        active = ActiveSet(box.held(at.x, at.g, curvature, excluded), xp.where(accept, active.limited, 0.0), excluded)
        free, radius = (active.side == 0) & (box.lower < box.upper), xp.where(some(undefined), state.radius, radius)
    resolution = EPS * norm(xp.where(free, root * at.x, 0.0))  # rounding in x, in standard errors

    model = steps.Quadratic(at.g, H, free, TrustRegion(scale, radius, method.careful))
    model, newton, decrement, definite = _newton(method, task, at, model, curvature, first)
    floor = decrement_noise(resolution)
    progress = state.progress.at_next(
        at.x, decrement, newton.step, newton.pivots, curvature, definite, floor, state.full
    )
    progress = choose(accept, progress, state.progress._replace(receded=state.progress.near_limit & finite))

    full = model.region.holds_newton
    new = state._replace(
        at=at, progress=progress, active=active, inverse=newton.inverse, scale=remembered, radius=model.region.radius,
        full=full, shortened=state.shortened + (~full & (progress.linear == 0)), evaluations=state.evaluations + 1,
        products=add_products(state.products, probes, newton.products),
    )  # fmt: skip
    new = _propose(method, task, new, model, newton)
    new = new._replace(length=norm(scale * (new.trial - at.x)))
    stop = reason_to_stop(method, task, new, state.full & accept, resolution)

    no_finite_point, retry = at.f == xp.inf, False
    if box is not None:  # the density may be NaN on a bound where the search starts: try once more, just inside
        retry = (state.evaluations == 0) & some(box.inward(at.x) != 0)
        new = new._replace(trial=xp.where(no_finite_point, box.just_inside(at.x), new.trial))
    return new._replace(stop=xp.where(no_finite_point, xp.where(retry, Stop.RUNNING, Stop.INVALID), stop).astype(float))


def observe(task: Task, x: Array, found: Derivatives) -> Point:
    """Add the penalty, and drop derivatives in fixed coordinates, which need not be finite."""
    xp, f, g, H = namespace(x, found.f), found.f, found.g, as_curvature(found.H)
    if task.penalty is not None:
        f = f + task.penalty.value(found.t)
        for k, (centre, stiffness) in enumerate(zip(*task.penalty[:2])):
            multiplier, gradient = stiffness * (found.t[k] - centre), found.a[k]
            g = g + multiplier * gradient
            H = H.penalised(stiffness, gradient, multiplier, None if found.A is None else found.A[k])
    cost = None if task.penalty is None else found.f
    if task.lower is None:
        return Point(x, f, g, H, found.t, found.a, cost)
    moving = task.lower < task.upper
    a = None if found.a is None else xp.where(moving, found.a, 0.0)
    return Point(x, f, xp.where(moving, g, 0.0), H.masked(moving), found.t, a, cost)


def _without_slope_noise(at: Point) -> Point:
    """Where f is linear in a coordinate, as |x − μ| is, no curvature dwarfs the rounding in a slope of 0. Drop it."""
    xp = namespace(at.f)
    noise = xp.where(at.H.diagonal == 0, _SLOPE_NOISE * abs(at.f) / xp.where(at.x == 0, 1.0, abs(at.x)), 0.0)
    return at._replace(g=xp.where(abs(at.g) < noise, 0.0, at.g))


def _secant_scale(state: State, tried: Point, finite: Array) -> Array:
    """√(Δg/Δx) for a linear coordinate whose slope has changed sign, so that its zigzag does not hold the rest up.

    Needed by test_the_laplace_distribution_with_a_free_scale.
    """
    xp, at, step = namespace(tried.f), state.at, tried.x - state.at.x
    crossed = finite & (at.H.diagonal == 0) & (tried.H.diagonal == 0) & (at.g * step < 0) & (tried.g * step > 0)
    return xp.where(crossed, xp.maximum(xp.sqrt(abs((tried.g - at.g) / step)), 2 * state.scale), 0.0)


def _positive_scale(task: Task, at: Point, remembered: Array) -> Array:
    """D. With no curvature, a unit step is one that gains 1; with no slope either, one that doubles x."""
    xp = namespace(remembered)
    scale = xp.where(remembered > 0, remembered, xp.where(at.g != 0, abs(at.g), 1 / xp.maximum(abs(at.x), 1.0)))
    if task.scale_floor is None:
        return scale
    return xp.maximum(scale, xp.where(task.start == 0, 0.0, task.scale_floor / xp.maximum(abs(task.start), abs(at.x))))


def _gain_ratio(state: State, tried: Point, finite: Array) -> Array:
    xp, at = namespace(tried.f), state.at
    step, noise = tried.x - at.x, ROUNDING_IN_COST * (abs(at.f) + norm(state.scale * at.x))
    trapezoid = -0.5 * dot(at.g + tried.g, step)
    ratio = steps.gain_ratio(at.f - tried.f, trapezoid, state.predicted, noise, state.full | state.approaching)
    return xp.where(finite, ratio, -1.0)


def _newton(
    method: Method, task: Task, at: Point, model: steps.Quadratic, curvature: Array, first: Array
) -> tuple[steps.Quadratic, Newton, Array, Array]:
    """The model, with its radius if this is the `first` point; Newton's step and decrement; whether H is definite."""
    xp, free, scale = namespace(at.g), model.free, model.region.scale
    if task.initial_radius is None:
        slope = norm(xp.where(free, at.g / scale, 0.0))
        initial = method.first_radius * slope
    else:
        initial = task.initial_radius * norm(xp.where(free, scale * at.x, 0.0))
    region = model.region._replace(radius=xp.where(first, xp.maximum(initial, 1.0), model.region.radius))
    newton = at.H.newton(at.g, free, region)
    definite = every(newton.pivots >= -ROUNDING * curvature)
    decrement, length, radius = -dot(at.g, newton.step), norm(scale * newton.step), region.radius
    if task.initial_radius is None:  # trust a first Newton step that is long only because the parameters are correlated
        trusted = first & definite if method.careful else first & definite & (decrement < slope**2)
        radius = xp.where(trusted, xp.maximum(radius, length), radius)
    region = region._replace(radius=radius, holds_newton=definite & (length <= radius))
    return model._replace(region=region), newton, decrement, definite


def _propose(method: Method, task: Task, state: State, model: steps.Quadratic, newton: Newton) -> State:
    """The state with its next trial."""
    xp, at, box, active, full = namespace(newton.step), state.at, task.box, state.active, state.full
    if box is not None and method.careful:
        model = model._replace(region=model.region._replace(inward=box.inward(at.x)))
    if newton.restricted is None:
        step = where_needed(~full, lambda: at.H.subproblem(at.g, model.free, model.region)[0], newton.step)
        gain = model.gain(step)
    else:
        step, gain = newton.restricted
    if box is None or active is None:
        return state._replace(trial=at.x + step, predicted=gain)

    (low, high), progress = box.step_limits(at.x, active), state.progress
    if method.longest_move is not None:
        longest = method.longest_move * xp.maximum(abs(at.x), 1.0)
        low, high = xp.maximum(low, -longest), xp.minimum(high, longest)
    if task.penalty is not None and state.inverse is not None:
        frozen, progress = _frozen(state, state.inverse)
        low, high, full = xp.where(frozen, 0.0, low), xp.where(frozen, 0.0, high), full & ~some(frozen)
    step, gain, products = steps.projected(model, steps.Step(step, gain, state.products), low, high)
    limited = ((step == high) & (high > 0)) * 1.0 - ((step == low) & (low < 0))
    return state._replace(
        trial=box.move(at.x, step),
        predicted=gain,
        full=full & every(limited == 0),
        active=active._replace(limited=limited),
        progress=progress,
        products=products,
    )


def _frozen(state: State, inverse: Curvature) -> tuple[Array, Progress]:
    """The coordinates that recede with next to nothing left to gain, and the progress with their recession noted.

    A profile takes many searches, each from where the last ended. If all moved these further, they
    would soon reach values at which the model is NaN or mere rounding: test_penalised_searches_in_a_row_….
    """
    xp, (x, _, g, H, *_), progress = namespace(state.at.g), state.at, state.progress
    length = xp.minimum(abs(g) / abs(H.diagonal), LONGEST_TAIL_STEP * abs(x))
    step, ratio = xp.sign(x) * length, g / (H.diagonal * x)
    leaving_saddle = (ratio > _NEAR_SADDLE[0]) & (ratio < _NEAR_SADDLE[1])
    weak = ~leaving_saddle & (abs(H.diagonal) * x**2 < _WEAK) & (length > _LONG_STEP * abs(x))
    suspected = (progress.unsteady & (state.evaluations > 1)) | (progress.recession != 0)
    # What a coordinate has left to gain can be read from it alone only if the others do not move with it.
    uncoupled = abs(H.diagonal * inverse.diagonal) < _UNCOUPLED
    frozen = weak & (g * x < 0) & (gain_in_tail(x, g, step) < _LITTLE_LEFT) & suspected & uncoupled
    recession = xp.where(frozen, step, xp.where(progress.linear >= PERSISTENT, progress.recession, 0.0))
    return frozen, progress._replace(recession=recession)


QUICK = Search("quick maximum", 2, _start, partial(_step, _QUICK), report, routine=True)
CAREFUL = Search("careful maximum", 2, _start, partial(_step, _CAREFUL), report, routine=False)
MATRIX_FREE = Search("matrix-free maximum", 2, _start, partial(_step, _MATRIX_FREE), report, routine=False)
