"""Bad models, options and questions get an error that names cause and cure."""

import math

import numpy as np
import pytest
from core_models import NORMAL, X, location, normal
from numpy import nan
from scipy import stats

import jaxlik as jl

pytestmark = pytest.mark.quick

INIT = {"mu": 0.0, "var": 1.0}


@pytest.mark.parametrize(
    ("logpdf", "cure"),
    [
        (lambda mu, x: -np.square(x - mu), "Use `jax.numpy`"),
        (lambda mu, x: stats.norm.logpdf(x, mu), "`jax.scipy`"),
        (lambda mu, x: -math.exp(mu), "`math` module"),
        (lambda mu, x: -mu if mu > 0 else mu, "Python `if`.*`jnp.where`"),
        (lambda mu, x: -((x[x > 0] - mu) ** 2), "boolean mask.*`weights`"),
        (lambda mu, x: None, "returned NoneType"),
        (lambda mu, x: (-(mu**2), mu), "returned tuple"),
        (lambda mu, x: 1j * mu, "returned complex numbers"),
    ],
)
def test_a_function_that_jax_cannot_follow(logpdf, cure):
    with pytest.raises(TypeError, match=f"`logpdf` .*{cure}"):
        jl.fit(logpdf, 0.0, X)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"bounds": {"var": (2, None)}}, r"start of 'var' is 1, which is outside its bounds \(2, inf\)"),
        ({"bounds": {"var": (3, 0)}}, "of 'var' are crossed"),
        ({"bounds": {"var": (1, 1)}}, "use `fixed=`"),
        ({"bounds": {"var": 0}}, r"Give \(low, high\)"),
        ({"bounds": {"Var": (0, None)}}, "Did you mean 'var'"),
        ({"bounds": [(0, 1)]}, "dict keyed by label"),
        ({"fixed": {"mean": 0}}, "The labels are mu, var"),
        ({"fixed": {"mu": nan}}, "fixed value of 'mu' is nan"),
        ({"fixed": {"mu": [1, 2]}}, r"has shape \(2,\)"),
        ({"fixed": {"var": -1}, "bounds": {"var": (0, None)}}, "outside its bounds"),
        ({"fixed": ["mu"]}, "`fixed` must be a dict"),
        ({"weights": [1, 1]}, r"`weights` has shape \(2,\).*shape \(3,\)"),
        ({"weights": [1, -1, 1]}, "not negative"),
        ({"weights": [0, 0, 0]}, "zero"),
    ],
)
def test_bad_options(options, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        jl.fit(normal, INIT, X, **options)


def test_weights_need_terms():
    with pytest.raises(ValueError, match="returns a total"):
        jl.fit(lambda params, x: normal(params, x).sum(), INIT, X, weights=[1, 1, 1])


@pytest.mark.parametrize(
    ("init", "complaint"),
    [({}, "holds no numbers"), ({"mu": nan}, "start of 'mu' is nan"), ({"mu": 1j}, "Give real numbers")],
)
def test_bad_starts(init, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        jl.fit(location, init, X)


@pytest.mark.parametrize(
    ("ask", "complaint"),
    [
        *((lambda fit, level=level: fit.confint(level=level), "between 0 and 1") for level in (0, 1, 95, nan)),
        (lambda fit: fit.profile("mu", [4.0]).region(1.5), "between 0 and 1"),
        (lambda fit: fit.confint("muu"), "Did you mean 'mu'"),
        (lambda fit: fit.confint(0), "A label is a string"),
        (lambda fit: fit.confint(method="minos"), "must be one of 'profile'"),
        (lambda fit: fit.confint({"sd": lambda p: np.sqrt(p["var"])}), "target function .*`jax.numpy`"),
        (lambda fit: fit.profile("var", [-1.0, 1.0]), "outside its bounds"),
        (lambda fit: fit.profile("mu", 50), "`grid` has shape"),
        (lambda fit: fit.test({"mu": nan}), "finite"),
        (lambda fit: fit.test({"mu": 0, "var": 1}, alternative="less"), "one restriction"),
        (lambda fit: jl.compare([fit, fit]), "two or more fits"),
    ],
)
def test_bad_questions(ask, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        ask(NORMAL.fit(X))
