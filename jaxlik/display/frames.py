"""Results as tidy data frames: a row for each data set and each thing asked about it."""

import math
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from types import ModuleType
from typing import Any

import numpy as np

from jaxlik.arguments import require_choice
from jaxlik.display.keys import key_column
from jaxlik.display.reading import LIMITS, DataSets, IntervalRows, all_limits, for_kind, null_values
from jaxlik.optional import require
from jaxlik.results.base import Result
from jaxlik.results.comparison import Comparison
from jaxlik.results.fit import FitLike
from jaxlik.results.hypothesis import Test
from jaxlik.results.intervals import Interval, Intervals
from jaxlik.results.joint import Contour, Surface
from jaxlik.results.maxima import Maxima
from jaxlik.results.profile import Profile
from jaxlik.results.upper_limit import UpperLimit
from jaxlik.status import End, Status

Columns = dict[str, Any]  # each broadcasts to (data sets, *the rows of one data set)

_BACKENDS = ("pandas", "polars", "pyarrow")


def frame_of(result: Result, backend: str) -> Any:
    require_choice("backend", backend, _BACKENDS)
    library = require(backend, "`to_frame`")
    import narwhals.stable.v2 as nw

    sets, columns = for_kind(result, _COLUMNS)(result)
    columns = {name: column for name, column in columns.items() if column is not None}
    rows = np.broadcast_shapes(*{np.shape(column) for column in columns.values()}, (1, 1))[1:]
    keys = _keys(sets, columns, np.repeat(np.arange(sets.count), math.prod(rows)), library)
    flat = {name: _flat(column, (sets.count, *rows)) for name, column in columns.items()}
    return nw.from_dict(keys | flat, backend=library).to_native()


def _keys(sets: DataSets, columns: Columns, owners: np.ndarray, library: ModuleType) -> dict[str, Any]:
    """`owners` are the data set of each row."""
    keys = {"data_set": owners} if sets.batch else {}
    for name, values in sets.keys.items():
        heading = str(name)
        while heading in columns or heading in keys:
            heading = f"group_{heading}"
        keys[heading] = key_column(np.asarray(values), sets.fit._key_series(name), owners, library)
    return keys


def _flat(column: Any, shape: tuple[int, ...]) -> Any:
    """A copy, in a type that every backend and Parquet keep."""
    flat = np.broadcast_to(column, shape).flatten()
    return flat.tolist() if flat.dtype.kind in "UO" else flat


def _words(words: Sequence[str]) -> np.ndarray:
    return np.array(words, dtype=object)


def _statuses(codes: np.ndarray, kind: type[IntEnum]) -> np.ndarray:
    return _words([member.name for member in kind])[codes]


def _per_set(sets: DataSets, value: Any) -> np.ndarray | None:
    return None if value is None else sets.each(value)[:, None]


def _params(sets: DataSets, elements: np.ndarray) -> Columns:
    """From (data sets, rows, labels). The prefix keeps a label such as `status` apart from the column."""
    return {
        f"params{'' if label.startswith('[') else '.'}{label}": elements[..., j]
        for j, label in enumerate(sets.fit.labels)
    }


def _fit(fit: FitLike) -> tuple[DataSets, Columns]:
    sets, labels, fixed = DataSets(fit), fit.labels, set(fit.fixed)
    try:
        given = fit.stderr  # for very many parameters, a mapping that computes each entry on demand
        stderr = sets.elements(
            dict(given) if isinstance(given, Mapping) and type(given) is not type(fit.params) else given
        )
    except MemoryError:  # too many parameters for a covariance matrix
        stderr = None
    return sets, {
        "label": _words(labels),
        "estimate": sets.elements(fit.params),
        "stderr": stderr,
        "fixed": np.array([label in fixed for label in labels]),
        "status": _statuses(sets.first(fit.status), Status)[:, None],
        **{name: _per_set(sets, getattr(fit, name)) for name in ("loglik", "aic", "bic")},
    }


def _maxima(maxima: Maxima) -> tuple[DataSets, Columns]:
    sets = DataSets(maxima.fit)
    return sets, {
        "rank": np.arange(len(maxima)),
        "loglik": maxima.loglik,
        "status": _statuses(maxima.status, Status),
        "count": maxima.count,
        **_params(sets, sets.elements(maxima.params, 1)),
    }


def _intervals(result: Interval | Intervals) -> tuple[DataSets, Columns]:
    rows = IntervalRows(result)
    return rows.sets, {
        "target": _words([interval.name for interval in rows.intervals])[rows.target],
        "element": rows.element if rows.has_arrays else None,
        **{field: rows[field] for field in ("estimate", "stderr", "lower", "upper")},
        **{field: _statuses(rows[field], End) for field in ("lower_status", "upper_status")},
        "disconnected": rows["disconnected"],
        **{field: rows[field] for field in ("lower_error", "upper_error", "failed") if rows.simulated},
        "level": float(result.level),
        "method": result.method,
    }


def _limit(limit: UpperLimit) -> tuple[DataSets, Columns]:
    sets = DataSets(limit.fit)
    values, status = all_limits(limit, sets)
    observed = np.arange(status.shape[1]) == 0
    return sets, {
        "target": limit.name,
        "kind": _words(LIMITS),
        "limit": values,
        "status": _statuses(status, End),
        "error": None if limit.error is None else np.where(observed, sets.each(limit.error)[:, None], np.nan),
        "failed": _per_set(sets, limit.failed),
        "draws": limit.draws,
        "level": float(limit.level),
        "method": limit.method,
    }


def _profile(profile: Profile) -> tuple[DataSets, Columns]:
    sets = DataSets(profile.fit)
    return sets, {
        "target": profile.name,
        "value": sets.first(profile.grid),
        "loglik": sets.first(profile.loglik),
        "statistic": sets.first(profile.statistic),
        "status": _statuses(sets.first(profile.status), Status),
        "method": profile.method,
        **_params(sets, sets.elements(profile.params, 1)),
    }


def _contour(contour: Contour) -> tuple[DataSets, Columns]:
    sets = DataSets(contour.fit)
    points = sets.first(contour.points)
    return sets, {
        "target_a": contour.names[0],
        "target_b": contour.names[1],
        "point": np.arange(points.shape[1]),
        "value_a": points[..., 0],
        "value_b": points[..., 1],
        "statistic": sets.first(contour.statistic),
        "status": _statuses(sets.first(contour.status), End),
        "disconnected": _per_set(sets, contour.disconnected),
        "level": float(contour.level),
        **_params(sets, sets.elements(contour.params, 1)),
    }


def _surface(surface: Surface) -> tuple[DataSets, Columns]:
    sets = DataSets(surface.fit)
    return sets, {
        "target_a": surface.names[0],
        "target_b": surface.names[1],
        "value_a": sets.first(surface.grid_a)[:, :, None],
        "value_b": sets.first(surface.grid_b)[:, None, :],
        "loglik": sets.first(surface.loglik),
        "statistic": sets.first(surface.statistic),
        "status": _statuses(sets.first(surface.status), Status),
        **_params(sets, sets.elements(surface.params, 2)),
    }


def _test(test: Test) -> tuple[DataSets, Columns]:
    sets = DataSets(test.fit)
    return sets, {
        **{f"null.{name}": values[:, None] for name, values in null_values(test, sets).items()},
        **{name: _per_set(sets, getattr(test, name)) for name in ("statistic", "df", "pvalue", "error", "failed")},
        "draws": test.draws,
        "status": _statuses(sets.each(test.status), Status)[:, None],
        "alternative": test.alternative,
        "method": test.method,
    }


def _comparison(comparison: Comparison) -> tuple[DataSets, Columns]:
    sets = DataSets(comparison.fits[0])
    fields = ("free_parameters", "loglik", "aic", "bic", "statistic", "df", "pvalue")
    return sets, {
        "fit": np.arange(len(comparison.fits)),
        **{field: sets.first(getattr(comparison, field)) for field in fields},
        "status": _statuses(sets.first(comparison.status), Status),
    }


_COLUMNS: dict[type, Callable[[Any], tuple[DataSets, Columns]]] = {
    FitLike: _fit,
    Maxima: _maxima,
    Interval: _intervals,
    Intervals: _intervals,
    UpperLimit: _limit,
    Profile: _profile,
    Contour: _contour,
    Surface: _surface,
    Test: _test,
    Comparison: _comparison,
}
