"""The likelihood's curvature along the surface on which the targets are constant.

A function target leaves no explicit nuisance parameters. But for the targets' gradients a, and any
orthonormal basis B of the directions that keep them constant, |[[M, aᵀ], [a, 0]]| = ±|BᵀMB|·|aaᵀ|.
So a bordered matrix serves labels and functions alike.
"""

from typing import NamedTuple

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Better
from jaxlik.inference.methods.inversion import Question, profile_at
from jaxlik.inference.profile.hold import ProfilePoint
from jaxlik.linalg.arrays import Array, both, diagonal, dot, identity, some
from jaxlik.linalg.dense import sweep
from jaxlik.searches.bounds import Box
from jaxlik.status import Status

_DEPENDENT = 1e-12  # a squared sine between a restriction and the earlier ones
_POLISHED = 1e-11  # a step, in conditional standard errors
_POLISHES = 3


class Local(NamedTuple):
    """A point of the profile, with its derivatives."""

    point: ProfilePoint
    H: Array
    lagrangian: Array  # H, less the targets' Hessians times the profile's slope
    gradient: Array  # (k, p, lanes); zero for a target that the earlier ones determine


def bordered(matrix: Array, columns: Array, rows: Array, free: Array) -> Array:
    """[[matrix, columnsᵀ], [rows, 0]] in the `free` coordinates, as (lanes, p + k, p + k)."""
    size, count = len(matrix), len(rows)
    whole = np.zeros((size + count, size + count, max(a.shape[-1] for a in (matrix, columns, rows, free))))
    whole[:size, :size] = np.where(both(free), matrix, identity(size))
    whole[:size, size:] = np.where(free, columns, 0.0).swapaxes(0, 1)
    whole[size:, :size] = np.where(free, rows, 0.0)
    for at in range(size + 1, size + count):  # a redundant target takes no part
        whole[at, at] = -1.0 * ~some(whole[at, :size] != 0)
    return np.moveaxis(whole, -1, 0)


def log_determinant(whole: Array, count: int) -> Array:
    """Of a matrix with `count` borders. NaN unless it has the sign that a positive definite inside gives."""
    sign, size = np.linalg.slogdet(whole)
    return np.where(sign == (-1) ** count, size, np.nan)


def solve(whole: Array, right: Array) -> Array:
    """(lanes, n, n) and (lanes, n, m); NaN in the lanes where the matrix is singular."""
    regular = np.isfinite(np.linalg.slogdet(whole)[1])[:, None, None]
    return np.where(regular, np.linalg.solve(np.where(regular, whole, np.eye(whole.shape[1])), right), np.nan)


def free_at(box: Box, x: Array, gradient: Array) -> Array:
    """The coordinates inside their bounds; and for a target that depends on none of those, the ones it does."""
    inside, moves = (box.lower < x) & (x < box.upper), (box.lower < box.upper) & (gradient != 0)
    return inside | some(moves & ~(moves & inside).any(axis=1, keepdims=True))


def local(lanes: Lanes, question: Question, goal: Array) -> tuple[Local, Better]:
    """A search stops when the likelihood has converged, but a determinant is sensitive to the error left in x.
    So this goes on, by Newton's method on the conditions g = aᵀ·slope and t = goal."""
    point, better = profile_at(lanes, question, goal)
    size, count = len(point.x), len(goal)
    matrix = lanes.full(np.full((size, size, 1), np.nan))
    found = Local(point, matrix, matrix, lanes.full(np.full((count, size, 1), np.nan)))
    state = _Polish(found, point.x, lanes.full(0), ~((point.status <= Status.DIVERGED) & np.isfinite(point.f)))
    return lanes.iterate(_polish, (question, goal), state).found, better


def _independent(gradient: Array) -> Array:
    """False for a restriction that the earlier ones imply, as the last cell of a simplex is."""
    if len(gradient) == 1:
        return np.ones((1, 1), bool)
    columns = np.nan_to_num(gradient / np.linalg.norm(gradient, axis=0))
    products = np.einsum("kpl,mpl->kml", columns, columns)
    floor = _DEPENDENT * diagonal(products)
    return sweep(products, floor >= 0, floor).pivots > floor


class _Polish(NamedTuple):
    found: Local
    trial: Array
    rounds: Array
    done: Array


def _polish(lanes: Lanes, question: Question, goal: Array, state: _Polish) -> _Polish:
    runner, box, x, point = lanes.runner, question.box, state.trial, state.found.point
    f, g, H = runner.derivatives(x, lanes.sets, 2, runner.sample.count is not None)[:3]
    t, a, A = runner.targets(x, lanes.full(question.index), 2)
    lagrangian = H if A is None else H - np.einsum("kpql,kl->pql", A, point.slope)
    free = free_at(box, point.estimate, a)
    free = free & ~(question.fit.flat & (question.fit.status == Status.SINGULAR))
    needed = _independent(np.where(free, a, 0.0))
    a = np.where(needed[:, None], a, 0.0)
    right = np.concatenate([np.where(free, -g, 0.0), np.where(needed, goal - t, 0.0)])
    solution = solve(bordered(lagrangian, a, a, free), right.T[..., None])[..., 0].T
    step, slope = solution[: len(x)], -solution[len(x) :]
    step = np.where((box.lower < x + step) & (x + step < box.upper), step, 0.0)
    length = np.sqrt(dot(step, step * np.where(free, abs(diagonal(H)), 0.0)))  # in conditional standard errors
    regular = np.isfinite(slope).all(axis=0)
    slope = np.where(regular, slope, point.slope)
    point = point._replace(x=x, f=f + dot(slope, goal - t), slope=slope, evaluations=point.evaluations + 1)
    done = ~((length > _POLISHED) & (length < 1.0)) | (state.rounds + 1 >= _POLISHES)
    return _Polish(Local(point, H, lagrangian, a), x + step, state.rounds + 1, done)
