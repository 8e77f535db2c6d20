"""The projected step over both forms of a Hessian, and the BFGS warm start, against closed forms."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxlik.linalg.curvature import Dense, Operator
from jaxlik.linalg.trust_region import TrustRegion
from jaxlik.precision import float64
from jaxlik.searches import steps, warm_start
from jaxlik.searches.protocol import Derivatives

MATRIX = np.array([[2.0, 1.0, 0.0], [1.0, 2.0, 1.0], [0.0, 1.0, 2.0]])


def project(H, matrix, g, low, high):
    """The projection of the Newton step of each column of g, in a region that does not bind."""
    ones = np.ones_like(g)
    model = steps.Quadratic(g, H, ones > 0, TrustRegion(ones, 1e6 * ones[0]))
    newton = -np.linalg.solve(matrix, g)
    products = None if isinstance(H, Dense) else jnp.zeros(1)
    with float64():
        xp = np if products is None else jnp
        return steps.projected(model, steps.Step(xp.asarray(newton), model.gain(newton), products), low, high)


@pytest.mark.parametrize("form", ["dense", "operator"])
def test_a_limit_that_binds_only_once_another_does(form):
    """The Newton step is (3, 0, 0). With s₀ = 1 the second coordinate wants 4/3; with both at 1 the third is −½."""
    unit = 1e-7  # near a minimum, where an inexact solve becomes exact
    with float64():
        ones = jnp.ones((3, 1))
        H = Dense(MATRIX[..., None]) if form == "dense" else Operator(lambda _: jnp.array(MATRIX).dot, (3,), ones, ones)
        H = H.prepared(lambda: np.ones(1, bool))[0]
        step = project(H, MATRIX, -unit * MATRIX @ [[3.0], [0.0], [0.0]], -unit, unit)
    assert_allclose(np.ravel(step.move), unit * np.array([1, 1, -0.5]), rtol=1e-6)
    assert_allclose(step.gain, 6.25 * unit**2, rtol=1e-6)


def test_every_lane_stays_in_the_box_and_gains_at_least_what_a_cut_off_newton_step_does():
    rng = np.random.default_rng(0)
    root, g = rng.normal(size=(9, 8)), rng.normal(size=(8, 200)) * np.geomspace(1e-3, 10, 200)
    matrix, low, high = root.T @ root, -rng.uniform(0.1, 1, g.shape), rng.uniform(0.1, 1, g.shape)
    with np.errstate(all="ignore"):
        step = project(Dense(matrix[..., None] + 0 * g), matrix, g, low, high)

    def gain(move):
        return -np.sum(move * (g + 0.5 * matrix @ move), axis=0)

    newton = -np.linalg.solve(matrix, g)
    share = (np.clip(newton, low, high) / newton).min(axis=0)
    assert ((low <= step.move) & (step.move <= high)).all() and 20 < (share == 1).sum() < 180
    assert_allclose(step.move[:, share == 1], newton[:, share == 1])
    assert_allclose(step.gain, gain(step.move))
    assert (step.gain >= gain(share * newton) * (1 - 1e-12)).all()


def test_a_short_step_is_judged_by_its_slopes_unless_it_crosses_a_kink():
    """From x = 3e-6 to −1e-6 on |x| the slopes cancel, but half of the predicted gain is made."""
    gain, trapezoid = np.array([0.0, 2e-6]), np.array([4e-6, 0.0])
    assert_allclose(steps.gain_ratio(gain, trapezoid, np.full(2, 4e-6), 0.0, False), [1, 0.5])


@pytest.mark.parametrize(("start", "arrives"), [(1.0, True), (3.0, False)])
def test_a_warm_start_arrives_only_over_convex_ground(start, arrives):
    """f = −cos x is convex within π/2 of 0."""
    search, ones = warm_start.WARM_START, np.ones((1, 1))
    task = warm_start.Task(start * ones, -np.inf * ones, np.inf * ones, ones[None])
    with float64():
        state = search.start(task)
        while not state.done:
            state = search.step(task, state, Derivatives(-np.cos(state.trial[0]), np.sin(state.trial), None))
    found = search.report(task, state)
    assert found.arrived == arrives and (abs(found.x) < 1e-5) == arrives
