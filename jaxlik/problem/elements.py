"""From coordinates back to the user's own parameters."""

import jax
import numpy as np

from jaxlik.engine import policy
from jaxlik.engine.cache import compiled
from jaxlik.engine.packing import padded
from jaxlik.inference.fit.estimate import Estimate, coordinate_stderr, spread
from jaxlik.inference.implicit import live_stderr
from jaxlik.linalg.arrays import Array, both, namespace
from jaxlik.parameters.space import Space, split
from jaxlik.precision import float64, is_traced
from jaxlik.problem.angles import nearest_turn
from jaxlik.problem.targets import all_elements
from jaxlik.status import Status


def values(space: Space, x: Array) -> Array:
    """(..., p) → (..., elements)."""
    if not space.constrained:
        return x
    return _map(space, x.reshape(-1, space.size), jacobian=False).reshape(*x.shape[:-1], -1)


def canonical(space: Space, fit: Estimate) -> Estimate:
    """The estimate without what does not change the user's parameters: whole turns, and idle coordinates."""
    if space.circular.any():
        x = nearest_turn(space.circular, fit.x)
        rival = fit.rival and fit.rival._replace(x=nearest_turn(space.circular, fit.rival.x, x))
        fit = fit._replace(x=x, point=nearest_turn(space.circular, fit.point, x), rival=rival)
    return _idle_on_bound(space, fit)


def _idle_on_bound(space: Space, fit: Estimate) -> Estimate:
    """On an edge of a constraint some coordinates move no element, as when a simplex ends in two zeros.

    The likelihood is flat in them, but the maximum is unique in the user's parameters, and on a bound.
    """
    if not space.constrained or not (is_traced(fit.status) or (fit.status == Status.SINGULAR).any()):
        return fit
    xp = namespace(fit.status)
    idle = fit.flat & (_jacobian(space, fit) == 0).all(axis=1).T
    flat, inverse = fit.flat & ~idle, xp.where(both(~idle), fit.inverse, 0.0)
    status = xp.where((fit.status == Status.SINGULAR) & ~flat.any(axis=0), Status.AT_BOUND, fit.status)
    return fit._replace(flat=flat, inverse=inverse, status=status)


def stderr(space: Space, fit: Estimate) -> Array:
    """(elements, lanes)."""
    if not space.constrained:
        return coordinate_stderr(fit)
    with float64():
        gradients = _jacobian(space, fit).transpose(1, 2, 0)
        if is_traced(gradients):
            return jax.vmap(live_stderr, in_axes=(None, 0))(fit, gradients)
        return np.stack([spread(fit, row).stderr for row in gradients])


def covariance(space: Space, fit: Estimate) -> Array:
    """(lanes, elements, elements); NaN in the rows and columns that have no standard error."""
    xp = namespace(fit.x, fit.inverse)
    matrix = xp.moveaxis(fit.covariance, -1, 0)
    if space.constrained:
        jacobian = xp.nan_to_num(_jacobian(space, fit), posinf=0.0, neginf=0.0)
        matrix = jacobian @ matrix @ jacobian.swapaxes(1, 2)
    unknown = xp.isnan(stderr(space, fit)).T
    return xp.where(unknown[:, None] | unknown[:, :, None], xp.nan, matrix)


def information(space: Space, fit: Estimate) -> Array:
    """(lanes, elements, elements). With constraints it is zero across them: J⁺ᵀHJ⁺, J = ∂elements/∂coordinates."""
    xp = namespace(fit.x, fit.H)
    matrix = xp.moveaxis(fit.H, -1, 0)
    if not space.constrained:
        return matrix
    back = xp.linalg.pinv(xp.nan_to_num(_jacobian(space, fit), posinf=0.0, neginf=0.0))
    return back.swapaxes(1, 2) @ matrix @ back


def _jacobian(space: Space, fit: Estimate) -> Array:
    return _map(space, fit.x.T, jacobian=True)


def _map(space: Space, rows: Array, jacobian: bool) -> Array:
    def one(x: Array) -> Array:
        return all_elements(space.params(split(x, space.pieces)))

    many = jax.vmap(jax.jacfwd(one) if jacobian else one)
    if is_traced(rows):
        return many(rows)
    width = 1 if len(rows) == 1 else policy.current().capacity(64 * space.size**2, 1)
    key = "elements", space.shapes, space.constraints, jacobian, width
    parts = [compiled(key, lambda: many, (padded(rows[at : at + width], width),)) for at in range(0, len(rows), width)]
    return np.concatenate(parts)[: len(rows)]
