"""The same arithmetic, in the form that XLA runs fastest on a CPU."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn

from jaxlik.special._logarithm import log
from jaxlik.tracing import jaxprs
from jaxlik.tracing.program import Program

_SCALAR_LOG = jax.__version_info__ < (0, 12, 2)  # a library call, which keeps SIMD out of the whole loop round it
_WHOLE_LOOPS = jax.__version_info__ >= (0, 12)  # a loop of plain operations is compiled as one function
_PLAIN = jaxprs.ELEMENTWISE | jaxprs.ALONG_AXES | jaxprs.CALLS | {"reshape", "iota", "pad", "dynamic_slice", "scan"}
_SAME_SHAPE = jaxprs.ELEMENTWISE - {"bitcast_convert_type"}
_LIBRARY = {"cholesky", "triangular_solve", "lu", "custom_linear_solve", "eigh", "svd", "qr"}
_SHORT = 12  # an axis too short for SIMD, such as a mixture's components


def tuned(program: Program, function: Callable[[], Any], transposed: bool) -> Any:
    """`function()`, which evaluates the program's derivatives. Custom rules are lost, so take no more of them."""
    if not (transposed or (_SCALAR_LOG and "log" in program.primitives)):
        return function()
    run, consts, _ = jaxprs.opened(function, partial(_apply, transposed))
    return run(consts)


def lane_by_lane(program: Program) -> bool:
    """Whether a loop over lanes beats `vmap`, whose extra axis slows scans and sums over short axes."""
    if program.loops:
        return _WHOLE_LOOPS and all(eqn.primitive.name in _PLAIN for eqn in jaxprs.all_equations(program.loops))
    return has_short_axes(program.varying_eqns) and program.footprint > 1000 and program.primitives.isdisjoint(_LIBRARY)


def has_short_axes(eqns: Sequence[JaxprEqn]) -> bool:
    results = (eqn.outvars[0] for eqn in jaxprs.all_equations(eqns) if eqn.primitive.name in _SAME_SHAPE)
    return any(map(_longest_last, results))


def _longest_last(atom: Any) -> list[int]:
    """A better order for the array's axes, if its last is short and another is not."""
    shape = atom.aval.shape
    if len(shape) < 2 or not 1 < shape[-1] <= _SHORT < max(shape):
        return []
    longest = int(np.argmax(shape))
    return [axis for axis in range(len(shape)) if axis != longest] + [longest]


def _apply(transposed: bool, eqn: JaxprEqn, inputs: list[Any]) -> Sequence[Any]:
    """Each operation is transposed on its own; XLA cancels the transposes between neighbours."""
    name = eqn.primitive.name
    if name in ("jit", "custom_jvp_call"):
        inner = next(jaxprs.inner_jaxprs(eqn))
        return jaxprs.replay(inner, inner.consts, inputs, apply=partial(_apply, transposed))
    if not transposed:
        return _bind(eqn, inputs)
    if name in _SAME_SHAPE and (order := _longest_last(eqn.outvars[0])):
        turned = [jnp.transpose(value, order) if jnp.ndim(value) else value for value in inputs]
        return [jnp.transpose(_bind(eqn, turned)[0], np.argsort(order).tolist())]
    if name in ("reduce_sum", "reduce_max") and (order := _longest_last(eqn.invars[0])):
        summed = eqn.params["axes"]
        axes = tuple(position for position, axis in enumerate(order) if axis in summed)
        (result,) = jaxprs.bind(eqn, [jnp.transpose(inputs[0], order)], {**eqn.params, "axes": axes})
        return [jnp.transpose(result, np.argsort([axis for axis in order if axis not in summed]).tolist())]
    return _bind(eqn, inputs)


def _bind(eqn: JaxprEqn, inputs: list[Any]) -> Sequence[Any]:
    """`jaxprs.bind`, with a logarithm that vectorises."""
    if not (_SCALAR_LOG and eqn.primitive.name == "log" and jnp.size(inputs[0]) > _SHORT and inputs[0].dtype == float):
        return jaxprs.bind(eqn, inputs)
    (x,) = inputs
    return [jnp.where(x > 0, jnp.where(x < np.inf, log(x), x), jnp.where(x == 0, -np.inf, np.nan))]
