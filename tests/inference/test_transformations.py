"""Fits inside a user's jit, vmap and grad. Gradients are checked against differences of plain fits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import xlogy
from jax.scipy.stats import norm
from scipy import stats

import jaxlik as jl

T = np.linspace(0.2, 3.0, 8)
Y = 3 * np.exp(-0.7 * T) + np.random.default_rng(0).normal(0, 0.15, 8)
CRITICAL = stats.chi2.ppf(0.95, 1)


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64(True):
        yield


def decay(params, data):
    return norm.logpdf(data["y"], params["height"] * jnp.exp(-params["rate"] * data["t"]), params["sd"])


INIT = {"height": 2.0, "rate": 0.5, "sd": 0.3}
FREE = jl.Model(decay, INIT, bounds={"sd": (0, None)})
CAPPED = jl.Model(decay, INIT, bounds={"sd": (0, None), "rate": (0, 0.6)})


def summary(fit, *targets):
    """Every kind of number that has a gradient."""
    intervals, curve = fit.confint(dict(enumerate(targets))), fit.profile("height", [2.95, 3.1])
    numbers = [fit.params, fit.loglik, fit.stderr["height"], curve.statistic, curve.params]
    numbers += [(each.estimate, each.lower, each.upper) for each in intervals.values()]
    return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(numbers)])


def assert_gradient_matches_differences(function, at, step=1e-3):
    """Along a random direction, against a five-point stencil."""
    direction = np.random.default_rng(1).uniform(0.5, 1.5, np.shape(at)) * np.resize([1, -1, 1], np.shape(at))
    value, pull = jax.vjp(function, jnp.asarray(at))
    slope = np.tensordot(jax.vmap(pull)(jnp.eye(value.size))[0], direction, np.ndim(at))
    far, near, after, beyond = (np.asarray(function(at + k * step * direction)) for k in (-2, -1, 1, 2))
    np.testing.assert_allclose(value, function(at), rtol=1e-9, atol=1e-9, equal_nan=False)
    np.testing.assert_allclose(slope, (far - 8 * near + 8 * after - beyond) / (12 * step), rtol=1e-6, atol=1e-6)


def half_life(params):
    return jnp.log(2.0) / params["rate"]


def test_gradients_in_the_data():
    assert_gradient_matches_differences(lambda y: summary(FREE.fit({"t": T, "y": y}), "sd", half_life), Y)


def test_gradients_in_the_weights():
    def answers(weights):
        return summary(FREE.fit({"t": T, "y": Y}, weights=weights), "sd", half_life)

    assert_gradient_matches_differences(answers, np.linspace(0.5, 2.0, 8))


def test_gradients_in_a_fixed_value():
    def answers(sd):
        return summary(FREE.fit({"t": T, "y": Y}, fixed={"sd": sd}), "rate", half_life)

    assert_gradient_matches_differences(answers, 0.2)


def test_gradients_in_what_the_model_and_a_target_close_over():
    def answers(times):
        fit = jl.fit(lambda params, y: decay(params, {"t": times, "y": y}), INIT, Y, bounds={"sd": (0, None)})
        return summary(fit, "sd", lambda params: params["height"] * jnp.exp(-params["rate"] * times[-1]))

    assert_gradient_matches_differences(answers, T)


def test_gradients_with_a_parameter_on_its_bound():
    assert CAPPED.fit({"t": T, "y": Y}).status == jl.Status.AT_BOUND
    assert_gradient_matches_differences(lambda y: summary(CAPPED.fit({"t": T, "y": y}), "rate", "height"), Y)


def test_gradients_on_a_simplex():
    model = jl.Model(lambda p, n: xlogy(n, p["w"]), {"w": np.ones(3) / 3}, constraints={"w": jl.simplex})

    def answers(counts):
        fit = model.fit(counts)
        return jnp.concatenate([fit.params["w"], fit.stderr["w"], fit.confint("w[1]")["w[1]"].upper[None]])

    assert_gradient_matches_differences(answers, np.array([5.0, 3.0, 9.0]))


def test_a_ridge_spoils_no_gradient_of_what_is_identified():
    model = jl.Model(lambda p, x: norm.logpdf(x, p["a"] + p["b"], p["sd"]), {"a": 0.0, "b": 0.0, "sd": 1.0})
    np.testing.assert_allclose(jax.grad(lambda x: model.fit(x).params["sd"])(Y), (Y - Y.mean()) / (8 * Y.std()))
    np.testing.assert_allclose(jax.grad(lambda x: model.fit(x).loglik)(Y), (Y.mean() - Y) / Y.var())


def normal(params, x):
    return norm.logpdf(x, params["mu"], jnp.sqrt(params["var"]))


NORMAL = jl.Model(normal, {"mu": 0.0, "var": 1.0}, bounds={"var": (0, None)})


def test_jit_and_vmap_give_closed_forms_and_a_status_for_each_data_set():
    def answers(x):
        fit = NORMAL.fit(x)
        return fit.confint("mu")["mu"].upper, (fit.status, fit.params, fit.profile("mu", [1.0]).statistic[0])

    data = np.stack([Y, 2 * Y + 1, np.full(8, np.nan)])
    program = jax.jit(jax.vmap(jax.value_and_grad(answers, has_aux=True))).lower(data)
    (upper, (status, params, statistic)), slope = program.compile({"xla_backend_optimization_level": 0})(data)
    assert status.tolist() == [jl.Status.OK, jl.Status.OK, jl.Status.INVALID]
    mean, var, reach = data.mean(axis=1), data.var(axis=1), np.sqrt(np.expm1(CRITICAL / 8))
    np.testing.assert_allclose([params["mu"], params["var"]], [mean, var], rtol=1e-9)
    np.testing.assert_allclose(upper, mean + reach * np.sqrt(var), rtol=1e-8)
    np.testing.assert_allclose(slope, (1 + reach * (data - mean[:, None]) / np.sqrt(var)[:, None]) / 8, rtol=1e-6)
    np.testing.assert_allclose(statistic, 8 * np.log1p((mean - 1) ** 2 / var), rtol=1e-8)


def test_gradients_pass_through_a_batch():
    data = np.stack([Y, 2 * Y])
    slope = jax.grad(lambda x: NORMAL.fit_batch(x).params["var"].sum())(data)
    np.testing.assert_allclose(slope, (data - data.mean(axis=1, keepdims=True)) / 4, rtol=1e-8)


def test_second_derivatives_are_refused():
    with pytest.raises(NotImplementedError, match="differentiated once"):
        jax.grad(jax.grad(lambda shift: NORMAL.fit(Y + shift).loglik))(0.0)


def test_a_trace_needs_x64():
    with jax.enable_x64(False), pytest.raises(TypeError, match="x64"):
        jax.jit(lambda x: NORMAL.fit(x).loglik)(Y.astype(np.float32))
