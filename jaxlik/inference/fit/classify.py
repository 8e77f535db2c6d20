"""Tell an ill-conditioned maximum from a ridge from a runaway.

Curvature alone cannot. So each doubtful coordinate is moved both ways and the rest re-optimised. If
the likelihood falls as the curvature says, all is well; if it stays level, there is a ridge.
"""

from typing import NamedTuple

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.noise import rounding_error
from jaxlik.linalg.arrays import (
    EPS,
    Array,
    diagonal,
    every,
    generic_direction,
    identity,
    least,
    namespace,
    norm,
    pick,
    some,
    total,
)
from jaxlik.linalg.dense import ROUNDING, sweep
from jaxlik.searches import maximise
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import Optimum, Stop
from jaxlik.searches.tolerances import ILL_CONDITIONED, WELL_CONDITIONED

_LEVEL = 1e-6  # a change in log-likelihood below this is none
_FAR = 1e3


class Diagnosis(NamedTuple):
    inverse: Array  # as in `Estimate`
    flat: Array
    recession: Array
    retry: Array  # whether to search again, from `start`
    start: Array
    patient: Array
    evaluations: Array


def diagnose(lanes: Lanes, box: Box, found: Optimum) -> Diagnosis:
    xp, x, size = lanes.xp, found.x, len(found.x)
    free = (found.side == 0) & (box.lower < box.upper)
    curvature, receding = abs(diagonal(found.H)), some(found.recession != 0)
    noise = 8 * EPS * (abs(found.f) + norm(xp.where(free, xp.sqrt(curvature) * x, 0.0)))
    reach = xp.maximum(abs(x), xp.where(receding, 10 * abs(found.recession), 1.0))
    reach = xp.where(receding & (curvature * reach**2 < 1e-12), xp.maximum(reach, 1.0), reach)

    pivots = sweep(found.H, free, WELL_CONDITIONED * curvature).pivots
    doubtful = free & (found.unsteady | (pivots <= ILL_CONDITIONED * curvature) | (pivots * reach**2 < 1e-4))
    # A pivot holds the later coordinates, but a probe lets them follow: it feels 1/(H⁻¹)ⱼⱼ, if there is an inverse.
    whole = sweep(found.H, free, ROUNDING * curvature)
    invertible = every(~free | (whole.pivots > ROUNDING * curvature)) & ~receding
    stiffness = xp.where(invertible & free, 1 / diagonal(whole.matrix), pivots)
    length = xp.minimum(reach, xp.sqrt(xp.maximum(0.01, 50 * noise) / xp.maximum(abs(stiffness), 1e-300)))
    ridges = _ridges(found.H, free, doubtful)[1]
    # An inflection can hide a way down that a long probe overshoots, or that needs several coordinates to move.
    stationary = doubtful & ~receding & (curvature * reach**2 < 1e-2)
    aside = xp.where(stationary & ~identity(size), 0.1 * reach[:, None] * generic_direction(size)[:, None], 0.0)
    # What is exactly level may be the top of a wide plateau rather than the far end of a runaway.
    plateau, along = stationary & (curvature == 0) & (found.g == 0), ridges * length
    moves = xp.stack([-along, along, aside - 0.2 * along, aside + 0.2 * along, -_FAR * along, _FAR * along])
    wanted = xp.stack([doubtful, doubtful, stationary, stationary, plateau, plateau])
    # A runaway's f is its limit, which a probe can approach but not reach.
    level_up_to = _LEVEL + noise + xp.where(receding, 1e-5, 0.0)
    as_level, as_better = [0.5 * (level_up_to - noise)] * 2, [0 * noise - 1e3 * _LEVEL] * 2
    enough = xp.stack(as_level + as_better + as_level)
    rises, moved, points, evaluations = _probe(lanes, box, found, moves, wanted, enough)
    rise, moved = rises[:2], moved[:2]

    expected = 0.5 * stiffness * (moved * length) ** 2
    measured = xp.isfinite(rise) & (expected > _LEVEL + 5 * noise)
    as_expected = (rise > 0.1 * expected) & (rise < 10 * expected)
    sound = some(measured) & ~some(measured & ~as_expected) & (pivots > ROUNDING * curvature)
    negligible = xp.maximum(ILL_CONDITIONED * curvature, xp.where(found.recession != 0, 1.0, 1e-2) / reach**2)
    floor = xp.where(doubtful & ~sound, negligible, 0.0)
    flat = free & (sweep(found.H, free, floor).pivots <= floor)
    inverse, ridges = _ridges(found.H, free, flat)

    # A coordinate that has run so far that its curvature is gone shows only as a cliff on one side.
    falls, level = rise > level_up_to, rise <= level_up_to
    unbounded = xp.stack(xp.broadcast_arrays(box.lower == -xp.inf, box.upper == xp.inf))
    onward = flat & (curvature * reach**2 < 1e-2) & level & unbounded & falls[::-1] & ~(rises[4:] > 1e-2)
    onward = onward | (flat & unbounded & (rise < -0.01 * _LEVEL - noise) & (rise[::-1] > 0))
    walled = some(flat & falls[0] & falls[1])
    recession = xp.where(receding & ~walled, found.recession, (onward[1] * 1.0 - onward[0]) * reach)
    recession = xp.where(some(flat), recession, 0.0)

    rise = xp.where(xp.isnan(rises), xp.inf, rises).reshape(len(moves) * size, -1)
    better = least(rise) < -1e-4 - noise
    # A bound ahead ends a runaway.
    to_bound = xp.where(recession > 0, box.upper - x, box.lower - x) / recession
    ahead = least(xp.where(flat & (recession != 0), to_bound, xp.inf))
    stopped = xp.isfinite(ahead)
    start = xp.where(
        to_bound == ahead, xp.where(recession > 0, box.upper, box.lower), x + ahead * xp.where(flat, recession, 0.0)
    )
    start = xp.where(stopped, xp.clip(start, box.lower, box.upper), x)
    start = xp.where(better, pick(points, rise.argmin(axis=0)), start)
    # If the others barely move on the way to that bound, nothing runs off, whatever a retry from there finds.
    escapes = (recession != 0) & xp.isinf(to_bound) & (flat | (curvature * (ahead * recession) ** 2 > 0.1))
    recession = xp.where(stopped & ~some(escapes), 0.0, recession)
    patient = receding & (walled | ~some(flat))
    inverse = inverse + xp.where(flat, ridges * reach, 0.0)
    return Diagnosis(inverse, flat, recession, better | stopped | patient, start, patient, evaluations)


def _ridges(H: Array, free: Array, flat: Array) -> tuple[Array, Array]:
    """H⁻¹ of the other coordinates; and in column j, how they follow a unit move of flat coordinate j."""
    inverse = sweep(H, free & ~flat).matrix
    return inverse, identity(len(H)) - namespace(H).einsum("ikl,kjl->ijl", inverse, H)


def _probe(lanes: Lanes, box: Box, found: Optimum, moves: Array, wanted: Array, enough: Array) -> tuple[Array, ...]:
    """Make the move in column j of each of `moves` (m, p, p, lanes), hold coordinate j, and re-optimise the rest.

    A probe stops once f has risen by no more than its `enough` (m, lanes). Returns the rise in f and the share
    of the move that the box allowed, both (m, p, lanes); the points reached; and the evaluations used.
    """
    xp, (count, size) = lanes.xp, wanted.shape[:2]
    probes, (box, x, f) = lanes.fan_out(count * size, (box, found.x, found.f))
    move = lanes.unfold(moves.swapaxes(1, 2).reshape(count * size, size, -1))
    pinned, enough = lanes.unfold((np.concatenate([identity(size)] * count), xp.repeat(enough, size, axis=0)))
    room = xp.where(move > 0, box.upper - x, box.lower - x)
    share = xp.minimum(1.0, least(xp.where(abs(move) > 1e-9 * abs(x), 0.9 * room / move, 1.0)))

    def run(probes: Lanes, box: Box, start: Array, pinned: Array, f: Array, enough: Array) -> tuple[Array, ...]:
        lower, upper = xp.where(pinned, start, box.lower), xp.where(pinned, start, box.upper)
        end = probes.run(maximise.CAREFUL, maximise.Task(start, lower, upper, enough=f + enough))
        rise, noise = end.f - f, rounding_error(probes, end)
        rise = xp.where((abs(rise) < 10 * noise) | ((noise > 1) & (rise < 0)), 0.0, rise)
        # A probe that gave up far above the maximum shows nothing.
        lost = (end.stop == Stop.INVALID) | ((end.stop == Stop.GAVE_UP) & (rise > 1))
        return xp.where(lost, xp.nan, rise), end.x, end.evaluations

    start = xp.clip(x + share * move, box.lower, box.upper)
    wanted = lanes.unfold(wanted.reshape(count * size, -1)) & (share > 1e-6)
    nothing = probes.full(xp.nan), start, probes.full(0.0)
    rise, points, evaluations = lanes.fold(probes.only(wanted, run, (box, start, pinned, f, enough), nothing))
    return rise.reshape(count, size, -1), lanes.fold(share).reshape(count, size, -1), points, total(evaluations)
