"""Approach a minimum on gradients alone, by BFGS from a known inverse Hessian, to save costly Hessians.

It verifies nothing: a Newton search takes over from where it ends. It gives up at any sign that f is not convex,
since another minimum may then be near, and which one is reached must be left to Newton's method.
"""

from typing import NamedTuple

from jaxlik.linalg.arrays import EPS, Array, choose, dot, every, namespace, total
from jaxlik.linalg.bfgs import InverseBFGS
from jaxlik.searches.protocol import Derivatives, Search

_NEAR = 1e-6  # a decrement from which one Newton step is all that remains
_MOST_EVALUATIONS = 40


class Task(NamedTuple):
    start: Array  # (p, lanes)
    lower: Array
    upper: Array
    inverse: Array  # zero in the coordinates to leave alone
    index: Array = None


class Coasted(NamedTuple):
    x: Array
    arrived: Array


class State(NamedTuple):
    trial: Array
    x: Array  # the best point so far
    f: Array
    g: Array
    curvature: InverseBFGS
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
    accept = xp.isfinite(found.f + total(g)) & (found.f < state.f + 1e-4 * dot(state.g, step) + 8 * EPS * abs(found.f))
    # On a convex function the rise over a step lies between the slopes at its two ends.
    rise, noise = found.f - state.f, 64 * EPS * abs(found.f)
    bent = (state.evaluations > 0) & ((rise < dot(state.g, step) - noise) | (rise > dot(g, step) + noise))
    curvature = state.curvature.updated(step, xp.where(accept, g - state.g, 0.0), accept)
    x, f, g = choose(accept, (state.trial, found.f, g), (state.x, state.f, state.g))
    newton = -curvature.times(g)
    trial = x + xp.where(accept, newton, 0.25 * step)
    inside = every((task.lower <= trial) & (trial <= task.upper))
    arrived = accept & inside & ~bent & (-dot(g, newton) < _NEAR)
    done = arrived | bent | ~inside | (f == xp.inf) | (state.evaluations >= _MOST_EVALUATIONS)
    return State(trial, x, f, g, curvature, state.evaluations + 1, arrived, done)


def _report(_: Task, state: State) -> Coasted:
    return Coasted(namespace(state.x).where(state.arrived, state.trial, state.x), state.arrived)


COAST = Search("coast", 1, _start, _step, _report, routine=False)
