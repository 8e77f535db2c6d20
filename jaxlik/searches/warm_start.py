"""A BFGS warm start: approach a minimum on gradients alone, from a known inverse Hessian, to save costly Hessians.

It verifies nothing: a Newton search takes over from where it ends. It gives up at any sign that f is not convex,
since another minimum may then be near, and which one is reached must be left to Newton's method.
"""

from typing import NamedTuple

from jaxlik.linalg.arrays import EPS, Array, choose, dot, every, namespace, total
from jaxlik.linalg.bfgs import InverseBFGS
from jaxlik.searches.protocol import Derivatives, Search
from jaxlik.searches.steps import ACCEPTED
from jaxlik.searches.tolerances import ROUNDING_IN_COST

_NEAR = 1e-6  # a decrement from which one Newton step is all that remains
_BACKTRACKING = 0.25  # share of a step that fails Armijo's condition
_CONVEXITY_NOISE = 64 * EPS  # share of |f|
_MOST_EVALUATIONS = 40


class Task(NamedTuple):
    start: Array  # (p, lanes)
    lower: Array
    upper: Array
    inverse: Array  # zero in the coordinates to leave alone
    index: Array = None


class WarmStart(NamedTuple):
    x: Array
    arrived: Array


class State(NamedTuple):
    trial: Array
    x: Array  # the best point so far
    f: Array
    g: Array
    inverse: InverseBFGS
    evaluations: Array
    arrived: Array
    done: Array


def _start(task: Task) -> State:
    x = task.start
    number = namespace(x).zeros_like(x[0])
    return State(x, x, number + float("inf"), 0 * x, InverseBFGS(task.inverse), number, number > 0, number > 0)


def _step(task: Task, state: State, found: Derivatives) -> State:
    xp, step = namespace(found.f), state.trial - state.x
    g = xp.where(task.lower < task.upper, found.g, 0.0)
    armijo = state.f + ACCEPTED * dot(state.g, step) + ROUNDING_IN_COST * abs(found.f)
    accept = xp.isfinite(found.f + total(g)) & (found.f < armijo)
    # On a convex function the rise over a step lies between the slopes at its two ends.
    rise, noise = found.f - state.f, _CONVEXITY_NOISE * abs(found.f)
    not_convex = (state.evaluations > 0) & ((rise < dot(state.g, step) - noise) | (rise > dot(g, step) + noise))
    inverse = state.inverse.updated(step, xp.where(accept, g - state.g, 0.0), accept)
    x, f, g = choose(accept, (state.trial, found.f, g), (state.x, state.f, state.g))
    newton = -inverse.times(g)
    trial = x + xp.where(accept, newton, _BACKTRACKING * step)
    inside = every((task.lower <= trial) & (trial <= task.upper))
    arrived = accept & inside & ~not_convex & (-dot(g, newton) < _NEAR)
    done = arrived | not_convex | ~inside | (f == xp.inf) | (state.evaluations >= _MOST_EVALUATIONS)
    return State(trial, x, f, g, inverse, state.evaluations + 1, arrived, done)


def _report(_: Task, state: State) -> WarmStart:
    return WarmStart(namespace(state.x).where(state.arrived, state.trial, state.x), state.arrived)


WARM_START = Search("BFGS warm start", 1, _start, _step, _report, routine=False)
