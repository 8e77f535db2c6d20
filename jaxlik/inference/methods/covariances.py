"""Covariances other than the observed one: the inverse of the expected information, and the sandwich."""

import math

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.estimate import Estimate
from jaxlik.inference.methods.draws import Draws
from jaxlik.inference.methods.moments import expected_information, score_variance
from jaxlik.linalg.arrays import Array, both, diagonal, every
from jaxlik.linalg.dense import ROUNDING, invert
from jaxlik.searches.bounds import Box

_WHOLE = 4  # units in the last place by which a computed count may miss a whole number


def _estimated(box: Box, fit: Estimate) -> Array:
    return (box.lower < box.upper) & (fit.side == 0) & ~fit.flat


def _with_ridges(fit: Estimate, matrix: Array) -> Array:
    """As `Estimate.inverse` is laid out."""
    return np.where(fit.flat, fit.inverse, matrix)


def expected_covariance(draws: Draws, lanes: Lanes, box: Box, fit: Estimate) -> tuple[Array, Array]:
    def mean(lanes: Lanes, x: Array, free: Array) -> Array:
        return expected_information(lanes, draws, x, free)

    free = _estimated(box, fit)
    H = np.where(both(box.lower < box.upper), lanes.only(fit.usable, mean, (fit.point, free), np.nan * fit.H), 0.0)
    inverse, pivots = invert(H, free)
    definite = every(~free | (pivots > ROUNDING * diagonal(H)))
    return H, _with_ridges(fit, np.where(definite, inverse, np.nan))


def sandwich(column: str | None, lanes: Lanes, box: Box, fit: Estimate, codes: Array) -> tuple[Array, Array, Array]:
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
        raise wrong_cluster_shape(codes.shape[:-1], shape, "")
    if codes.dtype.kind == "f" and (np.spacing(abs(codes)) > 1).any():
        raise ValueError(
            f"The column {name!r} holds numbers too large for floating point to keep apart, so its clusters may "
            "have merged. Pass the column itself as `cluster`, as integers or text."
        )
    return codes


def wrong_cluster_shape(given: tuple[int, ...], shape: tuple[int, ...], or_else: str) -> ValueError:
    return ValueError(f"`cluster` has shape {given}. Give a label for each term of `logpdf`: shape {shape}{or_else}.")
