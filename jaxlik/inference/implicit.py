"""Derivatives of answers with respect to data, weights and closures, by the implicit function theorem.

No search is differentiated. Each answer takes the derivative of a short formula that agrees with it
to first order, and that costs nothing unless a gradient is asked for.
"""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxlik.engine.evaluate import Inputs
from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate, spread
from jaxlik.inference.profile.ends import Ends
from jaxlik.inference.profile.hold import ProfilePoint
from jaxlik.inference.profile.quadratic import named_coordinates
from jaxlik.linalg.arrays import Array, both, diagonal, dot, outer, times
from jaxlik.linalg.dense import invert
from jaxlik.searches.bounds import Box
from jaxlik.status import End, Status

_AUGMENTED = 100.0  # times the curvature along a target


@jax.custom_jvp
def _final(value: Array, formula: Array) -> Array:
    return value


@_final.defjvp
def _refuse(*_: Any) -> Any:
    raise NotImplementedError(
        "jaxlik's results can be differentiated once. For second derivatives, take finite differences of the gradient."
    )


@jax.custom_jvp
def _moving_like(value: Array, formula: Array) -> Array:
    return value


@_moving_like.defjvp
def _take_tangent(primals: Any, tangents: Any) -> Any:
    return _final(*primals), tangents[1]


def _attach(value: Array, formula: Array, valid: Array) -> Array:
    """`value`, with the derivative of `formula`; with a NaN derivative where it is not `valid`."""
    return _moving_like(*jnp.broadcast_arrays(value, formula * jnp.where(valid, 1.0, jnp.nan)))


@dataclass(frozen=True)
class _Stage:
    """A formula and the lanes to evaluate it on, without their data. Equal keys compute the same thing."""

    formula: Callable[..., Any]
    key: Any
    lanes: Lanes = field(compare=False)


@functools.partial(jax.jit, static_argnums=0)
def _run_stage(stage: _Stage, data: Any, *inputs: Any) -> Any:
    runner = copy.copy(stage.lanes.runner)
    runner.inputs = data
    return stage.formula(replace(stage.lanes, runner=runner), *inputs)


def _as_one_program(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Under a plain `grad`, JAX would otherwise compile and dispatch each of hundreds of operations on its own."""

    @functools.wraps(formula)
    def staged(lanes: Lanes, *inputs: Any) -> Any:
        runner, bare = lanes.runner, copy.copy(lanes.runner)
        empty = (np.empty((len(lanes), 0)),) * len(runner.sample.arrays)
        bare.inputs, bare.sample = Inputs((), (), ()), replace(runner.sample, arrays=empty)
        functions = runner.functions and runner.functions.program.key_for_gradients
        objective = runner.objective.key, runner.objective.program.key_for_gradients
        key = objective, functions, runner.sample.batched, runner.sample.count
        return _run_stage(_Stage(formula, key, replace(lanes, runner=bare)), runner.inputs, *inputs)

    return staged


def _with_fixed(box: Box, x: Array) -> Array:
    return jnp.where(box.lower == box.upper, box.lower, lax.stop_gradient(x))


@_as_one_program
def live_estimate(lanes: Lanes, box: Box, fit: Estimate) -> Estimate:
    """dx = −C·dg in the free coordinates, and df = ∂f by the envelope theorem."""
    C, point = jnp.asarray(fit.covariance), _with_fixed(box, fit.point)
    free = diagonal(C) > 0
    found = lanes.runner.derivatives(point, lanes.sets, 1)
    moved = point - times(C, jnp.where(free, found.g, 0.0))
    at = fit.point + moved - lax.stop_gradient(moved)
    H = jnp.where(both(box.lower < box.upper), lanes.runner.derivatives(at, lanes.sets, 2).H, 0.0)
    inverse = jnp.where(both(free), -jnp.einsum("ijl,jkl,kml->iml", C, jnp.where(both(free), H, 0.0), C), 0.0)
    return fit._replace(
        x=_attach(fit.x, moved, fit.usable),
        f=_attach(fit.f, found.f, fit.usable),
        H=_attach(fit.H, H, fit.usable),
        inverse=_attach(fit.inverse, inverse, fit.usable),
    )


def live_stderr(fit: Estimate, gradient: Array) -> Array:
    """`spread(...).stderr`. Where that is 0 or NaN it has no derivative, which would spoil all the others."""
    plain = spread(*lax.stop_gradient((fit, gradient))).stderr
    gradient = jnp.where(plain > 0, gradient, 0.0)
    variance = dot(gradient, times(fit.covariance, gradient))
    return jnp.where(plain > 0, jnp.sqrt(jnp.where(plain > 0, variance, 1.0)), plain)


@_as_one_program
def live_ends(lanes: Lanes, box: Box, fit: Estimate, targets: Array, ends: Ends) -> Ends:
    """An end keeps f(end) − f(maximum) constant, so it moves by −d(f − f̂)/slope. `fit` is live."""
    count = len(targets)
    each, fits = lanes.fan_out(count, fit)
    t, gradient = each.targets(fits.x, jnp.tile(targets, len(lanes))[None])
    t, stderr = lanes.fold((t[0], live_stderr(fits, gradient[0])))

    each, (box, top) = lanes.fan_out(2 * count, (box, fit.f))
    x, slope, status = lanes.unfold(
        jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), (ends.x, ends.slope, ends.status))
    )
    x, found = _with_fixed(box, x), status == End.FOUND
    rise = each.runner.derivatives(x, each.sets, 0).f - top
    value = each.targets(x, jnp.tile(jnp.repeat(targets, 2), len(lanes))[None])[0][0]
    value = value - jnp.where(found, rise, 0.0) / jnp.where(found, slope, 1.0)
    value = _attach(ends.value, lanes.fold(value).reshape(ends.value.shape), ends.status != End.FAILED)
    return ends._replace(estimate=t, stderr=stderr, value=value)


@_as_one_program
def live_points(lanes: Lanes, box: Box, index: Array, goals: Array, point: ProfilePoint) -> ProfilePoint:
    """Differentiates the conditions g = aᵀ·slope and t = goal. Arrays are (points, ..., lanes)."""
    each, (box, index) = lanes.fan_out(len(goals), (box, index))
    goal, point = lanes.unfold((goals, point))
    x, valid = _with_fixed(box, point.x), point.status <= Status.DIVERGED
    f, g, H = each.runner.derivatives(x, each.sets, 2)[:3]
    t, a, A = each.runner.targets(x, each.full(index), 2)
    residual = g - jnp.einsum("kpl,kl->pl", a, point.slope)
    if A is not None:
        H = H - jnp.einsum("kpql,kl->pql", A, point.slope)

    H, a = lax.stop_gradient((H, a))
    named = named_coordinates(index, x)
    free = (box.lower < box.upper) & (named | ((point.estimate > box.lower) & (point.estimate < box.upper)))
    # Adding a multiple of aaᵀ changes no constrained step, and makes H definite.
    weights = [_AUGMENTED / dot(row, jnp.where(free, row / abs(diagonal(H)), 0.0)) for row in a]
    C = invert(H + sum(weight * outer(row, row) for weight, row in zip(weights, a)), free).matrix
    moves = jnp.einsum("pql,kql->pkl", C, a)
    stiffness = invert(jnp.einsum("kpl,pml->kml", a, moves), jnp.ones(t.shape, bool)).matrix
    descent = times(C, jnp.where(free, residual, 0.0))
    moved = x - descent + times(moves, times(stiffness, goal - t + times(a, descent)))
    live = point._replace(
        estimate=_attach(point.estimate, moved, valid),
        f=_attach(point.f, f + dot(point.slope, goal - t), valid),
    )
    return lanes.fold(live)
