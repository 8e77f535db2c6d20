"""Whether a likelihood is so near its quadratic model that no other branch need be looked for.

The test takes 2p values, at θ̂ ± 4·cov[:, k]/√cov[k, k], where the quadratic model has W = 16. It is run on every data
set, on every route, and it alone decides which are explored (`branches.py`).
"""

from collections.abc import Callable

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.linalg.arrays import Array, Tree, diagonal, most, some
from jaxlik.searches.bounds import Box

_REACH = 4.0  # standard errors
# The limits on W there, over the quadratic model's. It is also high where a straight line leaves a curved valley,
# so that side has more room; benchmarks/awkward. But each joint of a piecewise model can hide a branch.
_SMOOTH = 0.5, 6.0
_JOINTED = 0.75, 1.33  # test_every_end_of_a_batch_is_on_the_best_branch[stick]
_FOLD = 0.25  # of a target's largest change; test_a_function_that_folds_has_its_farther_end


def irregular(lanes: Lanes, box: Box, fit: Estimate, targets: Array) -> Array:
    """For each lane, whether its likelihood or any of its `targets` (k, lanes) may have another branch."""
    if lanes.matrix_free:
        return lanes.full(False)
    odd = most(misfit(lanes, box, fit)) > 1
    if fit.rival is not None:
        odd = odd | (fit.rival.f < np.inf)
    if lanes.has_functions:
        odd = lanes.only(fit.usable & ~odd, _folds, (fit, targets), odd)
    return fit.usable & odd


def misfit(lanes: Lanes, box: Box, fit: Estimate) -> Array:
    """(p, lanes): how far W is from 16, where 1 is allowed; ∞ with no standard error, or no W inside the box."""
    return once_for_each_fit(lanes, _misfit, box, fit)


def once_for_each_fit(lanes: Lanes, function: Callable[[Lanes, Box, Estimate], Tree], box: Box, fit: Estimate) -> Tree:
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
