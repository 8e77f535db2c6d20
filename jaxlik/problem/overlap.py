"""Whether two fits are to the same observations, and which of them reads data that the other does not.

Data is known by its numbers, whatever its name, type or shape, and a matrix by its columns.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxlik.data.sample import is_sharded
from jaxlik.engine.lanes import Lanes
from jaxlik.problem.problem import Problem
from jaxlik.problem.solving import Solution
from jaxlik.tracing.usage import elements_read, is_design, sums_terms

ROUNDED_SUM = 1e-12  # the relative difference between two sums of the same weights
_OUT_OF_SPAN = 1e-6  # the share of a column that rounding may leave, in float32 too


class Overlap(NamedTuple):
    """A mask of the data sets in which..."""

    first_only: np.ndarray  # the first model reads data that the second does not
    second_only: np.ndarray
    apart: np.ndarray  # both read data, and none of it is the same


class _Read(NamedTuple):
    values: Any  # after an axis of data sets, or of one that they share
    mask: np.ndarray  # the elements that the model reads
    design: bool  # whether only the span of its columns matters


class _Columns(NamedTuple):
    """An array, cut one way."""

    digests: np.ndarray  # (columns, data sets or 1)
    masks: np.ndarray  # (columns, length)


def overlap(first: Solution, second: Solution, position: int) -> Overlap:
    """Of the fits at `position` and before it. Raises if they cannot be of the same observations."""
    one, other = first.problem, second.problem

    def require(holds: Any, why: str) -> None:
        if not holds:
            raise ValueError(
                f"Fits {position - 1} and {position} are to different data or weights ({why}), so their likelihoods "
                "cannot be compared. Fit every model to the same observations."
            )

    require(one.count == other.count, "their numbers of data sets differ")
    sizes = [problem.grouping.sizes for problem in (one, other) if problem.grouping is not None]
    require(all(np.array_equal(each, sizes[0]) for each in sizes), "their groups differ in size")
    # Groups of one size make a batch.
    batches: list[Any] = [np.flatnonzero(sizes[0] == size) for size in np.unique(sizes[0])] if sizes else [slice(None)]
    found = np.zeros((3, 1 if one.count is None else one.count), bool)
    for rows, mine, theirs in zip(batches, _reads(one, batches), _reads(other, batches)):
        require(_same_weights(mine.pop("weights", None), theirs.pop("weights", None)), "the weights differ")
        for name in mine.keys() & theirs.keys():
            require(not _conflict(mine[name], theirs[name]), f"{name} differs")
        (own, shared), (others, also) = _covered(mine, theirs), _covered(theirs, mine)
        for mask, value in zip(found, (own, others, bool(mine and theirs) & ~(shared | also))):
            mask[rows] = value
    require(_skip_alike(first, second), "one skips missing values in rows that the other uses")
    counts = np.broadcast_arrays(one.observations, other.observations, found[0])[:2]
    unequal = abs(counts[0] - counts[1]) > ROUNDED_SUM * counts[0]
    if unequal.any():
        row = int(unequal.argmax())
        programs = [
            (each.parts[0][0] if each.count is None else each.one(row)).objective.program for each in (one, other)
        ]
        longer = int(counts[0][row] < counts[1][row])
        fewer, more = programs[1 - longer], programs[longer]
        summed = sums_terms(fewer, math.prod(more.shape), reads_all=not found[longer, row])
        why = f"{counts[0][row]:,.0f} observations against {counts[1][row]:,.0f}"
        require(summed and _reads_every_row(fewer) >= _reads_every_row(more), why)
    return Overlap(*found)


def _skip_alike(*fits: Solution) -> bool:
    """A model that masks the gaps of a column which the other does not read must not drop their terms."""
    shapes = {fit.problem.parts[0][0].objective.program.shape for fit in fits}
    gaps = [{name for name, a in fit.problem.arrays_read().items() if (a != a).any()} for fit in fits]
    if len(shapes) > 1 or gaps[0] == gaps[1]:
        return True
    dropped = [fit.problem.map(_zero_terms, fit.estimate.point) for fit in fits]
    return not ((dropped[0] != dropped[1]) & fits[0].estimate.usable & fits[1].estimate.usable).any()


def _zero_terms(lanes: Lanes, _: Any, x: np.ndarray) -> np.ndarray:
    objective = lanes.runner.objective

    def count(consts: Any, x: Any, arrays: Any, *_: Any) -> Any:
        return ((objective.terms(consts, x, arrays) == 0) & (arrays[-1] != 0 if objective.weighted else True)).sum()

    return lanes.runner.map("zero terms", count, x, None, lanes.sets, unoptimised=True, light=True)


def _reads_every_row(program: Any) -> bool:
    """Of the longest arrays that it reads."""
    masks = [mask.reshape(len(mask), -1).any(axis=1) for mask in elements_read(program) if mask.ndim and mask.any()]
    return all(mask.all() for mask in masks if len(mask) == max(map(len, masks)))


def _reads(problem: Problem, batches: list[Any]) -> Iterator[dict[str, _Read]]:
    """For each of the `batches` of data sets, the arrays that the model reads and the weights, by name."""
    arrays, part = problem.arrays_read(), problem.parts[0][0]
    masks = dict(zip(part.sample.form.names, elements_read(part.objective.program)))
    masks["weights"] = np.ones(part.objective.program.shape, bool)
    designs = [name for at, name in enumerate(part.sample.form.names) if is_design(part.objective.program, at)]
    for rows in batches:
        found = {}
        for name, array in arrays.items():
            mask = masks[name]
            if problem.grouping is not None:
                sizes = problem.grouping.sizes
                array = array[(np.cumsum(sizes) - sizes)[rows, None] + np.arange(sizes[rows[0]])]
                mask = np.broadcast_to(mask.any(axis=0), array.shape[1:])
            else:
                array = array[None] if array.ndim == mask.ndim else array[rows]
            if mask.any():
                found[name] = _Read(array, mask, name in designs)
        yield found


def _same_weights(*weights: _Read | None) -> bool:
    """None is all ones, and the weight of a sum is that of each of its terms."""
    few, many = sorted(
        (np.ones((1, 1)) if w is None else w.values.reshape(len(w.values), -1) for w in weights),
        key=lambda array: array.shape[1],
    )
    if many.shape[1] % few.shape[1]:
        return bool((few == 1).all() and (many == 1).all())
    return bool((many.reshape(len(many), few.shape[1], -1) == few[..., None]).all())


def _conflict(a: _Read, b: _Read) -> bool:
    """Whether two arrays of one name and shape differ, in elements that both models read."""
    if a.mask.shape != b.mask.shape:
        return False
    differ = (a.values != b.values) & ((a.values == a.values) | (b.values == b.values))
    return bool((differ & a.mask & b.mask).any())


def _covered(mine: dict[str, _Read], theirs: dict[str, _Read]) -> tuple[Any, Any]:
    """For each data set: whether some of `mine` is not among `theirs`, and whether some of it is."""
    known = [columns for read in theirs.values() for columns in _cuts(read)]
    own = shared = np.zeros(1, bool)
    for read in mine.values():
        whole = np.zeros(1, bool)
        for columns in _cuts(read):
            among = [_among(digest, mask, known) for digest, mask in zip(*columns) if mask.any()]
            found, ones = np.broadcast_arrays(*among), _digests(np.ones((1, 1, columns.masks.shape[1])))
            # A column of ones is an intercept, which the other model may have without one.
            intercept = (columns.digests[columns.masks.any(axis=1)] == ones) & (len(columns.masks) > 1)
            whole, shared = whole | (found | intercept).all(axis=0), shared | (found & ~intercept).any(axis=0)
            if whole.all():
                break
        for other in theirs.values() if read.design and not whole.all() else ():
            whole = whole | _in_span(read, other)
        own = own | ~whole
    return own, shared


def _in_span(read: _Read, other: _Read) -> Any:
    """For each data set: whether a design is the other's, recoded or restricted, as a trend is a factor's."""
    if not other.design or len(read.mask) != len(other.mask) or is_sharded(read.values) or is_sharded(other.values):
        return False
    mine, theirs = (_unit_columns(each.values) for each in (read, other))
    theirs = np.concatenate([theirs, np.ones((*theirs.shape[:2], 1)) / theirs.shape[1] ** 0.5], axis=2)  # an intercept
    basis, sizes, _ = np.linalg.svd(theirs, full_matrices=False)
    basis = basis * (sizes > _OUT_OF_SPAN**2)[:, None]
    return np.linalg.norm(mine - basis @ (basis.swapaxes(1, 2) @ mine), axis=1).max(axis=1) < _OUT_OF_SPAN


def _unit_columns(matrices: np.ndarray) -> np.ndarray:
    matrices = np.nan_to_num(matrices.astype(float), posinf=0.0, neginf=0.0)
    return matrices / np.maximum(np.linalg.norm(matrices, axis=1, keepdims=True), 1e-300)


def _among(digest: np.ndarray, mask: np.ndarray, known: list[_Columns]) -> np.ndarray:
    found = np.zeros(len(digest), bool)
    for digests, masks in known:
        if masks.shape[1] == len(mask):
            equal = digests == digest
            (candidates,) = np.nonzero(equal.any(axis=1))
            found = found | equal[candidates[(masks[candidates] >= mask).all(axis=1)]].any(axis=0)
    return found


def _cuts(read: _Read) -> Iterator[_Columns]:
    """The array as one column, and then cut along each axis that leaves columns long enough not to match by chance."""
    values, mask, _ = read
    yield _Columns(_digests(values.reshape(len(values), 1, -1)), mask.reshape(1, -1))
    for axis, count in reversed(list(enumerate(mask.shape))):
        length = mask.size // count
        if 1 < count <= length ** (2 if axis == mask.ndim - 1 else 1):
            order = [axis, *np.delete(range(mask.ndim), axis).tolist()]
            columns = values.transpose(0, *(at + 1 for at in order)).reshape(len(values), count, length)
            yield _Columns(_digests(columns), mask.transpose(order).reshape(count, length))


def _digests(columns: Any) -> np.ndarray:
    """(data sets, columns, length) → (columns, data sets): a random linear hash, equal for equal numbers."""
    xp: Any = jnp if is_sharded(columns) else np
    numbers = xp.where(columns == 0, 0.0, xp.where(columns == columns, columns, np.nan)).astype(float)
    words = (numbers if xp is jnp else np.ascontiguousarray(numbers)).view(np.uint32)
    factors = np.random.default_rng(0).integers(2**64, size=words.shape[2], dtype=np.uint64)
    return np.asarray(xp.einsum("sci,i->cs", words, factors))
