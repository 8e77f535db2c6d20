"""Evaluate a simple program in NumPy, for a shape that is met too seldom to be worth compiling."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn

from jaxlik.tracing import jaxprs
from jaxlik.tracing.program import Program

_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "neg": np.negative, "abs": np.abs,
    "square": np.square, "sqrt": np.sqrt, "exp": np.exp, "log": np.log, "log1p": np.log1p,
    "max": np.maximum, "min": np.minimum,
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
    "and": np.bitwise_and, "or": np.bitwise_or, "not": np.invert, "is_finite": np.isfinite,
}  # fmt: skip
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "reduce_sum": np.sum, "reduce_max": np.max, "reduce_min": np.min, "reduce_or": np.any, "reduce_and": np.all,
}  # fmt: skip


def _broadcast(array: Any, shape: Sequence[int], broadcast_dimensions: Sequence[int], **_: Any) -> Any:
    new = tuple(axis for axis in range(len(shape)) if axis not in broadcast_dimensions)
    return np.broadcast_to(np.expand_dims(array, new), shape)


def _slice(array: Any, start_indices: Any, limit_indices: Any, strides: Any, **_: Any) -> Any:
    return array[tuple(map(slice, start_indices, limit_indices, strides or [1] * array.ndim))]


_RULES: dict[str, Callable[..., Any]] = {
    **{name: lambda *arrays, f=f, **_: f(*arrays) for name, f in _ELEMENTWISE.items()},
    **{name: lambda array, axes, f=f, **_: f(array, axis=tuple(axes)) for name, f in _REDUCTIONS.items()},
    "integer_pow": lambda array, y, **_: array**y,
    "convert_element_type": lambda array, **_: array,
    "select_n": lambda which, *cases, **_: np.choose(which, cases),
    "squeeze": lambda array, dimensions, **_: np.squeeze(array, tuple(dimensions)),
    "concatenate": lambda *arrays, dimension, **_: np.concatenate(arrays, dimension),
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
}


def needs_no_compiling(program: Program, length: int) -> bool:
    """Whether NumPy can do every operation on an array of this length. JAX does the rest, whose shapes recur."""
    eqns = jaxprs.needed(program.eqns, program.closed.jaxpr.outvars, {})
    others = (atom for eqn in eqns if eqn.primitive.name not in _RULES for atom in (*eqn.invars, *eqn.outvars))
    return not any(length in getattr(atom.aval, "shape", ()) for atom in others)


def evaluate(program: Program, arrays: Sequence[Any]) -> np.ndarray:
    """The value of a program that has no parameters."""
    return np.asarray(program(program.consts, [], arrays, apply=_apply))


def _apply(eqn: JaxprEqn, inputs: list[Any]) -> Sequence[Any]:
    rule = _RULES.get(eqn.primitive.name)
    if rule is None:
        return jaxprs.bind(eqn, inputs)
    dtype = eqn.outvars[0].aval.dtype  # type: ignore[attr-defined]
    return [np.asarray(rule(*map(np.asarray, inputs), **eqn.params)).astype(dtype, copy=False)]
