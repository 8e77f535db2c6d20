"""Models built at random from JAX's operations have plain JAX's value, gradient and Hessian on every path."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxlik as jl
from jaxlik.engine import runner
from jaxlik.objective import likelihood
from jaxlik.tracing import tuning

ROWS, SETS = 192, 3
SEEDS = [0, pytest.param(1, marks=pytest.mark.quick), *range(2, 8)]
DTYPES = {
    "flag": [bool],
    "count": ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"],
    "code": ["u1", "i1", "i4", "i8"],
    "id": ["i8", "u8"],
    "x": ["f2", "f4", "f8", jnp.bfloat16],
}

# Each gives a number for each row, from the data alone.
FEATURES = [
    lambda d: d["x"],
    lambda d: d["flag"] + (d["x"] > 0),
    lambda d: d["flag"] * d["count"] - 1,
    lambda d: jnp.where(~d["flag"], d["count"] // 3, d["count"] % 3),
    lambda d: lax.div(d["count"] - 4, 3),
    lambda d: (d["count"] & 3) ^ d["code"],
    lambda d: d["id"] == d["id"][0],
    lambda d: d["id"] % 3 + (d["id"] - d["id"] // 2 * 2),
    lambda d: jnp.diff(d["flag"], prepend=False),
    lambda d: jnp.full_like(d["count"], 1.7) + jnp.log1p(d["count"]),
    lambda d: d["count"] ** 2 / 50,
    lambda d: jnp.cumsum(d["flag"]) / 100.0,
    lambda d: jax.nn.one_hot(d["code"], 3)[:, 1],
    lambda d: jnp.tile(d["x"], (len(d["x"]) + 1, 1))[:-1, 0] + d["x"],
    lambda d: jnp.roll(d["x"], 1) - d["x"].mean(),
]
# Each bends or mixes what depends on the parameters.
STEPS = [
    lambda v, p, d: jax.nn.softplus(v) + v,
    lambda v, p, d: v + 0.3 * jnp.tanh(v * p["b"][0]),
    lambda v, p, d: jnp.where(d["flag"], v, 2 * v),
    lambda v, p, d: jax.nn.logsumexp(v[:, None] + p["b"] * jnp.arange(3), axis=1),
    lambda v, p, d: (jnp.sin(v[:, None, None] + jnp.outer(p["b"], p["b"][:2])) * 0.1).sum(axis=(1, 2)) + v,
    lambda v, p, d: jl.special.gammaln(3 + jnp.exp(0.3 * v)),
    lambda v, p, d: jnp.log(1 + jnp.exp(v)) + v,
    lambda v, p, d: jax.vmap(lambda one, k: one + 0.1 * p["b"][k] ** 2)(v, d["code"]),
    lambda v, p, d: lax.scan(lambda last, one: (0.3 * last + one,) * 2, 0.0, v)[1],
    lambda v, p, d: v - 0.5 * v.mean(),
]
MIXES_ROWS = 2  # the last so many of each list


def random_model(seed):
    """Even seeds keep the rows apart, so that blocks and padding can be used."""
    rng, apart = np.random.default_rng(seed), seed % 2 == 0

    def choose(entries, count):
        usable = entries[:-MIXES_ROWS] if apart else entries
        turn = [usable[(count * (seed // 2) + k) % len(usable)] for k in range(count)]
        return [*turn, usable[rng.integers(len(usable))]]

    features, steps = choose(FEATURES, 4), choose(STEPS[::-1] if not apart else STEPS, 2)
    factors = rng.uniform(0.2, 0.5, len(features))

    def logpdf(p, d):
        v = p["b"][d["code"]] + p["a"] * sum(factor * (1.0 * feature(d)) for factor, feature in zip(factors, features))
        for step in steps:
            v = step(v, p, d)
        return -0.5 * (d["y"] - v) ** 2 * jnp.exp(-2 * p["s"]) - p["s"] - 0.01 * (p["a"] ** 2 + p["b"] @ p["b"])

    shape = SETS, ROWS
    values = {
        "flag": rng.random(shape) < 0.4,
        "count": rng.integers(9, size=shape),
        "code": rng.integers(3, size=shape),
        "id": 10**17 + rng.integers(4, size=shape),
        "x": rng.integers(-16, 17, shape) / 8,
    }
    data = {name: values[name].astype(kinds[seed % len(kinds)]) for name, kinds in DTYPES.items()}
    return logpdf, data | {"y": 2 + rng.normal(size=shape)}


def wide(array):
    return array.astype({"b": bool, "i": np.int64, "u": np.int64}.get(array.dtype.kind, np.float64))


def plain_derivatives(logpdf):
    """The Hessian, with the value and the gradient, from one compiled pass."""

    def total(x, d):
        return logpdf({"a": x[0], "b": x[1:4], "s": x[4]}, d).sum()

    def gradient(x, d):
        value, slope = jax.value_and_grad(total)(x, d)
        return slope, (value, slope)

    return jax.jit(jax.jacfwd(gradient, has_aux=True))


def assert_is_plain(plain, data, fit, rows=(ROWS,) * SETS):
    """At the estimate, where the gradient must be zero."""
    for at, (one, size) in enumerate(zip(fit, rows)):
        x = np.hstack([one.params["a"], one.params["b"], one.params["s"]])
        with jax.enable_x64(True):
            hessian, (value, gradient) = jax.device_get(plain(x, {k: wide(a[at, :size]) for k, a in data.items()}))
        assert one.status == jl.Status.OK
        assert one.loglik == pytest.approx(value, rel=1e-11)
        np.testing.assert_allclose(gradient * np.sqrt(np.diag(one.cov)), 0, atol=1e-7)
        np.testing.assert_allclose(one.information, -hessian, atol=1e-4 * abs(hessian).max())


@pytest.mark.parametrize("seed", SEEDS)
def test_every_path_gives_plain_jax(seed, monkeypatch):
    logpdf, data = random_model(seed)
    plain = plain_derivatives(logpdf)
    init = {"a": 0.1, "b": np.full(3, 0.2), "s": 0.0}
    first = {name: array[0] for name, array in data.items()}
    verdicts = []
    monkeypatch.setattr(
        runner._rewrites_agree,
        "put",
        lambda key, agree, put=runner._rewrites_agree.put: verdicts.append(agree) or put(key, agree),
    )
    monkeypatch.setattr(tuning, "_SCALAR_LOG", True)

    if seed % 4 < 2:
        assert_is_plain(plain, data, jl.fit_batch(logpdf, init, data))
    else:
        sizes = 20, 23, 23
        table = {name: np.concatenate([a[at, :size] for at, size in enumerate(sizes)]) for name, a in data.items()}
        assert_is_plain(
            plain, data, jl.fit_groups(logpdf, init, table | {"g": np.repeat(range(3), sizes)}, by="g"), sizes
        )

    monkeypatch.setattr(likelihood, "_BLOCK_NUMBERS", 2**10)
    fit = jl.fit(logpdf, init, first)
    assert_is_plain(plain, data, [fit])
    assert seed % 2 or fit._problem.objective.blocks > 1
    assert all(verdicts)
