"""Which data sets of a batch a plot draws, and how it names them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxlik.display.plots.canvas import entry, remark
from jaxlik.display.reading import DataSets
from jaxlik.status import Status

_MOST_CURVES = 10


def chosen(sets: DataSets, data_sets: Any, limit: int = _MOST_CURVES) -> np.ndarray:
    """The positions of the data sets to draw: by default the first `limit`."""
    if data_sets is None:
        return np.arange(min(sets.count, limit))
    if not sets.batch:
        raise ValueError("`data_sets` chooses from a batch, but this is a single data set. Leave it out.")
    rows = np.atleast_1d(np.arange(sets.count)[data_sets if isinstance(data_sets, slice) else np.asarray(data_sets)])
    if not rows.size:
        raise ValueError("`data_sets` chooses no data set. Give a position, a list of them, a slice or a mask.")
    return rows


def say_chosen(ax: Axes, sets: DataSets, rows: np.ndarray) -> None:
    """Which data sets are drawn; or for a single fit, any trouble that it is in."""
    if sets.batch and len(rows) == 1:
        remark(ax, f"{sets.heading}: {flagged_name(sets, rows[0])}")
    elif len(rows) < sets.total:
        remark(ax, f"{len(rows):,} of {sets.total:,} data sets")
    elif not sets.batch and sets.fit.status > Status.AT_BOUND:
        remark(ax, f"the fit is {sets.fit.status.name}")


def styled(sets: DataSets, row: int, style: dict[str, Any]) -> dict[str, Any]:
    """The user's line style, labelled by data set in a batch."""
    return {"label": entry(flagged_name(sets, row)), **style} if sets.batch else style


def flagged_name(sets: DataSets, row: int) -> str:
    """Of one data set in a batch, with the status of its fit if that is in trouble."""
    status = Status(sets.fit.status[row])
    return sets.name(row) + (f" ({status.name})" if status > Status.AT_BOUND else "")
