"""Derivatives for many lanes at once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxlik.engine.cache import on_cpu
from jaxlik.engine.packing import pack
from jaxlik.linalg.arrays import namespace
from jaxlik.objective.likelihood import Objective
from jaxlik.objective.targets import Functions
from jaxlik.searches.protocol import Derivatives


class Inputs(NamedTuple):
    """The arrays that a compiled program takes as arguments."""

    consts: Sequence[Any]
    shared: Sequence[Any]  # a sample's arrays, with None for the batched ones
    batched: Sequence[Any]  # and the other way round; a row for each data set, or each lane
    target_consts: Sequence[Any] = ()
    share: Any = None  # (first, step) among the objective's blocks of rows; None takes the rows all at once

    def arrays(self, own: Sequence[Any]) -> list[Any]:
        return [common if one is None else one for common, one in zip(self.shared, own)]


def over_lanes(
    function: Callable[..., Any], x: Any, rows: Any = None, columns: Any = None, in_turn: bool = False
) -> Any:
    """`function(x, rows, columns)` in each lane. `rows` has its lanes first; all else has them last."""
    if x.shape[-1] == 1:  # XLA makes better code without the lane axis
        one = jax.tree.map(lambda a: a[0], rows), jax.tree.map(lambda a: a[..., 0], columns)
        return jax.tree.map(lambda a: a[..., None], function(x[:, 0], *one))
    if in_turn:
        lanes_first = x.T, rows, jax.tree.map(lambda a: jnp.moveaxis(a, -1, 0), columns)
        return jax.tree.map(lambda a: jnp.moveaxis(a, 0, -1), lax.map(lambda lane: function(*lane), lanes_first))
    return jax.vmap(function, in_axes=(1, 0, -1), out_axes=-1)(x, rows, columns)


def cost_derivatives(
    objective: Objective, inputs: Inputs, x: Any, order: int, known: list[Any] | None = None, tuned: bool = True
) -> Derivatives:
    """`inputs.batched` has a row for each lane, as does `known`, the values of `objective.invariants`.

    They must not be `tuned` if a user's gradient may pass through them.
    """
    tuned = tuned and on_cpu()
    batched = [array is not None for array in inputs.batched]
    invariants = objective.invariants(batched) if known else []

    def one(x: Any, rows: Any, _: Any) -> Any:
        own, values = rows
        return objective.derivatives(
            inputs.consts,
            x,
            inputs.arrays(own),
            order,
            dict(zip(invariants, values or ())),
            known is not None,
            inputs.share,
            tuned,
        )

    in_turn = tuned and objective.lane_by_lane
    return Derivatives(*over_lanes(one, x, (list(inputs.batched), known), in_turn=in_turn))


def by_chunk(
    objective: Objective,
    inputs: Inputs,
    x: Any,
    order: int,
    wanted: Any,
    known: list[Any] | None = None,
    tuned: bool = True,
) -> Any:
    """`cost_derivatives`, packed. The lanes are taken in equal chunks, and only those `wanted`; the rest get zeros."""
    size, width = len(x), x.shape[1] // len(wanted)
    if len(wanted) == 1:
        return pack(cost_derivatives(objective, inputs, x, order, known, tuned))
    firsts = width * jnp.argsort(~wanted)

    def store(turn: Any, found: Any) -> Any:
        first = firsts[turn]
        own, values = jax.tree.map(lambda a: lax.dynamic_slice_in_dim(a, first, width), (inputs.batched, known))
        own_x = lax.dynamic_slice_in_dim(x, first, width, axis=1)
        chunk = pack(cost_derivatives(objective, inputs._replace(batched=own), own_x, order, values, tuned))
        return lax.dynamic_update_slice_in_dim(found, chunk, first, axis=1)

    return lax.fori_loop(0, wanted.sum(), store, jnp.zeros((packed_rows(size, order), x.shape[1])))


def packed_rows(size: int, order: int) -> int:
    return sum(size**power for power in range(order + 1))


def unpack_derivatives(packed: Any, size: int, order: int) -> Derivatives:
    H = packed[1 + size :].reshape(size, size, -1) if order == 2 else None
    return Derivatives(packed[0], packed[1 : 1 + size] if order else None, H)


def target_derivatives(functions: Functions | None, consts: Sequence[Any], x: Any, index: Any, order: int) -> Any:
    """The fields t, a and A of `Derivatives`."""
    if index is None:
        return None, None, None
    xp = namespace(x, index)
    index = xp.broadcast_to(index, (len(index), x.shape[-1]))
    if functions is not None:
        return over_lanes(lambda x, _, index: functions.derivatives(consts, x, index, order), x, None, index)
    chosen = index[:, None] == np.arange(len(x))[:, None]
    if xp is np:
        return np.take_along_axis(x, index, axis=0), chosen.astype(float), None
    return xp.where(chosen, x, 0.0).sum(axis=1), chosen.astype(float), None
