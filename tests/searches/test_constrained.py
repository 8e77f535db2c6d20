"""The augmented Lagrangian's outer iteration, with inner searches solved in closed form."""

import numpy as np
import pytest

from jaxlik.searches.constrained import Multipliers

pytestmark = pytest.mark.quick


def iterate(curvature, upper, goal):
    """Minimise ½·curvature·t² over t ≤ upper, subject to t = goal."""
    one, true = np.ones((1, 1)), np.ones(1, bool)
    t, multipliers = 0 * one, Multipliers.first(goal * one, one, 0 * one)
    for _ in range(12):
        centre, stiffness, _ = multipliers.penalty(goal * one)
        before, t = t, np.minimum(stiffness * centre / (stiffness + curvature), upper)
        multipliers = multipliers.updated(goal - t, one, true, abs(goal - t) < 1e-9, abs(t - before)[0], true)
    return t.item(), multipliers


@pytest.mark.parametrize("curvature", [1e-3, 1.0, 1e9])
def test_the_multiplier_is_the_slope_of_the_profile(curvature):
    t, multipliers = iterate(curvature, np.inf, 2.0)
    assert (t, multipliers.slope.item()) == pytest.approx((2.0, 2 * curvature), rel=1e-7)


def test_a_goal_out_of_range_is_infeasible():
    t, multipliers = iterate(1.0, 1.5, 2.0)
    assert t == 1.5 and multipliers.infeasible.all()
