"""The cost f = −ℓ of one data set, and its derivatives."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxlik.data.sample import Sample
from jaxlik.parameters.space import Space, split
from jaxlik.tracing import jaxprs, tuning
from jaxlik.tracing.derivatives import Mode, derivatives
from jaxlik.tracing.isolation import one_at_a_time
from jaxlik.tracing.joints import has_joints
from jaxlik.tracing.program import Program
from jaxlik.tracing.reading import read_function
from jaxlik.tracing.rounding import rounding
from jaxlik.tracing.rows import Rows, RowsMixed
from jaxlik.tracing.screening import IndexCheck

_COSTLY = {"lgamma", "digamma", "log", "log1p", "exp", "pow", "erf", "erfc", "igamma", "custom_jvp_call"}
_COLUMN_BUDGET = 2**25  # numbers held at once by the columns of one Hessian
_BLOCK_NUMBERS = 2**18  # and by those of one block of rows, to stay in the cache
_FEWEST_BLOCKS = 16


def read_logpdf(logpdf: Callable[..., Any], space: Space, sample: Sample) -> Program:
    def terms(pieces: list[Any], data: Any) -> Any:
        params = space.params(pieces)
        return logpdf(params) if sample.form.structure is None else logpdf(params, data)

    return read_function("`logpdf`", terms, space.pieces, sample.form, sample.signature)


class Objective:
    """Holds no data: its methods take the program's `consts` and a sample's `arrays` as arguments."""

    def __init__(self, program: Program, weighted: bool):
        self.program, self.weighted, self.mode = program, weighted, program.mode
        self.size, self.rewritten, self.weights_vary = sum(map(math.prod, program.pieces)), True, False

    @cached_property
    def key(self) -> Any:
        return self.program.key, self.weighted, self.mode, self.rewritten

    def forward(self) -> "Objective":
        """In forward mode, where a dropped term that is NaN does not spoil the gradient."""
        return self if "custom_vjp_call" in self.program.primitives else self._with(mode=Mode.FORWARD_OVER_FORWARD)

    def differentiable(self) -> "Objective":
        """For a user's gradient, in which a weight of zero has a derivative too."""
        return self._with(weights_vary=True)

    def as_written(self) -> "Objective":
        """With no blocks of rows and no transposes."""
        return self._with(rewritten=False, blocks=1, transposed=False)

    def _with(self, **changes: Any) -> "Objective":
        other = copy.copy(self)
        vars(other).pop("key", None)
        vars(other).update(changes)
        return other

    def terms(self, consts: Sequence[Any], x: Any, arrays: Sequence[Any]) -> Any:
        """The unweighted terms of ℓ."""
        return self.program(consts, split(x, self.program.pieces), arrays[: len(self.program.array_vars)])

    def derivatives(
        self,
        consts: Sequence[Any],
        x: Any,
        arrays: Sequence[Any],
        order: int,
        known: dict[Any, Any] | None = None,
        by_piece: bool = False,
        share: Any = None,
        tuned: bool = False,
    ) -> tuple[Any, Any, Any]:
        """f, its gradient and its Hessian, up to `order`. Given a `share`, only that part of the `blocks`.

        If `tuned` for a CPU, they must not be differentiated again.
        """
        shapes, cost = self.program.pieces, partial(self._cost, consts, arrays, known)
        columns = max(1, _COLUMN_BUDGET * (1 if share is None else self.blocks) // self.program.footprint)
        by_piece = (by_piece or share is not None) and 1 < len(shapes) <= 8 and columns >= self.size
        by_piece = by_piece and not self.program.loops  # each piece would run the loops again

        def evaluate(function: Callable[[list[Any]], Any]) -> tuple[Any, Any, Any]:
            plain = partial(derivatives, function, shapes, x, order, self.mode, columns, by_piece)
            return tuning.tuned(self.program, plain, self.transposed) if tuned else plain()

        return evaluate(cost) if share is None else Rows(cost, split(x, shapes)).mean(evaluate, self.blocks, share)

    def rounding(self, consts: Sequence[Any], x: Any, arrays: Sequence[Any]) -> Any:
        """The rounding error in f."""
        return rounding(self.program, self.mode, consts, x, arrays, arrays[-1] if self.weighted else None)

    def both_ways(self, consts: Sequence[Any], x: Any, arrays: Sequence[Any], direction: Any, share: Any) -> Any:
        """(2, 3): f, its slope and its curvature along `direction`; by plain JAX, and then with the rewrites."""

        def along(step: list[Any]) -> Any:
            return self._cost(consts, arrays, None, split(x + step[0] * direction, self.program.pieces))

        def plain(function: Callable[[list[Any]], Any]) -> Any:
            return jnp.stack([part.sum() for part in derivatives(function, [()], jnp.zeros(1), 2, self.mode)])

        def tuned(function: Callable[[list[Any]], Any]) -> Any:
            return tuning.tuned(self.program, partial(plain, function), self.transposed)

        fast = tuned(along) if share is None else Rows(along, [jnp.zeros(())]).mean(tuned, self.blocks, share)
        return jnp.stack([plain(along), fast])

    def _cost(self, consts: Sequence[Any], arrays: Sequence[Any], known: Any, pieces: list[Any]) -> Any:
        terms = self.program(consts, pieces, arrays[: len(self.program.array_vars)], known=known)
        if self.weighted:
            weights = arrays[-1]
            kept = (weights != 0) | (self.weights_vary & jnp.isfinite(terms))
            terms = jnp.where(kept, terms, 0.0) * weights
        return -jnp.sum(terms)

    @cached_property
    def blocks(self) -> int:
        """How many blocks of rows the cost is best taken in on a CPU; 1 if the model is small, or mixes its rows."""
        numbers = _BLOCK_NUMBERS // max(self.size, 8)
        if not self.rewritten or self.program.footprint < _FEWEST_BLOCKS * numbers:
            return 1
        pieces, consts, arrays = self.program.argument_shapes
        arrays += [jax.ShapeDtypeStruct(self.program.shape, float)] * self.weighted
        counts = []

        def rehearse(pieces: list[Any], consts: list[Any], arrays: list[Any]) -> None:
            rows = Rows(partial(self._cost, consts, arrays, None), pieces)
            counts.append(rows.block_count(numbers, fewest_rows=8 * self.size))
            x = jnp.zeros(self.size)
            rows.mean(lambda cost: derivatives(cost, self.program.pieces, x, 2, self.mode), counts[0], (0, 1))

        try:
            with one_at_a_time():
                jax.eval_shape(rehearse, pieces, consts, arrays)
        except RowsMixed:
            return 1
        return counts[0]

    @cached_property
    def index_check(self) -> IndexCheck | None:
        return IndexCheck(self.program) if self.program.checks_indices else None

    @cached_property
    def transposed(self) -> bool:
        return self.rewritten and tuning.has_short_axes(self.program.varying_eqns)

    @cached_property
    def has_joints(self) -> bool:
        return has_joints(self.program.eqns, self.program.varying)

    @cached_property
    def lane_by_lane(self) -> bool:
        return tuning.lane_by_lane(self.program)

    def invariants(self, batched: Sequence[bool]) -> list[Any]:
        """Costly values, such as log y!, that depend on the data set but not on the parameters."""
        program = self.program
        sources = [var for var, each in zip(program.array_vars, batched) if each]
        own, largest = jaxprs.dependents(program.eqns, sources), max(map(jaxprs.size, sources), default=0)
        costly = [var for eqn in program.eqns if eqn.primitive.name in _COSTLY for var in eqn.outvars]
        candidates = {v: None for v in costly if v in own and v not in program.varying and jaxprs.size(v) <= largest}
        kept = jaxprs.needed(program.eqns, program.closed.jaxpr.outvars, candidates)
        read = {*jaxprs.variables(atom for eqn in kept for atom in eqn.invars)}
        return [var for var in candidates if var in read]

    def precompute(self, consts: Sequence[Any], arrays: Sequence[Any], invariants: list[Any]) -> list[Any]:
        program = self.program
        inputs = [*[None] * len(program.pieces), *arrays[: len(program.array_vars)]]
        return jaxprs.replay(program.closed, consts, inputs, wanted=invariants)
