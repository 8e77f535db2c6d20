"""Tests, curves and intervals from any statistic. All three read the same function, so they agree."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Better, Estimate
from jaxlik.inference.fit.matrix_free import densified
from jaxlik.inference.methods.crossing import Crossing, Measure, Path, Reading, find_crossing
from jaxlik.inference.methods.outermost import outermost
from jaxlik.inference.profile.better import best, best_of, no_better
from jaxlik.inference.profile.curve import GRID_POINTS, PAST_END, USUAL, WIDE, Pieces, choose_grid, merged
from jaxlik.inference.profile.ends import Ends, find_ends
from jaxlik.inference.profile.hold import ProfilePoint
from jaxlik.inference.profile.points import find_points
from jaxlik.inference.profile.quadratic import scales, tangent, target_range
from jaxlik.linalg.arrays import Array, some
from jaxlik.linalg.selection import take
from jaxlik.searches.bounds import Box
from jaxlik.status import End, Status

_BORDERLINE = 0.05  # in z, some three Monte Carlo errors: a grid point no further inside a region is read again
_ZERO = 1e-8  # in z
_LONGEST_STEP = 3.0  # in standard errors, towards a statistic's own estimate
_RESOLUTION = 1e-3  # of a simulated end, as a share of its distance
_ERROR_STEP, _ERROR_RESOLUTION = 0.02, 0.005  # the same, when seeking its Monte Carlo error


class Question(NamedTuple):
    """A fit and k of its targets, in each lane."""

    box: Box
    fit: Estimate
    index: Array  # (k, lanes), like the next four
    t: Array  # the estimate; an adjusted likelihood puts its own here, and its own least cost in `f`
    scale: Array  # about a standard error
    low: Array
    high: Array
    f: Array
    sound: Array  # whether the statistic can be computed
    singular: Array  # whether it cannot because the covariance of the scores is singular
    better: Better

    @property
    def point(self) -> Array:
        """The maximum, as exactly as the likelihood can be evaluated there."""
        return np.where(self.fit.side == 0, self.fit.x, self.fit.point)


class Statistic:
    """A measure of how far the data is from a null value of the targets."""

    noisy = False  # whether its readings have a Monte Carlo error

    def deciding(self, quantile: float) -> "Statistic":
        """The same, for readings that need only tell whether |z| < `quantile`, but must tell that well."""
        return self

    def ready(self, lanes: Lanes, box: Box, fit: Estimate) -> Estimate:
        """The fit in the form that this needs: by default, with its whole Hessian."""
        return densified(lanes, box, fit)

    def prepare(self, lanes: Lanes, question: Question) -> Question:
        """The work that every null value shares."""
        return question

    def estimate(self, lanes: Lanes, question: Question) -> Question:
        """With `t` where the statistic is zero, if it is not already."""
        return question

    def read(self, lanes: Lanes, question: Question, goal: Array) -> tuple[Reading, ProfilePoint]:
        """z, positive for a `goal` (k, lanes) below the estimate; and the maximum with the targets held there."""
        raise NotImplementedError


class Curve(NamedTuple):
    point: ProfilePoint  # arrays are (points, ..., lanes), like `z`
    goals: Array
    z: Array
    estimate: Array  # (k, lanes)
    failed: Array
    singular: Array
    better: Better


class Inverted(NamedTuple):
    ends: Ends
    error: Array  # (m, 2, lanes): the Monte Carlo standard error of each end
    failed: Array  # (m, lanes)
    singular: Array

    @property
    def better(self) -> Better:
        return self.ends.better


def pose(lanes: Lanes, box: Box, fit: Estimate, index: Array) -> Question:
    line = tangent(lanes, fit, index)
    low, high = map(np.stack, zip(*(map(lanes.full, target_range(box, row)) for row in line.index)))
    scale, sound = scales(lanes, fit, line), fit.usable & np.isfinite(line.t).all(axis=0)
    return Question(box, fit, line.index, line.t, scale, low, high, fit.f, sound, sound & False, no_better(lanes, fit))


def profile_at(lanes: Lanes, question: Question, goal: Array) -> tuple[ProfilePoint, Better]:
    """The maximum with the targets held at `goal` (k, lanes), found as the plain profile finds it."""
    found = find_points(lanes, question.box, question.fit, question.index, lanes.full(goal)[None])
    return jax.tree.map(lambda a: a[0], found.point), found.better


def signed_root(question: Question, goal: Array, statistic: Array) -> Array:
    return np.where(question.t[0] < goal[0], -1.0, 1.0) * np.sqrt(np.maximum(statistic, 0.0))


def read(statistic: Statistic, lanes: Lanes, question: Question, goal: Array) -> tuple[Reading, ProfilePoint]:
    """`statistic.read` in the lanes where it can be computed, and NaN in the rest."""
    blank = jax.tree.map(
        lanes.full, (Reading(np.nan * question.f, question.better), ProfilePoint.unsolved(lanes, question.fit, goal))
    )
    reading, point = lanes.only(question.sound & ~some(np.isnan(goal)), statistic.read, (question, goal), blank)
    status = np.where(np.isnan(reading.z), np.maximum(point.status, Status.NOT_CONVERGED), point.status)
    return reading, point._replace(status=status)


def statistic_curve(statistic: Statistic, index: Array, lanes: Lanes, box: Box, fit: Estimate, goals: Array) -> Curve:
    """The statistic at each of `goals` (points, k, lanes); without them, on a grid that covers the 95% interval."""
    question = statistic.prepare(lanes, pose(lanes, box, statistic.ready(lanes, box, fit), index))
    if len(index) == 1:
        question = statistic.estimate(lanes, question)
    return read_many(statistic, lanes, question, _cover(statistic, lanes, question) if goals is None else goals)


def statistic_test(statistic: Statistic, index: Array, lanes: Lanes, box: Box, fit: Estimate, goals: Array) -> Curve:
    """`statistic_curve`, less the search for the statistic's own estimate where a reading does not need it."""
    question = statistic.prepare(lanes, pose(lanes, box, statistic.ready(lanes, box, fit), index))
    return read_many(statistic, lanes, question, goals)


def read_many(statistic: Statistic, lanes: Lanes, question: Question, goals: Array) -> Curve:
    each, questions = lanes.fan_out(len(goals), question)
    reading, point = lanes.fold(read(statistic, each, questions, lanes.unfold(goals)))
    better = best(question.better, best_of(lanes, *reading.better, True))
    return Curve(point, lanes.full(goals), reading.z, question.t, reading.failed.max(axis=0), question.singular, better)


def statistic_ends(
    statistic: Statistic, targets: np.ndarray, quantile: float, lanes: Lanes, box: Box, fit: Estimate
) -> Inverted:
    """Where |z| = `quantile` on each side of each of the `targets`. The plain profile's ends are the first guesses."""
    fit = statistic.ready(lanes, box, fit)
    plain = find_ends(lanes, box, fit, targets, quantile)
    each, (boxes, fits) = lanes.fan_out(len(targets), (box, fit))
    question = pose(each, boxes, fits, np.tile(targets, len(lanes))[None])
    question = question._replace(sound=question.sound & np.repeat(plain.better.f == np.inf, len(targets)))
    question = _with_range(lanes, box, fit, question, targets, quantile)
    guess = lanes.unfold(plain.value) - question.t
    question = statistic.estimate(each, statistic.prepare(each, question))
    crossing, error = _both_ends(statistic, each, question, quantile, guess)
    crossing, error, question = lanes.fold(jax.tree.map(each.full, (crossing, error, question[3:])))
    t, *_, singular, met = question
    better = best(plain.better, best_of(lanes, met.x, met.f, True))
    for side in range(2):
        better = best(better, best_of(lanes, crossing.last.better.x[:, side], crossing.last.better.f[:, side], True))
    ends = plain._replace(
        estimate=t[:, 0], value=crossing.value, status=crossing.status, x=None, slope=None, better=better
    )
    return Inverted(ends, error, crossing.last.failed.max(axis=1), some(singular))


def statistic_pieces(
    statistic: Statistic, target: int, quantile: float, lanes: Lanes, box: Box, fit: Estimate, grid: Array, z: Array
) -> Pieces:
    """For each data set a list of (low, high): each run of grid points with |z| < `quantile`, followed to its ends."""
    fit = statistic.ready(lanes, box, fit)
    question = _with_range(
        lanes, box, fit, pose(lanes, box, fit, np.full((1, 1), target)), np.array([target]), quantile
    )
    question = statistic.estimate(lanes, statistic.prepare(lanes, question))
    if statistic.noisy:
        statistic, close = statistic.deciding(quantile), (abs(z) < quantile) & (abs(z) > quantile - _BORDERLINE)
        z = np.where(close, read_many(statistic, lanes, question, np.where(close, grid, np.nan)[:, None]).z, z)
    t, z = np.vstack([lanes.full(grid), question.t]), np.vstack([z, np.where(question.sound, 0.0, np.nan)])
    order = np.argsort(np.where(np.isnan(z), np.inf, t), axis=0)
    t, z = (np.take_along_axis(a, order, axis=0) for a in (np.where(np.isnan(z), np.nan, t), abs(z) - quantile))
    inside = np.pad(z < 0, ((1, 1), (0, 0)))
    sets, gaps = np.nonzero((inside[1:] != inside[:-1]).T)  # in each data set: lower end, upper end, lower end, ...
    pieces = np.empty(len(lanes), object)
    pieces.fill([(np.nan, np.nan)])
    if len(sets):
        side = np.tile([-1, 1], len(sets) // 2)
        inner, own = gaps - (side > 0), take(question, sets)
        gap = abs(np.pad(t, ((1, 1), (0, 0)), constant_values=np.nan)[inner + side + 1, sets] - t[inner, sets])
        path = _outward(statistic, own, side, np.where(gap > 0, gap, own.scale[0]), quantile)
        path = path._replace(origin=t[inner, sets], z=z[inner, sets])
        each, measure = Lanes(lanes.runner, lanes.sets[sets]), partial(_excess, statistic, quantile)
        found = find_crossing(each, measure, own, path, own.better)
        if statistic.noisy:
            found = outermost(each, measure, own, path, found, own.t[0], quantile)[0]
        for position in np.unique(sets):
            pieces[position] = merged(found.value[sets == position].reshape(-1, 2).tolist())
    return Pieces(pieces, question.better)


def find_zero(lanes: Lanes, measure: Measure, question: Question, inputs: tuple = ()) -> Question:
    """Move `t` to the zero of `measure(lanes, question, inputs, value).z`, which falls by about one each `scale`."""
    (t,), blank = question.t, Reading(lanes.full(np.nan), question.better)
    start = lanes.only(question.sound, measure, (question, inputs, t), blank)

    def onward(lanes: Lanes, given: tuple[Question, tuple, Array], value: Array) -> Reading:
        reading = measure(lanes, *given[:2], value)
        return reading._replace(z=-given[2] * reading.z)

    side = np.where(start.z < 0, -1.0, 1.0)
    bound = np.where(abs(start.z) < _ZERO, t, np.where(side < 0, question.low[0], question.high[0]))
    path = Path(t, side, bound, np.minimum(abs(start.z), _LONGEST_STEP) * question.scale[0], -abs(start.z))
    found = find_crossing(lanes, onward, (question, inputs, side), path, best(question.better, start.better))
    sound = question.sound & (found.status <= End.AT_BOUND)
    return question._replace(t=np.where(sound, found.value, np.nan)[None], sound=sound, better=found.last.better)


def monte_carlo_error(measure: Measure, lanes: Lanes, inputs: tuple, path: Path, found: Crossing) -> Array:
    """How far a crossing moves when the statistic is off by its standard error, whichever way moves it more.

    A slope would not do: with discrete data the statistic is level in places, and jumps in others.
    """

    def shifted(lanes: Lanes, inputs: tuple, value: Array) -> Reading:
        reading = measure(lanes, inputs[0], value)
        return reading._replace(z=inputs[1] * reading.z - inputs[2], error=3 * inputs[2])

    def search(lanes: Lanes, inputs: tuple, path: Path, found: Crossing) -> Array:
        each, (inputs, path, found) = lanes.fan_out(2, (inputs, path, found))
        way, distance, error = np.tile([-1.0, 1.0], len(lanes)), abs(found.value - path.origin), found.last.error
        bound = np.where(way < 0, path.origin, path.bound)
        path = Path(found.value, way * path.side, bound, _ERROR_STEP * distance, -error, _ERROR_RESOLUTION * distance)
        moved = find_crossing(each, shifted, (inputs, way, error), path, found.last.better).value
        return lanes.fold(abs(moved - found.value)).max(axis=0)

    otherwise = np.where(found.status == End.FAILED, np.nan, 0.0)
    return lanes.only(found.status == End.FOUND, search, (inputs, path, found), otherwise)


def _excess(statistic: Statistic, quantile: float, lanes: Lanes, question: Question, value: Array) -> Reading:
    reading = read(statistic, lanes, question, value[None])[0]
    return reading._replace(z=abs(reading.z) - quantile)


def _outward(statistic: Statistic, question: Question, side: Array, step: Array, quantile: float) -> Path:
    bound = np.where(side < 0, question.low[0], question.high[0])
    return Path(
        question.t[0],
        side,
        bound,
        step,
        np.where(question.sound, -quantile, np.nan),
        _RESOLUTION * statistic.noisy * step,
    )


def _both_ends(
    statistic: Statistic, lanes: Lanes, question: Question, quantile: float, guess: Array, rough: bool = False
) -> tuple[Crossing, Array]:
    """Arrays are (2, ..., lanes), like the `guess` at the distance to each end. A `rough` end is any crossing."""
    each, question = lanes.fan_out(2, question)
    side, guess = np.tile([-1.0, 1.0], len(lanes)), abs(lanes.unfold(guess))
    step = np.where((guess > 0) & (guess < np.inf), guess, quantile * question.scale[0])
    path = _outward(statistic, question, side, step, quantile)
    measure = partial(_excess, statistic if rough else statistic.deciding(quantile), quantile)
    # Where the estimate itself runs off, nothing on that side can be excluded.
    endless = (question.fit.status == Status.DIVERGED) & (guess == np.inf) & question.sound
    found = find_crossing(each, measure, question, path._replace(z=np.where(endless, np.nan, path.z)), question.better)
    found = found._replace(
        value=np.where(endless, side * np.inf, found.value), status=np.where(endless, End.OPEN, found.status)
    )
    error = each.full(0.0)
    if statistic.noisy and not rough:
        found, doubt = outermost(each, measure, question, path, found, question.t[0], quantile)
        # Plain readings cost less than deciding ones, and can only overstate the error.
        error = np.maximum(doubt, monte_carlo_error(partial(_excess, statistic, quantile), each, question, path, found))
    return lanes.fold(jax.tree.map(each.full, (found, error)))


def _with_range(
    lanes: Lanes, box: Box, fit: Estimate, question: Question, targets: np.ndarray, quantile: float
) -> Question:
    """A function's range is not known beforehand. The plain profile, followed well out, finds any edge that matters."""
    if (targets < len(fit.x)).all():
        return question
    wide = find_ends(lanes, box, fit, targets, 2 * quantile)
    low, high = lanes.unfold(np.where(wide.status == End.AT_BOUND, wide.value, np.nan))
    return question._replace(low=np.fmax(question.low, low), high=np.fmin(question.high, high))


def _cover(statistic: Statistic, lanes: Lanes, question: Question) -> Array:
    """(points, 1, lanes) out to |z| = 2.5, or where it never gets there as far as the plain profile's grid."""
    plain = choose_grid(lanes, question.box, question.fit, int(question.index[0, 0]))
    edge, guess = plain[[0, -1]], plain[[0, -1]] - plain[GRID_POINTS // 2]
    ends = _both_ends(statistic, lanes, question, WIDE, guess, rough=True)[0].value
    near = _both_ends(statistic, lanes, question, USUAL, guess, rough=True)[0].value if np.isinf(ends).any() else ends
    (t,) = question.t
    edge = np.where(np.isfinite(ends), ends, np.where(np.isfinite(near), t + PAST_END * (near - t), edge))
    first, last = np.clip(edge, question.low, question.high)
    return np.linspace(first, last, GRID_POINTS)[:, None]
