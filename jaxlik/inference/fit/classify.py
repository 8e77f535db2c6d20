"""What kind of point a search has stopped at, when its curvature is tiny or still changing.

The Hessian alone cannot tell an ill-conditioned maximum from a ridge, an inflection or a supremum at infinity. So
the profile of each doubtful coordinate is probed both ways (`probes.py`). With f = −ℓ:

- f rises as the Hessian predicts: the coordinate is regular. Otherwise it is *flat*.
- f never rises, however far one side is followed: that is a *direction of recession*, or leads to a bound.
- f is lower somewhere: this is no maximum, and the search restarts from there.
"""

from enum import IntEnum
from typing import NamedTuple

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit import release
from jaxlik.inference.fit.probes import (
    GAIN,
    ROOM,
    SIGNS,
    Paths,
    Plan,
    bound_ahead,
    follow_paths,
    one_sided,
    room,
    sizes_moved,
    unit_step,
)
from jaxlik.linalg.arrays import EPS, Array, diagonal, every, identity, most, namespace, norm, pick, some
from jaxlik.linalg.dense import ROUNDING, sweep
from jaxlik.searches.bounds import Box
from jaxlik.searches.maximise import Optimum, Stop
from jaxlik.searches.tolerances import ILL_CONDITIONED, WELL_CONDITIONED
from jaxlik.status import Status

# In log-likelihood.
LEVEL = 1e-6  # a smaller change is none
_LEVEL_IF_RECEDING = 1e-5  # since f is then an extrapolated limit, which a probe can only approach
_IMPRECISE = 3e-5  # what a probe with no regular optimum may have left to gain
_PROBE_RISE = 5e-3  # what the Hessian predicts for the first probe
_WEAK = 1e-2  # curvature × size²: so little, and a coordinate is hardly felt over its whole size
_DOUBTFUL = 1e-4  # pivot × size²: so little is probed even if the Hessian is well conditioned
# Ratios.
_ROUNDINGS = 8  # of ε, in a sum of terms
_PROBE_NOISE = 25  # the least predicted rise of a first probe, over the rounding in f
_MEASURABLE = 5  # the same, for one that a bound has cut short
_AGREEMENT = 10.0  # between a rise and its prediction
_STEPS = 10.0  # a receding coordinate's size is at least so many of its Newton steps
_LEADING = 0.1  # of the fastest relative step; a slower coordinate may be settling while others recede
_KEEPS_ON = 0.5  # of its first step per doubling of the fastest; a coordinate that slows more converges
_SETTLED = 1e-4  # of the fastest relative move along a path; a smaller one is no part of its direction
_NEAR = 1e-2  # of the distance at which f has risen; a bound so near, and no lower, holds the maximum
_SHORT = 1e-3  # of a coordinate's size: a short probe
_SATURATED_REACH = 0.99  # of its size: the first probe of one far out in a tail; test_a_start_far_along_a_recession
_STILL = 1e-9  # of a coordinate's value; a smaller move along a ridge is rounding


class Restart(IntEnum):
    """Why to search again."""

    NONE = 0
    INFLECTION = 1  # f rises both ways but not as a parabola, so it may dip first
    UNFINISHED = 2  # the search stopped early for a direction of recession that is none
    BETTER = 3  # there is a higher point


class Classification(NamedTuple):
    f: Array  # these five as in `Estimate`
    inverse: Array
    side: Array
    flat: Array
    recession: Array
    obstructed: Array  # the density fails right beside the point, which therefore cannot be verified
    restart: Array
    start: Array
    evaluations: Array

    @classmethod
    def regular(cls, found: Optimum) -> "Classification":
        """Of a point that needs no probes."""
        zero = namespace(found.f).zeros_like(found.f)
        flat, recession = found.unsteady & False, 0 * found.recession
        return cls(found.f, found.inverse, found.side, flat, recession, zero > 0, zero, found.x, zero)


def status_of(stop: Array, side: Array, flat: Array, recession: Array) -> Array:
    """The gravest status that applies. `recession` must have been confirmed."""
    xp = namespace(stop, side, flat, recession)
    status = xp.where(some(side != 0), Status.AT_BOUND, Status.OK)
    status = xp.where(some(flat), Status.SINGULAR, status)
    status = xp.where(some(recession != 0) | (stop == Stop.UNBOUNDED), Status.DIVERGED, status)
    status = xp.where(stop == Stop.GAVE_UP, Status.NOT_CONVERGED, status)
    return xp.where(stop == Stop.INVALID, Status.INVALID, status)


def classify(lanes: Lanes, box: Box, found: Optimum) -> Classification:
    """The verdict stands unless a search from `start` does better."""
    xp = lanes.xp
    local = _local_model(box, found)
    plan = _plan(box, found, local)
    paths = follow_paths(lanes, box, found, plan)

    side = found.side + _limiting_side(box, found, plan, paths)
    local = local._replace(free=local.free & (side == 0))
    flat = _flat(found, local, plan, paths)
    confirmed = _confirmed(box, found, plan, paths) & some(flat)
    recession = _recession(box, found._replace(side=side), plan, paths, flat, confirmed)
    inverse, ridges = _ridges(found.H, local.free, flat)
    restart, start = _restart(found, plan, paths, flat, recession, side)

    scanned = some(flat) & some(side != 0) & (restart != Restart.BETTER)
    inputs = box, found._replace(side=side), flat, ridges, plan.level
    released, elsewhere = lanes.only(scanned, release.release, inputs, (lanes.full(False), start))
    return Classification(
        f=_supremum(found, plan, paths, confirmed),
        inverse=inverse + xp.where(flat, ridges * plan.size, 0.0),
        side=side,
        flat=flat,
        recession=recession,
        obstructed=_obstructed(plan, paths, flat) & every(recession == 0),
        restart=xp.where(released, Restart.BETTER, restart),
        start=xp.where(released, elsewhere, start),
        evaluations=paths.evaluations + release.POINTS * scanned,
    )


class _LocalModel(NamedTuple):
    """Three curvatures of each coordinate, (p, lanes)."""

    free: Array
    curvature: Array  # with all the others held: |Hⱼⱼ|
    pivots: Array  # with the later ones held: the D of LDLᵀ
    profile: Array  # with none held: 1/(H⁻¹)ⱼⱼ, or the pivot if there is no inverse


def _local_model(box: Box, found: Optimum) -> _LocalModel:
    xp = namespace(found.x)
    free, curvature = (found.side == 0) & (box.lower < box.upper), abs(diagonal(found.H))
    pivots = sweep(found.H, free, WELL_CONDITIONED * curvature).pivots
    whole = sweep(found.H, free, ROUNDING * curvature)
    invertible = every(~free | (whole.pivots > ROUNDING * curvature)) & every(found.recession == 0)
    return _LocalModel(free, curvature, pivots, xp.where(invertible & free, 1 / diagonal(whole.matrix), pivots))


def _plan(box: Box, found: Optimum, local: _LocalModel) -> Plan:
    """Which coordinates to probe, which way and how far."""
    xp, (free, curvature, pivots, profile) = namespace(found.x), local
    steps, size = xp.where(free, found.recession, 0.0), _sizes(found, curvature)
    noise = _ROUNDINGS * EPS * (abs(found.f) + norm(xp.where(free, xp.sqrt(curvature) * found.x, 0.0)))
    doubtful = free & (found.unsteady | (pivots <= ILL_CONDITIONED * curvature) | (pivots * size**2 < _DOUBTFUL))

    receding = SIGNS * steps / size > _LEADING * most(abs(steps) / size)
    along_ridge = SIGNS[..., None] * _ridges(found.H, free, doubtful)[1].swapaxes(0, 1)
    direction = xp.where(receding[:, :, None], steps / abs(steps)[:, None], along_ridge)
    reach = xp.sqrt(2 * xp.maximum(_PROBE_RISE, _PROBE_NOISE * noise) / abs(profile))
    saturated, curved = (curvature > 0) & (curvature * size**2 < _WEAK), pivots > ROUNDING * curvature
    share = xp.where(saturated, _SATURATED_REACH, ROOM)
    distance = xp.minimum(reach, share * size)
    # Unless it is to test the curvature, a probe should not throw the others far either.
    tests_curvature = (0.5 * profile * distance**2 > LEVEL) & every(steps == 0)
    distance = xp.where(tests_curvature, distance, xp.minimum(distance, share * unit_step(size, direction)))
    # Beside a bound the value gives no scale, and the curvature may be huge, as that of x·log(x) is.
    away = xp.minimum(reach, ROOM * xp.maximum(size, 1.0))
    to_bound = room(box, found.x) < _NEAR * xp.minimum(away, curvature**-0.5)
    distance = xp.where(to_bound[::-1], xp.maximum(away, _SHORT * xp.maximum(size, 1.0)), distance)
    level = LEVEL + noise + _LEVEL_IF_RECEDING * some(steps != 0)
    distance = _within(box, found.x, direction, distance)
    return Plan(doubtful, size, direction, distance, receding, to_bound, saturated, curved, level, noise)


def _sizes(found: Optimum, curvature: Array) -> Array:
    """A large move of each coordinate: at least 1, unless the steps of a recession show that the units are small."""
    xp = namespace(found.x)
    least = xp.where(some(found.recession != 0), xp.minimum(curvature**-0.5, 1.0), 1.0)
    return xp.maximum(xp.maximum(abs(found.x), _STEPS * abs(found.recession)), least)


def _within(box: Box, x: Array, direction: Array, distance: Array) -> Array:
    """The distances, cut short so that no coordinate meets a bound."""
    xp = namespace(x, direction)
    moves = (abs(direction) * distance[:, :, None] > _STILL * abs(x)) | identity(len(x))
    limits = xp.where(direction > 0, box.upper - x, box.lower - x) / direction
    return xp.minimum(distance, ROOM * xp.where(moves, limits, xp.inf).min(axis=2))


def _ridges(H: Array, free: Array, flat: Array) -> tuple[Array, Array]:
    """H⁻¹ of the other coordinates; and in column j, how they follow a unit move of flat coordinate j."""
    inverse = sweep(H, free & ~flat).matrix
    return inverse, identity(len(H)) - namespace(H).einsum("ikl,kjl->ijl", inverse, H)


def _flat(found: Optimum, local: _LocalModel, plan: Plan, paths: Paths) -> Array:
    """One coordinate for each ridge: its pivot is negligible, and the probes have not borne it out."""
    xp, rise = namespace(found.x), paths.first.rise
    predicted = 0.5 * local.profile * plan.distance**2
    measured = xp.isfinite(rise) & (predicted > LEVEL + _MEASURABLE * plan.noise)
    agrees = (rise > predicted / _AGREEMENT) & (rise < predicted * _AGREEMENT)
    borne_out = some(measured) & every(agrees | ~measured) & plan.curved
    negligible = xp.maximum(
        ILL_CONDITIONED * local.curvature, xp.where(found.recession != 0, 1.0, _WEAK) / plan.size**2
    )
    floor = xp.where(plan.wanted & ~borne_out, negligible, 0.0)
    return local.free & (sweep(found.H, local.free, floor).pivots <= floor)


def _descending(plan: Plan, paths: Paths) -> Array:
    """The paths that may lead down: f is higher behind them, or they are the very ray that the search was on.

    Any other may lie on a ridge that the search was merely slow to reach, as that of (a + b)⁴.
    """
    xp = namespace(plan.level)
    margin = plan.level + xp.where(paths.first.regular[::-1], 0.0, _IMPRECISE)
    level_behind = paths.first.rise[::-1] <= xp.maximum(paths.last.rise, 0.0) + margin
    return one_sided(plan, paths.first) & (~level_behind | (plan.receding & paths.straight))


def _confirmed(box: Box, found: Optimum, plan: Plan, paths: Paths) -> Array:
    """The paths on which f never rose, and the coordinate that went furthest went its whole size towards no bound."""
    moved = sizes_moved(found.x, plan, paths)
    furthest = abs(moved) == abs(moved).max(axis=2, keepdims=True)
    escaped = (furthest & (abs(moved) >= 1) & ~bound_ahead(box, moved)).any(axis=2)
    return _descending(plan, paths) & ~paths.rose & escaped


def _supremum(found: Optimum, plan: Plan, paths: Paths, confirmed: Array) -> Array:
    """The search's extrapolated limit, unless the paths level off above it."""
    xp = namespace(found.f)
    rise = xp.where(confirmed, paths.last.rise, xp.inf).min(axis=(0, 1))
    return found.f + xp.where((rise > plan.level) & (rise < xp.inf), rise, 0.0)


def _recession(box: Box, found: Optimum, plan: Plan, paths: Paths, flat: Array, confirmed: Array) -> Array:
    """The search's direction if a path has confirmed it, or else the paths' own. No part of it points at a bound."""
    xp, moved = namespace(found.x), sizes_moved(found.x, plan, paths)
    fastest = abs(moved).max(axis=2, keepdims=True)
    unit = unit_step(plan.size, plan.direction)
    # The held coordinate itself may only be converging, as a step's position does while its steepness grows.
    keeps_on = unit_step(plan.size, paths.direction, paths.last.point - found.x) > _KEEPS_ON * unit
    followed = xp.where((confirmed & flat)[:, :, None], (paths.last.point - found.x) / fastest, 0.0)
    followed = xp.where(abs(moved) > _SETTLED * fastest, followed, 0.0).sum(axis=(0, 1))
    direction = xp.where(some(some(confirmed & plan.receding)), found.recession, followed)
    converges = bound_ahead(box, direction) | (flat & ~some(confirmed & keeps_on & (SIGNS * direction > 0)))
    return xp.where(converges | (found.side != 0), 0.0, direction)


def _limiting_side(box: Box, found: Optimum, plan: Plan, paths: Paths) -> Array:
    """−1 or +1 where a coordinate is on that bound or all but, and f rises only away from it.

    A search cannot land there if the density is NaN on the bound and the others must follow it in; nor does it
    trust a slope as small as a saturated coordinate's. A bound with no slope at all leaves the maximum singular.
    """
    left, rose = room(box, found.x), paths.first.rise > plan.level
    unreachable = paths.stumbled & (paths.reached < left) & (left <= _NEAR * plan.distance[::-1])
    holds = (unreachable | ((left == 0) & (found.g != 0))) & ~rose & rose[::-1]
    return holds[1] * 1.0 - holds[0]


def _obstructed(plan: Plan, paths: Paths, flat: Array) -> Array:
    """At an edge of the support, a huge curvature across the edge makes the Hessian look singular."""
    short = (plan.distance > 0) & (plan.distance < _SHORT * plan.size)
    return some(some(flat & short & namespace(flat).isnan(paths.first.rise)))


def _restart(
    found: Optimum, plan: Plan, paths: Paths, flat: Array, recession: Array, side: Array
) -> tuple[Array, Array]:
    """The strongest reason to search again, and from where."""
    xp = namespace(found.x)
    attained = every(recession == 0)
    restart, start = xp.zeros_like(found.f), found.x

    enclosed = flat & every(paths.stumbled) & attained
    dips, point = _lowest(xp.where(enclosed, paths.first.rise, xp.nan), paths.first.point)
    restart, start = xp.where(dips, Restart.INFLECTION, restart), xp.where(dips, point, start)

    cut_short = _descending(plan, paths) & (paths.reached > 0) & (side == 0)
    cut_short = cut_short & (plan.receding | (flat & ~paths.rose))
    went_on, point = _lowest(xp.where(cut_short, paths.last.rise, xp.nan), paths.last.point)
    unfinished = attained & (went_on | some((found.recession != 0) & (side == 0)))
    restart = xp.where(unfinished, Restart.UNFINISHED, restart)
    start = xp.where(unfinished, xp.where(went_on, point, found.x), start)

    better, point = _lowest(xp.where(paths.last.rise < -GAIN - plan.noise, paths.last.rise, xp.nan), paths.last.point)
    return xp.where(better, Restart.BETTER, restart), xp.where(better, point, start)


def _lowest(rises: Array, points: Array) -> tuple[Array, Array]:
    """Whether any path has a rise that is not NaN, and the point with the least."""
    xp, size = namespace(rises), rises.shape[1]
    rises = xp.where(xp.isnan(rises), xp.inf, rises).reshape(2 * size, -1)
    return some(rises < xp.inf), pick(points.reshape(2 * size, size, -1), rises.argmin(axis=0))
