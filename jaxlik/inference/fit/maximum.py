"""Find each lane's maximum and give it a true status. Only lanes in trouble pay for the careful steps."""

from typing import NamedTuple

import jax
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.classify import Diagnosis, diagnose
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.fit.kinks import climb, not_climbed
from jaxlik.inference.fit.matrix_free import maximum_without_matrix
from jaxlik.inference.fit.noise import rounding_error
from jaxlik.inference.fit.quick import quick_search
from jaxlik.linalg.arrays import Array, choose, diagonal, most, pick, some, total
from jaxlik.searches import maximise
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import Optimum, Stop
from jaxlik.status import Status

_RETRIES = 6
_NOISY = 1.0  # with more rounding error than this in the log-likelihood, no maximum can be verified
# Each is a `Task.initial_radius` and a `Task.scale_floor`: by relative change, by curvature alone, and in between.
_PACES = np.array([[0.3, 100.0], [0.3, 0.0], [0.03, 3.0]])


class _Attempt(NamedTuple):
    found: Optimum
    kinked: Array
    diagnosis: Diagnosis
    rounds: Array
    done: Array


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
    if runner.sample.weighted and runner.objective.size <= 32 and (runner.traced or not runner.sample.arrays[-1].all()):
        return Lanes(runner.with_objective(runner.objective.forward()), lanes.sets, lanes.active)
    return lanes


def _with_care(lanes: Lanes, box: Box, start: Array, found: Optimum) -> Estimate:
    lanes, xp = careful(lanes), lanes.xp
    # A quick search that lost its way is not continued: its early steps may have led it astray.
    again = ((found.stop > Stop.SUSPECT) | (rounding_error(lanes, found) > 1e-3)) & ~xp.isnan(start[0])
    if not lanes.runner.sample.weighted:
        again = again & (found.stop != Stop.INVALID)
    none = lanes.full(False)
    blank = Diagnosis(found.inverse, found.unsteady & False, 0 * found.recession, again, start, none, lanes.full(0.0))
    state = _Attempt(found, blank.flat, blank, lanes.full(0), none)
    found, kinked, diagnosis, *_ = lanes.iterate(_attempt, (box,), state)

    status = xp.where(some(found.side != 0), Status.AT_BOUND, Status.OK)
    status = xp.where(some(diagnosis.flat), Status.SINGULAR, status)
    unbounded = found.stop == Stop.UNBOUNDED
    status = xp.where(some(diagnosis.recession != 0) | unbounded, Status.DIVERGED, status)
    status = xp.where(found.stop == Stop.GAVE_UP, Status.NOT_CONVERGED, status)
    invalid = found.stop == Stop.INVALID
    status = xp.where(invalid, Status.INVALID, status)
    # At a kink there is no curvature to give standard errors: every parameter counts as free to move.
    lengths = xp.where(kinked, 0.1 * xp.maximum(abs(found.x), 1e-3), xp.sqrt(abs(diagonal(diagnosis.inverse))))
    return Estimate(
        x=xp.where(invalid, xp.nan, found.estimate),
        point=found.x,
        f=xp.where(invalid, xp.nan, xp.where(unbounded, -xp.inf, found.f)),
        g=found.g,
        H=xp.where(invalid, xp.nan, found.H),
        inverse=xp.where(kinked, lengths[:, None], diagnosis.inverse),
        side=found.side,
        flat=diagnosis.flat | kinked,
        recession=xp.where(unbounded, _culprit(lanes, start, found), diagnosis.recession),
        status=status,
        evaluations=found.evaluations,
    )


def _attempt(lanes: Lanes, box: Box, before: _Attempt) -> _Attempt:
    xp = lanes.xp

    old = before.diagnosis
    inputs = box, old.start, old.patient, before.rounds == 0
    found, kinked = lanes.only(old.retry, _search, inputs, (before.found, before.kinked))
    evaluations = before.found.evaluations + xp.where(old.retry, found.evaluations, 0)
    # A retry that ends worse than the point it was meant to improve on changes nothing.
    # What was taken for a runaway was credited with up to 1e-3 that it may never gain.
    slack = xp.where(old.patient, 2e-3, 1e-4)
    worse = (before.rounds > 0) & (~(found.f <= before.found.f + slack) | (old.patient & (found.stop > Stop.SUSPECT)))
    none = lanes.full(False)
    blank = Diagnosis(found.inverse, found.unsteady & False, 0 * found.recession, none, found.x, none, lanes.full(0.0))
    smooth = Box(*(xp.where(kinked, found.x, edge) for edge in box))
    diagnosis = lanes.only((found.stop == Stop.SUSPECT) & ~worse, diagnose, (smooth, found), blank)
    found, kinked, diagnosis = choose(worse, (before.found, before.kinked, old), (found, kinked, diagnosis))

    stuck = old.retry & (before.rounds > 0) & (old.patient == diagnosis.patient) & (found.f > before.found.f - 1e-6)
    done = worse | stuck | ~diagnosis.retry
    exhausted = ~done & (before.rounds >= _RETRIES)
    stop = xp.where(exhausted, Stop.GAVE_UP, found.stop)
    found = found._replace(evaluations=evaluations + diagnosis.evaluations, stop=stop)
    return _Attempt(found, kinked, diagnosis, before.rounds + 1, done | exhausted)


def _search(lanes: Lanes, box: Box, start: Array, patient: Array, afresh: Array) -> tuple[Optimum, Array]:
    """Which hill a hard problem leads to hangs on the first steps, so a fresh start is made at several paces."""
    xp = lanes.xp
    each, (box, start, patient, afresh) = lanes.fan_out(len(_PACES), (box, start, patient, afresh))
    opening, caution = each.full(np.tile(_PACES.T, len(lanes)))
    task = maximise.Task(
        each.full(start), box.lower, box.upper, follow_recession=patient, initial_radius=opening, scale_floor=caution
    )
    found, kinked = each.only(afresh | (caution == _PACES[0, 1]), climb, (task,), not_climbed(each, task))
    found, kinked, noise = lanes.fold((found, kinked, rounding_error(each, found)))
    found = found._replace(stop=xp.where((noise > _NOISY) & (found.stop != Stop.UNBOUNDED), Stop.GAVE_UP, found.stop))
    cost = xp.where((found.stop == Stop.UNBOUNDED) | ~xp.isfinite(found.f), xp.inf, found.f + 3 * noise)
    # In a near tie, a settled search beats one that gave up, and an earlier one a later.
    cost = cost + 1e-4 * (found.stop == Stop.GAVE_UP) + 1e-5 * np.arange(len(_PACES))[:, None]
    settled = xp.where(found.stop <= Stop.SUSPECT, cost, xp.inf).min(axis=0) < xp.inf
    best = xp.where(
        ~settled & some(found.stop == Stop.UNBOUNDED),
        (found.stop == Stop.UNBOUNDED).argmax(axis=0),
        cost.argmin(axis=0),
    )
    chosen, kinked = jax.tree.map(lambda array: pick(array, best), (found, kinked))
    return chosen._replace(evaluations=total(found.evaluations)), kinked


def _culprit(lanes: Lanes, start: Array, found: Optimum) -> Array:
    """The way that the coordinate moved which grew or shrank by the largest factor."""
    xp = lanes.xp
    factor = abs(xp.log((abs(found.x) + 1e-300) / xp.where(start == 0, 1.0, abs(start))))
    factor = xp.where((found.x == 0) | (diagonal(found.H) == 0) & (found.x == start), 0.0, factor)
    return xp.where(factor == most(factor), xp.sign(found.x - start), 0.0)
