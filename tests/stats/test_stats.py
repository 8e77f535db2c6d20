"""Log-densities: values and derivatives against mpmath, and edges of the support against SciPy."""

import functools
import inspect
import itertools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
import scipy.special
import scipy.stats
from mpmath import exp, expm1, log, log1p, loggamma
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from jaxlik import stats


@pytest.fixture(autouse=True)
def precision():
    with jax.enable_x64(True), mp.workdps(150):
        yield


def grid(*axes):
    return np.array(list(itertools.product(*axes)), float)


ROWS = 1200
QUICK = {"xla_backend_optimization_level": 0}


@functools.cache
def compiled_taylor(function):
    def gradient(point):
        value, slope = jax.value_and_grad(lambda point: function(*point))(point)
        return slope, (value, slope)

    return jax.jit(jax.vmap(jax.jacfwd(gradient, has_aux=True)), compiler_options=QUICK)


def taylor(function, points):
    """Values, gradients and Hessians in all arguments, one row of `points` at a time.

    Points are padded to one shape, with loc = 0 and scale = 1, so that each function compiles once.
    """
    rows, columns = points.shape
    if "loc" in list(inspect.signature(function).parameters)[columns:]:
        points = np.c_[points, np.zeros(rows), np.ones(rows)]
    hessians, (values, slopes) = jax.device_get(compiled_taylor(function)(np.resize(points, (ROWS, points.shape[1]))))
    return values[:rows], slopes[:rows, :columns], hessians[:rows, :columns, :columns]


def exact_taylor(function, points):
    """The same by central differences, which at 150 digits are exact to double precision."""
    step, axes = mp.mpf(10) ** -35, np.eye(points.shape[1], dtype=int)

    def at(point):
        point = np.array([mp.mpf(x) for x in point])
        value = function(*point)

        def both_ways(direction):
            return function(*(point + direction * step)), function(*(point - direction * step))

        sides = [both_ways(axis) for axis in axes]
        hessian = np.diag([(up + down - 2 * value) / step**2 for up, down in sides])
        for i, j in itertools.combinations(range(len(axes)), 2):
            diagonal = (sum(both_ways(axes[i] + axes[j])) - 2 * value) / step**2
            hessian[i, j] = hessian[j, i] = (diagonal - hessian[i, i] - hessian[j, j]) / 2
        return value, [(up - down) / (2 * step) for up, down in sides], hessian

    return [np.array(part, float) for part in zip(*map(at, points))]


def poisson(k, mu):
    return k * log(mu) - mu - loggamma(k + 1)


def nbinom(k, n, p):
    return loggamma(k + n) - loggamma(n) - loggamma(k + 1) + n * log(p) + k * log1p(-p)


def nbinom_by_mean(k, mean, size):
    return nbinom(k, size, size / (size + mean))


def our_nbinom_by_mean(k, mean, size):
    return stats.nbinom.logpmf(k, mean=mean, size=size)


def choose(k, n):
    return loggamma(n + 1) - loggamma(k + 1) - loggamma(n - k + 1)


def betaln(a, b):
    return loggamma(a) + loggamma(b) - loggamma(a + b)


def logistic(k, n, x):
    return -k * log1p(exp(-x)) - (n - k) * log1p(exp(x))


def student(x, df):
    return -betaln(df / 2, mp.mpf(0.5)) - log(df) / 2 - (df + 1) / 2 * log1p(x**2 / df)


def reduced(z, xi):
    return log1p(xi * z) / xi if xi else z


def unreduced(y, xi):
    return expm1(xi * y) / xi if xi else y


def log1mexp(x):
    return log(-expm1(-x)) if x < 1 else log1p(-exp(-x))


def normal_logsf(z):
    return log(mp.ncdf(-z)) if z > 0 else log1p(-mp.ncdf(z))


TRIALS = [(0, 0), (0, 1), (1, 1), (2.5, 7), (10, 20), (3, 1e4), (700, 1000)]
SHAPES = [1e-6, 0.4, 1, 7.5, 60, 1e9]
CHANCES = [1e-12, 0.3, 1 - 1e-9]
LOGITS = [-800, -40, -1, 0, 2, 40, 800]
TIMES = grid([1e-9, 0.4, 1, 3, 200], [0.05, 1, 4, 40])
LOG_TIMES = grid([1e-9, 0.4, 1, 3, 390, 420, 1e9], [1e-3, 0.3, 1, 20])
EXTREMES = np.array(
    [
        (z, xi)
        for z, xi in grid([-3, -0.1, 1e-8, 0.8, 3.3, 1e3], [-1.2, -0.3, -1e-4, -1e-12, 0, 1e-8, 0.15, 2])
        if xi * z > -1
    ]
)
EXCESSES = EXTREMES[EXTREMES[:, 0] > 0]
LEVELS = grid([1e-12, 0.01, 0.9], [-0.4, -1e-10, 0, 0.03, 1])


def with_trials(*axes):
    return np.array([(*trials, *rest) for trials in TRIALS for rest in grid(*axes)])


FORMULAS = {
    "poisson": (
        stats.poisson.logpmf,
        poisson,
        grid([0, 0.3, 1, 7, 50, 1e4, 1e12], [1e-12, 0.5, 9, 1e4, 1.000001e12]),
    ),
    "nbinom": (stats.nbinom.logpmf, nbinom, grid([0, 2.5, 90], [1e-6, 3, 1e4], [1e-9, 0.3, 0.999])),
    "nbinom_by_mean": (
        our_nbinom_by_mean,
        nbinom_by_mean,
        grid([0, 1, 5.5, 40, 1e9], [1e-10, 3, 41, 1e9], [1e-9, 0.4, 7.5, 8, 500, 1e8, 1e15]),
    ),
    "bernoulli": (
        stats.bernoulli.logpmf,
        lambda k, p: k * log(p) + (1 - k) * log1p(-p),
        grid([0, 0.3, 1], CHANCES),
    ),
    "binom": (
        stats.binom.logpmf,
        lambda k, n, p: choose(k, n) + k * log(p) + (n - k) * log1p(-p),
        with_trials(CHANCES),
    ),
    "binom_by_logits": (
        lambda k, n, x: stats.binom.logpmf(k, n, logits=x),
        lambda k, n, x: choose(k, n) + logistic(k, n, x),
        with_trials(LOGITS),
    ),
    "betabinom": (
        stats.betabinom.logpmf,
        lambda k, n, a, b: choose(k, n) + betaln(k + a, n - k + b) - betaln(a, b),
        with_trials([1e-6, 2, 1e12], [0.4, 30, 3e12]),
    ),
    "gamma": (
        stats.gamma.logpdf,
        lambda x, a: (a - 1) * log(x) - x - loggamma(a),
        grid([1e-12, 0.5, 60, 1e9], SHAPES),
    ),
    "beta": (
        stats.beta.logpdf,
        lambda x, a, b: (a - 1) * log(x) + (b - 1) * log1p(-x) - betaln(a, b),
        grid(CHANCES, SHAPES, [1e-6, 1, 60, 1e9]),
    ),
    "t": (stats.t.logpdf, student, grid([-1e9, -2, 0, 1e-6, 1, 30], SHAPES)),
    "weibull.logpdf": (stats.weibull.logpdf, lambda x, c: log(c) + (c - 1) * log(x) - x**c, TIMES),
    "weibull.logsf": (stats.weibull.logsf, lambda x, c: -(x**c), TIMES),
    "weibull.logcdf": (stats.weibull.logcdf, lambda x, c: log1mexp(x**c), TIMES),
    "lognorm.logpdf": (stats.lognorm.logpdf, lambda x, s: log(mp.npdf(log(x), 0, s) / x), LOG_TIMES),
    "lognorm.logsf": (stats.lognorm.logsf, lambda x, s: normal_logsf(log(x) / s), LOG_TIMES),
    "lognorm.logcdf": (stats.lognorm.logcdf, lambda x, s: normal_logsf(-log(x) / s), LOG_TIMES),
    "gev.logpdf": (
        stats.gev.logpdf,
        lambda z, xi: -(1 + xi) * reduced(z, xi) - exp(-reduced(z, xi)),
        EXTREMES,
    ),
    "gev.logcdf": (stats.gev.logcdf, lambda z, xi: -exp(-reduced(z, xi)), EXTREMES),
    "gev.logsf": (stats.gev.logsf, lambda z, xi: log1mexp(exp(-reduced(z, xi))), EXTREMES),
    "gev.isf": (stats.gev.isf, lambda q, xi: unreduced(-log(-log1p(-q)), xi), LEVELS),
    "genpareto.logpdf": (stats.genpareto.logpdf, lambda z, c: -(1 + c) * reduced(z, c), EXCESSES),
    "genpareto.logsf": (stats.genpareto.logsf, lambda z, c: -reduced(z, c), EXCESSES),
    "genpareto.logcdf": (stats.genpareto.logcdf, lambda z, c: log1mexp(reduced(z, c)), EXCESSES),
    "genpareto.isf": (stats.genpareto.isf, lambda q, c: unreduced(-log(q), c), LEVELS),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_value_and_two_derivatives(name):
    function, exact, points = FORMULAS[name]
    got, want = taylor(function, points), exact_taylor(exact, points)
    # Measure derivatives per relative change of each argument, so that one tolerance suits all sizes.
    unit = np.where(points == 0, 1, np.abs(points))
    scales = [1, unit, unit[:, None] * unit[:, :, None]]

    def largest(parts):
        return np.array([np.abs(x * scale).reshape(len(points), -1).max(axis=1) for x, scale in zip(parts, scales)])

    # Rounding an argument moves each order by a little of the next.
    sizes = largest(want)
    sizes[:2] += 1e-4 * sizes[1:]
    error = (largest(map(np.subtract, got, want)) / (1 + sizes)).max(axis=0)
    assert error.max() < 1e-10, points[error.argmax()]


def test_nbinom_size_derivatives_keep_their_digits_near_the_poisson_limit():
    points = grid([0, 1, 7, 300], [0.2, 6.5, 250], [1e3, 1e5, 1e8, 1e14])
    (_, slopes, hessians), want = taylor(our_nbinom_by_mean, points), exact_taylor(nbinom_by_mean, points)
    assert_allclose(slopes[:, 1:], want[1][:, 1:], rtol=1e-10)
    assert_allclose(hessians[:, 1:, 1:], want[2][:, 1:, 1:], rtol=1e-10)


def test_nbinom_when_optimised_and_vectorised():
    """XLA's fused multiply-adds and duplicated subexpressions must not disturb the cancellations."""
    rng = np.random.default_rng(0)
    k, mean, tenths = (
        rng.integers(0, 60, 20_000),
        rng.integers(1, 400, 20_000) / 10,
        rng.integers(1, 200, 20_000),
    )

    def total(tenths):
        terms = our_nbinom_by_mean(k, mean, 0.1 * tenths)
        return terms.sum(), terms

    slopes, values = jax.jit(jax.grad(total, has_aux=True))(tenths.astype(float))
    size = 0.1 * tenths
    p = size / (size + mean)
    assert_allclose(values, scipy.stats.nbinom.logpmf(k, size, p), rtol=1e-12)
    score = scipy.special.digamma(k + size) - scipy.special.digamma(size) + np.log(p) + (mean - k) / (size + mean)
    assert_allclose(slopes, 0.1 * score, rtol=1e-12, atol=1e-14)


def test_infinite_size_and_degrees_of_freedom_give_the_limits():
    k = np.arange(30)
    assert_allclose(jax.jit(our_nbinom_by_mean)(k, 4.5, inf), scipy.stats.poisson.logpmf(k, 4.5), rtol=1e-14)
    assert_allclose(jax.jit(stats.t.logpdf)(k, inf), scipy.stats.norm.logpdf(k), rtol=1e-14)


@pytest.mark.quick
def test_near_certain_outcomes_keep_their_digits():
    """Zero-truncated models and separated regressions depend on these."""
    assert jax.jit(stats.poisson.logpmf)(0, 1e-30) == -1e-30
    assert_allclose(jax.jit(our_nbinom_by_mean)(0, 1e-30, np.array([0.3, 50])), -1e-30, rtol=1e-14)
    values, slopes, hessians = taylor(lambda x: stats.bernoulli.logpmf(True, logits=x), np.array([[50.0]]))
    assert_allclose([-values[0], slopes[0, 0], -hessians[0, 0, 0]], np.exp(-50), rtol=1e-14)


@pytest.mark.parametrize("rate", [0, 1e-250])
def test_derivatives_for_no_events_at_a_vanishing_rate(rate):
    def no_events(mu):
        return jnp.array([stats.poisson.logpmf(0, mu), our_nbinom_by_mean(0, mu, 2), stats.binom.logpmf(0, 3, mu)])

    slope = jax.jacrev(no_events)
    got = jax.jit(lambda mu: (no_events(mu), slope(mu), jax.jacfwd(slope)(mu)))(float(rate))
    assert_allclose(got, [[0, 0, 0], [-1, -1, -3], [0, 0.5, -3]], atol=1e-15)


@pytest.mark.parametrize("differentiate", [jax.grad, jax.jacfwd])
@pytest.mark.parametrize(
    ("name", "point"),
    [("nbinom_by_mean", [3, 2.5, 1.5]), ("binom_by_logits", [2, 5, 0.0]), ("lognorm.logsf", [3, 0.1])],
)
def test_third_derivatives(name, point, differentiate):
    function, exact, _ = FORMULAS[name]
    third = differentiate(differentiate(differentiate(lambda h: function(point[0], *(x + h for x in point[1:])))))
    want = mp.diff(lambda h: exact(mp.mpf(point[0]), *(x + h for x in point[1:])), 0, 3)
    assert_allclose(jax.jit(third, compiler_options=QUICK)(0.0), float(want), rtol=1e-11, atol=1e-14)


def test_nbinom_inside_a_scan():
    """There JAX drops the rules for second derivatives and differentiates the formulas."""

    def scanned(k, mean, size):
        def add(total, one):
            return total + our_nbinom_by_mean(k, one * mean, one * size), None

        return jax.lax.scan(add, 0.0, jnp.ones(1))[0]

    points = grid([0, 1, 40], [1, 3], [1, 2, 8, 500])
    assert_allclose(taylor(scanned, points)[2], taylor(our_nbinom_by_mean, points)[2], rtol=1e-10, atol=1e-14)


COUNTS = [-inf, -1, 0, 1, 3, 4, nan]
# With loc = 1 and scale = 2 these include every end of a support below.
PLACES = [-inf, -5, -3, -1, 0.5, 1, 2, 3, 5, 9, inf, nan]
PLACED = [[1], [2, 0, -1, nan]]
BAD = [0, -1, nan]


def scipy_gev(method):
    return lambda x, xi, loc, scale: getattr(scipy.stats.genextreme, method)(x, -xi, loc, scale)


EDGES = {
    "poisson": (stats.poisson.logpmf, scipy.stats.poisson.logpmf, grid(COUNTS, [2, *BAD])),
    "nbinom": (stats.nbinom.logpmf, scipy.stats.nbinom.logpmf, grid(COUNTS, [2, *BAD], [0.3, 1, 2, *BAD])),
    "binom": (
        stats.binom.logpmf,
        scipy.stats.binom.logpmf,
        grid([*COUNTS, inf], [3, *BAD], [0.3, 1, 2, *BAD]),
    ),
    "betabinom": (
        stats.betabinom.logpmf,
        scipy.stats.betabinom.logpmf,
        grid(COUNTS, [3, *BAD], [2, *BAD], [0.5, 0]),
    ),
    "gamma": (
        stats.gamma.logpdf,
        scipy.stats.gamma.logpdf,
        grid([x for x in PLACES if x != inf], [0.5, 1, 2, *BAD], *PLACED),
    ),
    "beta": (
        stats.beta.logpdf,
        scipy.stats.beta.logpdf,
        grid(PLACES, [0.5, 1, 2, *BAD], [0.5, 1, 3, 0], *PLACED),
    ),
    "t": (stats.t.logpdf, scipy.stats.t.logpdf, grid(PLACES, [3, *BAD], *PLACED)),
    **{
        f"{name}.{method}": (getattr(getattr(stats, name), method), theirs, grid(places, shapes, *PLACED))
        for method in ["logpdf", "logsf", "logcdf"]
        for name, theirs, places, shapes in [
            (
                "weibull",
                getattr(scipy.stats.weibull_min, method),
                [x for x in PLACES if x != inf],
                [0.5, 1, 2, *BAD],
            ),
            ("lognorm", getattr(scipy.stats.lognorm, method), PLACES, [0.5, *BAD]),
            ("gev", scipy_gev(method), PLACES, [-1, -0.5, 0, 0.5, nan]),
            ("genpareto", getattr(scipy.stats.genpareto, method), PLACES, [-2, -1, -0.5, 0, 0.5, nan]),
        ]
    },
}


@pytest.mark.parametrize("name", EDGES)
def test_edges_of_the_support_and_invalid_parameters(name):
    function, reference, points = EDGES[name]
    with np.errstate(all="ignore"):
        want = reference(*points.T)
    values, slopes, hessians = taylor(function, points)
    assert_allclose(values, want, rtol=1e-13, atol=1e-14)
    meaningful = ~np.isnan(want)
    assert np.isfinite(slopes[meaningful]).all()
    assert np.isfinite(hessians[meaningful]).all()
    assert not slopes[want == -inf].any()


@pytest.mark.parametrize(
    ("ours", "theirs"), [(stats.gev.isf, scipy_gev("isf")), (stats.genpareto.isf, scipy.stats.genpareto.isf)]
)
def test_return_levels_at_the_edges(ours, theirs):
    points = grid([-0.1, 0, 0.2, 1, 1.1, nan], [-0.5, 0, 0.5, nan], *PLACED).T
    with np.errstate(all="ignore"):
        assert_allclose(jax.jit(ours)(*points), theirs(*points), rtol=1e-14)


def test_infinite_arguments():
    def impossible():
        return [
            stats.poisson.logpmf(np.array([inf, 0, 2]), np.array([1, inf, inf])),
            our_nbinom_by_mean(np.array([inf, 0, 2]), np.array([1, inf, inf]), 2),
            stats.gamma.logpdf(np.full(3, inf), np.array([0.5, 1, 2])),
            stats.weibull.logpdf(np.full(3, inf), np.array([0.5, 1, 2])),
        ]

    assert_array_equal(jax.jit(impossible)(), -inf)
    certain = jax.jit(stats.bernoulli.logpmf)(np.array([[0], [1], [2]]), logits=np.array([-inf, inf, nan]))
    assert_array_equal(certain, [[0, -inf, nan], [-inf, 0, nan], [-inf, -inf, nan]])


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32])
def test_narrow_counts_broadcast_and_give_float64(dtype):
    k, mean = np.array([[0], [1], [255]]).astype(dtype), np.array([0.5, 200])
    got = jax.jit(our_nbinom_by_mean)(k, mean, 3)
    assert got.dtype == np.float64
    assert_allclose(got, scipy.stats.nbinom.logpmf(k.astype(int), 3, 3 / (3 + mean)), rtol=1e-13)


def test_single_precision():
    k, size = np.array([[0], [3], [1000]]), np.array([0.1, 5, 1e6])
    with jax.enable_x64(False):
        got = jax.jit(our_nbinom_by_mean)(k, 20.0, size)
    assert got.dtype == np.float32
    assert_allclose(got, scipy.stats.nbinom.logpmf(k, size, size / (size + 20)), rtol=1e-5)


@pytest.mark.parametrize(
    "call",
    [
        lambda: stats.nbinom.logpmf(1, 2),
        lambda: stats.nbinom.logpmf(1, 2, mean=3),
        lambda: stats.nbinom.logpmf(1, 2, 0.5, mean=3, size=2),
        lambda: stats.bernoulli.logpmf(1),
        lambda: stats.binom.logpmf(1, 2, 0.5, logits=0.0),
    ],
)
def test_ambiguous_parameters_are_refused(call):
    with pytest.raises(TypeError, match="exactly one"):
        call()
