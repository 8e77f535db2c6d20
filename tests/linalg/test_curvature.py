"""Both forms of a Hessian, against NumPy's and SciPy's linear algebra."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from jaxlik.linalg import conjugate, dense
from jaxlik.linalg.curvature import Dense, Operator
from jaxlik.linalg.trust_region import TrustRegion
from jaxlik.precision import float64

SIZE = 6
FREE = np.arange(SIZE) != 1
SLOPE = np.random.default_rng(1).normal(size=SIZE)


pytestmark = pytest.mark.quick


@pytest.fixture(autouse=True)
def in_float64():
    with float64():
        yield


def definite(size=SIZE):
    root = np.random.default_rng(0).normal(size=(2 * size, size))
    return root.T @ root


def as_dense(matrix):
    return Dense(matrix[..., None])


def as_operator(matrix):
    ones = jnp.ones((len(matrix), 1))
    return Operator(lambda _: lambda vector: jnp.asarray(matrix) @ vector, (len(matrix),), ones, ones)


def prepared(H):
    return H.prepared(lambda: np.ones(1, bool))[0]


def region(matrix, radius, **options):
    return TrustRegion(np.sqrt(abs(np.diag(matrix)))[:, None], np.full(1, radius), **options)


def gain(matrix, g, step):
    return -step @ (g + 0.5 * matrix @ step)


both_forms = pytest.mark.parametrize("form", [as_dense, as_operator], ids=["dense", "operator"])


@both_forms
def test_a_penalty_adds_its_rank_one_term_and_a_mask_hides_what_is_not_finite(form):
    matrix, a = definite(), np.arange(SIZE) - 2.5
    expected = (matrix + 7 * np.outer(a, a)) * np.outer(FREE, FREE)
    matrix[1] = np.nan
    H = prepared(form(matrix).penalised(np.full(1, 7.0), a[:, None], np.ones(1), None).masked(FREE[:, None]))
    assert_allclose(H.times(SLOPE[:, None])[:, 0], expected @ SLOPE)
    assert_allclose(H.diagonal[:, 0], np.diag(expected))


@both_forms
def test_the_newton_step_of_the_free_coordinates(form):
    matrix, g = definite(), 1e-6 * SLOPE  # near a minimum, where an inexact solve becomes exact
    newton = prepared(form(matrix)).newton(g[:, None], FREE[:, None], region(matrix, 1.0))
    assert_allclose(newton.step[FREE, 0], -np.linalg.solve(matrix[np.ix_(FREE, FREE)], g[FREE]), rtol=1e-5)
    assert newton.step[1] == 0 and (newton.pivots > 0).all()


@both_forms
def test_negative_curvature_shows_in_the_pivots_and_the_step_still_descends(form):
    matrix, g = np.array([[1.0, 3.0], [3.0, 1.0]]), np.array([1.0, -0.5])
    newton = prepared(form(matrix)).newton(g[:, None], np.ones((2, 1), bool), region(matrix, 1e3))
    assert newton.pivots.min() < 0 and g @ newton.step[:, 0] < 0


@pytest.mark.parametrize("shift", [0.0, 8.0], ids=["definite", "indefinite"])
def test_the_exact_step_solves_the_secular_equation(shift):
    matrix, radius = definite() - shift * np.eye(SIZE), 0.3
    square = np.diag(abs(np.diag(matrix)))

    def step(damping):
        return -np.linalg.solve(matrix + damping * square, SLOPE)

    pole = max(0.0, -np.linalg.eigvals(np.linalg.solve(square, matrix)).real.min())
    damping = optimize.brentq(lambda value: step(value) @ square @ step(value) - radius**2, pole + 1e-9, 1e6)
    found, _ = as_dense(matrix).subproblem(SLOPE[:, None], np.ones((SIZE, 1), bool), region(matrix, radius))
    assert_allclose(found[:, 0], step(damping), rtol=1e-6)


@pytest.mark.parametrize("inward", [-1.0, 1.0])
def test_on_a_saddle_the_exact_step_goes_inward_to_the_radius(inward):
    matrix = np.diag([1.0, -4.0])
    trusted = region(matrix, 3.0, inward=np.array([[0.0], [inward]]))
    step, _ = as_dense(matrix).subproblem(np.zeros((2, 1)), np.ones((2, 1), bool), trusted)
    assert_allclose(step[:, 0], [0, 1.5 * inward], atol=1e-12)


@both_forms
def test_an_inexact_step_stays_in_the_region_and_gains_about_as_much_as_steepest_descent(form):
    matrix, g, radius = definite(), SLOPE * FREE, 0.3
    trusted = region(matrix, radius, exact=False)
    step = np.asarray(prepared(form(matrix)).subproblem(g[:, None], FREE[:, None], trusted)[0][:, 0])
    steepest = -g / np.diag(matrix) * radius / np.sqrt(np.sum(g**2 / np.diag(matrix)))
    cauchy = -optimize.minimize_scalar(lambda share: -gain(matrix, g, share * steepest), bounds=(0, 1)).fun
    assert step[1] == 0 and np.linalg.norm(trusted.scale[:, 0] * step) <= radius * (1 + 1e-12)
    assert gain(matrix, g, step) > 0.8 * cauchy


def test_conjugate_gradients_know_their_own_gain_at_the_radius():
    matrix = definite()
    found = conjugate.solve(lambda vector: matrix @ vector, -SLOPE, np.diag(matrix), 1e-9, 0.7)
    assert not found.converged and found.x**2 @ np.diag(matrix) == pytest.approx(0.7**2)
    assert found.gain == pytest.approx(gain(matrix, SLOPE, np.asarray(found.x)))


def test_probes_give_a_long_diagonal_block_exactly_and_are_not_repeated_without_need():
    entries = np.geomspace(1e-8, 1e8, 40)
    H, products = as_operator(np.diag(entries)).prepared(lambda: np.ones(1, bool))
    again, more = H.prepared(lambda: np.zeros(1, bool))
    assert_allclose([H.diagonal[:, 0], again.diagonal[:, 0]], [entries, entries])
    assert products < 5 and more == 0


@pytest.mark.parametrize("size", [3, 10, 20])
@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["numpy", "jax"])
def test_inverting_the_free_part_of_a_badly_scaled_matrix(size, wrap):
    matrix, unit, free = definite(size), np.logspace(-9, 9, size), np.arange(size) != 1
    expected = np.zeros((size, size))
    expected[np.ix_(free, free)] = np.linalg.inv(matrix[np.ix_(free, free)])
    inverse = np.asarray(wrap(dense.invert)((matrix * np.outer(unit, unit))[..., None], free[:, None]).matrix)
    assert_allclose(inverse[..., 0] * np.outer(unit, unit), expected, atol=1e-12)
