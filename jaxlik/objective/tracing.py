"""Turn a user's function into a program that is never stale and shares nothing with the user's arrays."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlik.objective import jaxprs
from jaxlik.objective.derivatives import Mode, working_mode
from jaxlik.objective.isolation import trace
from jaxlik.objective.precision import is_traced, require_float64


class Program:
    """A traced function of `pieces` (the parameters) and `arrays` (the data), with nested `jit`s inlined.

    Its closure is in `consts`, which are passed as arguments and so never compiled in.
    """

    def __init__(self, function: Callable[[list, list], Any], pieces: Sequence[Any], arrays: Sequence[Any]):
        self.pieces = tuple(pieces)
        self.source = function, self.pieces, tuple(arrays)  # to trace it again after pickling
        inputs = [jax.ShapeDtypeStruct(shape, np.float64) for shape in pieces] + list(arrays)
        count = len(self.pieces)
        self.closed = trace(lambda *args: function(list(args[:count]), list(args[count:])), inputs, count)
        self.consts = [c if is_traced(c) or _is_key(c) else np.asarray(c) for c in self.closed.consts]
        require_float64(self.consts)
        jaxpr = self.closed.jaxpr
        self.eqns, self.array_vars = jaxpr.eqns, jaxpr.invars[count:]
        self.shape: tuple[int, ...] = jaxpr.outvars[0].aval.shape
        self.varying = jaxprs.dependents(self.eqns, jaxpr.invars[:count])
        self.varying_eqns = [eqn for eqn in self.eqns if not self.varying.isdisjoint(eqn.outvars)]

    def __call__(self, consts: Sequence[Any], pieces: Sequence[Any], arrays: Sequence[Any], **options: Any) -> Any:
        """The function's value, and whether all its indices were in range. `options` are `replay`'s."""
        return jaxprs.replay(self.closed, consts, [*pieces, *arrays], **options)

    @cached_property
    def primitives(self) -> frozenset[str]:
        return frozenset(eqn.primitive.name for eqn in jaxprs.all_equations(self.eqns))

    @cached_property
    def work(self) -> float:
        return jaxprs.work(self.eqns)

    @cached_property
    def footprint(self) -> int:
        """How many numbers one evaluation computes from the parameters: a bound on its memory."""
        return max(1, sum(map(jaxprs.size, self.varying)) + int(jaxprs.work(self.loops)))

    @cached_property
    def loops(self) -> list[Any]:
        """The scans that depend on the parameters. A gradient keeps the values of every turn."""
        return [eqn for eqn in self.varying_eqns if eqn.primitive.name == "scan"]

    @cached_property
    def mode(self) -> Mode:
        if self.primitives.isdisjoint({"while", "custom_vjp_call"}):
            return Mode.FORWARD_OVER_REVERSE
        return working_mode(self._total, *self.argument_shapes)

    @cached_property
    def key(self) -> Any:
        """Equal for programs that compute the same values and derivatives.

        The jaxpr's text would not do: it omits custom derivative rules. The lowered text has those, but
        may omit the arrays that a rule or an inner `jit` closes over, which are compiled in all the same.
        """
        if any("callback" in name for name in self.primitives):
            return object()  # the Python function called is not in the text

        def value_and_slope(pieces: list, *rest: Any) -> Any:
            if self.mode == Mode.FORWARD_OVER_FORWARD:
                slope = jax.jvp(lambda pieces: self._total(pieces, *rest), (pieces,), (pieces,))[1]
            else:
                slope = jax.grad(self._total)(pieces, *rest)
            return self(rest[0], pieces, rest[1]), slope

        traced = jax.jit(value_and_slope, keep_unused=True).trace(*self.argument_shapes)
        consts = [*traced.jaxpr.consts, *jaxprs.inner_consts(traced.jaxpr.eqns)]
        if is_traced(consts):
            return object()
        digest = hashlib.sha256(traced.lower().as_text().encode())
        for const in consts:
            digest.update(np.asarray(jax.random.key_data(const) if _is_key(const) else const).tobytes())
        return digest.digest(), self.pieces

    def narrow_floats(self) -> set[str]:
        """The types narrower than float64 among the values that depend on the parameters."""
        dtypes = jaxprs.dependent_types(self.eqns, self.closed.jaxpr.invars[: len(self.pieces)])
        return {str(d) for d in dtypes if d is not None and jnp.issubdtype(d, jnp.floating) and d.itemsize < 8}

    def _total(self, pieces: list, consts: list, arrays: list) -> Any:
        return jnp.sum(self(consts, pieces, arrays)[0])

    @property
    def argument_shapes(self) -> tuple[list, list, list]:
        """Of the pieces, the consts and the arrays."""
        jaxpr, count = self.closed.jaxpr, len(self.pieces)
        groups = jaxpr.invars[:count], jaxpr.constvars, jaxpr.invars[count:]
        pieces, consts, arrays = ([jax.ShapeDtypeStruct(v.aval.shape, v.aval.dtype) for v in g] for g in groups)
        return pieces, consts, arrays


def _is_key(array: Any) -> bool:
    return jax.dtypes.issubdtype(getattr(array, "dtype", float), jax.dtypes.prng_key)
