"""The point of a joint confidence region that is nearest to a given point outside it.

Tie the two targets to that point by springs of stiffness k. The stiffer they are, the higher W is where
they come to rest, so this is a search in one number: the k at which W is critical. If no k is enough, the
targets are at the edge of their range. Bounds, constraints and corners thus need no code of their own.
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.maximum import careful
from jaxlik.linalg.arrays import Array, choose, dot, namespace, norm, outer, pick, some, times, total
from jaxlik.searches import maximise
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import CAREFUL, Stop
from jaxlik.searches.protocol import Derivatives, Search
from jaxlik.status import End

WALL = 0.1  # how far past its window an open region reaches, in units of its size
_IRRESISTIBLE = 1e7  # a force, in log-likelihood per size, that only the edge of the range withstands
_ROUNDS = 30
_SEARCHING = -1
BETTER = 4  # in place of an `End`: the search met a better maximum


class Region(NamedTuple):
    """Distances are in units of `size`. A soft wall closes an open region just outside a window."""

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


def _step_within_walls(task: _Task, state: maximise.State, found: Derivatives) -> maximise.State:
    """Adds ½·critical·|e|³ to f, where e is how far a target is into the wall."""
    xp, region, (f, g, H) = namespace(found.f), task.region, found[:3]
    thickness = WALL * region.size
    depths = (found.t - xp.clip(found.t, region.low, region.high)) / thickness
    for k, depth in enumerate(depths):
        height, a, within = 0.5 * region.critical * abs(depth), found.a[k] / thickness[k], depth != 0
        f = f + height * depth**2
        g = g + xp.where(within, 3 * height * depth * a, 0.0)
        bend = 0.0 if found.A is None else depth * found.A[k] / thickness[k]
        H = H + xp.where(within, 3 * height * (2 * outer(a, a) + bend), 0.0)
    return CAREFUL.step(task.inner, state, found._replace(f=f, g=g, H=H))


_WALLED = Search(
    "walled maximum",
    2,
    lambda task: CAREFUL.start(task.inner),
    _step_within_walls,
    lambda task, state: CAREFUL.report(task.inner, state),
    routine=False,
)


def at_rest(lanes: Lanes, box: Box, region: Region, goal: Array, stiffness: Array, start: Array) -> maximise.Optimum:
    """Where springs tied to `goal` come to rest."""
    penalty = maximise.Penalty(goal, stiffness / region.size**2)
    return careful(lanes).run(_WALLED, _Task(start, region.index, box, penalty, region))


class _State(NamedTuple):
    point: Nearest
    start: Array
    stiffness: Array  # to try next
    weak: Array  # the greatest stiffness known to leave the targets inside
    strong: Array  # the least known to pull them outside
    rounds: Array

    @property
    def done(self) -> Array:
        return self.point.status != _SEARCHING


def nearest(
    lanes: Lanes, box: Box, region: Region, goal: Array, distance: Array, guess: Nearest, rivals: Array
) -> Nearest:
    """`goal` is expected to lie about `distance` outside the region, and `guess` to be near the answer.

    `rivals` (any number, p, lanes) are other starts, for nuisance parameters that have several branches.
    """
    starts = np.concatenate([lanes.full(guess.x)[None], lanes.full(rivals)])
    is_rival = np.arange(len(starts))[:, None] > 0
    each, (*inputs, point) = lanes.fan_out(len(starts), (box, region, goal, distance, guess))
    zero = each.full(0.0)
    point = point._replace(status=each.full(_SEARCHING), evaluations=zero)
    # Slack springs would let a rival slide back to the main branch.
    stiffness = point.stiffness * lanes.unfold(np.where(is_rival, 10.0, 1.0))
    state = _State(point, lanes.unfold(starts), stiffness, zero, zero + np.inf, zero)
    found = lanes.fold(each.iterate(_adjust, tuple(inputs), state).point)

    apart = np.linalg.norm((goal - found.t) / region.size, axis=1) + 1e-3 * distance * is_rival
    apart = np.where(2 * (found.f - region.cost) < region.critical + 1e-3, apart, np.inf)
    best = np.where(found.status == BETTER, -1.0, apart).argmin(axis=0)
    return jax.tree.map(lambda array: pick(array, best), found)._replace(evaluations=total(found.evaluations))


def _adjust(lanes: Lanes, box: Box, region: Region, goal: Array, distance: Array, old: _State) -> _State:
    k = old.stiffness
    rest = at_rest(lanes, box, region, goal, k, old.start)
    t, a = lanes.targets(rest.estimate, region.index)
    t = np.where(np.isfinite(t), t, rest.t)
    a = np.where(np.isfinite(a), a, 0.0) / region.size[:, None]
    stretch = (goal - t) / region.size
    # How much of a move of the goal the targets follow; none of it across the edge of their range.
    follows = k * np.einsum("ipl,pql,jql->ijl", a, rest.inverse, a)
    W, gain = 2 * (rest.f - region.cost), 2 * k * dot(stretch, times(follows, stretch))  # gain = dW/d log k

    solved, force = rest.stop <= Stop.SUSPECT, k * norm(stretch)
    inside = solved & (region.critical > W)
    weak, strong = np.where(inside, k, old.weak), np.where(inside, old.strong, k)
    blur = 8 * region.noise + 1e-14 * force + np.where(some(rest.recession != 0), 1e-4, 0.0)
    miss, cornered = abs(W - region.critical), strong < (1 + 1e-7) * weak
    found = solved & (miss < blur + np.where(cornered | (old.rounds > 25), 1e-6, 1e-9)) & (region.noise < 1e-2)
    jumps = (strong < 1.01 * weak) & (miss > 0.1 * region.critical)
    hopeless = cornered | jumps | (old.rounds >= _ROUNDS) | (inside & (norm(stretch) < 0.05 * distance))
    status = np.where(hopeless, End.FAILED, _SEARCHING)
    status = np.where(inside & ~hopeless & (force > 0.5 * _IRRESISTIBLE), End.AT_BOUND, status)
    status = np.where(found, End.FOUND, status)
    status = np.where((rest.f < region.beaten_below) & np.isfinite(rest.f), BETTER, status)

    trace = follows[0, 0] + follows[1, 1]
    blocked = follows[0, 0] * follows[1, 1] - follows[0, 1] ** 2 <= 1e-9 * trace
    corner = np.where(found, blocked, trace < 1e-9)
    evaluations = old.point.evaluations + rest.evaluations
    point = Nearest(
        rest.x, rest.estimate, t, rest.f, np.where(found, k, old.point.stiffness), corner, status, evaluations
    )

    # Newton's method on log W against log k where it stays in the bracket; else bisect.
    newton = np.log(region.critical / W) * W / gain
    newton = np.where(solved & (W > 0) & (gain > 0), newton, np.where(inside, np.inf, -np.inf))
    trial = np.minimum(k * np.exp(np.clip(newton, -3.0, 3.0 + 2 * old.rounds)), _IRRESISTIBLE / norm(stretch))
    trial = np.where((weak < trial) & (trial < strong), trial, np.where(weak > 0, np.sqrt(weak * strong), 0.05 * k))
    start = choose(solved & (1.5 * region.critical > W), rest.x, old.start)
    return _State(point, start, trial, weak, strong, old.rounds + 1)
