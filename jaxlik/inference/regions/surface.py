"""The profile of two targets on a grid."""

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.fit.matrix_free import ready_for
from jaxlik.inference.profile.ends import find_ends
from jaxlik.inference.profile.points import Points, find_points
from jaxlik.inference.profile.quadratic import tangent
from jaxlik.inference.regions.contour import extent, within_range
from jaxlik.linalg.arrays import Array
from jaxlik.searches.bounds import Box

GRID_POINTS = 41
_ROOT = 2.448  # √W on the edge of the 95% region
_MARGIN = 0.25


def choose_grids(lanes: Lanes, box: Box, fit: Estimate, targets: np.ndarray) -> Array:
    """(2 targets, points, lanes): the 95% region with a margin."""
    line, ends = tangent(lanes, fit, targets[:, None]), find_ends(lanes, box, fit, targets, _ROOT)
    frame = extent(lanes, box, fit, line, ends)
    frame = within_range(box, line.index, frame + _MARGIN * (frame - line.t[:, None]))
    return np.linspace(frame[:, 0], frame[:, 1], GRID_POINTS, axis=1)


def pairs(xp: Array, grid_a: Array, grid_b: Array) -> Array:
    """Two grids (points, lanes) → goals (points × points, 2, lanes), with the second varying fastest."""
    goals = xp.stack(xp.broadcast_arrays(grid_a[:, None], grid_b[None]), axis=2)
    return goals.reshape(-1, *goals.shape[2:])


def find_surface(lanes: Lanes, box: Box, fit: Estimate, goals: Array, targets: np.ndarray) -> Points:
    """As `find_points`; but a pair of values that two functions cannot take together has f = ∞."""
    fit = ready_for(lanes, box, fit, len(goals))
    return find_points(lanes, box, fit, targets[:, None], goals)
