"""Whether a likelihood is so near its quadratic model that no other branch need be looked for.

The test takes 2p values, at θ̂ ± 4·cov[:, k]/√cov[k, k], where the quadratic model has W = 16. It is run on every data
set, on every route, and those that fail it are explored (`branches.py`).
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.linalg.arrays import Array, Tree, both, diagonal, every, generic_direction, identity, most, outer, some
from jaxlik.searches.bounds import Box
from jaxlik.searches.tolerances import WELL_CONDITIONED

_REACH = 4.0  # standard errors
# The limits on W there, over the quadratic model's. It is also high where a straight line leaves a curved valley,
# so that side has more room; benchmarks/awkward. But each joint of a piecewise model can hide a branch.
_SMOOTH = 0.5, 6.0
_JOINTED = 0.75, 1.33  # test_every_end_of_a_batch_is_on_the_best_branch[stick]
_FAR = np.array([3.0, 8.0, 20.0])  # standard errors, at which to test concavity; test_a_concave_likelihood_…
_SHORT_OF_BOUND = 0.9  # of the way
_FOLD = 0.25  # of a target's largest change; test_a_function_that_folds_has_its_farther_end


def irregular(lanes: Lanes, box: Box, fit: Estimate, targets: Array) -> Array:
    """For each lane, whether its likelihood or any of its `targets` (k, lanes) may have another branch."""
    if lanes.matrix_free:
        return lanes.full(False)
    odd = most(misfit(lanes, box, fit)) > 1
    if not (lanes.has_functions or lanes.has_joints):
        odd = odd & ~lanes.only(odd & fit.regular, partial(once_for_each_fit, _concave), (box, fit), odd & False)
    if fit.rival is not None:
        odd = odd | (fit.rival.f < np.inf)
    if lanes.has_functions:
        odd = lanes.only(fit.usable & ~odd, _folds, (fit, targets), odd)
    return fit.usable & odd


def misfit(lanes: Lanes, box: Box, fit: Estimate) -> Array:
    """(p, lanes): how far W is from 16, where 1 is allowed; ∞ with no standard error, or no W inside the box."""
    return once_for_each_fit(_misfit, lanes, box, fit)


def once_for_each_fit(function: Callable[[Lanes, Box, Estimate], Tree], lanes: Lanes, box: Box, fit: Estimate) -> Tree:
    return lanes.once(function, (box, fit), key=(fit.f, fit.point, *box))


def _misfit(lanes: Lanes, box: Box, fit: Estimate) -> Array:
    xp, variance = lanes.xp, diagonal(fit.inverse)
    reach = _REACH * xp.sqrt(variance)
    # No point goes further in a coordinate than the one for that coordinate does.
    testable = fit.regular & (variance > 0) & (fit.x - reach > box.lower) & (fit.x + reach < box.upper)
    free, (lowest, highest) = box.lower < box.upper, _JOINTED if lanes.has_joints else _SMOOTH

    def measure(lanes: Lanes, fit: Estimate) -> Array:
        ratio = 2 * (lanes.values_either_side(fit.x, _moves(lanes, fit)) - fit.f) / _REACH**2
        return most(xp.where(ratio > 0, xp.maximum(lowest / ratio, ratio / highest), xp.inf))

    found = lanes.only(~some(free & ~testable), measure, (fit,), lanes.full(xp.where(testable, 0.0, xp.inf)))
    return xp.where(free, found, 0.0)


def _concave(lanes: Lanes, box: Box, fit: Estimate) -> Array:
    """Whether ℓ is concave at a few points far off every ridge, as it is everywhere in a generalised linear model."""
    xp, size = lanes.xp, len(fit.x)
    length = xp.where(fit.side == 0, xp.sqrt(diagonal(fit.inverse)), fit.curvature**-0.5)
    directions = generic_direction(size * len(_FAR)).reshape(len(_FAR), size, 1) * _FAR[:, None, None]
    moves = xp.concatenate([directions, -directions]) * xp.where(box.lower < box.upper, length, 0.0)
    points = fit.point + xp.clip(moves, *(_SHORT_OF_BOUND * (bound - fit.point) for bound in box))
    each, free = lanes.fan_out(len(points), box.lower < box.upper)
    H = xp.where(both(free), each.hessians(lanes.unfold(points)), identity(size))
    unit = abs(diagonal(H)) ** -0.5
    H = xp.moveaxis(H * outer(unit, unit), -1, 0)
    finite = xp.isfinite(H).all(axis=(1, 2))
    least = xp.linalg.eigvalsh(xp.where(finite[:, None, None], H, 0.0))[:, 0]
    return every(lanes.fold(finite & (least > -WELL_CONDITIONED)))


def _moves(lanes: Lanes, fit: Estimate) -> Array:
    """(p moves, p, lanes); zero for a coordinate that is fixed."""
    variance = diagonal(fit.inverse)
    return fit.inverse * lanes.xp.where(variance > 0, _REACH / lanes.xp.sqrt(variance), 0.0)[:, None]


def _folds(lanes: Lanes, fit: Estimate, targets: Array) -> Array:
    """Whether a target moves the same way on both sides of the estimate, as a radius does near 0."""
    xp, moves = lanes.xp, _moves(lanes, fit)
    t = lanes.targets_at(xp.concatenate([fit.x[None], fit.x - moves, fit.x + moves]), targets)
    below, above = (t[1:] - t[0]).reshape(2, len(moves), *t.shape[1:])
    largest = most(xp.maximum(abs(below), abs(above)))
    fold = xp.where(below * above > 0, xp.minimum(abs(below), abs(above)), 0.0)
    return some(~(most(fold) <= _FOLD * largest))
