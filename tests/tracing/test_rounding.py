"""The estimate of a model's own rounding error."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy.special import gammaln

from jaxlik.objective.likelihood import Objective
from jaxlik.precision import float64
from jaxlik.tracing.program import Program

pytestmark = pytest.mark.quick


def cancelling(y, size):
    return gammaln(y + size) - gammaln(size) - y * jnp.log(size)


with_a_rule = jax.custom_jvp(cancelling)
with_a_rule.defjvp(lambda primals, tangents: jax.jvp(cancelling, primals, tangents))


def in_a_while_loop(y, size):
    def add_term(state):
        return state[0] + 1, state[1] + cancelling(y[state[0]], size)

    return lax.while_loop(lambda state: state[0] < len(y), add_term, (0, 0.0))[1]


@pytest.mark.parametrize(
    "function",
    [
        cancelling,
        lambda y, size: lax.map(lambda one: cancelling(one, size), y),
        lambda y, size: lax.cond(size > 0, jax.checkpoint(cancelling), lambda y, _: y, y, size),
        lambda y, size: jnp.stack([gammaln(y + size), -gammaln(size) + 0 * y]).sum(axis=0),
        in_a_while_loop,
        with_a_rule,
    ],
)
def test_cancellation_is_seen_wherever_it_happens(function):
    """Each of the three terms takes the difference of two numbers near size·log(size)."""
    with float64():
        y = np.array([1.0, 2.0, 5.0])
        objective = Objective(Program(lambda pieces, arrays: function(*arrays, *pieces), [()], [y]), False)
        error = jax.jit(lambda size: objective.rounding(objective.program.consts, size[None], [y]))
        for size in 10.0, 1e13:
            assert 0.3 < error(size) / (np.finfo(float).eps * size * np.log(size)) < 30
