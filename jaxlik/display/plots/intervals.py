"""Intervals as a forest plot, or as a band."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxlik.arguments import require_choice
from jaxlik.display.formats import percent
from jaxlik.display.plots import canvas, choosing
from jaxlik.display.reading import IntervalRows, method_name
from jaxlik.results.intervals import Interval, Intervals
from jaxlik.status import End

_MOST_ROWS = 40
_MOST_BANDS = 6
_FIELDS = ("estimate", "lower", "upper", "lower_status", "upper_status", "disconnected")


def plot_intervals(
    result: Interval | Intervals,
    ax: Any,
    *,
    kind: str | None = None,
    x: Any = None,
    data_sets: Any = None,
    legend: bool = True,
    **style: Any,
) -> Any:
    rows = IntervalRows(result)
    if kind is None:
        kind = "band" if x is not None or all(len(shape) == 1 for shape in rows.shapes) else "forest"
    require_choice("kind", kind, ("forest", "band") if x is None else ("band",))
    if kind == "band":
        return _plot_bands(rows, ax, x, choosing.chosen(rows.sets, data_sets, _MOST_BANDS), legend, style)
    return _plot_forests(rows, ax, choosing.chosen(rows.sets, data_sets, _MOST_ROWS), legend, **style)


def _plot_forests(
    rows: IntervalRows, ax: Any, chosen: np.ndarray, legend: bool, offset: float = 0.0, **style: Any
) -> Any:
    """A row for each target; or in a batch, a panel for each target with a row for each data set."""
    sets, first = rows.sets, rows.intervals[0]
    fields, what = [rows[field][chosen] for field in _FIELDS], f"{percent(first.level)} interval"
    if len(chosen) == 1:
        returned = canvas.one_axes(ax, (6.0, _inches(len(rows))))
        axes = [returned]
        _draw_forest(returned, offset, style, *(field[0] for field in fields))
        canvas.name_rows(returned, [rows.name(j) for j in range(len(rows))])
        canvas.name_axes(returned, f"estimate and {what} ({method_name(first.method)})")
    else:
        if len(rows) == 1 and not np.ndim(ax):
            ax = canvas.one_axes(ax, (6.0, _inches(len(chosen))))
        axes, returned = canvas.panels(ax, len(rows), size=(3.2, _inches(len(chosen))))
        for j, panel in enumerate(axes):
            _draw_forest(panel, offset, style, *(field[:, j] for field in fields))
            canvas.name_rows(panel, [choosing.flagged_name(sets, row) for row in chosen])
            canvas.name_axes(panel, f"{rows.name(j)}, {what}", None if j else sets.heading)
    choosing.say_chosen(axes[0], sets, chosen)
    for panel in axes if legend else ():
        if canvas.legend(panel, loc="lower right", ncols=4, frameon=False, handlelength=1, columnspacing=1):
            bottom, top = panel.get_ylim()
            panel.set_ylim(bottom + max(0.6, 0.06 * bottom), top)  # a spare row, so that the legend hides none
    return returned


def _inches(rows: int) -> float:
    return min(1.3 + 0.25 * rows, 12.0)


def _draw_forest(ax: Axes, offset: float, style: dict[str, Any], *fields: np.ndarray) -> None:
    estimate, lower, upper, lower_status, upper_status, disconnected = fields
    y = np.arange(len(estimate)) + offset
    (dots,) = ax.plot(estimate, y, **{"marker": "o", "markersize": 5, "linestyle": "none", **style})
    colour = dots.get_color()
    known = canvas.finite([estimate, lower, upper])
    ax.update_datalim(np.column_stack([known, np.zeros(len(known))]), updatey=False)
    ax.autoscale_view()
    for side, (end, status) in enumerate([(lower, lower_status), (upper, upper_status)]):
        closed, bound = np.isfinite(end), status == End.AT_BOUND
        ax.hlines(y[closed], np.where(np.isfinite(estimate), estimate, end)[closed], end[closed], color=colour)
        canvas.mark(
            ax, end[bound], y[bound], "at a bound", marker="|", markersize=12, markeredgewidth=2, color=canvas.ink()
        )
        for row in np.flatnonzero((status == End.OPEN) & np.isfinite(estimate)):
            # Tied to the edge of the axes, so it stays open whatever limits are set later.
            arrow = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0, "linewidth": 1.5}
            ax.annotate("", (side, y[row]), (estimate[row], y[row]), ax.get_yaxis_transform(), "data", arrow)
        failed = y[status == End.FAILED]
        canvas.mark(
            ax, np.full(len(failed), side), failed, "end failed", transform=ax.get_yaxis_transform(), **canvas.FAILED
        )
    canvas.mark(ax, estimate[disconnected], y[disconnected], "disconnected", **canvas.RING)


def _plot_bands(rows: IntervalRows, ax: Any, x: Any, chosen: np.ndarray, legend: bool, style: dict[str, Any]) -> Axes:
    sets, several = rows.sets, len(rows.intervals) > 1
    for interval, shape in zip(rows.intervals, rows.shapes):
        if len(shape) != 1:
            raise ValueError(
                f"A band needs a target with one axis, but {interval.name!r} has shape {shape}. "
                "Plot one target, as in `intervals['curve'].plot(x=x)`, or use `kind='forest'`."
            )
        if x is not None and np.shape(x) != shape:
            raise ValueError(f"`x` has shape {np.shape(x)}, but {interval.name!r} has {shape}. Give one x for each.")
    ax = canvas.one_axes(ax)
    bands = []
    for interval, shape in zip(rows.intervals, rows.shapes):
        places = np.arange(shape[0]) if x is None else np.asarray(x)
        order = np.argsort(places, kind="stable")
        for row in chosen:
            fields = [sets.first(getattr(interval, field))[row][order] for field in _FIELDS]
            name = ", ".join([interval.name] * several + [sets.name(row)] * (len(chosen) > 1))
            (line,) = ax.plot(places[order], fields[0], **{"label": canvas.entry(name) or None, **style})
            label = None if name else f"{percent(interval.level)} pointwise band"
            band = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
            ax.fill_between(places[order], fields[1], fields[2], label=label, **band)
            bands.append((places[order], fields, band))
    for places, fields, band in bands:
        _draw_band_trouble(ax, places, band, *fields)
    column = getattr(x, "name", None)
    canvas.name_axes(
        ax, "element" if x is None else column and str(column), None if several else rows.intervals[0].name
    )
    choosing.say_chosen(ax, sets, chosen)
    if legend:
        canvas.legend(ax, sets.heading if len(chosen) > 1 else None)
    return ax


def _draw_band_trouble(ax: Axes, x: np.ndarray, band: dict[str, Any], *fields: np.ndarray) -> None:
    """An open side is filled to the edge of the axes. A failed end leaves a gap, which is marked."""
    estimate, lower, upper, lower_status, upper_status, disconnected = fields
    is_open = (lower_status == End.OPEN) | (upper_status == End.OPEN)
    if is_open.any():
        known = canvas.finite([estimate, lower, upper])
        ax.update_datalim(np.column_stack([np.zeros(len(known)), known]), updatex=False)
        ax.autoscale_view()
        low, high = sorted(ax.set_ylim(ax.get_ylim()))
        beside = np.convolve(is_open, np.ones(3))[1:-1] > 0
        ax.fill_between(x, np.clip(lower, low, high), np.clip(upper, low, high), where=beside, **band)
    edge = {"transform": ax.get_xaxis_transform(), "clip_on": False}
    for side, (status, marker) in enumerate([(lower_status, "v"), (upper_status, "^")]):
        opened, failed = x[status == End.OPEN], x[status == End.FAILED]
        canvas.mark(
            ax, opened, np.full(len(opened), side), "open", marker=marker, markersize=4, color=band["color"], **edge
        )
        canvas.mark(ax, failed, np.full(len(failed), side), "end failed", **edge | canvas.FAILED)
    canvas.mark(ax, x[disconnected], estimate[disconnected], "disconnected", **canvas.RING)
