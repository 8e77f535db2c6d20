"""Integers and booleans mean what they do in plain JAX, less three accidents of their types.

A product or sum of integers can overflow, and a mean of booleans is float32. Where such a value becomes a float64,
it is computed in float64 too. And where a function takes integers but its derivative rule does not, as with
`xlogy`, its own operations are differentiated.
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn, Literal

from jaxlik.objective import jaxprs
from jaxlik.objective.flow import Flow, run_inside

_GROWING = {"mul", "integer_pow", "square", "reduce_sum", "reduce_prod", "cumsum", "cumprod", "dot_general"}
_SAME_FOR_FLOATS = _GROWING | jaxprs.MOVES | {"add", "sub", "neg", "abs", "max", "min", "select_n"}
_OF_FLOATS = (_SAME_FOR_FLOATS | jaxprs.ELEMENTWISE) - {"convert_element_type", "bitcast_convert_type"}
_WRAPPED = 2.0**62  # overflow errs by a multiple of 2⁶⁴, and rounding by far less


class _Accidents(Flow):
    """Marks the values that may have had one."""

    def enters(self, eqn: JaxprEqn) -> bool:
        return super().enters(eqn) and eqn.primitive.name not in jaxprs.CUSTOM

    def through(self, eqn: JaxprEqn, marks: list[int]) -> int:
        if eqn.primitive.name == "convert_element_type":
            if jaxprs.dtype(eqn.invars[0]) == jaxprs.dtype(eqn.outvars[0]):
                return marks[0]
            promoted = not jaxprs.is_float(eqn.invars[0]) or getattr(eqn.invars[0].aval, "weak_type", False)
            return jaxprs.dtype(eqn.outvars[0]) == np.float32 and promoted
        grows = eqn.primitive.name in _GROWING
        return _is_followed(eqn) and (any(marks) or (grows and jaxprs.dtype(eqn.outvars[0]) == np.int64))

    def mends(self, eqn: JaxprEqn) -> bool:
        widens = eqn.primitive.name == "convert_element_type" and jaxprs.dtype(eqn.outvars[0]) == np.float64
        return (widens and bool(self.of(eqn.invars[0]))) or _rule_refuses_integers(eqn)

    def mends_any(self, eqn: JaxprEqn | None = None) -> bool:
        return any(flow.mends(each) for each, flow in self.equations(eqn))


def without_accidents(closed: Any) -> Any:
    flow = _Accidents(closed, [0] * len(closed.in_avals))
    return (
        jax.make_jaxpr(lambda *inputs: _run(flow, list(inputs), None)[0])(*closed.in_avals)
        if flow.mends_any()
        else closed
    )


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

    def apply(eqn: JaxprEqn, inputs: list[Any]) -> Sequence[Any]:
        if flow.inside(eqn):
            enter = partial(run_inside, eqn, flow.inside(eqn), _run)
            return enter(inputs)[0] if flow.mends_any(eqn) else jaxprs.bind(eqn, inputs)
        if _rule_refuses_integers(eqn):
            return _run(_Accidents(eqn.params["call_jaxpr"], [0] * len(inputs)), inputs, None)[0]
        outputs = jaxprs.bind(eqn, inputs)
        makers.update((var, (eqn, inputs)) for var in eqn.outvars if flow.of(var))
        if not flow.mends(eqn):
            return outputs
        wide = widened(eqn.invars[0], inputs[0])
        return [
            wide if jaxprs.is_float(eqn.invars[0]) else jnp.where(abs(wide - outputs[0]) > _WRAPPED, wide, *outputs)
        ]

    return jaxprs.replay(flow.closed, getattr(flow.closed, "consts", ()), inputs, apply=apply), state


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
