"""Fits with too many parameters for a dense Hessian, from Hessian-vector products alone.

In such an `Estimate`, `H` and `inverse` have one row each: about the diagonal of the Hessian (0 where a
coordinate is not free), and a random vector along which the likelihood is level (0 if there is none).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.classify import status_of
from jaxlik.inference.fit.estimate import DENSE_AT_MOST, Estimate, Spread, spread, too_large
from jaxlik.linalg import conjugate
from jaxlik.linalg.arrays import Array, Tree, choose, dot, some, total
from jaxlik.linalg.curvature import NULL_CURVATURE, Operator
from jaxlik.linalg.dense import invert
from jaxlik.objective.likelihood import Objective
from jaxlik.searches.bounds import Box
from jaxlik.searches.convergence import PERSISTENT
from jaxlik.searches.maximise import MATRIX_FREE, Optimum, State, Stop, Task, observe
from jaxlik.searches.protocol import Derivatives
from jaxlik.searches.tolerances import CONVERGED
from jaxlik.status import Status

# A start this near a bound, with this little slope, may be a saddle: test_a_nuisance_spread_leaves_zero_along_a_profile
_NEAR_BOUND = 1e-6  # share of max(|x|, 1)
_NO_SLOPE = 1e-4  # log-likelihood over that length

# Lengths and curvatures are measured against the diagonal of H.
_NULL_SQUARED = 1e-6  # the squared length of a null vector; a true one has about 1
_NULL_PART = 1e-6  # the length in one coordinate, for that to be on the ridge
_RIDGE = 1e-8  # the curvature along a ridge, or its pivot
_SADDLE = 1e-6  # the negative curvature at a saddle
_MOST_SADDLES = 5

_COVARIANCE_TOLERANCE = 1e-7  # relative residual
_IDENTIFIED = 1e-5  # standard errors that a quantity may move along a random null vector
_PRODUCTS_PER_SEARCH = 200
_MOST_NUMBERS = 2**25  # searches × parameters, held at once


def climb_without_matrix(lanes: Lanes, task: Task) -> Optimum:
    """The maximiser over an `Operator`. `H` in the result is one row: about its diagonal, with 0 for
    the coordinates that are fixed, held, or `unsteady` because they recede or have next to no curvature."""
    runner = lanes.runner
    objective, functions = runner.objective, runner.functions if task.penalty is not None else None
    sizes = tuple(math.prod(shape) for shape in objective.program.pieces)

    def search(consts: Any, start: Array, arrays: Any, task: Task, target_consts: Any) -> Optimum:
        def cost(x: Array) -> tuple[Array, Array]:
            return objective.derivatives(consts, x, arrays, 1)[:2]

        def targets(x: Array) -> Array:
            return x[task.index] if functions is None else functions.derivatives(target_consts, x, task.index, 0)[0]

        return _minimise(cost, targets, sizes, task._replace(start=start))

    name, consts = ("climb", functions and runner.functions_key), runner.inputs.target_consts if functions else ()
    return runner.map(name, search, task.start, task._replace(start=None), lanes.sets, consts)


def _minimise(cost: Callable, targets: Callable, sizes: tuple[int, ...], task: Task) -> Optimum:
    """`cost` gives f and g. Arrays here have no axis for lanes; the maximiser's have one of length 1."""
    penalty: Any = task.penalty

    def linearise(at: Array) -> conjugate.Product:
        """The Hessian of the Lagrangian, with the multipliers that the penalty has at this point."""

        def gradient(x: Array) -> Array:
            if penalty is None:
                return cost(x)[1]
            return cost(x)[1] + jax.vjp(targets, x)[1](penalty.stiffness * (targets(at) - penalty.centre))[0]

        return jax.linearize(gradient, at)[1]

    # Nothing will probe a recession, so follow it to its end. `_attempt` checks the curvature, so it need not settle.
    task = _with_lane(task._replace(follow_recession=True, tolerance=CONVERGED))

    def advance(state: State) -> State:
        x = state.trial[:, 0]
        f, g = _with_lane(cost(x))
        t, a = (None, None) if penalty is None else _with_lane((targets(x), jax.jacrev(targets)(x)))
        found = Derivatives(f, g, Operator(linearise, sizes, state.trial, cast(Operator, state.at.H).estimate), t, a)
        inside = _off_level_bounds(task, state.trial, found)
        restart = (state.evaluations == 0) & some(inside != state.trial) & jnp.isfinite(f + total(g))
        new = MATRIX_FREE.step(task, state, found._replace(f=jnp.where(restart, jnp.nan, f)))
        return new._replace(trial=jnp.where(restart, inside, new.trial), stop=jnp.where(restart, 0.0, new.stop))

    state = MATRIX_FREE.start(task, Operator(linearise, sizes, task.start, jnp.ones_like(task.start)))
    state = lax.while_loop(lambda state: ~state.done[0], advance, state)
    return jax.tree.map(lambda array: array[..., 0], _report(task, state))


def _off_level_bounds(task: Task, x: Array, found: Derivatives) -> Array:
    """Conjugate gradients see no saddle where the slope is 0, as it is at a spread of 0. So start a little inside."""
    level = abs(observe(task, x, found).g) * jnp.maximum(abs(x), 1.0) < _NO_SLOPE
    return jnp.where(level, Box(task.lower, task.upper).just_inside(x, _NEAR_BOUND), x)


def _with_lane(tree: Tree) -> Tree:
    return jax.tree.map(lambda array: jnp.asarray(array)[..., None], tree)


def _report(task: Task, state: State) -> Optimum:
    found = MATRIX_FREE.report(task, state)
    x, diagonal, free = found.x, found.H[0], (task.lower < task.upper) & (found.side == 0)
    null = free & (diagonal * jnp.maximum(abs(x), 1.0) ** 2 < NULL_CURVATURE)
    # Curvature that is exactly 0 was never there; curvature that has vanished belongs to a recession.
    recession = jnp.where(null & (diagonal > 0) & (found.g * x < 0), jnp.sign(x), found.recession)
    # Along a combination none need vanish: test_separation_along_a_combination_diverges_…
    flat = null | (free & (recession != 0) & (state.progress.linear >= PERSISTENT))
    H, extreme = jnp.where(free & ~flat, found.H, 0.0), found.extreme & (found.stop != Stop.SUSPECT)
    return found._replace(H=H, unsteady=flat, recession=recession, extreme=extreme)


class _Attempt(NamedTuple):
    fit: Estimate
    start: Array
    rounds: Array
    done: Array


def maximum_without_matrix(lanes: Lanes, box: Box, start: Array) -> Estimate:
    start, zero = lanes.full(start), lanes.full(0.0)
    blank = Estimate(start, start, zero, start, start[None], start[None], start, start > 0, start, lanes.full(0), zero)
    return lanes.iterate(_attempt, (box,), _Attempt(blank, start, zero, zero > 0)).fit


def _attempt(lanes: Lanes, box: Box, before: _Attempt) -> _Attempt:
    """Search, then check the curvature in every direction at once, with a random vector."""
    xp, objective = lanes.xp, lanes.runner.objective
    found = climb_without_matrix(lanes, Task(before.start, *box))

    def check(consts: Any, x: Array, arrays: Any, diagonal: Array, _: Any) -> tuple[Array, ...]:
        product = _product(objective, consts, x, arrays)
        null, solution = conjugate.null_vector(product, diagonal)
        vectors = jnp.stack([null, solution.direction])
        lengths = vectors**2 @ diagonal
        curvatures = (vectors * lax.map(product, vectors)).sum(axis=1) / lengths
        return null, lengths[0], curvatures[0], solution.direction / jnp.sqrt(lengths[1]), curvatures[1]

    null, length, curvature, way, bend = lanes.runner.map("curvature", check, found.x, found.H[0], lanes.sets)
    settled, unseen = found.stop <= Stop.SUSPECT, ~(length < _NULL_SQUARED)
    saddle, ridge = settled & (bend < -_SADDLE), unseen & (abs(curvature) < _RIDGE)
    null = xp.where(ridge, null, 0.0)
    flat = found.unsteady | (ridge & (abs(null) * xp.sqrt(found.H[0]) > _NULL_PART))

    recession = xp.where(flat, found.recession, 0.0)
    unverified = settled & (saddle | (unseen & ~ridge))
    status = status_of(xp.where(unverified, Stop.GAVE_UP, found.stop), found.side, flat, recession)
    x, f = choose(status == Status.INVALID, (xp.nan, xp.nan), (found.estimate, found.f))
    f = xp.where(found.stop == Stop.UNBOUNDED, -xp.inf, f)
    evaluations = before.fit.evaluations + found.evaluations
    fit = Estimate(x, found.x, f, found.g, found.H, null[None], found.side, flat, recession, status, evaluations)
    aside = xp.clip(found.x + xp.where(saddle, way, 0.0), box.lower, box.upper)
    return _Attempt(fit, aside, before.rounds + 1, ~saddle | (before.rounds >= _MOST_SADDLES))


def covariance_times(lanes: Lanes, fit: Estimate, vector: Array) -> Array:
    """H⁻¹·vector in the free coordinates; NaN if conjugate gradients do not converge."""
    objective = lanes.runner.objective

    def solve(consts: Any, x: Array, arrays: Any, columns: Any, _: Any) -> Array:
        diagonal, vector = columns
        product = _product(objective, consts, x, arrays)
        found = conjugate.solve(product, vector * (diagonal > 0), diagonal, _COVARIANCE_TOLERANCE)
        return jnp.where(found.converged, found.x, jnp.nan)

    return lanes.runner.map("covariance", solve, fit.point, (fit.H[0], vector), lanes.sets)


def spread_in(lanes: Lanes, fit: Estimate, gradient: Array, variance: Array = None) -> Spread:
    """`spread`, for a fit of any size. A `variance` that is known saves solving for it."""
    if fit.dense:
        return spread(fit, gradient)
    xp, weak = lanes.xp, fit.flat & (fit.H[0] == 0)
    if variance is None:
        variance = dot(lanes.full(gradient), covariance_times(lanes, fit, gradient))
    slack = abs(total(gradient * fit.inverse[0])) + total(weak * abs(gradient) * xp.maximum(abs(fit.x), 1.0))
    found = Spread.of(fit, gradient, xp.sqrt(variance), slack, _IDENTIFIED)
    return found._replace(deviation=xp.nan_to_num(found.deviation))


def ready_for(lanes: Lanes, box: Box, fit: Estimate, searches: int) -> Estimate:
    """With a dense Hessian if so many searches repay it, at one product for each of its columns."""
    size = len(fit.x)
    worthwhile = _PRODUCTS_PER_SEARCH * searches > size and size <= DENSE_AT_MOST and not lanes.runner.traced
    return densified(lanes, box, fit) if worthwhile or size * searches > _MOST_NUMBERS else fit


def densified(lanes: Lanes, box: Box, fit: Estimate) -> Estimate:
    """The same estimate with its whole Hessian and covariance, if those fit in memory."""
    size = len(fit.x)
    if fit.dense:
        return fit
    if size > DENSE_AT_MOST or lanes.runner.traced:
        raise too_large(size)
    moving = lanes.full(box.lower < box.upper)
    H = lanes.runner.derivatives(lanes.full(fit.point), lanes.sets, 2, wide=False).H
    H = np.where(moving[:, None] & moving[None], H, 0.0)
    free, flat = fit.H[0] > 0, fit.flat & (fit.H[0] == 0)
    # Pivoting picks out one coordinate for each ridge, to stand for it.
    for lane in np.flatnonzero(some(fit.inverse[0] != 0)):
        flat[:, lane] |= _dependent(H[..., lane], free[:, lane])
    inverse = invert(H, free & ~flat).matrix
    for lane in np.flatnonzero(some(flat)):
        (at,) = np.nonzero(flat[:, lane])
        ridges = (np.arange(size)[:, None] == at) - inverse[..., lane] @ H[:, at, lane]
        inverse[:, at, lane] = ridges * np.maximum(abs(fit.x[at, lane]), 1.0)
    return fit._replace(H=H, inverse=inverse, flat=flat)


def _dependent(H: np.ndarray, free: np.ndarray) -> np.ndarray:
    from scipy.linalg import lapack

    (at,), dependent = np.nonzero(free), np.zeros(len(H), bool)
    root = np.sqrt(H[at, at])
    _, order, rank, _ = lapack.dpstrf(H[np.ix_(at, at)] / np.outer(root, root), tol=_RIDGE)
    dependent[at[order[rank:] - 1]] = True
    return dependent


def _product(objective: Objective, consts: Any, x: Array, arrays: Any) -> conjugate.Product:
    return jax.linearize(lambda x: objective.derivatives(consts, x, arrays, 1)[1], x)[1]
