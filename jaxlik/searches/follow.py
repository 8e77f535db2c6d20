"""Reach a point of a profile, or an interval's end, from gradients alone.

The fit's inverse Hessian C is nearly right along a profile. With a = ∇t, V = aᵀCa and m = V⁻¹aᵀCg (the
profile's slope), the step −C(g − am) optimises the nuisance parameters and CaV⁻¹Δ moves the targets by
Δ. For an end, Δ comes from Newton's method on r = √W (after Venzon and Moolgavkar 1988).

This is the fast path. A lane that meets anything unusual reports failure, for a careful search to take over.
"""

from typing import NamedTuple

import numpy as np

from jaxlik.linalg.arrays import Array, diagonal, dot, least, namespace, some, times, total
from jaxlik.linalg.bfgs import InverseBFGS
from jaxlik.linalg.dense import sweep
from jaxlik.searches.protocol import Derivatives, Search
from jaxlik.searches.tolerances import ROUNDING_IN_COST

EXACT = 1e-15  # the tightest tolerance, in units of W
ROUGH_ENOUGH = 1e-7  # the loosest tolerance, in units of W; the last step then leaves far less
_NEAREST, _FARTHEST = 0.2, 4.0  # τ
_LONGEST_STEP = 3.0  # in standard errors
_SETTLED = 1e-6  # the error, in units of W, from which a multiplier's sign is believed
_NO_PUSH = 1e-12  # a gradient against a bound, in log-likelihood for a relative move
_OVER_SHARE, _OVER = 1e-6, 1e-9  # past a bound by more than rounding: of the step, and in standard errors
_SHORT_OF_BOUND = 0.7  # of the way
_BLOCKED = 0.3  # the share of a step that a bound allows, below which it is taken to be active
_MOST_EVALUATIONS = 25


class Ray(NamedTuple):
    """Look for t = goal + τ·direction, with τ ≤ limit, at which r = `quantile`."""

    direction: Array  # (k, lanes), scaled so that τ is about 1
    quantile: Array
    limit: Array


class Task(NamedTuple):
    start: Array  # (p, lanes)
    lower: Array
    upper: Array
    centre: Array  # the fit's maximum
    cost: Array  # f there
    inverse: Array  # C there; zero in the coordinates that it holds
    side: Array  # −1 or +1 for the coordinates that it holds on a bound
    index: Array  # (k, lanes)
    gradient: Array  # (k, p, lanes): a at the centre
    goal: Array  # (k, lanes)
    tolerance: Array
    ray: Ray | None = None


class Reached(NamedTuple):
    x: Array
    f: Array
    slope: Array  # (k, lanes): of f along the profile
    along: Array  # τ
    side: Array  # the task's, or after a failure the sides to hold in another try
    evaluations: Array
    success: Array


class State(NamedTuple):
    trial: Array
    x: Array  # the last point with finite derivatives
    g: Array
    a: Array
    curvature: InverseBFGS
    error: Array
    f: Array  # predicted at the trial, like `slope` and `along`
    slope: Array
    along: Array
    side: Array
    evaluations: Array
    success: Array
    done: Array


def _start(task: Task) -> State:
    x = task.start
    xp = namespace(x)
    vector, number = xp.zeros_like(x), xp.zeros_like(x[0])
    curvature = InverseBFGS(task.inverse if xp is np else task.inverse + number)
    slope = xp.zeros((len(task.index), len(number)))
    return State(
        x, task.centre + vector, vector, task.gradient + vector, curvature,
        number + xp.inf, number, slope, number, task.side + vector, number, number > 0, number > 0,
    )  # fmt: skip


def _step(task: Task, state: State, found: Derivatives) -> State:
    xp, x = namespace(state.trial, found.f), state.trial
    moving = (task.lower < task.upper) & (task.side == 0)
    g, a = xp.where(moving, found.g, 0.0), xp.where(moving, found.a, 0.0)
    finite = xp.isfinite(found.f + total(g) + total(found.t + total(a.swapaxes(0, 1))))
    g, a = xp.where(finite, g, state.g), xp.where(finite, a, state.a)

    change = g - state.g - _combine(a - state.a, state.slope)
    curvature = state.curvature.updated(x - state.x, change, finite)
    descent = curvature.times(g)
    moves = xp.stack([curvature.times(row) for row in a])
    stiffness = _inverse(xp.stack([times(a, move) for move in moves]))
    slope = times(stiffness, times(a, descent))
    descent = descent - _combine(moves, slope)
    decrement = dot(g - _combine(a, slope), descent)
    f = found.f - 0.5 * decrement

    shift, along, miss = task.goal - found.t, state.along, 0.0
    if task.ray is not None:
        r = xp.sqrt(2 * (f - task.cost))
        wanted = (r * (task.ray.quantile - r) - dot(slope, shift)) / dot(slope, task.ray.direction)
        along = xp.minimum(xp.clip(wanted, _NEAREST, _FARTHEST), task.ray.limit)
        shift = shift + along * task.ray.direction
        # Where f is steep a tiny shift is not a tiny error.
        miss = xp.where(along < task.ray.limit, (r - task.ray.quantile) ** 2, 0.0)
    turn = times(stiffness, shift)
    step = _combine(moves, turn) - descent

    error = decrement + xp.maximum(dot(shift, turn), miss)
    noise = (ROUNDING_IN_COST * task.cost) ** 2
    stagnant = (error < ROUGH_ENOUGH) & (error > 0.5 * state.error)
    success = finite & ((error < task.tolerance + noise) | stagnant) & (decrement > -ROUGH_ENOUGH)
    # A coordinate held on a bound must still be pushed against it, once the others have all but settled.
    push = -task.side * (found.g - _combine(found.a, slope))
    loose = (task.side != 0) & ~(push * xp.maximum(abs(x), 1.0) > _NO_PUSH) & finite & (error < _SETTLED)
    sound = ~some(loose) & (f > task.cost - ROUGH_ENOUGH) & xp.isfinite(error)

    # Stop short of a bound that is in the way, but land on one that is the goal.
    edge = xp.clip(x + step, task.lower, task.upper)
    over = abs(x + step - edge) > _OVER_SHARE * abs(step) + _OVER * xp.sqrt(abs(diagonal(task.inverse)))
    share = least(xp.where(over, _SHORT_OF_BOUND * (edge - x) / step, 1.0))
    trial = xp.clip(x + xp.minimum(share, _LONGEST_STEP / xp.sqrt(abs(error))) * step, task.lower, task.upper)
    last = xp.where(finite, x, state.x)
    # A bound that is still in the way after three steps is there to stay.
    blocked = over & finite & (state.evaluations >= 2) & (abs(edge - x) < _BLOCKED * abs(step))
    side = xp.where(blocked, xp.sign(step), xp.where(loose, 0.0, task.side))
    sound = sound & ~some(blocked)
    evaluations = state.evaluations + 1
    return State(
        trial=xp.where(finite & sound, trial, xp.where(blocked, edge, 0.5 * (x + last))),
        x=last,
        g=g,
        a=a,
        curvature=curvature,
        error=xp.where(finite, error, xp.inf),
        f=f + dot(slope + 0.5 * turn, shift),
        slope=xp.where(finite, slope + turn, state.slope),
        along=along,
        side=side,
        evaluations=evaluations,
        success=success & sound,
        done=success | xp.where(finite, ~sound, ~some(abs(x - last) > 0)) | (evaluations >= _MOST_EVALUATIONS),
    )


def _combine(rows: Array, weights: Array) -> Array:
    """Σₖ weights[k] · rows[k]."""
    return rows[0] * weights[0] if len(rows) == 1 else total(rows * weights[:, None])


def _inverse(matrix: Array) -> Array:
    return 1 / matrix if len(matrix) == 1 else sweep(matrix, matrix[0] == matrix[0]).matrix


def _report(task: Task, state: State) -> Reached:
    return Reached(state.trial, state.f, state.slope, state.along, state.side, state.evaluations, state.success)


FOLLOW = Search("follow", 1, _start, _step, _report, routine=True)
