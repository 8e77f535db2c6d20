"""Fits with too many parameters for a dense Hessian, from Hessian-vector products alone.

In such an `Estimate`, `H` and `inverse` have one row each: about the diagonal of the Hessian (0 where a
coordinate is not free), and a random vector along which the likelihood is level (0 if there is none).
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import DENSE_AT_MOST, Estimate, Spread, spread, too_large
from jaxlik.linalg import conjugate
from jaxlik.linalg.arrays import Array, choose, dot, some, total
from jaxlik.linalg.dense import invert
from jaxlik.objective.likelihood import Objective
from jaxlik.searches import truncated
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import Optimum, Stop, Task
from jaxlik.status import Status

_SADDLES = 5
_MOST_NUMBERS = 2**25  # searches × parameters, held at once


def climb_without_matrix(lanes: Lanes, task: Task) -> Optimum:
    """The careful search's counterpart."""
    runner = lanes.runner
    objective, functions = runner.objective, runner.functions if task.penalty is not None else None

    def search(consts: Any, start: Array, arrays: Any, task: Task, target_consts: Any) -> Optimum:
        def targets(x: Array) -> Array:
            return x[task.index] if functions is None else functions.derivatives(target_consts, x, task.index, 0)[0]

        def stretch(x: Array) -> Array:
            return 0.0 if task.penalty is None else task.penalty.energy(targets(x))

        def slope(x: Array) -> tuple[Array, Array]:
            (f, g, _), (more, force) = objective.derivatives(consts, x, arrays, 1), jax.value_and_grad(stretch)(x)
            return f + more, g + force

        sizes = [math.prod(shape) for shape in objective.program.pieces]
        tolerance = 1e-16 if task.penalty is None else 1e-9
        found = truncated.minimise(slope, start, Box(task.lower, task.upper), sizes, tolerance)
        t = None if task.penalty is None else targets(found.estimate)
        return found._replace(f=found.f - stretch(found.estimate), t=t)

    name, consts = ("truncated", functions and runner.functions_key), runner.inputs.target_consts if functions else ()
    return runner.map(name, search, task.start, task._replace(start=None), lanes.sets, consts)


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
        curvatures = (vectors * jax.lax.map(product, vectors)).sum(axis=1) / lengths
        return null, lengths[0], curvatures[0], solution.direction / jnp.sqrt(lengths[1]), curvatures[1]

    null, length, curvature, way, bend = lanes.runner.map("curvature", check, found.x, found.H[0], lanes.sets)
    settled, unseen = found.stop <= Stop.SUSPECT, ~(length < 1e-6)
    saddle, ridge = settled & (bend < -1e-6), unseen & (abs(curvature) < 1e-8)
    null = xp.where(ridge, null, 0.0)
    flat = found.unsteady | (ridge & (abs(null) * xp.sqrt(found.H[0]) > 1e-6))

    status = xp.where(some(found.side != 0), Status.AT_BOUND, Status.OK)
    status = xp.where(some(flat), Status.SINGULAR, status)
    recession = xp.where(flat, found.recession, 0.0)
    status = xp.where(some(recession != 0), Status.DIVERGED, status)
    status = xp.where(~settled | saddle | (unseen & ~ridge), Status.NOT_CONVERGED, status)
    status = xp.where(found.stop == Stop.UNBOUNDED, Status.DIVERGED, status)
    status = xp.where(found.stop == Stop.INVALID, Status.INVALID, status)
    x, f = choose(status == Status.INVALID, (xp.nan, xp.nan), (found.estimate, found.f))
    f = xp.where(found.stop == Stop.UNBOUNDED, -xp.inf, f)
    evaluations = before.fit.evaluations + found.evaluations
    fit = Estimate(x, found.x, f, found.g, found.H, null[None], found.side, flat, recession, status, evaluations)
    aside = xp.clip(found.x + xp.where(saddle, way, 0.0), box.lower, box.upper)
    return _Attempt(fit, aside, before.rounds + 1, ~saddle | (before.rounds >= _SADDLES))


def covariance_times(lanes: Lanes, fit: Estimate, vector: Array) -> Array:
    """H⁻¹·vector in the free coordinates; NaN if conjugate gradients do not converge."""
    objective = lanes.runner.objective

    def solve(consts: Any, x: Array, arrays: Any, columns: Any, _: Any) -> Array:
        diagonal, vector = columns
        found = conjugate.solve(_product(objective, consts, x, arrays), vector * (diagonal > 0), diagonal, 1e-7)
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
    found = Spread.of(fit, gradient, xp.sqrt(variance), slack, tolerance=1e-5)
    return found._replace(deviation=xp.nan_to_num(found.deviation))


def ready_for(lanes: Lanes, box: Box, fit: Estimate, searches: int) -> Estimate:
    """With a dense Hessian if so many searches repay it: each costs some 200 products without one."""
    size = len(fit.x)
    worthwhile = 200 * searches > size and size <= DENSE_AT_MOST and not lanes.runner.traced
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
    _, order, rank, _ = lapack.dpstrf(H[np.ix_(at, at)] / np.outer(root, root), tol=1e-8)
    dependent[at[order[rank:] - 1]] = True
    return dependent


def _product(objective: Objective, consts: Any, x: Array, arrays: Any) -> conjugate.Product:
    return jax.linearize(lambda x: objective.derivatives(consts, x, arrays, 1)[1], x)[1]
