"""When two traced functions are the same: the one test that the compile cache, pickles, workers and groups share."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxlik.precision import is_traced
from jaxlik.tracing import jaxprs
from jaxlik.tracing.derivatives import Mode
from jaxlik.tracing.isolation import afresh

CHANGED = (
    "The model no longer computes what it did when it was fitted: a global, or other state that one of its "
    "functions reads, has changed since, or differs in this process. Fit again, or keep that value in a closure "
    "or in the data."
)


class Identity(NamedTuple):
    """Of a program together with the arrays that it closes over."""

    version: str  # of JAX, and the kind of device, without which two texts cannot be compared
    platform: str
    text: bytes | None
    consts: bytes | None


def lowered_digest(
    function: Callable[..., Any], shapes: Sequence[Any], order: int, mode: Mode, platform: str | None = None
) -> bytes | None:
    """Of `function(*arguments)` and its derivatives up to `order` in the first; None if it holds a user's tracer.

    The jaxpr's text would not do: it omits custom derivative rules. The lowered text has those, but may
    omit the arrays that a rule or an inner `jit` closes over, which are compiled in all the same.
    """
    for level in range(order):
        forward = mode == Mode.FORWARD_OVER_FORWARD or (mode == Mode.FORWARD_OVER_REVERSE and level > 0)
        function = _with_slopes(function, forward)
    with afresh():
        traced = jax.jit(lambda *arguments: function(*arguments), keep_unused=True).trace(*shapes)
        consts = digest_of_arrays([*traced.jaxpr.consts, *jaxprs.inner_consts(traced.jaxpr.eqns)])
        if consts is None:
            return None
        text = traced.lower(lowering_platforms=platform and (platform,)).as_text()  # type: ignore[arg-type]
    return hashlib.sha256(text.encode() + consts).digest()


def digest_of_arrays(arrays: Iterable[Any]) -> bytes | None:
    digest = hashlib.sha256()
    for array in arrays:
        if is_traced(array):
            return None
        plain = np.ascontiguousarray(jax.random.key_data(array) if jaxprs.is_key(array) else array)
        digest.update(plain.reshape(-1).view(np.uint8).data)
    return digest.digest()


def _with_slopes(function: Callable[..., Any], forward: bool) -> Callable[..., Any]:
    """Nothing is evaluated, so any direction will do, as long as none is known to be zero."""

    def both(first: Any, *rest: Any) -> Any:
        def moved(first: Any) -> Any:
            return function(first, *rest)

        if forward:
            return jax.jvp(moved, (first,), (first,))
        values, pull = jax.vjp(moved, first)
        return values, pull(jax.tree.map(jnp.ones_like, values))

    return both
