"""Symmetric matrices, one to a lane."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve

from jaxlik.linalg.arrays import SMALL, Array, both, diagonal, identity, namespace, repeat

ROUNDING = 1e-13  # a pivot below this share of its diagonal entry is indistinguishable from zero
_LEAST_PIVOT = 1e-150  # so that the square of its reciprocal is finite
_REFLECTED = 0.1  # the least share of its diagonal entry that takes the place of a negative pivot


class Inverse(NamedTuple):
    """Of the free rows and columns of a matrix; the others are zero."""

    matrix: Array  # (p, p, lanes); where the original is indefinite, of a definite matrix near it
    pivots: Array  # (p, lanes): the D of LDLᵀ, and 1 where not free


def sweep(matrix: Array, free: Array, flat_below: Array = None) -> Inverse:
    """Gauss–Jordan elimination in place (the sweep operator), which is blind to the scale of each row.

    A pivot that is lost in rounding is raised to that level, and a negative one is reflected. With
    `flat_below` (p, lanes), a row whose pivot is no more than that is left out instead.
    """
    xp, size = namespace(matrix, free), len(matrix)
    work = xp.where(both(free), matrix, identity(size))
    scale, positions = abs(diagonal(work)), np.arange(size)[:, None]
    floor = xp.maximum(ROUNDING * scale, _LEAST_PIVOT)

    def eliminate(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        work, pivots = state
        row, here = work[j], positions == j
        pivot = row[j]
        if flat_below is None:
            used = xp.where(pivot < -floor[j], xp.maximum(-pivot, _REFLECTED * scale[j]), xp.maximum(pivot, floor[j]))
        else:
            used = xp.where(pivot > flat_below[j], pivot, xp.inf)
        row = xp.where(here, -1.0, row)
        work = xp.where(here[:, None] | here[None], 0.0, work) - row[:, None] * (row / used)[None]
        return work, xp.where(here, pivot, pivots)

    work, pivots = repeat(size, eliminate, (work, xp.zeros_like(scale)))
    return Inverse(xp.where(both(free), -work, 0.0), pivots)


def invert(matrix: Array, free: Array) -> Inverse:
    """`sweep`, or for a large matrix Cholesky's method, where an indefinite one gets pivots of −∞."""
    xp, size = namespace(matrix, free), len(matrix)
    if size <= SMALL:
        return sweep(matrix, free)
    work = xp.where(both(free), matrix, identity(size))
    scale = xp.maximum(abs(diagonal(work)), _LEAST_PIVOT)
    root = xp.sqrt(scale)
    unit = xp.moveaxis(work / (root[:, None] * root[None]), -1, 0)
    inverse, pivots = _cholesky_inverse(unit) if xp is jnp else map(np.array, zip(*map(_lapack_inverse, unit)))
    inverse = xp.moveaxis(inverse, 0, -1) / (root[:, None] * root[None])
    return Inverse(xp.where(both(free), inverse, 0.0), pivots.T * scale)


def _cholesky_inverse(unit: Array) -> tuple[Array, Array]:
    eye = jnp.eye(unit.shape[-1])
    # Just enough is added to factorise a semi-definite matrix; one refinement takes it out again.
    factor = jnp.linalg.cholesky(unit + ROUNDING * eye)
    definite = jnp.isfinite(factor).all(axis=(1, 2))
    inverse = cho_solve((jnp.where(definite[:, None, None], factor, eye), True), jnp.broadcast_to(eye, unit.shape))
    pivots = jnp.where(definite[:, None], factor.diagonal(axis1=1, axis2=2) ** 2, -jnp.inf)
    return inverse + ROUNDING * inverse @ inverse, pivots


def _lapack_inverse(unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.linalg import lapack

    for ridge in (0.0, ROUNDING):
        factor, failed = lapack.dpotrf(unit + ridge * np.eye(len(unit)) if ridge else unit, lower=True)
        if not failed:
            lower = lapack.dpotri(factor, lower=True)[0]
            return lower + np.tril(lower, -1).T, factor.diagonal() ** 2
    return np.eye(len(unit)), np.full(len(unit), -np.inf)


def eigen(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues (p, lanes) in increasing order, and eigenvectors in the columns of (p, p, lanes)."""
    xp = namespace(matrix)
    values, vectors = xp.linalg.eigh(xp.moveaxis(xp.where(xp.isfinite(matrix), matrix, 0.0), -1, 0))
    return values.T, xp.moveaxis(vectors, 0, -1)
