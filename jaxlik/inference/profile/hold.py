"""Maximise with targets held at given values. Every careful point of a profile, test, surface or end is one of these.

It is an augmented Lagrangian (`searches/constrained.py`). Unlike fixing a parameter, that starts where the likelihood
is finite, treats a label and a function alike, and stops at the edge of the targets' range if the goal is beyond it.
"""

from typing import NamedTuple

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.fit.extrapolation import NOISY, climb_to_limit
from jaxlik.inference.fit.maximum import careful
from jaxlik.inference.profile.quadratic import named_coordinates, with_values
from jaxlik.linalg.arrays import Array, choose, diagonal, dot, every, norm, some, total
from jaxlik.searches.bounds import Box
from jaxlik.searches.constrained import Multipliers
from jaxlik.searches.maximise import Stop, Task
from jaxlik.searches.tolerances import ROUNDING_IN_COST, SAME_SUPREMUM
from jaxlik.status import Status

_MET = 1e-8  # the violation, in standard errors, at which a restriction holds
_NEGLIGIBLE = 1e-4  # and the change in f that it still stands for
_STEPS_BACK = 2.5  # a receding coordinate that moved less than so many of its steps is put back
_STILL, _NO_RISE = 1e-6, 1e-9  # a relative move of the targets, and a rise in f; the empty cells of test_parameters.py
_FELT = 10.0  # the growth in some curvature, as ρ rises, at which the penalty outweighs f; test_a_saturated_target
_MOST_SEARCHES, _MOST_FAILURES = 20, 3
_MOST_FOR_FUNCTIONS = 80  # which cannot be fixed, and may span a hundred decades


class ProfilePoint(NamedTuple):
    x: Array  # (p, lanes): where the likelihood can be evaluated
    estimate: Array  # the same, polished and exactly on its bounds
    t: Array  # (k, lanes)
    f: Array
    slope: Array  # (k, lanes): of f along the profile
    status: Array
    evaluations: Array

    @classmethod
    def at(cls, lanes: Lanes, x: Array, t: Array, f: Array) -> "ProfilePoint":
        """A start, of which no slope is known."""
        return cls(*map(lanes.full, (x, x, t, f, lanes.xp.zeros_like(t), Status.OK.value, 0.0)))

    @classmethod
    def unsolved(cls, lanes: Lanes, fit: Estimate, goal: Array) -> "ProfilePoint":
        status = lanes.xp.where(fit.status == Status.INVALID, Status.INVALID, Status.NOT_CONVERGED)
        return cls(*map(lanes.full, (fit.point, np.nan * fit.x, goal, np.nan * fit.f, 0 * goal, status, 0.0)))

    @property
    def solved(self) -> Array:
        return self.status <= Status.DIVERGED


class Aim(NamedTuple):
    index: Array  # (k, lanes), like the next two
    goal: Array
    scale: Array  # about the targets' standard errors
    interior: Array  # (p, lanes): `Estimate.interior`
    near_enough: Array = np.zeros(1)  # any point of the profile this near the goal will do
    high_enough: Array = np.full(1, np.inf)  # and so will any with f above this


class Held(NamedTuple):
    point: ProfilePoint  # the last one reached, wherever that is
    arrived: Array
    infeasible: Array  # the point is as near as the targets can get, or the likelihood at the goal is zero
    stuck: Array  # no ρ moves the targets at all, as on a plateau


class _State(NamedTuple):
    held: Held
    multipliers: Multipliers
    curvature: Array  # (p, lanes): of the last inner search
    level: Array  # searches in a row that left the targets as they were
    pinned: Array
    searches: Array
    failures: Array
    done: Array


def hold(lanes: Lanes, box: Box, aim: Aim, start: ProfilePoint) -> ProfilePoint:
    """The profile at exactly the goal: f is ∞ if that is impossible, and NaN if the search failed."""
    xp, (point, arrived, infeasible, _) = lanes.xp, approach(lanes, box, aim, start)
    f = xp.where(arrived, point.f + dot(aim.goal - point.t, point.slope), xp.where(infeasible, xp.inf, xp.nan))
    status = xp.where(arrived, point.status, xp.where(infeasible, Status.AT_BOUND, Status.NOT_CONVERGED))
    labels = every(aim.index < len(point.x))
    estimate = xp.where(arrived | (infeasible & labels), with_values(point.estimate, aim.index, aim.goal), xp.nan)
    return point._replace(estimate=estimate, t=lanes.full(aim.goal), f=f, status=status)


def approach(lanes: Lanes, box: Box, aim: Aim, start: ProfilePoint) -> Held:
    """Follow the profile from `start` towards the goal. The start's slope is the first multiplier."""
    lanes, zero = careful(lanes), lanes.full(0.0)
    multipliers = Multipliers.first(lanes.full(aim.goal - start.t), aim.scale, start.slope)
    held = Held(start._replace(evaluations=zero), zero > 0, zero > 0, zero > 0)
    state = _State(held, multipliers, lanes.xp.full(start.x.shape, np.inf), zero, zero > 0, zero, zero, zero > 0)
    return lanes.iterate(_search, (box, aim), state).held


def _search(lanes: Lanes, box: Box, aim: Aim, state: _State) -> _State:
    xp, before, pinned = lanes.xp, state.held.point, state.pinned
    point, curvature = _minimise(lanes, box, aim, state)
    violation, labels = aim.goal - point.t, every(aim.index < len(point.x))
    met = abs(violation) <= _MET * aim.scale + ROUNDING_IN_COST * abs(aim.goal)
    met = met & (abs(violation * point.slope) < _NEGLIGIBLE)
    arrived = point.solved & (every(met | (abs(violation) < aim.near_enough)) | (point.f > aim.high_enough))
    felt = some(curvature > _FELT * state.curvature) | (state.multipliers.stalls > 0)
    still = every(abs(point.t - before.t) <= _STILL * abs(before.t)) & ~(point.solved & (point.f > before.f + _NO_RISE))
    move = xp.where(still, 0.0, norm(point.x - before.x))
    multipliers = state.multipliers.updated(violation, aim.scale, point.solved, met, move, felt)

    # No penalty is high enough for a wildly unlikely value, but a parameter can simply be set to it. If that is a
    # bound at which f is not finite, and f was still rising on the way there, the likelihood is zero.
    on_bound = some(((point.x == box.lower) | (point.x == box.upper)) & named_coordinates(aim.index, point.x))
    rising = total((aim.goal - before.t) * before.slope) > NOISY
    impossible = pinned & ~xp.isfinite(point.f) & on_bound & rising
    infeasible = ~arrived & (impossible | (multipliers.infeasible & ~labels & xp.isfinite(before.f)))
    level = xp.where(still, state.level + 1, 0)
    # A ρ that is too high for the search ends the wait.
    stuck = ~arrived & ~labels & (before.f < xp.inf) & (level >= xp.where(point.solved, _MOST_SEARCHES, 2))
    failures, evaluations = state.failures + ~point.solved, before.evaluations + point.evaluations
    point = choose((infeasible | stuck) & ~point.solved, before, point)._replace(evaluations=evaluations)

    approximate = some(aim.near_enough > 0)
    spent = state.searches >= xp.where(labels, _MOST_SEARCHES, _MOST_FOR_FUNCTIONS)
    spent = spent | (failures >= xp.where(approximate & labels, 1, _MOST_FAILURES))
    done = arrived | infeasible | stuck | pinned | (spent & (approximate | ~labels))
    held = Held(point, arrived, infeasible, stuck)
    return _State(held, multipliers, curvature, level, spent, state.searches + 1, failures, done)


def _minimise(lanes: Lanes, box: Box, aim: Aim, state: _State) -> tuple[ProfilePoint, Array]:
    """One inner search, and the diagonal of its Hessian. f is ∞ where the model is mostly rounding."""
    xp, before = lanes.xp, state.held.point
    pin = state.pinned & named_coordinates(aim.index, before.x)
    start = xp.where(pin, with_values(before.x, aim.index, aim.goal), before.x)
    penalty = state.multipliers.penalty(aim.goal)
    penalty = penalty._replace(stiffness=xp.where(state.pinned, 0.0, penalty.stiffness))
    lower, upper = (xp.where(pin, start, edge) for edge in box)
    climbed = climb_to_limit(lanes, Task(start, lower, upper, index=aim.index, penalty=penalty), aim.interior)
    found, noisy = climbed.found, climbed.noisy

    status = xp.where(some(found.side != 0), Status.AT_BOUND, Status.OK)
    status = xp.where(some(found.recession != 0), Status.DIVERGED, status)
    status = xp.where((found.stop > Stop.SUSPECT) | noisy, Status.NOT_CONVERGED, status)
    # Many searches follow one another. If each took a receding coordinate further, it would soon overflow.
    back = (abs(found.x - start) < _STEPS_BACK * abs(found.recession)) & (total(found.recession != 0) == 1)
    # But a function may be what draws it on, and then the limit that the search is credited with is the penalty's.
    labels = every(aim.index < len(start))
    back, credited = back & labels, ~labels & (status == Status.DIVERGED) & (found.f > before.f - SAME_SUPREMUM)
    t = xp.where(found.stop == Stop.INVALID, before.t, found.t)
    slope = xp.where(state.pinned, before.slope, penalty.stiffness * (penalty.centre - t))
    f = xp.where(noisy | (found.stop == Stop.UNBOUNDED), xp.inf, found.f)
    f = xp.where(credited, xp.maximum(f, before.f), f)
    point = ProfilePoint(xp.where(back, start, found.x), found.estimate, t, f, slope, status, found.evaluations)
    return point, abs(found.H[0] if lanes.matrix_free else diagonal(found.H))
