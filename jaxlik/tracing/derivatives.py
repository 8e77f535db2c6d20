"""Value, gradient and Hessian of a scalar function of parameter pieces, as flat arrays."""

import math
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxlik.parameters.space import split

Function = Callable[[list[Any]], Any]


class Mode(Enum):
    """How second derivatives are taken; the first is the fastest."""

    FORWARD_OVER_REVERSE = 0
    FORWARD_OVER_FORWARD = 1
    REVERSE_OVER_REVERSE = 2


def derivatives(
    function: Function,
    shapes: Sequence[tuple[int, ...]],
    x: Any,
    order: int,
    mode: Mode,
    columns: int | None = None,
    by_piece: bool = False,
) -> tuple[Any, Any, Any]:
    """Up to `order` (the rest are None), taking at most `columns` directions at a time.

    `by_piece` differentiates one leaf at a time, so that JAX skips the parts of the model that a
    leaf does not touch. It runs faster, and takes longer to compile.
    """

    def flat(x: Any) -> Any:
        return function(split(x, shapes))

    if order == 0:
        return flat(x), None, None
    if mode == Mode.FORWARD_OVER_FORWARD:

        def first(x: Any) -> tuple[Any, Any]:
            values, gradient = _each_axis(lambda axis: jax.jvp(flat, (x,), (axis,)), x, columns)
            return values[0], gradient

        if order == 1:
            return *first(x), None
        inner = None if columns is None else max(1, columns // x.size)
        (values, gradients), (_, hessian) = _each_axis(lambda axis: jax.jvp(first, (x,), (axis,)), x, inner)
        return values[0], gradients[0], hessian

    def value_and_gradient(pieces: list[Any]) -> tuple[Any, Any]:
        value, parts = jax.value_and_grad(function)(pieces)
        return value, _join(parts)

    if order == 1:
        return *value_and_gradient(split(x, shapes)), None
    if mode == Mode.REVERSE_OVER_REVERSE:
        gradient, pull, value = jax.vjp(lambda x: value_and_gradient(split(x, shapes))[::-1], x, has_aux=True)
        return value, gradient, _each_axis(lambda axis: pull(axis)[0], x, columns)
    if by_piece:
        return *value_and_gradient(split(x, shapes)), _hessian_by_piece(function, split(x, shapes))
    if columns is None or columns >= x.size:
        hessian, (value, gradient) = jax.jacfwd(
            lambda x: (lambda both: (both[1], both))(value_and_gradient(split(x, shapes))), has_aux=True
        )(x)
        return value, gradient, hessian
    (value, gradient), push = jax.linearize(lambda x: value_and_gradient(split(x, shapes)), x)
    return value, gradient, _each_axis(lambda axis: push(axis)[1], x, columns)


def working_mode(function: Callable[..., Any], pieces: list[Any], *rest: Any) -> Mode:
    """The fastest mode in which `function(pieces, *rest)` has a Hessian."""
    shapes = [piece.shape for piece in pieces]
    x, errors = jax.ShapeDtypeStruct((sum(map(math.prod, shapes)),), float), []
    for mode in Mode:
        try:
            jax.jit(lambda x, *rest, mode=mode: derivatives(lambda p: function(p, *rest), shapes, x, 2, mode)).lower(
                x, *rest
            )
        except Exception as error:  # each library raises a type of its own
            errors.append(error)
        else:
            return mode
    raise TypeError(
        "JAX cannot take second derivatives of this function in any mode. With Diffrax, pass "
        "`adjoint=diffrax.ForwardMode()` and `throw=False` to `diffeqsolve`. With a `custom_vjp` around a "
        f"`while_loop`, write a `custom_jvp` instead. JAX said: {errors[0]}"
    ) from errors[0]


def _each_axis(function: Callable[[Any], Any], x: Any, columns: int | None) -> Any:
    if columns is None or columns >= x.size:
        return jax.vmap(function)(jnp.eye(x.size))
    positions = jnp.arange(x.size)
    return lax.map(lambda i: function((positions == i).astype(float)), positions, batch_size=columns)


def _join(parts: Sequence[Any]) -> Any:
    return jnp.concatenate([jnp.ravel(part) for part in parts])


def _hessian_by_piece(function: Function, pieces: list[Any]) -> Any:
    """Only the blocks on and below the diagonal are computed."""
    blocks = {}
    for j, piece in enumerate(pieces):

        def later_gradients(moved: Any, j: int = j) -> list[Any]:
            return jax.grad(lambda later: function([*pieces[:j], *later]))([moved, *pieces[j + 1 :]])

        if piece.ndim:
            parts = jax.jacfwd(later_gradients)(piece)
        else:
            parts = jax.jvp(later_gradients, (piece,), (jnp.ones(()),))[1]
        for i, part in enumerate(parts, start=j):
            blocks[i, j] = part.reshape(pieces[i].size, piece.size)
    count = range(len(pieces))
    return jnp.block([[blocks[i, j] if i >= j else blocks[j, i].T for j in count] for i in count])
