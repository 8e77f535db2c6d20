"""The edge of the joint confidence region of two targets: along rays where it is nearly an ellipse."""

from typing import NamedTuple

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Better, Estimate, spread
from jaxlik.inference.fit.matrix_free import densified
from jaxlik.inference.profile.better import best_of, no_better
from jaxlik.inference.profile.branches import best_branch, pool_of, searches_in_pool
from jaxlik.inference.profile.ends import Ends, find_ends
from jaxlik.inference.profile.fast import QUIET, follow_profile
from jaxlik.inference.profile.hold import Aim, ProfilePoint
from jaxlik.inference.profile.quadratic import Tangent, scales, tangent, target_range
from jaxlik.inference.profile.shape import irregular
from jaxlik.inference.regions.nearest import BETTER, MARGIN, Nearest, Region
from jaxlik.inference.regions.outline import RADIUS, outline, outside_window
from jaxlik.linalg.arrays import Array, choose, diagonal, dot, every, least, pick, some, times, total
from jaxlik.searches.bounds import Box
from jaxlik.searches.follow import Ray
from jaxlik.status import End

_BEATEN = 1e-2  # in f, by another branch
_THIN = 0.1  # of the conditional standard errors: how narrow the region may become; the banana of test_regions.py
_DEGENERATE = 1e-10  # 1 − the squared correlation of two targets that are really one
_SQUARE_ON = 0.7  # the least cosine between a ray and the edge's normal; the banana of test_regions.py
_SPAN_SLACK = 0.005  # of the region's width
_OPEN_ERRORS, _OPEN_SIZES = 10.0, 3.0  # how far to draw an open side: in standard errors, or in sizes
_STEEPEST_START = 1e4  # in log-likelihood per size
_SIDES = np.array([[-1.0], [1.0]])


class Edge(NamedTuple):
    t: Array  # (points, 2, lanes)
    x: Array  # (points, p, lanes)
    f: Array  # (points, lanes)
    status: Array
    estimate: Array  # (2, lanes)
    disconnected: Array  # (lanes,)
    evaluations: Array
    better: Better


def find_contour(lanes: Lanes, box: Box, fit: Estimate, targets: np.ndarray, critical: float, count: int) -> Edge:
    """For each data set, `count` points anticlockwise round the region where W ≤ `critical`."""
    fit = densified(lanes, box, fit)
    quantile, line = critical**0.5, tangent(lanes, fit, targets[:, None])
    t, x, f = (np.full((count, *shape, len(lanes)), np.nan) for shape in ((2,), (len(fit.x),), ()))
    failed, no = np.full(f.shape, End.FAILED), lanes.full(False)
    edge = Edge(t, x, f, failed, line.t, no, lanes.full(0.0), no_better(lanes, fit))

    def quickly(lanes: Lanes, box: Box, fit: Estimate, line: Tangent, edge: Edge) -> Edge:
        return _along_rays(lanes, box, fit, line, edge, quantile)

    def checked(lanes: Lanes, box: Box, fit: Estimate, line: Tangent, edge: Edge) -> Edge:
        ends = find_ends(lanes, box, fit, targets, quantile)
        disconnected, evaluations = some(ends.disconnected), edge.evaluations + ends.evaluations
        edge = edge._replace(disconnected=disconnected, evaluations=evaluations, better=ends.better)
        beaten = _beaten(lanes, box, fit, line, edge.x, edge.t, edge.f, edge.status == End.FOUND)[1]
        wanted = (some(beaten) | ~_spans(edge.t, ends.value, count)) & (ends.better.f == np.inf)
        return lanes.only(wanted, carefully, (box, fit, line, ends, edge), edge)

    def carefully(lanes: Lanes, box: Box, fit: Estimate, line: Tangent, ends: Ends, edge: Edge) -> Edge:
        return _by_outline(lanes, box, fit, line, ends, edge, critical)

    (aa, ab), (_, bb) = line.precision
    moving = every(np.stack([spread(fit, row).stderr > 0 for row in line.gradient]))
    elliptic = fit.regular & (fit.noise < QUIET) & moving & (ab**2 < (1 - _DEGENERATE) * aa * bb)
    edge = lanes.only(elliptic, quickly, (box, fit, line, edge), edge)
    doubted = (
        fit.usable & ~some(np.isnan(line.t)) & (some(edge.status != End.FOUND) | irregular(lanes, box, fit, line.index))
    )
    return lanes.only(doubted, checked, (box, fit, line, edge), edge)


def extent(lanes: Lanes, box: Box, fit: Estimate, line: Tangent, ends: Ends) -> Array:
    """(2 targets, 2 sides, lanes): the region's ends, or where it has none, enough to show its shape."""
    t = line.t[:, None]
    known = np.where(np.isfinite(ends.value), abs(ends.value - t), 0.0)[:, ::-1]
    usual = np.where(fit.regular, _OPEN_ERRORS * scales(lanes, fit, line), _OPEN_SIZES * np.maximum(abs(line.t), 1.0))[
        :, None
    ]
    guess = within_range(box, line.index, t + _SIDES * np.where(known > 0, _OPEN_SIZES * known, usual))
    return np.where(np.isfinite(ends.value), ends.value, guess)


def within_range(box: Box, index: Array, values: Array) -> Array:
    """`values` (2 targets, ..., lanes), cut off at the bounds of those that are labels."""
    return np.stack([np.clip(row, *target_range(box, at)) for row, at in zip(values, index)])


def _along_rays(lanes: Lanes, box: Box, fit: Estimate, line: Tangent, edge: Edge, quantile: float) -> Edge:
    """Rays at equal angles in the coordinates that make the Wald ellipse a circle. All succeed, or none."""
    count, ((aa, ab), (_, bb)) = len(edge.t), line.precision
    angle = (2 * np.pi * np.arange(count) / count)[:, None]
    across = np.cos(angle) / np.sqrt(aa - ab**2 / bb)
    step = lanes.unfold(quantile * np.stack([across, np.sin(angle) / np.sqrt(bb) - across * ab / bb], axis=1))
    each, (box, fit, line) = lanes.fan_out(count, (box, fit, line))
    room = within_range(box, line.index, np.where(step > 0, np.inf, -np.inf)) - line.t
    limit = least(np.where(step != 0, room / step, np.inf))
    end = follow_profile(each, box, fit, line, line.t, Ray(step, np.full(1, quantile), limit))

    # A ray that meets the edge obliquely, or far from Wald's, may have passed a part that it cannot see.
    (aa, ab), (_, bb) = line.precision
    steepness = dot(end.slope, times(np.array([[bb, -ab], [-ab, aa]]), end.slope)) / (aa * bb - ab**2)
    square_on = dot(end.slope, step) > _SQUARE_ON * quantile * np.sqrt(steepness)
    good = end.success & square_on & (end.along > 0.5) & (end.along < np.minimum(2.0, limit))
    t, x = line.t + end.along * step, np.clip(np.where(end.side != 0, end.side * np.inf, end.x), *box)
    t, x, f, good, evaluations = lanes.fold((t, x, end.f, good, end.evaluations))
    found = edge._replace(t=t, x=x, f=f, status=np.full(f.shape, End.FOUND))
    return choose(every(good), found, edge)._replace(evaluations=total(evaluations))


def _spans(t: Array, ends: Array, count: int) -> Array:
    """Whether the points reach as far as the ends of each target, but for the corners that a polygon cuts."""
    spanned = np.stack([t.min(axis=0), t.max(axis=0)], axis=1)
    slack = (_SPAN_SLACK + (np.pi / count) ** 2) * (spanned[:, 1:] - spanned[:, :1])
    return (_SIDES * (ends - spanned) <= slack).all(axis=(0, 1))


def _by_outline(lanes: Lanes, box: Box, fit: Estimate, line: Tangent, ends: Ends, edge: Edge, critical: float) -> Edge:
    count, frame = len(edge.t), extent(lanes, box, fit, line, ends)
    low, high = np.where(np.isfinite(ends.value), _SIDES * np.inf, frame).swapaxes(0, 1)
    size = np.where(frame[:, 1] > frame[:, 0], frame[:, 1] - frame[:, 0], 1.0)
    region = Region(line.index, size, low, high, np.full(1, critical), fit.f, fit.beaten_below, fit.noise)
    extremes, seen = _extremes(lanes, fit, line, ends, region)
    start, normal = _first_contact(lanes, ends, region, frame, extremes, seen)
    # In an open region even the finite ends may lie outside the window.
    reached = np.where(np.isfinite(ends.value).all(axis=(0, 1)), ends.value, line.t[:, None])

    # Two labels that are the only parameters leave nothing that could have a second branch.
    may_branch = (box.lower < box.upper).sum(axis=0).max() > 2 or (line.index >= len(fit.x)).any()

    def attempt(
        lanes: Lanes,
        fit: Estimate,
        line: Tangent,
        box: Box,
        region: Region,
        start: Nearest,
        normal: Array,
        rivals: Array,
    ) -> tuple[Nearest, Array]:
        """Also a start for another attempt, on the branch that beat this one."""
        points = outline(lanes, box, region, start, normal, rivals, count)
        found = (points.status == End.FOUND) & (outside_window(region, points.t) == 0).all(axis=1)
        x, beaten = _beaten(lanes, box, fit, line, points.x, points.t, points.f, found)
        return points._replace(status=np.where(beaten, End.FAILED, points.status)), pick(x, beaten.argmax(axis=0))

    inputs = fit, line, box, region, start, normal
    points, other = attempt(lanes, *inputs, extremes[:0])
    doubted = (some(points.status == End.FAILED) | ~_spans(points.t, reached, count)) & ~some(points.status == BETTER)
    rivals = np.concatenate([extremes, other[None]])
    again = lanes.only(doubted & may_branch, attempt, (*inputs, rivals), (points, other))[0]
    points = again._replace(evaluations=again.evaluations + np.where(doubted & may_branch, points.evaluations, 0))

    beyond = outside_window(region, points.t)
    proven = np.where(beyond < 0, ends.status[:, 0], ends.status[:, 1]) == End.OPEN
    status = np.where((beyond != 0).any(axis=1) & (points.status <= End.AT_BOUND), End.OPEN, points.status)
    status = np.where(((beyond != 0) & ~proven).any(axis=1) | (status == BETTER), End.FAILED, status)
    finite = status <= End.AT_BOUND
    return Edge(
        t=np.where(status[:, None] == End.FAILED, np.nan, np.where(beyond != 0, beyond * np.inf, points.t)),
        x=np.where(finite[:, None], points.estimate, np.nan),
        f=np.where(finite, points.f, np.nan),
        status=status,
        estimate=line.t,
        disconnected=edge.disconnected | (every(finite) & ~_spans(points.t, reached, count)),
        evaluations=edge.evaluations + total(points.evaluations),
        better=best_of(lanes, points.x, points.f, points.status == BETTER),
    )


def _extremes(lanes: Lanes, fit: Estimate, line: Tangent, ends: Ends, region: Region) -> tuple[Array, Array]:
    """The parameters (5, p, lanes) and targets at the four ends and the maximum; NaN targets for no true end."""
    x = np.concatenate([ends.x.reshape(4, *ends.x.shape[2:]), lanes.full(fit.point)[None]])
    each, index = lanes.fan_out(len(x), line.index)
    t = lanes.fold(each.targets(lanes.unfold(x), index)[0])
    valid = np.concatenate([ends.status.reshape(4, -1) <= End.AT_BOUND, lanes.full(True)[None]])
    valid = (valid & (outside_window(region, t) == 0).all(axis=1))[:, None]
    return np.where(valid, x, fit.point), np.where(valid, t, np.nan)


def _first_contact(lanes: Lanes, ends: Ends, region: Region, frame: Array, x: Array, t: Array) -> tuple[Nearest, Array]:
    """An end, which cannot be on the edge of a hole; or failing that, the far side of the window."""
    which = np.isfinite(t[:, 0]).argmax(axis=0)
    normal = np.array([[-1.0, 1, 0, 0, 1], [0, 0, -1, 1, 0]])[:, which]
    t = np.where(which < 4, pick(t, which), np.stack([frame[0, 1] + MARGIN * region.size[0], t[4, 1]]))
    x, zero = pick(x, which), lanes.full(0.0)
    status = np.where((which < 4) & (pick(ends.status.reshape(4, -1), which) == End.FOUND), End.FOUND, End.FAILED)
    slope = pick(np.nan_to_num(abs(ends.slope * region.size[:, None])).reshape(4, -1), which)
    stiffness = np.clip(np.where(which < 4, slope, 0.0), region.critical, _STEEPEST_START) / RADIUS
    return Nearest(x, x, t, zero, stiffness, zero > 0, status, zero), normal


def _beaten(
    lanes: Lanes, box: Box, fit: Estimate, line: Tangent, x: Array, t: Array, f: Array, wanted: Array
) -> tuple[Array, Array]:
    """For points on the first axis, the best that the pool of branches leads to, and whether that is better."""
    scale = _THIN * np.fmin(scales(lanes, fit, line), diagonal(line.precision) ** -0.5)
    each, given = lanes.fan_out(len(f), (box, pool_of(lanes, box, fit), line.index, scale, fit.interior(box)))
    (box, pool, index, scale, interior), known = given, ProfilePoint.at(each, *lanes.unfold((x, t, f)))
    inputs, otherwise = (box, pool, Aim(index, known.t, scale, interior), known), (known, known.f)
    best, lowest = lanes.fold(each.only(lanes.unfold(wanted), best_branch, inputs, otherwise, searches_in_pool(fit)))
    return best.x, lowest < f - _BEATEN
