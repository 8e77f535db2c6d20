"""`Fit.with_covariance`."""

import math
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from jaxlik.arguments import require_choice
from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.methods.draws import Draws
from jaxlik.inference.methods.moments import expected_information, score_variance
from jaxlik.interface import asking, methods
from jaxlik.interface.state import Covariance, FitState
from jaxlik.linalg.arrays import Array, both, diagonal, every
from jaxlik.linalg.dense import ROUNDING, invert
from jaxlik.searches.bounds import Box

_AMBIGUOUS = 2.0  # the ratio of standard errors above which the two readings of whole weights are worth a warning
_WHOLE = 4  # units in the last place by which a computed count may miss a whole number


def covariance(fit: FitState, kind: str, cluster: Any, draws: int | None, seed: int) -> Covariance | None:
    require_choice("kind", kind, ("observed", "expected", "sandwich"))
    if cluster is not None and kind != "sandwich":
        raise ValueError(f"`cluster` belongs to the sandwich covariance, not the {kind} one. Use kind='sandwich'.")
    if kind == "observed":
        return None
    what = f"The {kind} covariance"
    methods.require_untraced(fit, what)
    if kind == "expected":
        return expected(fit, methods.moment_draws(fit, what, draws, seed))
    methods.require_terms(fit, what)
    problem = fit._problem
    frequencies, cluster = cluster is False, None if cluster is False else cluster
    column, codes = (cluster, None) if isinstance(cluster, str) else (None, _read_clusters(fit, cluster))
    terms = max(math.prod(part.objective.program.shape) for part, _ in problem.parts)
    job = partial(_sandwich, column)
    inverse, units, repeats = problem.map(job, fit._dense, codes, lanes_per_set=1 + terms // 8)
    notes = []
    few = fit._estimate.usable & (units <= (~problem.pinned).sum())
    if few.any():
        whose = "There are" if problem.count is None else f"In {few.sum():,} of {few.size:,} data sets there are"
        notes.append(
            f"{whose} no more {'observations' if cluster is None else 'clusters'} than parameters, so the sandwich "
            "covariance is singular and its errors far too small; with only one they are NaN. Use more of them."
        )
    ambiguous = fit._estimate.usable & (repeats > _AMBIGUOUS**2)
    if ambiguous.any() and not frequencies:
        notes.append(
            "The `weights` are whole numbers, and were read as frequencies. If they are sampling weights, the errors "
            f"are about {np.sqrt(repeats[ambiguous].max()):,.1f} times too small: give each row a cluster of its own, "
            "with `cluster=np.arange(rows)`. If they do count independent observations, say so with `cluster=False`."
        )
    asking.report(notes)
    return Covariance(kind, fit._dense.H, inverse)


def expected(fit: FitState, draws: Draws) -> Covariance:
    H, inverse = fit._problem.map(
        partial(_expected, draws), fit._dense, lanes_per_set=1 + draws.number // 16, label="Information"
    )
    lost = fit._estimate.usable & np.isnan(inverse).any(axis=(0, 1))
    if lost.any():
        whose = "" if fit._problem.count is None else f" in {lost.sum():,} of {lost.size:,} data sets"
        cure = "Check that `simulate` draws from the model in `logpdf`, or raise `draws`."
        asking.report([f"The expected information is not positive definite{whose}, so errors are NaN. {cure}"])
    return Covariance("expected", H, inverse, draws)


def _estimated(box: Box, fit: Estimate) -> Array:
    return (box.lower < box.upper) & (fit.side == 0) & ~fit.flat


def _with_ridges(fit: Estimate, matrix: Array) -> Array:
    """As `Estimate.inverse` is laid out."""
    return np.where(fit.flat, fit.inverse, matrix)


def _expected(draws: Draws, lanes: Lanes, box: Box, fit: Estimate) -> tuple[Array, Array]:
    def mean(lanes: Lanes, x: Array, free: Array) -> Array:
        return expected_information(lanes, draws, x, free)

    free = _estimated(box, fit)
    H = np.where(both(box.lower < box.upper), lanes.only(fit.usable, mean, (fit.point, free), np.nan * fit.H), 0.0)
    inverse, pivots = invert(H, free)
    definite = every(~free | (pivots > ROUNDING * diagonal(H)))
    return H, _with_ridges(fit, np.where(definite, inverse, np.nan))


def _sandwich(column: str | None, lanes: Lanes, box: Box, fit: Estimate, codes: Array) -> tuple[Array, Array, Array]:
    """H⁻¹(Σ ssᵀ)H⁻¹; the number of independent units in the sum; and Σw²/Σw where the w count as frequencies."""
    sample, shape = lanes.runner.sample, lanes.runner.objective.program.shape
    weights: Array = np.ones((math.prod(shape), 1))
    if sample.weighted:
        weights = np.asarray(sample.arrays[-1], float).reshape(-1, math.prod(shape)).T
    if column is not None:
        codes = _column(lanes, column)
    x = np.where(fit.side == 0, fit.x, fit.point)
    if codes is None:
        # What is not a frequency is a sampling weight: its row is one observation, and so a cluster of its own.
        whole = every(abs(weights - weights.round()) <= _WHOLE * np.spacing(weights))
        middle = lanes.only(whole, score_variance, (x, None), np.nan * fit.H)
        middle = lanes.only(~whole, score_variance, (x, np.arange(len(weights))[:, None]), middle)
        units = np.where(whole, weights.sum(axis=0), np.count_nonzero(weights, axis=0))
        repeats = np.where(whole & (units > 0), (weights**2).sum(axis=0) / np.maximum(units, 1), 1.0)
    else:
        codes = codes[: shape[0]]
        codes = codes.reshape(*codes.shape[:-1], *(1,) * (len(shape) + 1 - codes.ndim), -1)
        codes = np.broadcast_to(codes, (*shape, codes.shape[-1])).reshape(-1, codes.shape[-1])
        if (np.isnan(codes) & (weights != 0)).any():
            raise ValueError("`cluster` has missing labels. Give every observation a cluster, or a weight of zero.")
        codes = _numbered(codes)
        counted = np.sort(np.where(weights != 0, codes, -1), axis=0)
        units, repeats = (np.diff(counted, axis=0, prepend=-1) > 0).sum(axis=0), np.ones(1)
        middle = score_variance(lanes, x, codes)
    middle = np.where(both(_estimated(box, fit)), middle, 0.0)
    bread, middle = np.moveaxis(fit.covariance, -1, 0), np.moveaxis(middle, -1, 0)
    return _with_ridges(fit, np.where(units > 1, np.moveaxis(bread @ middle @ bread, 0, -1), np.nan)), units, repeats


def _numbered(codes: np.ndarray) -> np.ndarray:
    """Each column's distinct values as 0, 1, 2, ..."""
    order = np.argsort(codes, axis=0)
    ordered = np.take_along_axis(codes, order, axis=0)
    ranks = np.empty(codes.shape, int)
    np.put_along_axis(ranks, order, np.cumsum(ordered != np.vstack([ordered[:1], ordered[:-1]]), axis=0), axis=0)
    return ranks


def _column(lanes: Lanes, name: str) -> np.ndarray:
    sample, shape = lanes.runner.sample, lanes.runner.objective.program.shape
    if f"data[{name!r}]" not in sample.form.names:
        raise ValueError(
            f"`cluster` is {name!r}, but the data has no numeric column of that name. For a column of text, "
            "pass the column itself."
        )
    position = sample.form.names.index(f"data[{name!r}]")
    array = np.asarray(sample.arrays[position])
    codes = np.moveaxis(array, 0, -1) if sample.batched[position] else array[..., None]
    if codes.ndim < 2 or codes.shape[:-1] != shape[: codes.ndim - 1]:
        raise _wrong_shape(codes.shape[:-1], shape, "")
    if codes.dtype.kind == "f" and (np.spacing(abs(codes)) > 1).any():
        raise ValueError(
            f"The column {name!r} holds numbers too large for floating point to keep apart, so its clusters may "
            "have merged. Pass the column itself as `cluster`, as integers or text."
        )
    return codes


def _read_clusters(fit: FitState, cluster: Any) -> np.ndarray | None:
    """Whole numbers, or NaN for a missing label, with the data sets on the last axis."""
    if cluster is None:
        return None
    problem, codes = fit._problem, _codes(cluster)
    if problem.groups is not None:
        return problem.by_group(codes)  # type: ignore[attr-defined]
    shape, count = problem.objective.program.shape, problem.count
    if codes.ndim and codes.shape == shape[: codes.ndim]:
        return codes[..., None]
    if codes.ndim > 1 and codes.shape == (count, *shape)[: codes.ndim]:
        return np.moveaxis(codes, 0, -1)
    raise _wrong_shape(codes.shape, shape, "" if count is None else f", or {(count, *shape)} for each data set")


def _wrong_shape(given: tuple[int, ...], shape: tuple[int, ...], or_else: str) -> ValueError:
    return ValueError(f"`cluster` has shape {given}. Give a label for each term of `logpdf`: shape {shape}{or_else}.")


def _codes(cluster: Any) -> np.ndarray:
    # NumPy gives labels one type, and so makes 1 and "1" equal, or two large integers beside a float or a gap.
    listed = getattr(cluster, "to_list", None) or getattr(cluster, "to_pylist", None)
    if listed and np.asarray(cluster).dtype.kind == "f":
        cluster = listed()
    labels = np.ma.asarray(cluster, object if isinstance(cluster, list | tuple) else None)
    values, missing = labels.data, np.ma.getmaskarray(labels)
    if values.dtype.kind not in "OT":
        codes = np.unique(values, return_inverse=True)[1].reshape(values.shape)
        return np.where(missing | (values != values), np.nan, codes)
    seen: dict[Any, int] = {}
    found = [np.nan if _is_missing(label) else seen.setdefault(_key(label), len(seen)) for label in values.flat]
    return np.where(missing, np.nan, np.reshape(found, values.shape))


def _key(label: Any) -> Any:
    return label if isinstance(label, Hashable) else np.asarray(label).item()


def _is_missing(label: Any) -> bool:
    try:
        return label is None or label is np.ma.masked or bool(label != label)
    except TypeError:  # pandas.NA is neither equal nor unequal to itself
        return True
