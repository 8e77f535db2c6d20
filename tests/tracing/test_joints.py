"""Which models count as piecewise in their parameters."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats

import jaxlik as jl
from jaxlik.tracing.joints import has_joints

pytestmark = pytest.mark.quick

JOINTED = {
    "maximum": lambda k, x: jnp.maximum(x - k, 0),
    "minimum": lambda k, x: jnp.minimum(x, k),
    "clip": lambda k, x: jnp.clip(x - k, 0, None),
    "relu": lambda k, x: jax.nn.relu(x - k),
    "abs": lambda k, x: abs(x - k),
    "where": lambda k, x: jnp.where(x < k, 0.0, x - k),
}
SMOOTH = {
    "a hinge of the data": lambda k, x: k * jnp.maximum(x - 2, 0),
    "a guard": lambda k, x: jnp.log(jnp.clip(k * x, 1e-9, 1 - 1e-9)),
    "softplus": lambda k, x: jax.nn.softplus(k * x),
    "a mixture": lambda k, x: jax.nn.logsumexp(k * x[:, None] * np.arange(2.0), axis=1),
    "poisson": lambda k, x: stats.poisson.logpmf(x, k * x),
    "negative binomial": lambda k, x: jl.stats.nbinom.logpmf(x, k, 0.5),
}


@pytest.mark.parametrize("name", JOINTED | SMOOTH)
def test_joints(name):
    jaxpr = jax.make_jaxpr((JOINTED | SMOOTH)[name])(1.0, np.arange(5.0)).jaxpr
    assert has_joints(jaxpr.eqns, jaxpr.invars[:1]) == (name in JOINTED)
