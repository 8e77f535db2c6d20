"""Look for a better branch of the nuisance parameters at each interval end, from starts far from the one followed.

It is done only where the likelihood gives a reason. It must be far from quadratic; and not concave, either on the
edge of the region, or further out at a start that does not lead back to the maximum.
"""

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.profile.walk import Ending
from jaxlik.inference.profile.witnesses import Witnesses, oddness
from jaxlik.linalg.arrays import Array, every, pick, some
from jaxlik.linalg.dense import invert
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import QUICK, Task
from jaxlik.status import End

_DIRECTIONS = 6
_STRETCHES = np.array([1.0, 3.0])[:, None, None, None]
_ODD = 0.5


def with_scouts(
    lanes: Lanes, box: Box, fit: Estimate, index: np.ndarray, asked: Ending, seen: Ending, witnesses: Witnesses
) -> Witnesses:
    """One more witness for each end `asked` whose `index` is a coordinate. The starts lie towards the ends `seen`."""
    (plain,) = np.nonzero(index < len(fit.x))
    if lanes.runner.traced or len(fit.x) == 1 or not plain.size:
        return witnesses
    index, asked = index[plain], Ending(*(array[plain] for array in asked))
    odd = oddness(lanes, fit, seen)
    far_from_quadratic = some(odd > _ODD)
    if not far_from_quadratic.any():
        return witnesses
    order = np.argsort(-odd, axis=0)[:_DIRECTIONS]
    moves = _STRETCHES * (np.take_along_axis(seen.x, order[:, None], axis=0) - fit.point)
    room = [0.9 * (edge - fit.point) for edge in box]
    starts = fit.point + np.clip(moves.reshape(-1, *moves.shape[2:]), *room)
    doubted = lanes.only(fit.usable & far_from_quadratic, _may_branch, (box, fit, starts), lanes.full(False))
    nothing = asked.x, np.full(asked.f.shape, np.nan)
    x, f = lanes.only(doubted, lambda *given: _scout(index, *given), (box, fit, asked, starts), nothing)
    return witnesses._replace(x=np.concatenate([witnesses.x, x]), f=np.concatenate([witnesses.f, f]))


def _may_branch(lanes: Lanes, box: Box, fit: Estimate, starts: Array) -> Array:
    each, boxes = lanes.fan_out(len(starts), box)
    H = each.hessians(lanes.unfold(starts))
    bent = lanes.fold(~every(invert(H, each.full(boxes.lower < boxes.upper)).pivots >= 0))
    on_edge = some(bent[: len(starts) // len(_STRETCHES)])
    return lanes.only(some(bent) & ~on_edge, _leads_elsewhere, (box, fit.f, starts), on_edge)


def _leads_elsewhere(lanes: Lanes, box: Box, cost: Array, starts: Array) -> Array:
    each, box = lanes.fan_out(len(starts), box)
    f = lanes.fold(each.run(QUICK, Task(lanes.unfold(starts), *box)).f)
    return some(abs(f - cost) > 1e-3)


def _scout(
    index: np.ndarray, lanes: Lanes, box: Box, fit: Estimate, ends: Ending, starts: Array
) -> tuple[Array, Array]:
    """The best point found with each coordinate held just past its end, (ends, ..., lanes)."""
    named = (index[:, None] == np.arange(len(fit.x)))[..., None]
    past = np.clip(fit.point + 1.002 * (ends.value[:, None] - fit.point), *box)
    by_end, (boxes, starts) = lanes.fan_out(len(index), (box, starts))
    named, past, wanted = lanes.unfold((named, past, ends.status == End.FOUND))

    def search(lanes: Lanes, box: Box, named: Array, past: Array, starts: Array) -> tuple[Array, Array]:
        each, held = lanes.fan_out(len(starts), Box(*(np.where(named, past, edge) for edge in box)))
        found = lanes.fold(each.run(QUICK, Task(lanes.unfold(np.where(named, past, starts)), *held)))
        best = np.nan_to_num(found.f, nan=np.inf).argmin(axis=0)
        return pick(found.x, best), pick(found.f, best)

    return lanes.fold(by_end.only(wanted, search, (boxes, named, past, starts), (past, by_end.full(np.nan))))
