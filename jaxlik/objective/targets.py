"""Quantities of interest. A lane names one by an index: a coordinate, or past those an output of a function."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxlik.data.read import Form
from jaxlik.parameters.space import Space
from jaxlik.tracing.derivatives import Mode, derivatives
from jaxlik.tracing.reading import read_function
from jaxlik.tracing.screening import spoilt_terms


class Functions:
    """Functions of the parameters, traced as one vector of outputs."""

    def __init__(self, space: Space, functions: Sequence[Callable[[Any], Any]]):
        self.shapes: list[tuple[int, ...]] = []

        def outputs(pieces: list[Any], _: Any) -> Any:
            values = [jnp.asarray(function(space.params(pieces))) for function in functions]
            self.shapes = [value.shape for value in values]
            return jnp.concatenate([value.ravel() for value in values])

        self.program = read_function("The target function", outputs, space.pieces, Form(None, ()), ())
        self.offset = space.size
        self.count = sum(map(math.prod, self.shapes))
        # In reverse mode one output that is NaN spoils the gradient of all the others.
        small = self.count > 1 and space.size <= 32 and "custom_vjp_call" not in self.program.primitives
        self.mode = Mode.FORWARD_OVER_FORWARD if small else self.program.mode

    def derivatives(self, consts: Sequence[Any], x: Any, index: Any, order: int) -> tuple[Any, Any, Any]:
        """Value (k,), gradient (k, p) and Hessian (k, p, p) of the k targets in `index`, at one point."""

        def one(index: Any) -> tuple[Any, Any, Any]:
            def output(pieces: list[Any]) -> Any:
                values = self.program(consts, pieces, [])
                if self.program.checks_indices:
                    values = jnp.where(
                        spoilt_terms(self.program, consts, lax.stop_gradient(pieces), []), jnp.nan, values
                    )
                return values[jnp.maximum(index - self.offset, 0)]

            found = derivatives(output, self.program.pieces, x, order, self.mode)
            plain = x[jnp.minimum(index, x.size - 1)], (jnp.arange(x.size) == index).astype(float), 0.0
            return tuple(a if a is None else jnp.where(index < self.offset, b, a) for a, b in zip(found, plain))  # type: ignore[return-value]

        return jax.vmap(one)(index)
