"""Contours, surfaces and bands, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import xlogy
from jax.scipy.stats import norm
from scipy import stats

import jaxlik as jl

CRITICAL = stats.chi2.ppf(0.95, 2)
T = np.linspace(0, 2, 12)
X = np.vander(T, 3, increasing=True)
Y = X @ [1.0, -2.0, 0.5] + np.random.default_rng(0).normal(0, 0.3, 12)
COV = 0.09 * np.linalg.inv(X.T @ X)
LINEAR = jl.Model(lambda p, y: norm.logpdf(y, X @ p["beta"], 0.3), {"beta": np.zeros(3)})


def least_squares(y):
    return np.linalg.lstsq(X, y)[0]


def wald(points, rows, y=Y):
    """W of the linear Gaussian model, for the targets `rows @ beta`."""
    offset = points - rows @ least_squares(y)
    return np.einsum("...i,ij,...j", offset, np.linalg.inv(rows @ COV @ rows.T), offset)


def area(points):
    """Positive for a polygon that goes anticlockwise."""
    a, b = points.T
    return 0.5 * np.sum(a * np.roll(b, -1) - b * np.roll(a, -1))


def parabola(params, data):
    """Two Gaussians, the second about a parabola in the first parameter."""
    y, bend, width = data
    return norm.logpdf(y[0], params["a"]) + norm.logpdf(y[1], params["b"] - bend * params["a"] ** 2, width)


def fit_parabola(y, bend=0.0, width=1.0, **options):
    return jl.fit(parabola, {"a": 0.5, "b": 0.5}, (np.array(y), np.array(bend), np.array(width)), **options)


@pytest.mark.quick
def test_a_linear_gaussian_contour_is_its_ellipse():
    contour = LINEAR.fit(Y).contour("beta[1]", "beta[2]")
    assert contour.points.shape == (64, 2) and contour.names == ("beta[1]", "beta[2]")
    assert (contour.status == jl.End.FOUND).all() and not contour.open and not contour.disconnected
    np.testing.assert_allclose(wald(contour.points, np.eye(3)[1:]), CRITICAL, rtol=1e-8)
    inscribed = 32 * np.sin(2 * np.pi / 64) * CRITICAL * np.sqrt(np.linalg.det(COV[1:, 1:]))
    np.testing.assert_allclose(area(contour.points), inscribed, rtol=1e-8)
    np.testing.assert_allclose(contour.params["beta"][:, 1:], contour.points, rtol=1e-8)
    # Each gradient of an exact quadratic lands on the edge, and one more confirms it.
    assert contour.evaluations < 4 * 64


def test_a_contour_of_functions_at_another_level():
    contour = LINEAR.fit(Y).contour(lambda p: p["beta"].sum(), lambda p: p["beta"][0] * 3, level=0.5, points=9)
    assert contour.points.shape == (9, 2) and contour.names == ("target 1", "target 2")
    np.testing.assert_allclose(wald(contour.points, np.array([[1, 1, 1], [3, 0, 0]])), 2 * np.log(2), rtol=1e-8)


@pytest.mark.parametrize("order", [1, -1])
def test_a_contour_goes_round_the_whole_bend_of_a_banana(order):
    contour = fit_parabola([1.0, 0.0], bend=1.0, width=0.01).contour(*"ab"[::order])
    a, b = contour.points.T[::order]
    # In these coordinates the region is a disc, which the points must circle once with no long gap.
    disc = (a - 1) + 1j * (b - a**2) / 0.01
    np.testing.assert_allclose(abs(disc) ** 2, CRITICAL, rtol=1e-7)
    steps = order * np.angle(np.roll(disc, -1) / disc)
    assert steps.min() > 0 and steps.max() < 0.6
    np.testing.assert_allclose(steps.sum(), 2 * np.pi)
    np.testing.assert_allclose([a.min(), a.max()], 1 + np.sqrt(CRITICAL) * np.array([-1, 1]), atol=0.01)


def test_a_contour_enters_a_bay():
    def horseshoe(p):
        radius = jnp.hypot(p["a"], p["b"])
        return -0.5 * ((radius - 1) / 0.05) ** 2 + 1.6 * p["a"] / radius

    points = jl.fit(horseshoe, {"a": 0.9, "b": 0.1}).contour("a", "b").points
    radius = np.hypot(*points.T)
    np.testing.assert_allclose(((radius - 1) / 0.05) ** 2 + 3.2 * (1 - points[:, 0] / radius), CRITICAL, rtol=1e-7)
    angle = np.linspace(-np.pi, np.pi, 2001)
    exact = np.trapezoid(0.1 * np.sqrt(np.maximum(CRITICAL - 3.2 * (1 - np.cos(angle)), 0)), angle)
    np.testing.assert_allclose(area(points), exact, rtol=0.03)


@pytest.mark.parametrize("centre", [1.0, -1.0], ids=["estimate inside", "estimate on the bound"])
def test_a_contour_follows_a_bound_from_corner_to_corner(centre):
    contour = fit_parabola([centre, 0.0], bounds={"a": (0, None)}).contour("a", "b")
    a, b = contour.points.T
    squared_radius = CRITICAL + min(centre, 0) ** 2
    cut = contour.status == jl.End.AT_BOUND
    assert cut.any() and (a[cut] == 0).all() and (contour.statistic[cut] < CRITICAL).all()
    np.testing.assert_allclose(((a - centre) ** 2 + b**2)[~cut], squared_radius, rtol=1e-8)
    half_chord = np.sqrt(squared_radius - 1)
    np.testing.assert_allclose([b[a == 0].min(), b[a == 0].max()], [-half_chord, half_chord], rtol=1e-7)
    exact = squared_radius * np.arccos(-centre / np.sqrt(squared_radius)) + centre * half_chord
    np.testing.assert_allclose(area(contour.points), exact, rtol=0.005)


def test_the_edge_of_a_simplex_is_a_bound_too():
    counts = np.array([3.0, 5.0, 0.0])
    fit = jl.fit(lambda p, n: xlogy(n, p["w"]), {"w": np.ones(3) / 3}, counts, constraints={"w": jl.simplex})
    contour = fit.contour("w[0]", "w[1]", points=24)
    cut = contour.status == jl.End.AT_BOUND
    assert cut.any()
    np.testing.assert_allclose(contour.points[cut].sum(axis=1), 1.0)
    np.testing.assert_allclose(2 * np.log(counts[:2] / 8 / contour.points[~cut]) @ counts[:2], CRITICAL, rtol=1e-7)

    statistic = fit.surface("w[0]", "w[1]", [0.3, 0.6], [0.5]).statistic
    np.testing.assert_allclose(statistic, [[2 * np.log(counts[:2] / 8 / [0.3, 0.5]) @ counts[:2]], [np.inf]], rtol=1e-6)


def test_an_open_region_is_reported_as_open():
    def saturating(p, y):
        return norm.logpdf(y, p["top"] * jnp.arange(1, 4) / (p["half"] + jnp.arange(1, 4)), 0.15)

    y = np.array([1.0, 1.7, 2.2])
    fit = jl.fit(saturating, {"top": 1.0, "half": 1.0}, y, bounds={"half": (0, None)})
    with pytest.warns(jl.FitWarning, match="OPEN"):
        contour = fit.contour("top", "half")
    endless = contour.status == jl.End.OPEN
    assert contour.open and (contour.points[endless] == np.inf).any(axis=1).all()
    top, half = contour.points[~endless].T[..., None]
    loglik = stats.norm.logpdf(y, top * np.arange(1, 4) / (half + np.arange(1, 4)), 0.15).sum(axis=1)
    np.testing.assert_allclose(2 * (fit.loglik - loglik), CRITICAL, rtol=1e-7)


def test_a_contour_that_meets_a_better_maximum_answers_for_it():
    def two_peaks(p):
        return jnp.logaddexp(-0.5 * p["a"] ** 2, 1 - 0.5 * (p["a"] - 4) ** 2) - 0.5 * p["b"] ** 2

    with pytest.warns(jl.FitWarning, match="better maximum"):
        contour = jl.fit(two_peaks, {"a": 0.0, "b": 0.1}).contour("a", "b")
    a, b = contour.points.T
    assert abs(contour.fit.params["a"] - 4) < 0.01 and a.min() < -1.9 and a.max() > 6.4
    loglik = np.logaddexp(-0.5 * a**2, 1 - 0.5 * (a - 4) ** 2) - 0.5 * b**2
    np.testing.assert_allclose(2 * (contour.fit.loglik - loglik), CRITICAL, rtol=1e-7)


def test_each_data_set_of_a_batch_gets_its_own_contour_and_surface():
    def logpdf(p, y):
        return norm.logpdf(y, jnp.array([p["a"], p["b"]]))

    centres = np.array([[5.0, 1.0], [1.0, 0.0], [np.nan, 0.0], [0.5, 2.0]])
    with pytest.warns(jl.FitWarning, match="INVALID"):
        fits = jl.fit_batch(logpdf, {"a": 1.0, "b": 1.0}, centres, bounds={"a": (0, None)})
    with pytest.warns(jl.FitWarning, match="in 1 of 4 data sets, FAILED"):
        contour = fits.contour("a", "b", points=16)
    assert contour.points.shape == (4, 16, 2) and contour.status.max(axis=1).tolist() == [0, 1, 3, 1]
    distances = ((contour.points - centres[:, None]) ** 2).sum(axis=2)
    np.testing.assert_allclose(contour.statistic, distances, rtol=1e-7)
    np.testing.assert_allclose(distances[contour.status == jl.End.FOUND], CRITICAL, rtol=1e-7)

    surface = fits[[0, 1]].surface("a", "b", [[4.0, 6.0], [0.5, 3.0]], [0.0, 1.0, 3.0])
    np.testing.assert_allclose(surface.statistic, [[[2, 1, 5], [2, 1, 5]], [[0.25, 1.25, 9.25], [4, 5, 13]]], rtol=1e-7)


def test_a_linear_gaussian_surface_is_its_paraboloid_and_covers_the_region():
    surface = LINEAR.fit(Y).surface("beta[0]", "beta[2]", grid_b=np.linspace(-1, 2, 7))
    assert surface.statistic.shape == (41, 7) and surface.params["beta"].shape == (41, 7, 3)
    points = np.stack(np.meshgrid(surface.grid_a, surface.grid_b, indexing="ij"), axis=-1)
    np.testing.assert_allclose(surface.statistic, wald(points, np.eye(3)[[0, 2]]), rtol=1e-7, atol=1e-7)
    assert surface.statistic[[0, -1]].min() > CRITICAL


def test_a_surface_of_a_banana():
    a, b = np.array([-1.0, 0.0, 2.0]), np.array([0.0, 1.0, 4.01])
    statistic = fit_parabola([1.0, 0.0], bend=1.0, width=0.01).surface("a", "b", a, b).statistic
    np.testing.assert_allclose(statistic, (a[:, None] - 1) ** 2 + ((b - a[:, None] ** 2) / 0.01) ** 2, rtol=1e-6)


@pytest.mark.parametrize("data", [Y, np.stack([Y, 1 - Y])], ids=["single", "batch"])
def test_a_linear_gaussian_band_is_its_closed_form(data):
    rows = np.vander(np.linspace(-1, 3, 30), 3, increasing=True)
    fit = LINEAR.fit(data) if data.ndim == 1 else LINEAR.fit_batch(data)
    band = fit.confint({"curve": lambda p: rows @ p["beta"]})["curve"]
    centre = (rows @ least_squares(data.T)).T
    reach = stats.norm.ppf(0.975) * np.sqrt(np.diag(rows @ COV @ rows.T))
    np.testing.assert_allclose([band.lower, band.upper], [centre - reach, centre + reach], atol=1e-7)


def test_a_band_compiles_no_more_for_more_points(compilations):
    fit, counts = LINEAR.fit(Y), []
    fit.confint()
    for size in (3, 40):
        with compilations() as compiled:
            band = fit.confint({"curve": lambda p, size=size: jnp.exp(p["beta"][0] * jnp.linspace(0, 1, size))})[
                "curve"
            ]
        counts.append(len(compiled))
        ends = least_squares(Y)[0] + stats.norm.ppf(0.975) * np.sqrt(COV[0, 0]) * np.array([[-1], [1]])
        np.testing.assert_allclose([band.lower, band.upper], np.exp(ends * np.linspace(0, 1, size)), rtol=1e-7)
    assert counts[1] <= counts[0]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("beta[0]", "beta[0]"), {}, "two different"),
        (("beta", "beta[0]"), {}, "single number"),
        (("beta[0]", "beta[1]"), {"points": 2}, "at least 4"),
        (("beta[0]", "beta[1]"), {"level": 95}, "between 0 and 1"),
    ],
)
def test_misuse_is_explained(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        LINEAR.fit(Y).contour(*arguments, **options)


def test_a_contour_cannot_be_traced():
    with jax.enable_x64(True), pytest.raises(TypeError, match="inside jit"):
        jax.jit(lambda scale: LINEAR.fit(Y).contour("beta[0]", lambda p: scale * p["beta"][1]).points)(2.0)
