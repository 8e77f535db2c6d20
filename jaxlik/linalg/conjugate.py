"""Conjugate gradients on a Hessian known only through its products, for one lane of very many parameters."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxlik.linalg.arrays import Array

Product = Callable[[Array], Array]

_MOST_PRODUCTS = 3000
_PROBED_SINGLY = 16  # coordinates; those of larger pieces share random probes
_PROBES = 3  # of such a piece
_NOT_POSITIVE = 1e-15  # curvature along a direction, as a share of the preconditioner's
_SOLVED = 1e-22  # squared residual of a trust-region step, in standard errors: far below any decrement that matters
_NULL_TOLERANCE = 1e-11  # relative residual, which must be below the least eigenvalue that counts as positive
_HASH = 40503, 2654435761, 2246822519  # odd multipliers with well mixed bits
_HASH_SHIFTS = 15, 31


class Solution(NamedTuple):
    x: Array
    direction: Array  # the last one tried
    gain: Array  # b·x − ½ x·Hx
    converged: Array
    products: Array


class _Iterate(NamedTuple):
    x: Array
    residual: Array
    direction: Array
    size: Array  # of the residual: rᵀD⁻¹r
    gain: Array
    stopped: Array  # by the radius, or by curvature that is not positive
    products: Array


def solve(product: Product, b: Array, diagonal: Array, tolerance: Array, radius: Array = np.inf) -> Solution:
    """Hx = b to a relative residual of `tolerance`, or as far as xᵀDx = radius².

    After Steihaug (1983, SIAM J. Numer. Anal. 20, 626).
    `diagonal` is the preconditioner D; coordinates in which it is 0 stay 0.
    """
    scaling = jnp.where(diagonal > 0, 1 / diagonal, 0.0)
    start = b @ (scaling * b)
    goal = jnp.maximum(tolerance**2 * start, jnp.where(radius < np.inf, _SOLVED, 0.0))

    def step(state: _Iterate) -> _Iterate:
        x, residual, direction, size, gain, _, products = state
        image = product(direction)
        curvature, length = direction @ image, direction @ (diagonal * direction)
        along, spare = x @ (diagonal * direction), radius**2 - x @ (diagonal * x)
        to_edge = (jnp.sqrt(along**2 + length * spare) - along) / length
        stopped = ~(curvature > _NOT_POSITIVE * length) | (size / curvature > to_edge)
        share = jnp.where(stopped, jnp.where(radius < np.inf, to_edge, 0.0), size / curvature)
        residual = jnp.where(diagonal > 0, residual - share * image, 0.0)
        new_size = residual @ (scaling * residual)
        onward = jnp.where(stopped, direction, scaling * residual + new_size / size * direction)
        gain = gain + share * (size - 0.5 * share * curvature)
        return _Iterate(x + share * direction, residual, onward, new_size, gain, stopped, products + 1)

    def running(state: _Iterate) -> Array:
        return ~state.stopped & (state.size > goal) & (state.products < _MOST_PRODUCTS)

    last = lax.while_loop(running, step, _Iterate(jnp.zeros_like(b), b, scaling * b, start, 0.0, False, 0.0))
    return Solution(last.x, last.direction, last.gain, ~last.stopped & (last.size <= goal), last.products)


def estimate_diagonal(product: Product, before: Array, sizes: Sequence[int], wanted: Array) -> tuple[Array, Array]:
    """A positive stand-in for diag H, better than `before` if that is `wanted`, and the products that it took.

    Each piece of the parameters is probed on its own with random signs, which is exact where its block
    of H is diagonal, as for one effect per unit. Elsewhere repeated calls equilibrate the rows of H.
    """
    groups, singly = [], 0
    for size in sizes:
        alone = singly + size <= _PROBED_SINGLY
        groups += [1] * size if alone else [size]
        singly += size * alone
    if len(groups) > 2 * _PROBED_SINGLY:
        groups = [sum(sizes)]
    repeats = np.where(np.array(groups) > 1, _PROBES, 1)
    member = jnp.searchsorted(np.cumsum(groups), jnp.arange(before.size), side="right", method="compare_all")
    root = jnp.sqrt(jnp.where(before > 0, before, 1.0))
    probed = jnp.asarray(np.repeat(np.arange(len(groups)), repeats))

    def probe(turn: Array, squares: Array) -> Array:
        inside = member == probed[turn]
        return squares + jnp.where(inside, product(jnp.where(inside, signs(turn, before.size) / root, 0.0)) ** 2, 0.0)

    products = wanted * len(probed)
    squares = lax.fori_loop(0, products, probe, jnp.zeros_like(before))
    return jnp.where(wanted, root * jnp.sqrt(squares / jnp.asarray(repeats)[member]), before), products


def signs(seed: Array, size: int) -> Array:
    """Pseudo-random ±1, from a multiplicative hash, which costs far less than `jax.random`."""
    stride, first, second = map(jnp.uint32, _HASH)
    bits = (jnp.arange(size, dtype=jnp.uint32) + jnp.uint32(seed) * stride) * first
    bits = (bits ^ (bits >> _HASH_SHIFTS[0])) * second
    return 1.0 - 2.0 * (bits >> _HASH_SHIFTS[1]).astype(float)


def null_vector(product: Product, diagonal: Array) -> tuple[Array, Solution]:
    """The part of a random vector z that H cannot see, z − H⁺Hz: about unit length if H is singular, else about 0."""
    z = jax.random.normal(jax.random.key(0), diagonal.shape) * jnp.where(diagonal > 0, lax.rsqrt(diagonal), 0.0)
    solution = solve(product, jnp.where(diagonal > 0, product(z), 0.0), diagonal, _NULL_TOLERANCE)
    return z - solution.x, solution
