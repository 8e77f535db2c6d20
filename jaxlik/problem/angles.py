"""Parameters on a circle. Searches move them along the whole line, on which the likelihood is periodic."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.fit.maximum import find_maximum
from jaxlik.linalg.arrays import Array, choose, namespace, some
from jaxlik.parameters.space import Space
from jaxlik.precision import is_traced
from jaxlik.problem.problem import Problem
from jaxlik.searches.bounds import Box


def nearest_turn(circular: np.ndarray, x: Array, centre: Array = 0.0) -> Array:
    """Coordinates (..., p, lanes), with each angle within π of the centre's."""
    if not circular.any():
        return x
    xp = namespace(x, centre)
    return x - math.tau * xp.where(circular[:, None], xp.nan_to_num(xp.round((x - centre) / math.tau)), 0.0)


def near_estimate(space: Space, fit: Estimate, targets: np.ndarray, values: Array) -> Array:
    """Values (targets, 1 or data sets), with those of angles on the estimate's side of the seam."""
    at = np.minimum(targets, space.size - 1)
    return nearest_turn(space.circular[at] & (targets < space.size), values, fit.x[at])


def within_turns(space: Space, job: Callable[..., Any], turns: int = 1) -> Any:
    """The job, with each angle held to so many turns centred on its estimate, so that no search runs round for ever."""
    return partial(_within, space.circular, turns * math.pi, job) if space.circular.any() else job


def _within(circular: np.ndarray, half: float, job: Any, lanes: Lanes, box: Box, fit: Estimate, *inputs: Any) -> Any:
    xp, angle = lanes.xp, circular[:, None] & (box.lower < box.upper) & fit.usable
    box = Box(xp.where(angle, fit.x - half, box.lower), xp.where(angle, fit.x + half, box.upper))
    return job(lanes, box, fit, *inputs)


def from_both_sides(problem: Problem, fit: Estimate) -> Estimate:
    """Facing away from the data, a search takes a concentration to 0, where only a prior can act on the angle.

    That makes a strict but lesser maximum, which no check of the fit doubts. The slope that holds the concentration
    on its bound has the other sign half a turn away, so the search goes on from there.
    """
    circular = problem.space.circular
    if not (circular.any() and (is_traced(fit.flat) or fit.status.any())):
        return fit
    return problem.map(partial(_turn_round, circular), fit, label="Checking")


def _turn_round(circular: np.ndarray, lanes: Lanes, box: Box, fit: Estimate) -> Estimate:
    def again(lanes: Lanes, box: Box, fit: Estimate, idle: Array) -> Estimate:
        other = find_maximum(lanes, box, fit.point + math.pi * idle)
        other = other._replace(evaluations=fit.evaluations + other.evaluations, rival=fit.rival)
        return choose(other.f < fit.beaten_below, other, fit)

    half_turns = math.pi * np.eye(len(circular))[circular][..., None]
    each, side = lanes.fan_out(len(half_turns), fit.side)
    released = lanes.fold(some(side * each.slopes(lanes.unfold(lanes.full(fit.point) + half_turns)).g > 0))
    idle = circular[:, None] & released[np.cumsum(circular) - 1] & fit.usable
    return lanes.only(some(idle), again, (box, fit, idle), fit)
