"""`solver=`: Optax and jaxopt search, and jaxlik judges."""

import subprocess
import sys
import warnings
from functools import partial

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax
from jax.scipy.stats import norm

import jaxlik as jl

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import jaxopt

X = np.array([2.0, 4.0, 6.0, 5.0])
LBFGS, ADAM = optax.lbfgs(), optax.adam(0.05)


def logpdf(params, x):
    return norm.logpdf(x, params["mu"], jnp.sqrt(params["var"]))


MODEL = jl.Model(logpdf, {"mu": 1.0, "var": 1.0}, bounds={"mu": (0, 10), "var": (0, None)})


@pytest.mark.parametrize(
    "solver",
    [LBFGS, ADAM, jaxopt.LBFGS, jaxopt.LBFGSB, partial(jaxopt.BFGS, maxiter=200)],
    ids=["optax.lbfgs", "optax.adam", "jaxopt.LBFGS", "jaxopt.LBFGSB", "jaxopt.BFGS"],
)
def test_a_solver_finds_the_maximum_inside_or_on_bounds_or_with_a_value_fixed(solver):
    inside = MODEL.fit(X, solver=solver)
    assert inside.status == jl.Status.OK
    np.testing.assert_allclose([inside.params["mu"], inside.params["var"]], [X.mean(), X.var()], rtol=1e-8)
    np.testing.assert_allclose(inside.stderr["mu"], X.std() / 2, rtol=1e-6)

    on_bound = MODEL.fit(X - 5, solver=solver)
    assert (on_bound.status, on_bound.params["mu"]) == (jl.Status.AT_BOUND, 0.0)
    np.testing.assert_allclose(on_bound.params["var"], np.mean((X - 5) ** 2), rtol=1e-8)

    held = MODEL.fit(X, fixed={"mu": 3.0}, solver=solver)
    assert (held.status, held.params["mu"]) == (jl.Status.OK, 3.0)
    np.testing.assert_allclose(held.params["var"], np.mean((X - 3) ** 2), rtol=1e-8)


def test_a_solver_can_start_on_a_bound():
    fit = MODEL.fit(X, init={"mu": 0.0, "var": 0.0}, solver=LBFGS)
    np.testing.assert_allclose([fit.params["mu"], fit.params["var"]], [X.mean(), X.var()], rtol=1e-8)


@pytest.mark.parametrize(
    "solver",
    [
        optax.MultiSteps(ADAM, every_k_schedule=16),
        optax.lookahead(ADAM, sync_period=5, slow_step_size=0.5),
        optax.contrib.sam(ADAM, optax.sgd(0.01), opaque_mode=True),
    ],
    ids=["MultiSteps", "lookahead", "sam"],
)
def test_optax_wrappers_reach_the_maximum(solver):
    fit = MODEL.fit(X, solver=solver)
    assert (fit.status, fit.params["mu"]) == (jl.Status.OK, pytest.approx(X.mean()))


def test_an_optax_optimiser_that_cannot_step_is_explained():
    with pytest.raises(TypeError, match="no line search inside"):
        MODEL.fit(X, solver=optax.lookahead(LBFGS, sync_period=5, slow_step_size=0.5))


def test_a_solver_that_stops_short_is_not_converged():
    with pytest.warns(jl.FitWarning, match="NOT_CONVERGED"):
        fit = MODEL.fit(X, solver=optax.sgd(1e-12))
    assert not fit.converged
    np.testing.assert_allclose([fit.params["mu"], fit.params["var"]], [1.0, 1.0], atol=1e-5)
    np.testing.assert_allclose(fit.loglik, np.sum(-0.5 * (X - 1) ** 2 - 0.5 * np.log(2 * np.pi)), atol=1e-4)
    assert np.isnan(fit.stderr["mu"])


def test_each_data_set_of_a_batch_gets_its_own_verdict():
    data = np.stack([X, X - 5, np.full(4, 3.0), np.append(X[:3], np.nan), 2 * X])
    with pytest.warns(jl.FitWarning):
        fits = MODEL.fit_batch(data, solver=LBFGS)
    assert [jl.Status(code).name for code in fits.status] == ["OK", "AT_BOUND", "DIVERGED", "INVALID", "OK"]
    np.testing.assert_allclose(fits.params["var"][[0, 4]], data.var(axis=1)[[0, 4]], rtol=1e-8)


def test_a_solver_works_on_a_model_with_no_reverse_mode():
    def by_loop(params, x):
        mean = lax.while_loop(lambda state: state[0] < 3, lambda state: (state[0] + 1, state[1] + params), (0, 0.0))[1]
        return norm.logpdf(x, mean)

    np.testing.assert_allclose(jl.fit(by_loop, 0.0, X, solver=ADAM).params, X.mean() / 3, rtol=1e-8)


def test_a_solver_works_with_too_many_parameters_for_a_dense_hessian():
    y = np.linspace(-1, 1, 600)
    fit = jl.fit(lambda means, y: norm.logpdf(y, means), np.zeros(600), y, solver=LBFGS)
    assert fit.status == jl.Status.OK
    np.testing.assert_allclose(fit.params, y, atol=1e-7)


@pytest.mark.parametrize("solver", ["bfgs", optax.adam, jaxopt.LBFGS(fun=abs), jaxopt.ScipyMinimize])
def test_anything_else_is_refused(solver):
    with pytest.raises(TypeError, match="Give an Optax optimiser"):
        MODEL.fit(X, solver=solver)


def test_solver_libraries_load_only_when_used():
    code = "import sys, jaxlik; assert not {'jaxopt', 'optax'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
