"""Special functions and their first three derivatives, against mpmath."""

import itertools
import subprocess
import sys

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

from jaxlik import special


@pytest.fixture(autouse=True)
def precision():
    with jax.enable_x64(True), mp.workdps(60):
        yield


def derivatives(function, points, *others, differentiate=jax.grad):
    """Rows of orders 0 to 3 in the first argument."""
    orders = [function]
    for _ in range(3):
        orders.append(differentiate(orders[-1]))
    return np.array(
        jax.jit(
            jax.vmap(lambda *x: [order(*x) for order in orders]),
            compiler_options={"xla_backend_optimization_level": 0},
        )(np.array(points, float), *others)
    )


def exact_derivatives(function, points):
    return np.array([[float(d) for d in mp.diffs(function, mp.mpf(x), 3, h=mp.mpf(10) ** -25)] for x in points]).T


@pytest.mark.parametrize("differentiate", [jax.grad, jax.jacfwd])
def test_gammaln_and_its_derivatives(differentiate):
    points = np.r_[np.logspace(-90, 90, 37), np.linspace(0.05, 12, 60), 1, 2, 7.99, 7.9937254, 8]
    got = derivatives(special.gammaln, points, differentiate=differentiate)
    assert_allclose(got[0], [float(mp.loggamma(x)) for x in points], rtol=2e-15, atol=1e-14)
    assert_allclose(got[1], [float(mp.psi(0, x)) for x in points], rtol=2e-15, atol=2e-15)
    assert_allclose(got[2], [float(mp.psi(1, x)) for x in points], rtol=5e-14)
    assert_allclose(got[3], [float(mp.psi(2, x)) for x in points], rtol=1e-12)


def test_gamma_family_over_the_whole_floating_range():
    x = np.exp(np.random.default_rng(0).uniform(-690, 690, 20_000))
    assert_allclose(jax.jit(special.gammaln)(x), scipy.special.gammaln(x), rtol=2e-15, atol=1e-14)
    assert_allclose(jax.jit(special.digamma)(x), scipy.special.digamma(x), rtol=2e-15, atol=2e-15)


@pytest.mark.parametrize("n", [0, 1, 4, 10])
def test_polygamma(n):
    x = np.array([1e-3, 0.7, 3, 7.9, 8, 11, 1e4])
    got = jax.jit(special.polygamma, static_argnums=0)(n, x)
    assert_allclose(got, [float(mp.psi(n, point)) for point in x], rtol=1e-13 * 6**n)


@pytest.mark.parametrize("n", [-1, 0.5, np.arange(2)])
def test_polygamma_refuses_other_orders(n):
    with pytest.raises(ValueError, match="one integer"):
        special.polygamma(n, 1.0)


def test_gamma_family_at_special_points():
    x = np.array([0, np.inf, -0.5, -np.inf, np.nan, 1, 2])
    values = jax.jit(lambda x: (special.gammaln(x), special.digamma(x), special.polygamma(1, x)))(x)
    assert_array_equal(values[0], [np.inf, np.inf, np.nan, np.nan, np.nan, 0, 0])
    assert_array_equal(values[1][:5], [-np.inf, np.inf, np.nan, np.nan, np.nan])
    assert_array_equal(values[2][:5], [np.inf, 0, np.nan, np.nan, np.nan])


def test_betaln_when_one_argument_dominates():
    a, b = np.array(list(itertools.product([1e-8, 0.3, 2.5, 7.5, 40, 1e6, 1e12], [1e-8, 2.5, 1e12]))).T
    got = derivatives(special.betaln, a, b) * a ** np.arange(4)[:, None]

    def exact(a, b):
        slopes = [(mp.psi(n, a) - mp.psi(n, a + b)) * a ** (n + 1) for n in range(3)]
        return [mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b), *slopes]

    want = np.array([exact(*map(mp.mpf, pair)) for pair in zip(a, b)], float).T
    assert_allclose(got, want, rtol=1e-12, atol=1e-13)


@pytest.mark.quick
def test_softplus_in_both_tails():
    points = [-700, -40, -3, -0.1, 0, 0.1, 0.9, 3, 40, 700]
    with mp.workdps(400):
        chances = [1 / (1 + mp.exp(-x)) for x in points]
        want = np.array([[-mp.log1p(-p), p, p * (1 - p), p * (1 - p) * (1 - 2 * p)] for p in chances], float).T
    assert_allclose(derivatives(special.softplus, points), want, rtol=1e-14, atol=1e-305)
    assert_array_equal(jax.jit(special.softplus)(np.array([-np.inf, np.inf, np.nan])), [0, np.inf, np.nan])


NEAR_ZERO = [-0.99, -0.126, -0.124, -1e-3, -1e-9, 0, 1e-15, 1e-5, 0.124, 0.126, 0.99, 1.01]


@pytest.mark.parametrize(
    ("function", "exact", "points"),
    [
        (special.exprel, lambda x: mp.expm1(x) / x if x else 1, [-1e4, -30, -1.01, *NEAR_ZERO, 30, 700]),
        (special.log1prel, lambda x: mp.log1p(x) / x if x else 1, [-1 + 1e-9, *NEAR_ZERO, 30, 1e9]),
        (
            lambda p: special.boxcox(3.0, p),
            lambda p: mp.expm1(p * mp.log(3)) / p if p else mp.log(3),
            NEAR_ZERO,
        ),
        (lambda x: special.boxcox(x, 0), mp.log, [1e-5, 1, 30]),
        (
            lambda p: special.inv_boxcox(0.5, p),
            lambda p: mp.exp(mp.log1p(p / 2) / p if p else 0.5),
            NEAR_ZERO,
        ),
    ],
    ids=["exprel", "log1prel", "boxcox", "boxcox_in_x", "inv_boxcox"],
)
def test_ratios_are_smooth_through_zero(function, exact, points):
    got, want = derivatives(function, points), exact_derivatives(exact, points)
    assert_allclose(got[:3], want[:3], rtol=1e-12)
    assert_allclose(got[3], want[3], rtol=1e-11)


def test_ratios_at_special_points():
    x, power = np.array([0, 1, np.inf, -1, np.nan])[:, None], np.array([-2, 0, 0.5])
    assert_array_equal(jax.jit(special.boxcox)(x, power), scipy.special.boxcox(x, power))
    ends = np.array([-np.inf, np.inf, np.nan])
    assert_array_equal(jax.jit(special.exprel)(ends), [0, np.inf, np.nan])
    assert_array_equal(jax.jit(special.log1prel)(np.r_[ends, -1]), [np.nan, 0, np.nan, np.inf])


def in_scan(function):
    return lambda x: jax.lax.scan(lambda total, c: (total + function(c * x), None), 0.0, jnp.ones(1))[0]


def in_cond(function):
    return lambda x: jax.lax.cond(x > 0, function, jnp.zeros_like, x)


@pytest.mark.parametrize("wrap", [jax.jit, jax.checkpoint, in_scan, in_cond])
def test_derivative_rules_survive_other_transformations(wrap):
    points = np.array([0.3, 1, 20])
    got = derivatives(wrap(special.gammaln), points)
    assert_allclose(got[1:], scipy.special.polygamma(np.arange(3)[:, None], points), rtol=1e-10)


@pytest.mark.parametrize("function", [special.softplus, special.exprel, special.log1prel])
def test_derivatives_at_zero_inside_a_scan(function):
    """There JAX drops custom rules and differentiates the formulas, which all branch at or near 0."""
    points = [0, 1e-9, 2]
    assert_allclose(derivatives(in_scan(function), points), derivatives(function, points), atol=1e-12)


@pytest.mark.parametrize("x", [3, True, np.uint8(255), np.int32(7), [1, 4]])
def test_integers_are_widened(x):
    got = jax.jit(special.gammaln)(x)
    assert got.dtype == np.float64
    assert_allclose(got, scipy.special.gammaln(np.array(x, float)), rtol=1e-14)


def test_complex_numbers_are_refused():
    with pytest.raises(TypeError, match="real"):
        special.gammaln(1j)


def test_single_precision():
    x = np.logspace(-20, 20, 81, dtype=np.float32)
    with jax.enable_x64(False):
        got = jax.jit(special.gammaln)(x)
    assert got.dtype == np.float32
    assert_allclose(got, scipy.special.gammaln(x.astype(float)), rtol=1e-6, atol=5e-6)


def test_importing_creates_no_arrays():
    code = "import jax, jaxlik.special, jaxlik.stats; assert not jax.live_arrays()"
    subprocess.run([sys.executable, "-c", code], check=True)
