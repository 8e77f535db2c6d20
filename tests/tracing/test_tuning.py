"""Derivatives rewritten for the CPU equal JAX's own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm

import jaxlik as jl
from jaxlik.tracing import tuning

RNG = np.random.default_rng(0)
ROWS = 90


def mixture(p, x):
    return jax.nn.logsumexp(jax.nn.log_softmax(p * jnp.arange(3)) + norm.logpdf(x[:, None], p + jnp.arange(3)), axis=1)


def three_axes(p, x):
    cube = jnp.tanh(x[None, :, None] * p + jnp.arange(2.0)[:, None, None])
    return -((cube.max(axis=0) - 0.1) ** 2).sum() - (jnp.cos(cube).sum(axis=1) * p**2).sum() - p @ p


def bytes_of_data(p, x):
    digits = jax.lax.bitcast_convert_type((1e3 * abs(x)).astype(jnp.uint32), jnp.uint8)[:, :3]
    return -((digits.astype(float) / 100 - jnp.sinh(p)) ** 2)


def recursion(p, x):
    def step(level, value):
        return 0.5 * jnp.tanh(p[0]) * level + p[1] * value, level

    return norm.logpdf(x, jax.lax.scan(step, 0.0, x)[1], jnp.exp(p[2])) - 0.1 * p @ p


@pytest.mark.parametrize("logpdf", [mixture, three_axes, bytes_of_data, recursion])
def test_a_batch_has_the_derivatives_that_jax_gives(logpdf, monkeypatch):
    monkeypatch.setattr(tuning, "_SCALAR_LOG", True)
    data = RNG.normal(1, 1.5, (5, ROWS))
    fit = jl.fit_batch(logpdf, np.array([0.1, 0.2, 0.3]), data)
    assert (fit.status == jl.Status.OK).all()

    def total(p, x):
        return logpdf(p, x).sum()

    with jax.enable_x64(True):
        both = jax.jit(jax.vmap(lambda *at: (*jax.value_and_grad(total)(*at), jax.hessian(total)(*at))))
        value, gradient, hessian = map(np.asarray, both(fit.params, data))
    np.testing.assert_allclose(fit.loglik, value, rtol=1e-13)
    np.testing.assert_allclose(gradient, 0, atol=1e-9)
    np.testing.assert_allclose(fit.information, -hessian, rtol=1e-5, atol=1e-5)


def test_the_vector_logarithm_is_right_over_all_floats(monkeypatch):
    monkeypatch.setattr(tuning, "_SCALAR_LOG", True)
    special = [0.0, -0.0, -1.0, 1.0, np.inf, -np.inf, np.nan, np.finfo(float).max, np.finfo(float).tiny]
    x = np.concatenate([special, 10 ** RNG.uniform(-307, 308, 5000), 1 + RNG.uniform(-0.6, 1, 5000) ** 5])
    with jax.enable_x64(True), np.errstate(all="ignore"):
        (eqn,) = jax.make_jaxpr(jax.lax.log)(x).eqns
        np.testing.assert_allclose(jax.jit(lambda x: tuning._apply(False, eqn, [x])[0])(x), np.log(x), rtol=1e-15)


def test_a_rewrite_that_changes_the_model_is_found_out_and_dropped(monkeypatch):
    bind = tuning._bind
    monkeypatch.setattr(
        tuning,
        "_bind",
        lambda eqn, inputs: (
            [1.01 * out for out in bind(eqn, inputs)]
            if eqn.primitive.name == "sub" and np.shape(inputs[0]) == (2, 17)
            else bind(eqn, inputs)
        ),
    )
    data = RNG.normal(size=(3, 17, 2))
    model = jl.Model(lambda mu, y: -0.5 * (y - mu) ** 2, 0.0)
    assert [model.fit_batch(data).loglik[0], model.fit(data[0]).loglik] == pytest.approx([-17 * data[0].var()] * 2)
