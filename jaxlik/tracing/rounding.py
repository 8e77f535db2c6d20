"""How much of a model's value is rounding error."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import JaxprEqn

from jaxlik.parameters.space import split
from jaxlik.tracing import jaxprs
from jaxlik.tracing.derivatives import Mode
from jaxlik.tracing.flow import Flow, run_inside
from jaxlik.tracing.program import Program

_PATTERNS = 4  # of random signs, in forward mode
_MIXER = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio: the top bits of a product with it depend on all the others
_LIBRARIES = "-packages", str(Path(__file__).parent.parent) + os.sep

Tap = Callable[[Any, Any], Any]


def rounding(program: Program, mode: Mode, consts: Sequence[Any], x: Any, arrays: Sequence[Any], weights: Any) -> Any:
    """The rounding error in f, to first order: ε·Σ|v·∂f/∂v| over everything that the model adds or subtracts.

    Unlike ε·|f| it sees cancellation, as in gammaln(y + size) − gammaln(size) at a size of 10¹². The
    special functions of libraries count as one operation each. It is ∞ where it cannot be told.

    Forward mode cannot have each ∂f/∂v. There the errors get random signs, and the largest total is taken.
    """

    def terms(tap: Tap, x: Any) -> Any:
        inputs = [*split(x, program.pieces), *arrays[: len(program.array_vars)]]
        (values,), _ = _run(tap, program.dependence, inputs, None, consts)
        return values if weights is None else jnp.where(weights != 0, values, 0.0) * weights

    if mode == Mode.FORWARD_OVER_FORWARD:
        error = _with_random_signs(terms, x).reshape(_PATTERNS, -1).sum(axis=1).max()
    else:
        error = jax.grad(lambda tally: terms(partial(_pulling, tally), x).sum())(0.0)
    return jnp.where(jnp.isnan(error), jnp.inf, np.finfo(float).eps * error)


def _with_random_signs(function: Callable[[Tap, Any], Any], x: Any) -> Any:
    """For each pattern of signs, the error in `function(tap, x)` in units of ε."""

    def error(pattern: Any) -> Any:
        moved = jax.jvp(partial(function, partial(_pushing, pattern)), (x,), (jax.tree.map(jnp.zeros_like, x),))[1]
        return jax.tree.map(abs, moved)

    return lax.map(error, jnp.arange(_PATTERNS, dtype=jnp.uint64))


def _errors_inside(flow: Flow, inputs: list[Any]) -> list[Any]:
    """Of a user's function with its own derivative rule, which says nothing of its rounding."""
    inputs = lax.stop_gradient(inputs)
    moving = {at: inputs[at] for at, var in enumerate(flow.jaxpr.invars) if flow.of(var) and jaxprs.is_float(var)}

    def body(tap: Tap, moved: dict[int, Any]) -> list[Any]:
        outputs = _run(tap, flow, [moved.get(at, value) for at, value in enumerate(inputs)], None)[0]
        return [out if jaxprs.is_float(var) else 0.0 for out, var in zip(outputs, flow.jaxpr.outvars)]

    try:
        return [errors.max(axis=0) for errors in _with_random_signs(body, moving)]
    except Exception:  # it has the rule because JAX cannot see into it, so it is one operation
        return []


def _is_the_users(eqn: JaxprEqn) -> bool:
    place = str(eqn.params["call_jaxpr"].jaxpr.debug_info.func_src_info)
    return not any(library in place for library in _LIBRARIES)


def _run(tap: Tap, flow: Flow, inputs: list[Any], state: None, consts: Any = None) -> tuple[list[Any], None]:
    def apply(eqn: JaxprEqn, inputs: list[Any]) -> Sequence[Any]:
        name, varies = eqn.primitive.name, any(map(flow.of, eqn.invars))
        if varies and flow.inside(eqn) and name not in jaxprs.CUSTOM:
            return run_inside(eqn, flow.inside(eqn), partial(_run, tap), inputs)[0]
        outputs = jaxprs.bind(eqn, inputs)
        if varies and name in jaxprs.CUSTOM and _is_the_users(eqn):
            sizes = dict(enumerate(_errors_inside(flow.inside(eqn)[0], inputs)))
            floats = [at for at in sizes if jaxprs.dtype(eqn.outvars[at]) == np.float64]
            return [tap(out, _finite(sizes[at])) if at in floats else out for at, out in enumerate(outputs)]
        if not (varies and name in ("add", "sub", "reduce_sum") and jaxprs.dtype(eqn.outvars[0]) == np.float64):
            return outputs
        size = (
            abs(inputs[0]).max(eqn.params["axes"], initial=0)
            if name == "reduce_sum"
            else jnp.maximum(*map(abs, inputs))
        )
        return [tap(outputs[0], _finite(size))]

    consts = getattr(flow.closed, "consts", ()) if consts is None else consts
    return jaxprs.replay(flow.closed, consts, inputs, apply=apply), state


def _finite(size: Any) -> Any:
    """A sum with an infinite term is not rounded."""
    return lax.stop_gradient(jnp.where(jnp.isfinite(size), size, 0.0))


@jax.custom_vjp
def _pulling(tally: Any, value: Any, size: Any) -> Any:
    """`value`; the gradient in `tally` gains Σ|size·∂f/∂value|."""
    return value


def _pull(saved: tuple[Any, Any], slope: Any) -> tuple[Any, Any, None]:
    value, size = saved
    # A sum of exactly zero was not rounded, and a root of it has no finite slope.
    return jnp.where((value == 0) & ~jnp.isfinite(slope) | (size == 0), 0.0, abs(slope) * size).sum(), slope, None


_pulling.defvjp(lambda tally, value, size: (value, (value, size)), _pull)


@jax.custom_jvp
def _pushing(pattern: Any, value: Any, size: Any) -> Any:
    """`value`; its tangent gains ±`size`, with a sign that is a hash of its bits."""
    return value


def _push(primals: Any, tangents: Any) -> tuple[Any, Any]:
    (pattern, value, size), tangent = primals, tangents[1]
    if isinstance(tangent, SymbolicZero):  # behind a `stop_gradient`, as a solver's steps are
        return value, tangent
    bits = lax.bitcast_convert_type(value + np.pi * size, jnp.uint64) * np.uint64(_MIXER)
    return value, tangent + jnp.where((bits >> (63 - pattern)) & 1, size, -size)


_pushing.defjvp(_push, symbolic_zeros=True)
