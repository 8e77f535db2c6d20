"""Take a sum over many rows a block of rows at a time, so that its intermediate values stay in the cache.

The rows are the longest axis of what depends on the parameters. An operation that keeps rows apart gives
on a block of its inputs that block of its outputs. If the function is affine in sums of such outputs, it
is the mean over K blocks of itself with each sum taken over one block and multiplied by K.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import JaxprEqn

from jaxlik.tracing import jaxprs

_APART = jaxprs.ELEMENTWISE | jaxprs.ALONG_AXES  # keep rows apart, whenever the rows are still there afterwards
_AFFINE = frozenset({"add", "sub", "neg", "reduce_sum", "reshape", "squeeze", "broadcast_in_dim", "concatenate"})
_SHAPES = ("shape", "new_sizes", "limit_indices", "slice_sizes")  # the parameters that spell out an axis's length


class RowsMixed(Exception):
    """The function cannot be taken in blocks."""


class Rows:
    """A scalar `function(pieces)`, traced. Raises `RowsMixed`, here or when derivative rules are first traced."""

    def __init__(self, function: Callable[[list[Any]], Any], pieces: list[Any]):
        self._closed = jax.make_jaxpr(function)(pieces)
        jaxpr = self._closed.jaxpr
        varying = jaxprs.dependents(jaxpr.eqns, jaxpr.invars)
        self.length = max((length for var in varying for length in jaxprs.shape(var)), default=0)
        # What does not depend on the parameters may mix rows as it likes: it is computed whole, and cut up.
        constant = [eqn for eqn in jaxpr.eqns if varying.isdisjoint(eqn.outvars)]
        whole = {var: None for eqn in constant if not self._keeps_apart(eqn) for var in eqn.outvars}
        eqns = jaxprs.needed(jaxpr.eqns, jaxpr.outvars, whole)
        read = {*jaxprs.variables([*jaxpr.outvars, *(atom for eqn in eqns for atom in eqn.invars)])}
        self._whole = [var for var in (*jaxpr.constvars, *whole) if var in read]
        if not self.length or any(map(self._has_rows, jaxpr.invars)) or any(eqn.effects for eqn in jaxpr.eqns):
            raise RowsMixed
        self._require_affine(eqns)
        by_row = list(filter(self._touches, eqns))
        self.footprint = sum(jaxprs.size(var) for eqn in by_row for var in eqn.outvars)
        # The work outside the rows is done again for each block.
        repeated = jaxprs.work(eqn for eqn in eqns if not self._touches(eqn))
        self._most_blocks = jaxprs.work(by_row) / (8 * repeated + 1)

    def block_count(self, numbers: int, fewest_rows: int) -> int:
        """For blocks whose intermediate values are about this many numbers."""
        count = max(1, int(min(self.footprint / numbers, self._most_blocks, self.length / max(fewest_rows, 64))))
        return math.ceil(self.length / math.ceil(self.length / count))

    def mean(self, evaluate: Callable[[Callable[[list[Any]], Any]], Any], count: int, share: Any) -> Any:
        """The mean of `evaluate(function of one block)`, which must be linear, over `count` blocks.

        With `share` = (first, step), only the part of it that comes from blocks first, first + step, ...
        """
        closed, size = self._closed, math.ceil(self.length / count)
        whole = jaxprs.replay(closed, closed.consts, [], wanted=self._whole)

        def term(turn: Any) -> Any:
            begin = (share[0] + turn * share[1]) * size
            start = jnp.minimum(begin, self.length - size)  # the last block overlaps the one before
            weights = jnp.where(start + jnp.arange(size) >= begin, count, 0.0)
            known = {
                var: lax.dynamic_slice_in_dim(value, start, size, self._axis(var)) if self._has_rows(var) else value
                for var, value in zip(self._whole, whole)
            }
            apply = partial(self._apply, size, weights)
            return evaluate(lambda pieces: jaxprs.replay(closed, [], pieces, apply=apply, known=known)[0])

        term = jax.jit(term)  # so that it is traced once
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(term, share[0]))
        turns = (count - share[0] + share[1] - 1) // share[1]
        total = lax.fori_loop(0, turns, lambda turn, total: jax.tree.map(jnp.add, total, term(turn)), zeros)
        return jax.tree.map(lambda part: part / count, total)

    def _apply(self, size: int, weights: Any, eqn: JaxprEqn, inputs: list[Any]) -> Sequence[Any]:
        """One equation on a block. Inside calls there are no `weights`, and no sum over rows is allowed."""
        if not self._touches(eqn):
            return jaxprs.bind(eqn, inputs)
        if weights is not None and self._sums(eqn):
            others = [axis for axis in range(inputs[0].ndim) if axis != self._axis(eqn.invars[0])]
            return jaxprs.bind(eqn, [inputs[0] * jnp.expand_dims(weights, others), *inputs[1:]])
        if not self._keeps_apart(eqn):
            raise RowsMixed
        if eqn.primitive.name == "custom_jvp_call":
            return self._with_rule(size, eqn)(*inputs)
        if eqn.primitive.name == "jit":
            return self._replay(size, eqn.params["jaxpr"], inputs)
        resized = {
            name: tuple(size if length == self.length else length for length in eqn.params[name])
            for name in eqn.params.keys() & _SHAPES
        }
        return jaxprs.bind(eqn, inputs, {**eqn.params, **resized})

    def _replay(self, size: int, closed: Any, inputs: Sequence[Any]) -> list[Any]:
        if any(map(self._has_rows, closed.jaxpr.constvars)):
            raise RowsMixed
        return jaxprs.replay(closed, closed.consts, inputs, apply=partial(self._apply, size, None))

    def _with_rule(self, size: int, eqn: JaxprEqn) -> Callable[..., Any]:
        """A custom derivative rule is tied to the shapes it was traced for, so it too is replayed on the block."""
        function = jax.custom_jvp(lambda *inputs: self._replay(size, eqn.params["call_jaxpr"], inputs))
        shapes = [jax.ShapeDtypeStruct(jaxprs.shape(atom), jaxprs.dtype(atom)) for atom in eqn.invars]

        def rule(inputs: Sequence[Any], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
            moves = {i: tangent for i, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero)}

            def whole(inputs: list[Any], moves: dict[int, Any]) -> Any:
                def moved(values: dict[int, Any]) -> Any:
                    return jaxprs.bind(eqn, [values.get(i, value) for i, value in enumerate(inputs)])

                return jax.jvp(moved, ({i: inputs[i] for i in moves},), (moves,))

            closed = jax.make_jaxpr(whole)(shapes, {i: shapes[i] for i in moves})
            outputs = self._replay(size, closed, [*inputs, *moves.values()])
            return outputs[: len(eqn.outvars)], outputs[len(eqn.outvars) :]

        function.defjvp(rule, symbolic_zeros=True)
        return function

    def _require_affine(self, eqns: Sequence[JaxprEqn]) -> None:
        summed: set[Any] = set()
        for eqn in eqns:
            name, marks = eqn.primitive.name, jaxprs.among(eqn.invars, summed)
            if any(marks):
                scaled = (name == "mul" and not all(marks)) or (name == "div" and not marks[1])
                if self._touches(eqn) or not (scaled or name in _AFFINE):
                    raise RowsMixed
            elif self._touches(eqn) and not (self._sums(eqn) or self._keeps_apart(eqn)):
                raise RowsMixed
            if any(marks) or self._sums(eqn):
                summed.update(eqn.outvars)

    def _sums(self, eqn: JaxprEqn) -> bool:
        if eqn.primitive.name not in ("reduce_sum", "dot_general") or self._has_rows(eqn.outvars[0]):
            return False
        real = all(jaxprs.dtype(atom) == jnp.float64 for atom in eqn.invars)
        return real and all(jaxprs.shape(atom).count(self.length) == 1 for atom in eqn.invars)

    def _keeps_apart(self, eqn: JaxprEqn) -> bool:
        name, counts = eqn.primitive.name, [jaxprs.shape(atom).count(self.length) for atom in eqn.invars]
        if any(jaxprs.shape(var).count(self.length) != 1 for var in eqn.outvars) or max(counts, default=0) > 1:
            return False
        if name in ("jit", "custom_jvp_call"):
            return all(map(self._keeps_apart, filter(self._touches, next(jaxprs.inner_jaxprs(eqn)).eqns)))
        if not any(counts):
            return name == "broadcast_in_dim"
        if name == "slice":  # which keeps every row, and cuts no other axis at that length
            axis, limits = self._axis(eqn.invars[0]), eqn.params["limit_indices"]
            return axis == self._axis(eqn.outvars[0]) and limits.count(self.length) == 1
        if name == "reshape":
            before = {math.prod(jaxprs.shape(atom)[: self._axis(atom)]) for atom in (eqn.invars[0], eqn.outvars[0])}
            return len(before) == 1 and eqn.params["dimensions"] is None
        if name == "gather" and counts[0]:  # not a look-up by row number
            axis, numbers = self._axis(eqn.invars[0]), eqn.params["dimension_numbers"]
            return eqn.params["slice_sizes"][axis] == self.length or axis in numbers.operand_batching_dims
        return name == "gather" or name in _APART

    def _touches(self, eqn: JaxprEqn) -> bool:
        return any(map(self._has_rows, (*eqn.invars, *eqn.outvars)))

    def _has_rows(self, atom: Any) -> bool:
        return self.length in jaxprs.shape(atom)

    def _axis(self, atom: Any) -> int:
        return jaxprs.shape(atom).index(self.length)
