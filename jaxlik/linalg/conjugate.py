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


class Solution(NamedTuple):
    x: Array
    direction: Array  # the last one tried
    converged: Array
    downhill: Array  # whether the curvature along that direction is not positive
    products: Array


def solve(product: Product, b: Array, diagonal: Array, tolerance: Array, radius: Array = np.inf) -> Solution:
    """Hx = b to a relative residual of `tolerance`, or as far as xᵀDx = radius² (Steihaug 1983).

    `diagonal` is the preconditioner D; coordinates in which it is 0 stay 0.
    """
    scaling = jnp.where(diagonal > 0, 1 / diagonal, 0.0)
    start = b @ (scaling * b)
    goal = jnp.maximum(tolerance**2 * start, jnp.where(radius < np.inf, 1e-22, 0.0))

    def step(state: tuple) -> tuple:
        x, residual, direction, size, _, _, products = state
        image = product(direction)
        curvature, length = direction @ image, direction @ (diagonal * direction)
        downhill = ~(curvature > 1e-15 * length)
        along, spare = x @ (diagonal * direction), radius**2 - x @ (diagonal * x)
        to_edge = (jnp.sqrt(along**2 + length * spare) - along) / length
        stopped = downhill | (size / curvature > to_edge)
        share = jnp.where(stopped, jnp.where(radius < np.inf, to_edge, 0.0), size / curvature)
        residual = jnp.where(diagonal > 0, residual - share * image, 0.0)
        new_size = residual @ (scaling * residual)
        onward = jnp.where(stopped, direction, scaling * residual + new_size / size * direction)
        return x + share * direction, residual, onward, new_size, stopped, downhill, products + 1

    def running(state: tuple) -> Array:
        return ~state[4] & (state[3] > goal) & (state[6] < _MOST_PRODUCTS)

    first = jnp.zeros_like(b), b, scaling * b, start, False, False, 0.0
    x, _, direction, size, stopped, downhill, products = lax.while_loop(running, step, first)
    return Solution(x, direction, ~stopped & (size <= goal), downhill, products)


def estimate_diagonal(product: Product, before: Array, sizes: Sequence[int]) -> tuple[Array, int]:
    """A positive stand-in for diag H, better than `before`, and the number of products that it took.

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
    repeats = np.where(np.array(groups) > 1, 3, 1)
    member = jnp.searchsorted(np.cumsum(groups), jnp.arange(before.size), side="right", method="compare_all")
    root = jnp.sqrt(jnp.where(before > 0, before, 1.0))
    probed = jnp.asarray(np.repeat(np.arange(len(groups)), repeats))

    def probe(turn: Array, squares: Array) -> Array:
        inside = member == probed[turn]
        return squares + jnp.where(inside, product(jnp.where(inside, signs(turn, before.size) / root, 0.0)) ** 2, 0.0)

    squares = lax.fori_loop(0, len(probed), probe, jnp.zeros_like(before))
    return root * jnp.sqrt(squares / jnp.asarray(repeats)[member]), len(probed)


def signs(seed: Array, size: int) -> Array:
    """Pseudo-random ±1, from a multiplicative hash, which costs far less than `jax.random`."""
    bits = (jnp.arange(size, dtype=jnp.uint32) + jnp.uint32(seed) * jnp.uint32(40503)) * jnp.uint32(2654435761)
    bits = (bits ^ (bits >> 15)) * jnp.uint32(2246822519)
    return 1.0 - 2.0 * (bits >> 31).astype(float)


def null_vector(product: Product, diagonal: Array) -> tuple[Array, Solution]:
    """The part of a random vector z that H cannot see, z − H⁺Hz: about unit length if H is singular, else about 0."""
    z = jax.random.normal(jax.random.key(0), diagonal.shape) * jnp.where(diagonal > 0, lax.rsqrt(diagonal), 0.0)
    solution = solve(product, jnp.where(diagonal > 0, product(z), 0.0), diagonal, 1e-11)
    return z - solution.x, solution
