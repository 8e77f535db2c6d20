"""The searches with no model and no engine: each is told derivatives that NumPy computes."""

import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

from jaxlik.linalg.arrays import choose
from jaxlik.precision import float64
from jaxlik.searches import follow, maximise
from jaxlik.searches.maximise import CAREFUL, QUICK, Stop
from jaxlik.searches.protocol import Derivatives

both_strengths = pytest.mark.parametrize("search", [QUICK, CAREFUL], ids=["quick", "careful"])


def drive(search, task, cost):
    """The result, and every point that was proposed. `cost` gives the fields of `Derivatives` for one lane."""
    with float64():
        state, trials = search.start(task), []
        while not state.done.all():
            trials.append(state.trial)
            found = Derivatives(*(np.stack(parts, axis=-1) for parts in zip(*map(cost, state.trial.T))))
            state = choose(~state.done, search.step(task, state, found), state)
        return search.report(task, state), np.array(trials)


def minimise(search, cost, starts, lower=-inf, upper=inf, **options):
    start = np.array(starts, float).T
    lower, upper = (np.broadcast_to(np.array(side, float), len(start))[:, None] for side in (lower, upper))
    return drive(search, maximise.Task(start=start, lower=lower, upper=upper, **options), cost)


def rosenbrock(x):
    return optimize.rosen(x), optimize.rosen_der(x), optimize.rosen_hess(x)


def quadratic(matrix, centre):
    return lambda x: (0.5 * (x - centre) @ matrix @ (x - centre), matrix @ (x - centre), matrix)


def with_first_as_target(cost):
    return lambda x: (*cost(x), x[:1], np.eye(len(x))[:1])


def definite(size, seed=0):
    quantile = np.random.default_rng(seed).normal(size=(2 * size, size))
    return quantile.T @ quantile


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.quick
def test_a_curved_valley_from_several_starts(size):
    found, _ = minimise(CAREFUL, rosenbrock, np.random.default_rng(0).uniform(-2, 2, (6, size)))
    assert (found.stop == Stop.REGULAR).all()
    assert_allclose(found.estimate, 1, atol=1e-9)
    assert_allclose(found.inverse[..., 0], np.linalg.inv(optimize.rosen_hess(np.ones(size))), rtol=1e-4)


@both_strengths
def test_lanes_do_not_affect_each_other(search):
    starts = [[-1.2, 1.0], [np.nan, 0.0], [1.1, 1.2]]
    together, _ = minimise(search, rosenbrock, starts)
    assert together.stop[1] == Stop.INVALID
    for lane in (0, 2):
        alone, _ = minimise(search, rosenbrock, [starts[lane]])
        assert together.evaluations[lane] == alone.evaluations[0]
        assert_allclose(together.estimate[:, lane], alone.estimate[:, 0], rtol=1e-12)


def test_the_units_of_the_coordinates_do_not_matter():
    unit = np.array([2.0**-30, 2.0**30])

    def rescaled(x):
        f, g, H = rosenbrock(x / unit)
        return f, g / unit, H / np.outer(unit, unit)

    plain, scaled = minimise(CAREFUL, rosenbrock, [[-1.2, 1]])[0], minimise(CAREFUL, rescaled, [unit * [-1.2, 1]])[0]
    assert_allclose(scaled.estimate[:, 0], unit, rtol=1e-9)
    assert scaled.evaluations[0] <= 1.5 * plain.evaluations[0]


@both_strengths
@pytest.mark.parametrize("size", [3, 8, 30])
def test_bounded_least_squares_never_leaves_the_box(search, size):
    for seed in range(5):
        matrix, centre = definite(size, seed), np.random.default_rng(seed).normal(size=size)
        quantile = np.linalg.cholesky(matrix).T
        expected = optimize.lsq_linear(quantile, quantile @ centre, (0, 1), method="bvls", tol=1e-14)
        found, trials = minimise(search, quadratic(matrix, centre), [np.full(size, 0.5)], 0, 1)
        assert trials.min() >= 0 and trials.max() <= 1
        assert_allclose(found.estimate[:, 0], expected.x, atol=1e-9)
        assert_array_equal(found.side[:, 0], expected.active_mask)


@both_strengths
def test_a_fixed_coordinate_stays_and_its_derivatives_are_ignored(search):
    def cost(x):
        return (x[1] - x[0]) ** 2, np.array([np.nan, 2 * (x[1] - x[0])]), np.array([[np.nan, np.nan], [np.nan, 2]])

    found, trials = minimise(search, cost, [[3, 0]], [3, -inf], [3, inf])
    assert (trials[:, 0] == 3).all() and found.estimate[1, 0] == pytest.approx(3)


@both_strengths
@pytest.mark.parametrize("spoilt", [0, 1, 2], ids=["value", "gradient", "hessian"])
def test_a_trial_that_is_not_finite_is_rejected(search, spoilt):
    def cost(x):
        parts = [np.hypot(1, x[0] - 1), (x - 1) / np.hypot(1, x - 1), np.hypot(1, x - 1)[None] ** -3]
        parts[spoilt] = parts[spoilt] + np.where(x[0] < 0.9, np.nan, 0.0)
        return parts

    found, trials = minimise(search, cost, [[1.6], [3.0], [8.0]])
    assert trials.min() < 0.9
    assert_allclose(found.estimate, 1)


def test_the_careful_search_leaves_a_saddle():
    def cost(x):
        return x[0] * x[1] + (x**4).sum() / 4, x[::-1] + x**3, np.diag(3 * x**2) + 1 - np.eye(2)

    found, _ = minimise(CAREFUL, cost, [[0, 0]])
    assert found.f[0] == pytest.approx(-0.5) and found.stop[0] == Stop.REGULAR


def test_a_recession_is_not_called_a_minimum():
    found, _ = minimise(CAREFUL, lambda x: (np.exp(-x[0]), -np.exp(-x), np.exp(-x)[None]), [[0]])
    assert found.stop[0] == Stop.SUSPECT and found.recession[0, 0] > 0


def test_a_steady_gain_towards_a_bound_is_unbounded():
    found, _ = minimise(CAREFUL, lambda x: (np.log(x[0]), 1 / x, -1 / x[None] ** 2), [[1]], lower=0)
    assert found.stop[0] == Stop.UNBOUNDED


def test_a_penalised_search_ends_on_the_profile():
    matrix = definite(3)
    covariance, penalty = np.linalg.inv(matrix), maximise.Penalty(np.full((1, 1), 2.0), np.full((1, 1), 5.0))
    cost = with_first_as_target(quadratic(matrix, 0))
    found, _ = minimise(CAREFUL, cost, [np.ones(3)], index=np.zeros((1, 1), int), penalty=penalty)
    t = 2 * 5 / (5 + 1 / covariance[0, 0])
    assert_allclose(found.estimate[:, 0], t * covariance[0] / covariance[0, 0])
    assert found.f[0] == pytest.approx(0.5 * t**2 / covariance[0, 0])


def penalised(cost, start):
    """With the first coordinate drawn towards 1."""
    penalty = maximise.Penalty(np.ones((1, 1)), np.ones((1, 1)))
    return minimise(CAREFUL, with_first_as_target(cost), [start], index=np.zeros((1, 1), int), penalty=penalty)[0]


def test_penalised_searches_in_a_row_do_not_carry_a_recession_ever_further():
    def cost(x):
        return x[0] ** 2 / 2 + 1 / x[1], np.array([x[0], -(x[1] ** -2)]), np.diag([1, 2 * x[1] ** -3])

    x = np.array([0.0, 1.0])
    for _ in range(10):
        found = penalised(cost, x)
        x = found.x[:, 0]
        assert found.f[0] == pytest.approx(1 / 8, abs=1e-9) and found.recession[1, 0] > 0
    assert x[1] < 1e6


def test_a_coordinate_that_moves_only_with_another_is_not_taken_to_recede():
    """Each of the last two has next to nothing to gain alone, but together they gain 0.01."""

    def cost(x):
        gap, height = x[2] - x[1], np.hypot(10, x[1] - 60)
        g = np.array([x[0], 2e-4 * (x[1] - 60) / height - 0.01 * gap, 0.01 * gap])
        H = np.array([[1, 0, 0], [0, 0.01 + 0.02 / height**3, -0.01], [0, -0.01, 0.01]])
        return x[0] ** 2 / 2 + 0.005 * gap**2 + 2e-4 * height, g, H

    assert_allclose(penalised(cost, [0, 1, 1]).estimate[:, 0], [0.5, 60, 60], rtol=1e-6)


def test_a_recession_stops_when_rounding_breaks_its_pattern():
    """f = −x·log(1 + 1/x) falls towards −1, but in single precision its slope is lost before x is 2,000."""

    def cost(x):
        x = x.astype(np.float32)
        gap = np.log(x + 1).astype(float) - np.log(x)
        return -x[0] * gap[0], 1 / (x + 1) - gap, 1 / (x * (x + 1) ** 2)[None].astype(float)

    found, _ = minimise(CAREFUL, cost, np.linspace(1, 2, 20)[:, None])
    assert ((found.stop == Stop.SUSPECT) & (found.recession[0] > 0)).sum() >= 15
    assert_allclose(found.f, -1, atol=2e-3)


@pytest.mark.parametrize(("correlation", "stop"), [(0.5, Stop.REGULAR), (1 - 1e-7, Stop.SUSPECT)])
def test_a_decrement_that_stagnates_is_trusted_only_if_well_conditioned(correlation, stop):
    matrix, rng = np.array([[1, correlation], [correlation, 1]]), np.random.default_rng(0)

    def cost(x):
        f, g, H = quadratic(matrix, 1)(x)
        return f, g + 5e-7 * np.linalg.cholesky(matrix) @ rng.normal(size=2), H

    found, _ = minimise(QUICK, cost, [[1.5, 1.0]])
    assert found.stop[0] == stop and found.f[0] == pytest.approx(0, abs=1e-11)


def follow_exponentials(goal, ray=None):
    """Along the profile of a in f = eᵃ − a + eᵇ⁻ᵃ − (b − a) − 2, which is b = a and f = eᵃ − a − 1."""

    def cost(x):
        own, other = np.exp(x[0]), np.exp(x[1] - x[0])
        return own + other - x[1] - 2, np.array([own - other, other - 1]), np.zeros((2, 2))

    zeros, first = np.zeros((2, 1)), goal if ray is None else ray.direction
    task = follow.Task(
        start=first * [[1.0], [0.8]],
        lower=zeros - inf,
        upper=zeros + inf,
        centre=zeros,
        cost=np.zeros(1),
        inverse=np.array([[1.0, 1.0], [1.0, 2.0]])[..., None],
        side=zeros,
        index=np.zeros((1, 1), int),
        gradient=np.array([[[1.0], [0.0]]]),
        goal=goal,
        tolerance=np.full(1, 1e-15),
        ray=ray,
    )
    return drive(follow.FOLLOW, task, with_first_as_target(cost))[0]


def test_following_a_profile_from_gradients_alone():
    goal = np.array([[-1.0, 0.3, 1.0]])
    reached = follow_exponentials(goal)
    assert reached.success.all()
    assert_allclose(reached.x, [goal[0], goal[0]], atol=1e-7)
    assert_allclose([reached.f, reached.slope[0]], [np.expm1(goal[0]) - goal[0], np.expm1(goal[0])], atol=1e-7)


def test_following_a_ray_to_the_threshold():
    ray = follow.Ray(direction=np.array([[-1.0, 1.0]]), quantile=np.ones(1), limit=np.full(1, inf))
    reached = follow_exponentials(np.zeros((1, 2)), ray)
    ends = [optimize.brentq(lambda a: np.expm1(a) - a - 0.5, 0, far) for far in (-5, 5)]
    assert reached.success.all()
    assert_allclose(reached.x[0], ends, atol=1e-7)
