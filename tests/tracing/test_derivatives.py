"""Models that limit the mode of differentiation."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy.stats import norm
from scipy import stats

import jaxlik as jl

CRITICAL = stats.chi2.ppf(0.95, 1)
Z = np.random.default_rng(0).multivariate_normal([1, -1], [[1, 0.6], [0.6, 2]], 40)


def test_a_scan():
    def autoregression(rho, y):
        return lax.scan(lambda before, now: (now, norm.logpdf(now, rho * before)), y[0], y[1:])[1]

    y = Z[:, 0]
    fit = jl.fit(autoregression, 0.0, y)
    np.testing.assert_allclose(
        [fit.params, fit.stderr], [y[1:] @ y[:-1] / (y[:-1] @ y[:-1]), (y[:-1] @ y[:-1]) ** -0.5]
    )


def decay_by_diffrax(**options):
    def logpdf(rate, y):
        term = diffrax.ODETerm(lambda t, amount, _: -rate * amount)
        return norm.logpdf(y, diffrax.diffeqsolve(term, diffrax.Euler(), 0.0, 1.0, 0.125, 1.0, **options).ys, 0.01)

    return logpdf


@pytest.mark.parametrize(
    "options", [{"adjoint": diffrax.ForwardMode(), "throw": False}, {}], ids=["forward", "default"]
)
def test_a_diffrax_solve(options):
    fit = jl.fit(decay_by_diffrax(**options), 1.0, np.array([0.5]))
    interval = fit.confint()["[]"]
    # Eight Euler steps give (1 − rate/8)⁸.
    expected = 8 * (1 - (0.5 + 0.01 * CRITICAL**0.5 * np.array([0, 1, -1])) ** 0.125)
    np.testing.assert_allclose([fit.params, interval.lower, interval.upper], expected, rtol=1e-7)


def test_a_model_with_no_second_derivative_is_told_what_to_change():
    def grow(x):
        return lax.while_loop(lambda state: state[0] < 2, lambda state: (state[0] + 1, state[1] * x), (0, 1.0))[1]

    square = jax.custom_vjp(grow)
    square.defvjp(lambda x: (square(x), x), lambda x, cotangent: (2 * grow(x) / x * cotangent,))
    with pytest.raises(TypeError, match="custom_jvp"):
        jl.fit(lambda x: -((square(x) - 4) ** 2), 1.0)


def test_a_model_with_only_reverse_mode():
    @jax.custom_vjp
    def exp(x):
        return jnp.exp(x)

    exp.defvjp(lambda x: (exp(x), exp(x)), lambda value, cotangent: (value * cotangent,))
    fit = jl.fit(lambda log_rate, k: k * log_rate - exp(log_rate), 0.0, np.array([3.0, 5.0]))
    np.testing.assert_allclose([fit.params, fit.stderr], [np.log(4), 8**-0.5], rtol=1e-7)
