"""Why a search could not start."""

from typing import Any

import numpy as np

from jaxlik.engine.lanes import Lanes
from jaxlik.inference.fit.bad_cells import has_nan, is_spoilt, spoilt
from jaxlik.inference.fit.maximum import careful
from jaxlik.linalg.arrays import namespace
from jaxlik.parameters.space import Space
from jaxlik.problem.problem import Problem
from jaxlik.searches.bounds import Box
from jaxlik.tracing.indices import NAN_IN_CLOSURE, NAN_IN_DATA, NEGATIVE_CODE, OVERFLOW


def listing(items: Any, limit: int = 6) -> str:
    items = list(items)
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + more


def point_in_words(space: Space, x: np.ndarray) -> str:
    """Coordinates inside a constrained array would mean nothing to the user, and are left out."""
    plain = np.flatnonzero(space.coordinate_of >= 0)
    return listing(f"{space.labels.all[i]} = {x[space.coordinate_of[i]]:g}" for i in plain) or "constrained values"


def runnable(box: Box, start: Any) -> Any:
    """The start, with some point in the box where it is NaN."""
    xp = namespace(start, box.lower)
    return xp.where(xp.isnan(start), xp.clip(0.5, *box), start)


def why_spoilt(lanes: Lanes, x: np.ndarray) -> str:
    """For a single data set in which a bad cell reaches a term that counts."""
    sample = lanes.runner.sample
    kinds = np.eye(NAN_IN_DATA + len(sample.data_arrays), dtype=bool)[..., None]
    heeded = [NAN_IN_CLOSURE, *(NAN_IN_DATA + position for position in lanes.runner.objective.program.reads)]
    reached = {kind: spoilt(lanes, x, kinds[kind])[..., 0] for kind in (heeded if has_nan(lanes).any() else ())}
    places = [
        "an array that the model closes over"
        if kind == NAN_IN_CLOSURE
        else sample.form.names[kind - NAN_IN_DATA] + _rows_of_gaps(np.isnan(sample.arrays[kind - NAN_IN_DATA]), terms)
        for kind, terms in reached.items()
        if terms.any()
    ]
    if places:
        return (
            f"The data has missing values (NaN): {'; '.join(places)}. Rows count from 0. If the rows are independent, "
            "drop those or give them zero `weights`. If they are a series, keep them, and let the model skip each "
            "gap with `jnp.where(jnp.isnan(y), ...)`."
        )
    terms = spoilt(lanes, x, kinds[OVERFLOW])[..., 0]
    if terms.any():
        return (
            f"A product or sum of integers in `logpdf` overflows int64{_which(terms)}. Convert them first, with "
            "`.astype(float)`, or subtract an offset."
        )
    terms = spoilt(lanes, x, kinds[NEGATIVE_CODE])[..., 0]
    if terms.any():
        return (
            f"`logpdf` uses a negative code{_which(terms)}, which JAX would silently count from the end, or drop. "
            "pandas writes -1 for a missing category. Drop those rows, give them zero `weights`, or give them a "
            "code of their own. To count from the end on purpose, use `code % length`."
        )
    return (
        f"`logpdf` uses an index that is out of range{_which(spoilt(lanes, x)[..., 0])}, which JAX would silently "
        "clamp or drop. Indices and group codes count from 0 to the array's length − 1: if yours start at 1, subtract "
        "1. If the index is meant to overshoot, mask what it gives with `jnp.where`, or clip it."
    )


def _rows_of_gaps(gaps: np.ndarray, terms: np.ndarray) -> str:
    """If the terms go row by row, only rows whose own term is spoilt."""
    if not gaps.ndim:
        return ""
    rows = gaps.reshape(len(gaps), -1).any(axis=1)
    own = rows & terms.reshape(len(rows), -1).any(axis=1) if terms.shape[:1] == rows.shape else rows
    return f" in rows {listing(np.flatnonzero(own if own.any() else rows))}"


def _which(terms: np.ndarray) -> str:
    rows = [index[0] if len(index) == 1 else tuple(index) for index in np.argwhere(terms).tolist()]
    return f" for observations {listing(rows)} (counting from 0)" if terms.ndim else ""


def why_invalid(problem: Problem, start: np.ndarray) -> str:
    """For a single data set."""
    if reason := problem.map(_why_data_is_bad, start):
        return reason
    if np.isnan(start).any():
        return "The start is not finite, or is outside its bounds. Make `init` give a valid start for this data too."
    terms, sloped, curved = (array[..., 0] for array in problem.map(_inspect, start))
    space, sample = problem.space, problem.parts[0][0].sample
    at = point_in_words(space, start[:, 0])
    bad = ~np.isfinite(terms) & (sample.arrays[-1] != 0 if sample.weighted else True)
    if bad.any():
        return (
            f"The log-density is not finite at the start ({at}): it is {terms[bad][0]}{_which(bad)}. "
            "Choose an `init` at which every observation is possible, and check those values of the data."
        )
    order, lost = "gradient", ~problem.pinned & ~sloped
    if not lost.any():
        order, lost = "second derivative", ~problem.pinned & ~curved
    labels = listing(dict.fromkeys(repr(space.coordinate_label(i)) for i in np.flatnonzero(lost)))
    return (
        f"The log-density is finite at the start ({at}), but its {order} in {labels} is NaN or infinite. "
        "The usual cause is `jnp.where(test, f(x), ...)` with `f` not finite in the branch not taken: make its "
        "input safe too, as in `f(jnp.where(test, x, 1.0))`. Or the start is on a singular point, such as "
        "`sqrt(0)`: move it."
    )


def _why_data_is_bad(lanes: Lanes, box: Box, start: np.ndarray) -> str:
    x = runnable(box, start)
    return why_spoilt(lanes, x) if is_spoilt(lanes, x).any() else ""


def _inspect(lanes: Lanes, box: Box, start: np.ndarray) -> tuple[np.ndarray, ...]:
    """The terms, and for each coordinate whether two derivatives are finite."""
    runner = careful(lanes).runner
    objective = runner.objective

    def terms(consts: Any, x: Any, arrays: Any, *_: Any) -> Any:
        return objective.terms(consts, x, arrays)

    large = runner.matrix_free
    found = runner.derivatives(start, lanes.sets, 1 if large else 2, wide=large)
    sloped = np.isfinite(found.g)
    curved = ~sloped if large else (np.isfinite(found.H) | (box.lower == box.upper)).all(axis=1)
    return runner.map("terms", terms, start, None, lanes.sets), sloped, curved
