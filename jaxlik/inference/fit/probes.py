"""Probes: points of one coordinate's profile, taken near a doubtful maximum and then further and further out.

A probe moves coordinate j, holds it, and re-optimises the rest. Its *rise* is the increase in f = −ℓ over the
maximum's. Each coordinate has a *path* of probes downwards and one upwards, so arrays are (2, p, ..., lanes).

A path is a predictor-corrector continuation with a secant predictor. Its *step* is the largest relative change
that is predicted in any coordinate. A long step can leave a curved valley, so only a short one proves a rise.
"""

from typing import NamedTuple

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.noise import TOO_NOISY, rounding_error
from jaxlik.linalg.arrays import Array, identity, namespace, some, total
from jaxlik.searches import maximise
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import Optimum, Stop

GAIN = 1e-4  # log-likelihood; a point that is higher by this much disproves a maximum
ROOM = 0.9  # the share of the way to a bound that a move may go, since the density may be NaN there
SIGNS = np.array([-1.0, 1.0])[:, None, None]

_FAR = 100.0  # sizes; a path that is level so far is level for ever: test_a_wide_plateau_is_not_a_runaway
_LONG_STEP = 9.0  # taken until a probe is not level
_SHORT_STEP = 0.25  # test_a_curved_way_to_infinity_is_followed
_SHORTENING = 6.0  # of the step, after a probe that is not level
_SLACK = 0.1  # of `Plan.level`, by which a probe may lie above the one before
_MOST_PROBES = 16  # on one path
_NOISE_MARGIN = 10.0  # rounding errors; a smaller rise is none: test_the_poisson_limit_on_the_log_scale


class Plan(NamedTuple):
    wanted: Array  # (p, lanes): the coordinates to probe
    size: Array  # (p, lanes): a large move of each
    direction: Array  # (2, p, p, lanes): how all are expected to move when that one moves by 1
    distance: Array  # (2, p, lanes): of the first probe
    receding: Array  # (2, p, lanes): the search was still going this way
    to_bound: Array  # (2, p, lanes): a bound lies just ahead
    saturated: Array  # (p, lanes): f depends on it, but hardly, even with the others held
    curved: Array  # (p, lanes): its pivot is more than rounding
    level: Array  # (lanes,): the largest rise that counts as none
    noise: Array  # (lanes,): rounding in f


class Probe(NamedTuple):
    rise: Array  # NaN if it failed or was not made
    point: Array  # (2, p, p, lanes)
    regular: Array  # whether the others have a strict optimum there, on no new bound


class Paths(NamedTuple):
    """Invariant: probes that are *level*, no higher than `Plan.level` or the one before, lead all the way to `last`."""

    first: Probe
    last: Probe
    reached: Array  # how far the held coordinate has moved at `last`
    direction: Array  # the secant that led there
    distance: Array  # of the next probe; 0 once the path has ended
    straight: Array  # whether every probe was level as predicted, with no correction
    stumbled: Array  # whether any probe was not level
    rose: Array  # whether one that took a short step rose
    probes: Array
    evaluations: Array
    done: Array


def follow_paths(lanes: Lanes, box: Box, found: Optimum, plan: Plan) -> Paths:
    """One probe on every path, and more on those that are `one_sided` or have a bound just ahead."""
    xp = lanes.xp
    distance = lanes.full(xp.where(plan.wanted, plan.distance, 0.0))
    zero, count = xp.zeros_like(distance), lanes.full(0.0)
    # In a recession `found.f` is an extrapolated limit, so the point itself lies above it.
    receding = some(found.recession != 0)
    value = lanes.only(receding, lambda lanes, x: lanes.slopes(x).f, (found.x,), found.f)
    here = Probe(zero + xp.fmax(value - found.f, 0.0), found.x + zero[:, :, None], zero > 0)
    no = zero > 0
    paths = Paths(here, here, zero, plan.direction, distance, ~no, no, no, count, count + receding, count > 0)
    return lanes.iterate(_extend, (box, found, plan), paths)


def one_sided(plan: Plan, first: Probe) -> Array:
    """The paths along which f may fall for ever: the search was going that way, or f is higher the other way.

    It is also higher beyond the end of a ridge, on which the maximum is attained. But a ridge has no curvature, and
    beyond a smooth end, such as that of eᵃ + eᵇ = 1, the others have no regular optimum.
    """
    behind = (first.rise > plan.level) & (plan.saturated | (plan.curved & first.regular))
    falling = (first.rise < -plan.noise) & (first.rise[::-1] > 0)
    return plan.wanted & (plan.receding | falling | behind[::-1])


def room(box: Box, x: Array) -> Array:
    """(2, p, lanes): the distances to the lower and upper bounds."""
    return namespace(x, box.lower).stack([x - box.lower, box.upper - x])


def unit_step(size: Array, direction: Array, moved: Array = 0.0) -> Array:
    """How far the held coordinate moves in a step of 1, after all have `moved` (2, p, p, lanes)."""
    return 1 / (abs(direction) / (_yardsticks(size) + abs(moved))).max(axis=2)


def sizes_moved(x: Array, plan: Plan, paths: Paths) -> Array:
    """(2, p, p, lanes): how far each coordinate has gone on each path, with its sign."""
    return (paths.last.point - x) / _yardsticks(plan.size)


def bound_ahead(box: Box, moved: Array) -> Array:
    return namespace(moved).isfinite(namespace(moved).where(moved > 0, box.upper, box.lower))


def _yardsticks(size: Array) -> Array:
    """A coordinate that merely starts near 0 must not make a path seem long."""
    xp = namespace(size)
    return xp.where(identity(len(size)), size, xp.maximum(size, 1.0))


def _extend(lanes: Lanes, box: Box, found: Optimum, plan: Plan, paths: Paths) -> Paths:
    """Take the next probe of each path that has not ended."""
    xp, going, advance = lanes.xp, paths.distance > 0, paths.distance - paths.reached
    step = advance / unit_step(plan.size, paths.direction, paths.last.point - found.x)
    goal = _Goal(found.f, found.side, plan.level, paths.probes > 0)
    start = _predicted(box, found.x, paths)
    probe, evaluations = _probe(lanes, box, goal, start, going)
    ceiling = xp.maximum(plan.level, paths.last.rise + _SLACK * plan.level)
    level = probe.rise <= ceiling
    secant = (probe.point - paths.last.point) / advance[:, :, None]
    paths = paths._replace(
        first=_either(xp.broadcast_to(paths.probes == 0, level.shape), probe, paths.first),
        last=_either(level, probe, paths.last),
        reached=xp.where(level, paths.distance, paths.reached),
        direction=xp.where(level[:, :, None], secant, paths.direction),
        straight=paths.straight & ~(going & ((probe.rise > ceiling) | (probe.point != start).any(axis=2))),
        stumbled=paths.stumbled | (going & ~level),
        rose=paths.rose | ((probe.rise > ceiling) & (step <= _SHORT_STEP)),
        probes=paths.probes + 1,
        evaluations=paths.evaluations + evaluations,
    )
    step = xp.where(level, xp.where(paths.stumbled, 2 * step, _LONG_STEP), step / _SHORTENING)
    distance = paths.reached + step * unit_step(plan.size, paths.direction, paths.last.point - found.x)
    going = (
        going
        & xp.isfinite(distance)
        & (one_sided(plan, paths.first) | plan.to_bound)
        & ~_ended(box, found.x, plan, paths)
    )
    distance = xp.where(going, xp.minimum(distance, room(box, found.x)), 0.0)
    return paths._replace(distance=distance, done=~(distance > 0).any(axis=(0, 1)))


def _either(mask: Array, yes: Probe, no: Probe) -> Probe:
    xp = namespace(mask)
    return Probe(*(xp.where(mask if a.ndim == mask.ndim else mask[:, :, None], a, b) for a, b in zip(yes, no)))


def _predicted(box: Box, x: Array, paths: Paths) -> Array:
    """Where the next probes start. Only the held coordinate may land on a bound."""
    xp, last = namespace(x, paths.distance), paths.last.point
    move = paths.direction * (paths.distance - paths.reached)[:, :, None]
    others = last + xp.clip(move, ROOM * (box.lower - last), ROOM * (box.upper - last))
    bounds = xp.stack(xp.broadcast_arrays(box.lower, box.upper))
    held = xp.where(paths.distance >= room(box, x), bounds, x + SIGNS * paths.distance)
    return xp.where(identity(len(x)), held[:, :, None], others)


def _ended(box: Box, x: Array, plan: Plan, paths: Paths) -> Array:
    moved = sizes_moved(x, plan, paths)
    # A coordinate that grows towards a bound will meet it, however far off that is.
    far = (abs(moved) >= _FAR).any(axis=2) & ~((abs(moved) > _LONG_STEP) & bound_ahead(box, moved)).any(axis=2)
    decided = paths.rose | (paths.last.rise < -GAIN) | (paths.reached >= room(box, x))
    closed = paths.stumbled & (paths.reached >= ROOM * room(box, x))  # the density fails on the bound itself
    return far | decided | closed | (paths.probes >= _MOST_PROBES)


class _Goal(NamedTuple):
    f: Array  # these two are the maximum's
    side: Array
    level: Array
    follow_recession: Array  # as in `Task`; a search that stops early for a recession could make a path seem to rise


def _probe(lanes: Lanes, box: Box, goal: _Goal, start: Array, wanted: Array) -> tuple[Probe, Array]:
    """And the evaluations that all took together."""
    size = wanted.shape[1]
    each, inputs = lanes.fan_out(2 * size, (box, goal))
    held = lanes.unfold(np.concatenate([identity(size)] * 2))
    start, wanted = lanes.unfold((start.reshape(2 * size, size, -1), wanted.reshape(2 * size, -1)))
    nothing = Probe(each.full(np.nan), start, each.full(False)), each.full(0.0)
    probe, evaluations = lanes.fold(each.only(wanted, _hold, (*inputs, start, held), nothing))
    return Probe(*(array.reshape(2, size, *array.shape[1:]) for array in probe)), total(evaluations)


def _hold(lanes: Lanes, box: Box, goal: _Goal, x: Array, held: Array) -> tuple[Probe, Array]:
    """The search stops as soon as it is level, so a rise below that is only an upper limit."""
    xp, (f, side, level, follow_recession) = lanes.xp, goal
    lower, upper = xp.where(held, x, box.lower), xp.where(held, x, box.upper)
    end = lanes.run(
        maximise.CAREFUL, maximise.Task(x, lower, upper, enough=f + 0.5 * level, follow_recession=follow_recession)
    )
    rise, noise = end.f - f, rounding_error(lanes, end.x, end.f < xp.inf)
    rise = xp.where((abs(rise) < _NOISE_MARGIN * noise) | ((noise > TOO_NOISY) & (rise < 0)), 0.0, rise)
    # A search that gave up far above the maximum shows nothing.
    failed = (end.stop == Stop.INVALID) | ((end.stop == Stop.GAVE_UP) & (rise > 1))
    regular = (end.stop == Stop.REGULAR) & ~some((end.side != 0) & (end.side != side))
    return Probe(xp.where(failed, xp.nan, rise), end.x, regular), end.evaluations
