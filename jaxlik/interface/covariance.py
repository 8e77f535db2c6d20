"""`Fit.with_covariance`."""

import math
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from jaxlik.arguments import require_choice
from jaxlik.inference.methods.covariances import expected_covariance, sandwich, wrong_cluster_shape
from jaxlik.inference.methods.draws import Draws
from jaxlik.interface import asking, methods
from jaxlik.interface.state import Covariance, FitState
from jaxlik.problem.ragged import Ragged

_AMBIGUOUS = 2.0  # the ratio of standard errors above which the two readings of whole weights are worth a warning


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
    job = partial(sandwich, column)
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
        partial(expected_covariance, draws), fit._dense, lanes_per_set=1 + draws.number // 16, label="Information"
    )
    lost = fit._estimate.usable & np.isnan(inverse).any(axis=(0, 1))
    if lost.any():
        whose = "" if fit._problem.count is None else f" in {lost.sum():,} of {lost.size:,} data sets"
        cure = "Check that `simulate` draws from the model in `logpdf`, or raise `draws`."
        asking.report([f"The expected information is not positive definite{whose}, so errors are NaN. {cure}"])
    return Covariance("expected", H, inverse, draws)


def _read_clusters(fit: FitState, cluster: Any) -> np.ndarray | None:
    """Whole numbers, or NaN for a missing label, with the data sets on the last axis."""
    if cluster is None:
        return None
    problem, codes = fit._problem, _codes(cluster)
    if isinstance(problem, Ragged):
        return problem.by_group(codes)
    shape, count = problem.parts[0][0].objective.program.shape, problem.count
    if codes.ndim and codes.shape == shape[: codes.ndim]:
        return codes[..., None]
    if codes.ndim > 1 and codes.shape == (count, *shape)[: codes.ndim]:
        return np.moveaxis(codes, 0, -1)
    raise wrong_cluster_shape(codes.shape, shape, "" if count is None else f", or {(count, *shape)} for each data set")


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
