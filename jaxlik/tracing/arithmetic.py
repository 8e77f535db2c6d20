"""Integers and booleans mean what they do in plain JAX, less three accidents of their types.

A product or sum of integers can overflow, and a mean of booleans is float32. Where such a value becomes a float64,
it is computed in float64 too; an overflow that goes anywhere else is left for screening to find. And where a function
takes integers but its derivative rule does not, as with `xlogy`, its own operations are differentiated.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn, Literal

from jaxlik.tracing import jaxprs
from jaxlik.tracing.flow import Flow, run_inside, union

_GROWING = {"mul", "integer_pow", "square", "reduce_sum", "reduce_prod", "cumsum", "cumprod", "dot_general"}
_SAME_FOR_FLOATS = _GROWING | jaxprs.MOVES | {"add", "sub", "neg", "abs", "max", "min", "select_n"}
_OF_FLOATS = (_SAME_FOR_FLOATS | jaxprs.ELEMENTWISE) - {"convert_element_type", "bitcast_convert_type"}
_MEANT_TO_WRAP = {"rem", "and", "or", "xor", "shift_left", "shift_right_arithmetic", "bitcast_convert_type"}  # hashes
GUARD = "unless_overflowed"  # the name of the `jit` below
_WRAPPED = 2.0**62  # overflow errs by a multiple of 2⁶⁴, and rounding by far less
_DATA, _FLAGS, _ACCIDENT = 1, 2, 4  # computed from arrays of integers; cast from booleans; may have had an accident


@jax.jit
def unless_overflowed(value: Any, wide: Any) -> Any:
    """`value`, beside the same in float64, for screening to compare."""
    return value


def overflowed(value: Any, wide: Any) -> Any:
    return abs(wide - value) > _WRAPPED


class _Accidents(Flow):
    def of_constant(self, atom: Any) -> int:
        return _DATA if jaxprs.is_integer(atom) and jaxprs.shape(atom) else 0

    def enters(self, eqn: JaxprEqn) -> bool:
        return super().enters(eqn) and eqn.primitive.name not in jaxprs.CUSTOM

    def through(self, eqn: JaxprEqn, marks: list[int]) -> int:
        name, mark, dtype = eqn.primitive.name, union(marks), eqn.outvars and jaxprs.dtype(eqn.outvars[0])
        if name == "convert_element_type" and jaxprs.dtype(eqn.invars[0]) != dtype:
            flags = mark & _FLAGS or jaxprs.dtype(eqn.invars[0]) == np.bool_
            return (_ACCIDENT if dtype == np.float32 else _FLAGS) if flags else mark & _DATA
        data = mark & _DATA if dtype == np.int64 else 0
        if not (name == "convert_element_type" or _is_followed(eqn)):
            return data
        return data | (_ACCIDENT if data and name in _GROWING else mark & _ACCIDENT)

    def mends(self, eqn: JaxprEqn) -> bool:
        widens = eqn.primitive.name == "convert_element_type" and jaxprs.dtype(eqn.outvars[0]) == np.float64
        return widens and bool(self.of(eqn.invars[0]) & _ACCIDENT)

    def escapes(self, eqn: JaxprEqn) -> list[bool]:
        """For each input, whether an overflow in it would go where it cannot be mended."""
        kept = any(self.of(var) & _ACCIDENT for var in eqn.outvars) and not self.inside(eqn)
        lost = not (kept or self.mends(eqn) or eqn.primitive.name in _MEANT_TO_WRAP)
        return [lost and self.may_overflow(atom) for atom in eqn.invars]

    def may_overflow(self, atom: Any) -> bool:
        return bool(self.of(atom) & _ACCIDENT) and jaxprs.dtype(atom) == np.int64

    def changes(self, only: JaxprEqn | None = None) -> bool:
        return any(
            flow.mends(eqn) or any(flow.escapes(eqn)) or _rule_refuses_integers(eqn) or _returns_overflow(flow, eqn)
            for eqn, flow in self.equations(only)
        )


def without_accidents(closed: Any) -> Any:
    flow = _Accidents(closed, [_DATA * jaxprs.is_integer(var) for var in closed.jaxpr.invars])
    if not flow.changes():
        return closed
    return jax.make_jaxpr(lambda *inputs: _run(flow, list(inputs), None)[0])(*closed.in_avals)


def _run(flow: _Accidents, inputs: list[Any], state: None) -> tuple[list[Any], None]:
    makers: dict[Any, tuple[JaxprEqn, list[Any]]] = {}

    @cache
    def again(var: Any) -> Any:
        """In float64, from the last values that had no accident."""
        eqn, inputs = makers[var]
        if eqn.primitive.name == "convert_element_type":
            return widened(eqn.invars[0], inputs[0])
        params = {name: None if name == "preferred_element_type" else value for name, value in eqn.params.items()}
        alike = [jaxprs.dtype(atom) == jaxprs.dtype(var) for atom in eqn.invars]
        wide = [widened(atom, value) if same else value for atom, value, same in zip(eqn.invars, inputs, alike)]
        return jaxprs.bind(eqn, wide, params)[eqn.outvars.index(var)]

    def widened(atom: Any, value: Any) -> Any:
        return again(atom) if not isinstance(atom, Literal) and atom in makers else jnp.asarray(value, float)

    def guarded(atoms: Sequence[Any], values: list[Any], which: Iterable[bool]) -> list[Any]:
        return [
            unless_overflowed(value, widened(atom, value)) if chosen else value
            for atom, value, chosen in zip(atoms, values, which)
        ]

    def apply(eqn: JaxprEqn, inputs: list[Any]) -> Sequence[Any]:
        inputs = guarded(eqn.invars, inputs, flow.escapes(eqn))
        if flow.inside(eqn):
            return run_inside(eqn, flow.inside(eqn), _run, inputs)[0] if flow.changes(eqn) else jaxprs.bind(eqn, inputs)
        if _rule_refuses_integers(eqn):
            return _run(_Accidents(eqn.params["call_jaxpr"], [0] * len(inputs)), inputs, None)[0]
        outputs = jaxprs.bind(eqn, inputs)
        # Beside a float32, JAX narrows a float64 that came from a Python number.
        narrowed = eqn.primitive.name == "convert_element_type" and getattr(eqn.invars[0].aval, "weak_type", False)
        makers.update(
            (var, (eqn, inputs))
            for var in eqn.outvars
            if flow.of(var) & _ACCIDENT or (narrowed and jaxprs.is_float(var))
        )
        if not flow.mends(eqn):
            return outputs
        wide = widened(eqn.invars[0], inputs[0])
        return [wide if jaxprs.is_float(eqn.invars[0]) else jnp.where(overflowed(outputs[0], wide), wide, outputs[0])]

    outputs = jaxprs.replay(flow.closed, getattr(flow.closed, "consts", ()), inputs, apply=apply)
    return guarded(flow.jaxpr.outvars, outputs, map(flow.may_overflow, flow.jaxpr.outvars)), state


def _returns_overflow(flow: _Accidents, eqn: JaxprEqn) -> bool:
    return any(inner.may_overflow(atom) for inner in flow.inside(eqn) for atom in inner.jaxpr.outvars)


def _rule_refuses_integers(eqn: JaxprEqn) -> bool:
    if eqn.primitive.name != "custom_jvp_call" or eqn.params["symbolic_zeros"]:
        return False
    moving = [i for i, atom in enumerate(eqn.invars) if jaxprs.is_float(atom) and i >= eqn.params["num_consts"]]
    if not 0 < len(moving) < len(eqn.invars) - eqn.params["num_consts"]:
        return False

    def slopes(*args: Any) -> Any:
        def of(moved: dict[int, Any]) -> Sequence[Any]:
            return jaxprs.bind(eqn, [moved.get(i, arg) for i, arg in enumerate(args)])

        moved = {i: args[i] for i in moving}
        return jax.jvp(of, (moved,), (moved,))[1]

    try:
        jax.eval_shape(slopes, *(jax.ShapeDtypeStruct(jaxprs.shape(atom), jaxprs.dtype(atom)) for atom in eqn.invars))
    except Exception as error:  # a rule may also refuse to move an input that the model will not move
        return "float0" in str(error)
    return False


def _is_followed(eqn: JaxprEqn) -> bool:
    dtype, name = eqn.outvars and jaxprs.dtype(eqn.outvars[0]), eqn.primitive.name
    return (name in _SAME_FOR_FLOATS and dtype == np.int64) or (name in _OF_FLOATS and dtype == np.float32)
