"""Find each lane's maximum and give it a true status.

A quick search that ends at a well-conditioned maximum is believed. The other lanes alternate between the careful
search and `classify`, until that gives no reason to search again or a search gains nothing.
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.classify import LEVEL, Classification, Restart, classify, status_of
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.fit.extrapolation import Climbed, climb_to_limit
from jaxlik.inference.fit.matrix_free import maximum_without_matrix
from jaxlik.inference.fit.noise import TOO_NOISY, rounding_error
from jaxlik.inference.fit.probes import GAIN
from jaxlik.inference.fit.quick import quick_search
from jaxlik.linalg.arrays import Array, choose, diagonal, most, namespace, pick, some, total
from jaxlik.searches import maximise
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import Optimum, Stop

_RESTARTS = 6  # after which a fit that still finds better points has not converged
_FORWARD_UP_TO = 32  # parameters; forward-over-forward Hessians cost their square
# Each row is an initial radius and a floor on the scaling (`Task.initial_radius`, `Task.scale_floor`).
# NIST's Eckerle4 needs the first, and its Lanczos1 the second.
_TRUST_REGIONS = np.array([[0.3, 100.0], [0.03, 3.0]])
# In log-likelihood.
_NOISY = 1e-3  # rounding error at which the quick search is not believed: test_rounding_error_is_not_taken_…
_EXTRAPOLATED = 2e-3  # what a search that stopped for a recession may have counted on, and never gain
_TIE = 1e-5  # between searches, of which the earlier then wins
_STEADY_GAIN = 0.1  # per e-fold growth, of a likelihood that is unbounded: test_a_huge_parameter_is_not_…
# Ratios.
_NOISE_MARGIN = 3.0  # rounding errors that are held against a search's value
_KINK_MOVE, _KINK_SIZE = 0.1, 1e-3  # a sizeable move off a kink, as a share of the value or of this floor
_TINY, _HUGE = 1e-300, 1e50


def find_maximum(lanes: Lanes, box: Box, start: Array) -> Estimate:
    """A start that is NaN gives `INVALID`."""
    if lanes.runner.matrix_free:
        return maximum_without_matrix(lanes, box, start)
    return verified(lanes, box, start, quick_search(lanes, box, start))


def verified(lanes: Lanes, box: Box, start: Array, found: Optimum) -> Estimate:
    """The estimate, from where the quick search ended."""
    fit, doubtful = unverified(found)
    return lanes.only(doubtful, _with_care, (box, start, found), fit)


def unverified(found: Optimum) -> tuple[Estimate, Array]:
    """The estimate as the quick search has it, and the lanes in which that is not enough."""
    status = some(found.side != 0).astype(int)  # OK or AT_BOUND
    fit = Estimate(
        found.estimate, found.x, found.f, found.g, found.H, found.inverse, found.side,
        found.unsteady, found.recession, status, found.evaluations,
    )  # fmt: skip
    return fit, (found.stop != Stop.REGULAR.value) | found.extreme


def careful(lanes: Lanes) -> Lanes:
    """The same lanes, with derivatives that a dropped term cannot spoil wherever the search goes."""
    runner = lanes.runner
    affordable = runner.objective.size <= _FORWARD_UP_TO
    if runner.sample.weighted and affordable and (runner.traced or not runner.sample.arrays[-1].all()):
        return Lanes(runner.with_objective(runner.objective.forward()), lanes.sets, lanes.active)
    return lanes


class _State(NamedTuple):
    """Invariant, after the first round: `found` is the best point so far, and `verdict` describes it."""

    found: Optimum
    kinked: Array
    verdict: Classification
    rounds: Array
    done: Array


def _with_care(lanes: Lanes, box: Box, start: Array, found: Optimum) -> Estimate:
    lanes, xp = careful(lanes), lanes.xp
    # A quick search that lost its way is not continued: its early steps may have led it astray.
    lost = ((found.stop > Stop.SUSPECT) | (rounding_error(lanes, found.x, found.f < xp.inf) > _NOISY)) & ~xp.isnan(
        start[0]
    )
    if not lanes.runner.sample.weighted:  # else other derivatives may be finite
        lost = lost & (found.stop != Stop.INVALID)
    verdict = Classification.regular(found)._replace(restart=lost * float(Restart.BETTER), start=start)
    state = _State(found, verdict.flat, verdict, lanes.full(0), lanes.full(False))
    return _estimate(box, start, lanes.iterate(_round, (box,), state))


def _round(lanes: Lanes, box: Box, old: _State) -> _State:
    """Search if there is a reason to, and classify the new point if it replaces the old."""
    xp, first, reason = lanes.xp, old.rounds == 0, old.verdict.restart
    inputs = box, old.verdict.start, reason != Restart.BETTER, first
    found, kinked = lanes.only(reason != Restart.NONE, _search, inputs, (old.found, old.kinked))
    accepted = first | _replaces(found, old.found, reason)
    smooth = Box(*(xp.where(kinked, found.x, bound) for bound in box))
    suspect = accepted & (found.stop == Stop.SUSPECT)
    verdict = lanes.only(suspect, classify, (smooth, found), Classification.regular(found))
    evaluations = old.found.evaluations + xp.where(reason != Restart.NONE, found.evaluations, 0) + verdict.evaluations

    repeated = ~first & (verdict.restart == reason) & (found.f > old.found.f - LEVEL)
    done = ~accepted | repeated | (verdict.restart == Restart.NONE)
    exhausted = ~done & (old.rounds >= _RESTARTS)
    found, kinked, verdict = choose(accepted, (found, kinked, verdict), (old.found, old.kinked, old.verdict))
    unfinished = (exhausted & (verdict.restart == Restart.BETTER)) | ((done | exhausted) & verdict.obstructed)
    stop = xp.where(unfinished, Stop.GAVE_UP, found.stop)
    return _State(found._replace(evaluations=evaluations, stop=stop), kinked, verdict, old.rounds + 1, done | exhausted)


def _replaces(new: Optimum, old: Optimum, reason: Array) -> Array:
    """A search that did not settle counts only if the old point is known not to be a maximum."""
    xp, settled = namespace(new.f, old.f), new.stop <= Stop.SUSPECT
    slack = xp.where(reason == Restart.UNFINISHED, _EXTRAPOLATED, xp.where(reason == Restart.BETTER, GAIN, -LEVEL))
    return (new.f <= old.f + slack) & (settled | (reason == Restart.BETTER))


def _search(lanes: Lanes, box: Box, start: Array, follow_recession: Array, afresh: Array) -> tuple[Optimum, Array]:
    """Which hill a hard problem leads to hangs on the first steps, so a fresh start tries several trust regions."""
    xp, count = lanes.xp, len(_TRUST_REGIONS)
    each, (box, start, follow_recession, afresh) = lanes.fan_out(count, (box, start, follow_recession, afresh))
    radius, floor = each.full(np.tile(_TRUST_REGIONS.T, len(lanes)))
    task = maximise.Task(
        each.full(start),
        box.lower,
        box.upper,
        follow_recession=follow_recession,
        initial_radius=radius,
        scale_floor=floor,
    )
    wanted = afresh | (np.arange(len(each)) % count == 0)
    found, kinked, noise = lanes.fold(each.only(wanted, climb_to_limit, (task, task.start), Climbed.blank(each, task)))
    found = found._replace(stop=xp.where(_unproven(found, noise), Stop.GAVE_UP, found.stop))
    best = _best(found, noise)
    chosen, kinked = jax.tree.map(lambda array: pick(array, best), (found, kinked))
    return chosen._replace(evaluations=total(found.evaluations)), kinked


def _unproven(found: Optimum, noise: Array) -> Array:
    """A maximum that is lost in rounding; or a likelihood called unbounded merely because a parameter is huge."""
    xp = namespace(found.x)
    huge = abs(found.x) > _HUGE
    idle = huge.any(axis=1) & ~(huge & (-found.g * found.x > _STEADY_GAIN)).any(axis=1)
    return xp.where(found.stop == Stop.UNBOUNDED, idle, noise > TOO_NOISY)


def _best(found: Optimum, noise: Array) -> Array:
    """Of searches along the first axis: the highest, but one that is unbounded only if none has settled."""
    xp, unbounded = namespace(found.f), found.stop == Stop.UNBOUNDED
    cost = xp.where(unbounded | ~xp.isfinite(found.f), xp.inf, found.f + _NOISE_MARGIN * noise)
    cost = cost + GAIN * (found.stop == Stop.GAVE_UP) + _TIE * np.arange(len(cost))[:, None]
    settled = some((found.stop <= Stop.SUSPECT) & (cost < xp.inf))
    return xp.where(~settled & some(unbounded), unbounded.argmax(axis=0), cost.argmin(axis=0))


def _estimate(box: Box, start: Array, state: _State) -> Estimate:
    found, kinked, verdict, *_ = state
    xp = namespace(found.x)
    invalid, unbounded = found.stop == Stop.INVALID, found.stop == Stop.UNBOUNDED
    x = xp.where(verdict.side == found.side, found.estimate, xp.where(verdict.side < 0, box.lower, box.upper))
    # A kink has no curvature to give standard errors, so its column moves every parameter.
    off_kink = _KINK_MOVE * xp.maximum(abs(found.x), _KINK_SIZE)
    moves = xp.where(kinked, off_kink, xp.sqrt(abs(diagonal(verdict.inverse))))
    return Estimate(
        x=xp.where(invalid, xp.nan, x),
        point=found.x,
        f=xp.where(invalid, xp.nan, xp.where(unbounded, -xp.inf, verdict.f)),
        g=found.g,
        H=xp.where(invalid, xp.nan, found.H),
        inverse=xp.where(kinked, moves[:, None], verdict.inverse),
        side=verdict.side,
        flat=verdict.flat | kinked,
        recession=xp.where(unbounded, _furthest_moved(start, found), verdict.recession),
        status=status_of(found.stop, verdict.side, verdict.flat, verdict.recession),
        evaluations=found.evaluations,
    )


def _furthest_moved(start: Array, found: Optimum) -> Array:
    """The way that the coordinate moved which grew or shrank by the largest factor."""
    xp = namespace(found.x)
    factor = abs(xp.log((abs(found.x) + _TINY) / xp.where(start == 0, 1.0, abs(start))))
    factor = xp.where((found.x == 0) | (diagonal(found.H) == 0) & (found.x == start), 0.0, factor)
    return xp.where(factor == most(factor), xp.sign(found.x - start), 0.0)
