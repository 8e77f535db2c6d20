"""When the maximiser stops and why, and the answer that it then gives."""

from jaxlik.linalg.arrays import Array, dot, every, least, most, namespace, some, times, total
from jaxlik.linalg.dense import ROUNDING
from jaxlik.searches.convergence import PERSISTENT, gain_in_tail
from jaxlik.searches.state import Method, Optimum, State, Stop, Task
from jaxlik.searches.tolerances import ILL_CONDITIONED, NEGLIGIBLE_GAIN, SAME_SUPREMUM

_NO_GAIN = 0.1 * NEGLIGIBLE_GAIN  # log-likelihood: a search that expects less of its step has stalled
_STALLED_AT_MINIMUM = 1e-5  # the decrement up to which a stall is no failure: test_a_decrement_that_stagnates_…
# In units of the rounding in the decrement.
_FAR_BELOW_ROUNDING = 0.01
_NEAR_ROUNDING = 10

_HUGE = 1e60  # |x| that shows f to be unbounded: test_a_cost_given_for_a_log_density_is_noticed
_LONG_SEARCH = 100  # evaluations before it does, since a start may be huge
_MOST_SHORTENED = 10  # steps of a quick search
_SOLVABLE = 10 * ROUNDING  # share of its diagonal entry that each pivot needs for a last Newton step

# Beyond these, rounding in the model may matter.
_EXTREME_SIZE = 1e8  # |x| or its reciprocal
_EXTREME_CURVATURE = 1e10  # H of a tiny coordinate
_EXTREME_PRECISION = 1e13  # H·x²


def decrement_noise(resolution: Array) -> Array:
    """From the rounding in x, in standard errors."""
    return 4 * resolution**2


def reason_to_stop(method: Method, task: Task, state: State, by_newton: Array, resolution: Array) -> Array:
    """A `Stop`. `by_newton` says that a whole Newton step led to the best point."""
    xp, at, progress, approaching = namespace(state.predicted), state.at, state.progress, state.approaching
    decrement, floor = progress.decrement, decrement_noise(resolution)
    # A decrement that has stopped falling may be rounding, or a curved valley: test_a_decrement_that_stagnates_…
    doubted = (progress.stagnant >= PERSISTENT) & some(progress.pivots < ILL_CONDITIONED * abs(at.H.diagonal))
    regular = (progress.converged > 0) & by_newton & ~some(progress.unsteady) & ~doubted

    no_gain = ~approaching & ~(state.predicted > _NO_GAIN + _FAR_BELOW_ROUNDING * floor)
    stalled = ~state.full & (no_gain | every(state.trial == at.x))
    settled = (progress.converged >= PERSISTENT) & ~approaching
    settled = settled | (stalled & (decrement < _STALLED_AT_MINIMUM + _NEAR_ROUNDING * floor))
    receded = progress.receded
    if task.penalty is not None:
        settled = settled | (stalled & some(progress.recession != 0) & (decrement < SAME_SUPREMUM))
        # Only a fit's own maximum is probed afterwards, so elsewhere a recession must have positive curvature.
        receded = receded & every(progress.pivots > 0)
    settled = settled | (receded if task.follow_recession is None else receded & ~task.follow_recession)
    if task.tolerance is not None:
        settled = settled | (state.full & (decrement < task.tolerance))
    if task.enough is not None:
        settled = settled | (at.f < task.enough)

    exact_fit = (resolution > 0.5) & (decrement < _NEAR_ROUNDING * floor)
    unbounded = exact_fit | ((most(abs(at.x)) > _HUGE) & (state.evaluations > _LONG_SEARCH))
    if task.box is not None and state.active is not None:
        unbounded = unbounded | task.box.unbounded_at(at.x, at.g, state.active.excluded)

    exhausted = state.evaluations >= (method.most_evaluations if task.penalty is None else method.most_with_penalty)
    if not method.careful:
        exhausted = exhausted | (state.shortened > _MOST_SHORTENED) | (least(progress.pivots) == -xp.inf)

    stop = xp.where(stalled | exhausted, Stop.GAVE_UP, Stop.RUNNING)
    stop = xp.where(settled, Stop.SUSPECT, stop)
    stop = xp.where(regular, Stop.REGULAR, stop)
    return xp.where(unbounded, Stop.UNBOUNDED, stop)


def report(task: Task, state: State) -> Optimum:
    xp, at, progress, stop = namespace(state.trial), state.at, state.progress, state.stop
    curvature = abs(at.H.diagonal)
    # In a flat direction the Newton step is rounding divided by rounding.
    solvable = every((progress.pivots > _SOLVABLE * curvature) & (progress.recession == 0))
    newton = xp.where((progress.converged > 0) & solvable, progress.newton, 0.0)
    estimate, f, t, side = at.x + newton, at.f, at.t, 0 * newton
    if task.penalty is not None:
        t = t + times(at.a, newton)
        f = at.cost - task.penalty._replace(anchor=at.t).value(t)
    # A recession is credited with its limit: test_a_prediction_after_complete_separation.
    left = total(gain_in_tail(at.x, at.g, progress.recession))
    f = f + 0.5 * dot(at.g, newton) - xp.where((stop == Stop.SUSPECT) & (left > 0) & (left < SAME_SUPREMUM), left, 0.0)
    if task.box is not None and state.active is not None:
        allowed = ~progress.unsteady & (stop <= Stop.SUSPECT)
        estimate, side = task.box.snap(estimate, state.active.side, xp.sqrt(curvature), allowed)
        stop = xp.where((stop == Stop.REGULAR) & some(side != state.active.side), Stop.SUSPECT, stop)

    size = abs(at.x)
    tiny = (size < 1 / _EXTREME_SIZE) & (curvature > _EXTREME_CURVATURE)
    extreme = some(((size > _EXTREME_SIZE) | tiny | (curvature * size**2 > _EXTREME_PRECISION)) & (side == 0))
    H = at.H.array
    return Optimum(
        x=at.x,
        estimate=estimate,
        f=f,
        t=t,
        g=at.g,
        H=H,
        inverse=xp.zeros_like(H) if state.inverse is None else state.inverse.array,
        side=side,
        unsteady=progress.unsteady,
        recession=progress.recession,
        extreme=extreme | (stop > Stop.REGULAR),
        evaluations=state.evaluations if state.products is None else state.evaluations + state.products,
        stop=stop,
    )
