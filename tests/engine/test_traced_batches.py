"""More data sets inside a user's jit than one chunk holds."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxlik as jl


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64(True):
        yield


def test_a_traced_batch_is_taken_in_chunks_and_keeps_its_order():
    data = np.random.default_rng(1).poisson(np.linspace(0.05, 9, 71)[:, None], (71, 6))
    data[40] = 0

    def answers(exposure):
        def logpdf(log_rate, data):
            return data["y"] * log_rate - data["t"] * jnp.exp(log_rate)

        def init(data):
            return float(np.log1p(np.median(data["y"])))

        fit = jl.fit_batch(logpdf, init, {"y": data, "t": exposure * jnp.ones(6)}, in_axes={"y": 0, "t": None})
        return fit.status, fit.params, fit.stderr

    status, log_rate, stderr = jax.jit(answers)(2.0)
    seen = data.any(axis=1)
    assert status.tolist() == np.where(seen, jl.Status.OK, jl.Status.DIVERGED).tolist()
    np.testing.assert_allclose(log_rate[seen], np.log(data[seen].mean(axis=1) / 2), atol=1e-9)
    np.testing.assert_allclose(stderr[seen], data[seen].sum(axis=1) ** -0.5, rtol=1e-6)


def test_vmap_inside_vmap():
    data = np.random.default_rng(2).normal(size=(3, 35, 8))
    model = jl.Model(lambda mean, x: -((x - mean) ** 2), 0.0)
    np.testing.assert_allclose(jax.jit(jax.vmap(jax.vmap(lambda x: model.fit(x).params)))(data), data.mean(axis=2))
