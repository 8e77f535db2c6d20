"""Which restrictions the data can speak to.

Let G hold the gradients of the restrictions, and N the ridges: the moves that leave the model as it is. A restriction
that a move along a ridge can meet costs nothing. So the identified dimension falls by rank G − rank GN.
"""

from typing import NamedTuple

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import DENSE_AT_MOST, Estimate
from jaxlik.inference.fit.matrix_free import densified
from jaxlik.linalg.arrays import Array, diagonal, every, identity, namespace, some
from jaxlik.searches.bounds import Box
from jaxlik.status import Status

_PARALLEL = 1e-9  # a singular value of unit gradients below this is rounding
_REACHED = 1e-3  # what a search leaves of the way that a gradient turns between the estimate and the null
_ORTHOGONAL = 1e-5  # the cosine between a gradient and a ridge that does not move it
_LEVEL = 1e-9  # the curvature along a ridge, as a share of that of its coordinates
_SHRUNK = 0.01  # this share of a diverged estimate is back where the likelihood has curvature
_SHORTEST = 1e-150  # length of a vector that may divide: its square is still a normal float


class Identified(NamedTuple):
    df: Array
    combinations: Array  # (k, k, lanes): each row combines the restrictions so that no ridge moves it, or is zero


class _Ridges(NamedTuple):
    moves: Array  # (lanes, p, m): columns that are zero, or of about unit length in the `unit`s
    unit: Array  # (lanes, 1, p): of each coordinate, about its standard error if the others were known


def identify(
    targets: np.ndarray, lanes: Lanes, box: Box, fit: Estimate, start: Array, null: Array | None
) -> Identified:
    """For restrictions on the k `targets`. `null` is the maximum under them, or None for their linear approximation."""
    xp, count, size = lanes.xp, len(targets), len(fit.x)
    plain = Identified(lanes.full(count), xp.asarray(identity(count), float))
    if count > 1 and (targets >= size).any():
        plain = plain._replace(df=_independent(targets, lanes, box, fit, null))

    def without_ridges(lanes: Lanes, box: Box, fit: Estimate, start: Array, null: Array, df: Array) -> Identified:
        fit = _whole(lanes, box, fit)
        moves, unit = _ridges(lanes, box, fit, start, targets)
        if null is not None and count > 1:
            # A ridge meets no restriction if it has run into a bound, or ends at the null, as that of ab does at a = 0.
            ended = fit.dense and (diagonal(lanes.hessians(null)) == 0) & (fit.curvature > 0)
            stuck = (_on_bound(box, null) | ended) & ~np.isin(np.arange(size), targets)[:, None]
            moves = moves @ _complement((stuck.T[..., None] * moves).swapaxes(1, 2), _ORTHOGONAL)[0]
        rows = _gradients(targets, lanes, box, fit.x) * unit
        length = _length(rows, 2)
        kept, lost = _complement(rows / length @ moves, _ORTHOGONAL)
        kept = xp.where(_length(kept @ (rows / length), 2) > _ORTHOGONAL, kept, 0.0)
        kept = xp.where(lost[:, None, None] > 0, kept * length / length.swapaxes(1, 2), np.eye(count))
        return Identified(xp.maximum(df - lost, 0), xp.moveaxis(kept, 0, -1))

    return lanes.only(may_have_ridges(fit), without_ridges, (box, fit, start, null, plain.df), plain)


def count_ridges(lanes: Lanes, box: Box, fit: Estimate, start: Array) -> Array:
    """How many of the parameters are redundant. One that runs off, or sits on a kink, is not."""

    def count(lanes: Lanes, box: Box, fit: Estimate, start: Array) -> Array:
        fit = _whole(lanes, box, fit)
        return _complement(_ridges(lanes, box, fit, start, np.arange(0)).moves, _ORTHOGONAL)[1] + _idle(fit).sum(axis=0)

    return lanes.only(may_have_ridges(fit), count, (box, fit, start), lanes.full(0))


def may_have_ridges(fit: Estimate) -> Array:
    return fit.usable & (fit.status >= Status.SINGULAR)


def _independent(targets: np.ndarray, lanes: Lanes, box: Box, fit: Estimate, null: Array | None) -> Array:
    """The rank of G: all the cells of a simplex are one fewer than they look.

    It is the rank under the null that counts, where a − b = 0 and a/b = 1 say the same.
    """
    xp = lanes.xp

    def directions(x: Array) -> Array:
        rows = _gradients(targets, lanes, box, x)
        rows = rows / _length(rows, 1)
        return rows / _length(rows, 2)

    def rank(rows: Array, tolerance: Array) -> Array:
        return xp.maximum((xp.linalg.svd(rows, compute_uv=False) > tolerance).sum(axis=1), 1)

    before = directions(fit.x)
    if null is None:
        return rank(before, _PARALLEL)
    after = directions(null)
    found = rank(after, _PARALLEL + _REACHED * abs(after - before).max(axis=(1, 2))[:, None])
    # A gradient may vanish by accident, as that of a square does at 0, or a simplex's on its edge.
    regular = every(xp.isfinite(null)) & ~some(_on_bound(box, null)) & (after != 0).any(axis=2).all(axis=1)
    return xp.where(regular, found, xp.maximum(found, rank(before, _PARALLEL)))


def _whole(lanes: Lanes, box: Box, fit: Estimate) -> Estimate:
    return densified(lanes, box, fit) if len(fit.x) <= DENSE_AT_MOST and not lanes.runner.traced else fit


def _idle(fit: Estimate) -> Array:
    """In a fit with no Hessian, the coordinates that are ridges by themselves."""
    return fit.flat & (fit.H[0] == 0) & (fit.status == Status.SINGULAR) & (not fit.dense)


def _ridges(lanes: Lanes, box: Box, fit: Estimate, start: Array, targets: np.ndarray) -> _Ridges:
    xp, size = lanes.xp, len(fit.x)
    if not fit.dense:
        # Of those that are not `_idle`, one random ridge stands for all: too many degrees of freedom, never too few.
        idle = _idle(fit)[:, None] & (np.arange(size)[:, None] == targets)[..., None]
        shared = fit.inverse[0] * (fit.status == Status.SINGULAR)
        return _scaled(xp.concatenate([shared[:, None], idle], axis=1), fit.curvature, fit.x)
    # A ridge's column leaves the other flat coordinates alone. A kink's does not.
    kinked = some(fit.flat[:, None] & ~identity(size) & (fit.inverse != 0))
    moves = xp.where(fit.flat & ~kinked, fit.inverse, 0.0)
    plain = _Ridges(*(xp.moveaxis(a, 0, -1) for a in _scaled(moves, fit.curvature, fit.x)))
    found = lanes.only(fit.status == Status.DIVERGED, _level_elsewhere, (box, fit, start, moves), plain)
    return _Ridges(*(xp.moveaxis(a, -1, 0) for a in found))


def _level_elsewhere(lanes: Lanes, box: Box, fit: Estimate, start: Array, moves: Array) -> _Ridges:
    """Far along a direction of recession ℓ is flat too. But a ridge is flat at the start, and nearer the origin."""
    xp = lanes.xp
    shrunk = xp.where(box.lower < box.upper, _SHRUNK * fit.x, fit.x)
    shrunk = xp.where((box.lower < shrunk) & (shrunk < box.upper), shrunk, start)
    each, points = lanes.fan_out(2, ())[0], lanes.unfold(xp.stack(xp.broadcast_arrays(lanes.full(start), shrunk)))
    H = lanes.fold(each.hessians(points))
    H = xp.where(xp.isfinite(H).all(axis=(1, 2), keepdims=True), H, H[::-1])
    known = xp.isfinite(H).all(axis=(0, 1, 2))
    H = xp.where(known & (box.lower < box.upper)[:, None] & (box.lower < box.upper), H, 0.0)
    moves, unit = _scaled(xp.where(known, moves, 0.0), abs(diagonal(H[0])) + abs(diagonal(H[1])), fit.x)
    bends = xp.concatenate(list(xp.moveaxis(H, -1, 1) * unit * unit.swapaxes(1, 2) @ moves), axis=1)
    moves = moves @ _complement(bends.swapaxes(1, 2), _LEVEL)[0]
    return _Ridges(xp.moveaxis(moves, 0, -1), xp.moveaxis(unit, 0, -1))


def _scaled(moves: Array, curvature: Array, x: Array) -> _Ridges:
    """From lanes last."""
    xp = namespace(moves, curvature)
    curved = (curvature > 0) & (curvature < np.inf)
    unit = xp.where(curved, xp.where(curved, curvature, 1.0) ** -0.5, xp.maximum(abs(x), 1.0))
    moves = xp.moveaxis(_finite(moves / unit[:, None]), -1, 0)
    return _Ridges(moves / _length(moves, 1), unit.T[:, None])


def _gradients(targets: np.ndarray, lanes: Lanes, box: Box, x: Array) -> Array:
    """(lanes, k, p), in the coordinates that are not fixed."""
    gradient = lanes.targets(x, targets[:, None])[1]
    return lanes.xp.moveaxis(lanes.xp.where(box.lower < box.upper, _finite(gradient), 0.0), -1, 0)


def _on_bound(box: Box, x: Array) -> Array:
    return (box.lower < box.upper) & ((x == box.lower) | (x == box.upper))


def _complement(columns: Array, tolerance: float) -> tuple[Array, Array]:
    """Of matrices (lanes, n, m): the projection on to what is orthogonal to their columns, and their rank."""
    vectors, values, _ = namespace(columns).linalg.svd(_finite(columns), full_matrices=False)
    vectors = vectors * (values > tolerance)[:, None]
    return np.eye(columns.shape[1]) - vectors @ vectors.swapaxes(1, 2), (values > tolerance).sum(axis=1)


def _length(matrices: Array, axis: int) -> Array:
    """Never zero, so that it can divide."""
    xp = namespace(matrices)
    return xp.maximum(xp.linalg.norm(matrices, axis=axis, keepdims=True), _SHORTEST)


def _finite(array: Array) -> Array:
    return namespace(array).nan_to_num(array, posinf=0.0, neginf=0.0)
