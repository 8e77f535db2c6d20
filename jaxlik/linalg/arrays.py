"""Array helpers that work alike on NumPy and JAX, with the lanes on the last axis."""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Array: TypeAlias = Any
Tree = TypeVar("Tree")

EPS = float(np.finfo(float).eps)
TINY = 1e-300  # added to a length, so that it can be divided by
SMALL = 12  # up to this many parameters, elementwise code across lanes beats a matrix library
_CACHED_UP_TO = 64  # rows of an identity matrix
_GOLDEN_ANGLE = 2.399963229728653  # radians
_CHIRP = 1.1  # a power of the index, so that the phases have no period


def namespace(*arrays: Array) -> Any:
    for array in arrays:
        if type(array) is not np.ndarray and isinstance(array, jax.Array):
            return jnp
    return np


def choose(mask: Array, yes: Tree, no: Tree) -> Tree:
    """`yes` in the lanes where `mask` holds, and `no` in the rest."""
    return jax.tree.map(lambda a, b: namespace(mask, a, b).where(mask, a, b), yes, no)


@jax.custom_batching.custom_vmap
def anywhere(mask: Array) -> Array:
    """`mask.any()`, over a user's `vmap` too, which would otherwise run both sides of a branch on it."""
    return mask.any()


anywhere.def_vmap(lambda _, __, mask: (anywhere(mask), False))


def where_needed(mask: Array, compute: Callable[[], Tree], otherwise: Tree) -> Tree:
    """`choose`, with nothing computed when no lane needs it."""
    if namespace(mask) is np:
        return choose(mask, compute(), otherwise) if mask.any() else otherwise
    return lax.cond(anywhere(mask), lambda: choose(mask, compute(), otherwise), lambda: otherwise)


def repeat(times: int, body: Callable[[Any, Tree], Tree], state: Tree) -> Tree:
    if namespace(*jax.tree.leaves(state)) is np:
        for index in range(times):
            state = body(index, state)
        return state
    return lax.fori_loop(0, times, body, state)


def repeat_while(condition: Callable[[Tree], Array], body: Callable[[Tree], Tree], state: Tree) -> Tree:
    if namespace(*jax.tree.leaves(state)) is not np:
        return lax.while_loop(condition, body, state)
    while condition(state):
        state = body(state)
    return state


# Over the first axis.
total = operator.methodcaller("sum", axis=0)
every = operator.methodcaller("all", axis=0)
some = operator.methodcaller("any", axis=0)
least = operator.methodcaller("min", axis=0)
most = operator.methodcaller("max", axis=0)


def dot(a: Array, b: Array) -> Array:
    return np.einsum("il,il->l", a, b) if namespace(a, b) is np else total(a * b)


def norm(a: Array) -> Array:
    return namespace(a).sqrt(dot(a, a))


def times(matrix: Array, vector: Array) -> Array:
    """(n, m, lanes) × (m, lanes); a matrix that all lanes share has one lane."""
    xp = namespace(matrix, vector)
    if xp is jnp and len(vector) <= SMALL:  # written out, it fuses with its neighbours
        return sum(matrix[:, j] * vector[j] for j in range(len(vector)))
    if matrix.shape[-1] == 1:
        return matrix[..., 0] @ vector
    return xp.einsum("ijl,jl->il", matrix, vector)


def diagonal(matrix: Array) -> Array:
    if namespace(matrix) is jnp and len(matrix) <= SMALL:
        return total(jnp.where(identity(len(matrix)), matrix, 0.0))
    return matrix.diagonal().T


@functools.cache
def _small_identity(size: int) -> np.ndarray:
    return np.eye(size, dtype=bool)[..., None]


def identity(size: int) -> np.ndarray:
    """Boolean, (size, size, 1)."""
    return _small_identity(size) if size <= _CACHED_UP_TO else _small_identity.__wrapped__(size)


def outer(a: Array, b: Array) -> Array:
    return a[:, None] * b[None]


def both(mask: Array) -> Array:
    """The entries of a matrix whose row and column are both in `mask`."""
    return mask[:, None] & mask[None]


def pick(rows: Array, index: Array) -> Array:
    """`rows[index[l], ..., l]` for each lane l."""
    xp = namespace(rows, index)
    index = xp.minimum(xp.maximum(index, 0), len(rows) - 1).reshape(-1)
    picked = rows[index, ..., np.arange(rows.shape[-1])]
    return picked.transpose(*range(1, picked.ndim), 0)


def generic_direction(size: int) -> np.ndarray:
    """A fixed vector, (size, 1), that no symmetry of a model is likely to share. No entry is near zero."""
    wave = np.cos(1.0 + _GOLDEN_ANGLE * np.arange(size) ** _CHIRP)
    return 0.5 * (wave + np.sign(wave))[:, None]
