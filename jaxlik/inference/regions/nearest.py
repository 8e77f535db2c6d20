"""The point of a joint confidence region that is nearest to a given point outside it.

Minimise f + ½ρ‖t − goal‖². The higher ρ is, the higher W is at that minimum, so this is a root in one number: the ρ
at which W is critical. If no ρ is enough, the targets are at the edge of their range. Bounds, constraints and corners
thus need no code of their own.
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.maximum import careful
from jaxlik.inference.profile.continuation import MOST_NOISE
from jaxlik.linalg.arrays import Array, choose, dot, namespace, norm, outer, pick, some, times, total
from jaxlik.searches import maximise, root
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import CAREFUL, Stop
from jaxlik.searches.protocol import Derivatives, Search
from jaxlik.searches.tolerances import ROUNDING_IN_COST
from jaxlik.status import End

BETTER = 4  # in place of an `End`: the search met a better maximum
MARGIN = 0.1  # how far past its window an open region reaches, in units of its size
_STEEPEST = 1e7  # a slope, in log-likelihood per size, that only the edge of the range has
_RIVAL_WEIGHT = 10.0  # on ρ: with less, a start on another branch would slide back to the main one
_TIE = 1e-3  # in W, and as a share of the distance: the main branch wins within this
_EXACT, _CLOSE = 1e-9, 1e-6  # in W: for a point on the edge; and once the bracket has closed
_RECEDING_BLUR = 1e-4  # in W, where a nuisance parameter runs off
_ROUNDINGS = 8.0  # of f, in W
_RESOLUTION = 1e-7  # relative, in ρ
_JUMP = 0.1  # of the critical value: a miss in a bracket of `_TIGHT` ratio, which shows W to jump
_TIGHT = 1.01
_SWALLOWED = 0.05  # of the distance expected: a goal this near the targets is inside the region
_SINGULAR = 1e-9  # a share of the goal's move that the targets do not follow at all
_RESTART_BELOW = 1.5  # times the critical value


class Region(NamedTuple):
    """Distances are in units of `size`. A cubic barrier closes an open region just outside a window."""

    index: Array  # (2, lanes): the targets
    size: Array  # (2, lanes)
    low: Array  # (2, lanes): the window, infinite on the sides where the region is closed
    high: Array
    critical: Array
    cost: Array  # f at the maximum
    beaten_below: Array
    noise: Array


class Nearest(NamedTuple):
    x: Array  # (p, lanes): where the likelihood can be evaluated
    estimate: Array  # the same, polished and exactly on its bounds
    t: Array  # (2, lanes)
    f: Array
    stiffness: Array  # a good first guess for a neighbour
    corner: Array
    status: Array  # `FOUND`, `AT_BOUND`, `FAILED` or `BETTER`
    evaluations: Array


class _Task(NamedTuple):
    start: Array
    index: Array
    box: Box
    penalty: maximise.Penalty
    region: Region

    @property
    def inner(self) -> maximise.Task:
        return maximise.Task(self.start, *self.box, index=self.index, penalty=self.penalty)


def _step_with_barrier(task: _Task, state: maximise.State, found: Derivatives) -> maximise.State:
    """Adds ½·critical·|e|³ to f, where e is how far a target is past the window."""
    xp, region, (f, g, H) = namespace(found.f), task.region, found[:3]
    thickness = MARGIN * region.size
    depths = (found.t - xp.clip(found.t, region.low, region.high)) / thickness
    for k, depth in enumerate(depths):
        height, a, within = 0.5 * region.critical * abs(depth), found.a[k] / thickness[k], depth != 0
        f = f + height * depth**2
        g = g + xp.where(within, 3 * height * depth * a, 0.0)
        bend = 0.0 if found.A is None else depth * found.A[k] / thickness[k]
        H = H + xp.where(within, 3 * height * (2 * outer(a, a) + bend), 0.0)
    return CAREFUL.step(task.inner, state, found._replace(f=f, g=g, H=H))


_WINDOWED = Search(
    "windowed maximum",
    2,
    lambda task: CAREFUL.start(task.inner),
    _step_with_barrier,
    lambda task, state: CAREFUL.report(task.inner, state),
    routine=False,
)


class _State(NamedTuple):
    point: Nearest
    start: Array
    search: root.State

    @property
    def done(self) -> Array:
        return self.point.status != root.SEARCHING


def nearest(
    lanes: Lanes, box: Box, region: Region, goal: Array, distance: Array, guess: Nearest, rivals: Array
) -> Nearest:
    """`goal` is expected to lie about `distance` outside the region, and `guess` to be near the answer.

    `rivals` (any number, p, lanes) are other starts, for nuisance parameters that have several branches.
    """
    starts = np.concatenate([lanes.full(guess.x)[None], lanes.full(rivals)])
    is_rival = np.arange(len(starts))[:, None] > 0
    each, (inputs, point) = lanes.fan_out(len(starts), ((box, region, goal, distance), guess))
    step = point.stiffness * lanes.unfold(np.where(is_rival, _RIVAL_WEIGHT, 1.0))
    _, regions, _, distances = inputs
    path = root.Path(np.zeros(1), _STEEPEST / distances, step, -np.sqrt(regions.critical), _RESOLUTION * step)
    point = point._replace(status=each.full(root.SEARCHING), evaluations=each.full(0.0))
    state = _State(point, lanes.unfold(starts), root.start(path))
    found = lanes.fold(each.iterate(_adjust, (*inputs, path), state).point)

    apart = np.linalg.norm((goal - found.t) / region.size, axis=1) + _TIE * distance * is_rival
    apart = np.where(2 * (found.f - region.cost) < region.critical + _TIE, apart, np.inf)
    best = np.where(found.status == BETTER, -1.0, apart).argmin(axis=0)
    return jax.tree.map(lambda array: pick(array, best), found)._replace(evaluations=total(found.evaluations))


def _adjust(
    lanes: Lanes, box: Box, region: Region, goal: Array, distance: Array, path: root.Path, old: _State
) -> _State:
    rho = old.search.trial
    penalty = maximise.Penalty(goal, rho / region.size**2)
    found = careful(lanes).run(_WINDOWED, _Task(old.start, region.index, box, penalty, region))
    t, a = lanes.targets(found.estimate, region.index)
    t = np.where(np.isfinite(t), t, found.t)
    a = np.where(np.isfinite(a), a, 0.0) / region.size[:, None]
    gap = (goal - t) / region.size
    # How much of a move of the goal the targets follow; none of it across the edge of their range.
    follows = rho * np.einsum("ipl,pql,jql->ijl", a, found.inverse, a)
    solved, W = found.stop <= Stop.SUSPECT, np.maximum(2 * (found.f - region.cost), 0.0)
    # A search that fails is taken to have been drawn outside.
    z = np.where(solved, np.sqrt(W) - np.sqrt(region.critical), np.inf)
    value = root.Value(rho, z, np.where(solved, dot(gap, times(follows, gap)) / np.sqrt(W), np.nan))
    blur = _ROUNDINGS * (region.noise + ROUNDING_IN_COST * rho * norm(gap))
    blur = blur + np.where(some(found.recession != 0), _RECEDING_BLUR, 0.0)
    search = root.step(path, old.search, value, 0 * z, 0.5 * (blur + _EXACT) / np.sqrt(region.critical))

    miss = abs(W - region.critical)
    jumps = (search.outer.u < _TIGHT * search.inner.u) & (miss > _JUMP * region.critical)
    doubtful = (search.status == End.FOUND) & ~(solved & (miss < blur + _CLOSE) & (region.noise < MOST_NOISE))
    status = np.where(jumps | doubtful | ((z < 0) & (norm(gap) < _SWALLOWED * distance)), End.FAILED, search.status)
    status = np.where((found.f < region.beaten_below) & np.isfinite(found.f), BETTER, status)

    on_edge, trace = status == End.FOUND, follows[0, 0] + follows[1, 1]
    blocked = follows[0, 0] * follows[1, 1] - follows[0, 1] ** 2 <= _SINGULAR * trace
    stiffness, corner = np.where(on_edge, rho, old.point.stiffness), np.where(on_edge, blocked, trace < _SINGULAR)
    evaluations = old.point.evaluations + found.evaluations
    point = Nearest(found.x, found.estimate, t, found.f, stiffness, corner, status, evaluations)
    return _State(point, choose(solved & (_RESTART_BELOW * region.critical > W), found.x, old.start), search)
